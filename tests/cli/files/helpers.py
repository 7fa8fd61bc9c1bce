"""A small table, and ways to read a file that also return its warnings."""

import warnings

import numpy as np

from credal_fast._cli.files.container import read_table
from credal_fast._cli.files.samples import Reading, load_samples
from credal_fast._cli.files.table import Dialect

NAMES = ("price", "Größe", "count")
VALUES = np.array([[1234.5, 0.25, 1200], [-17.25, 1.5, 3], [99, 2.75, 45000], [5.5, 0.125, 7]])
CLEAN = "price,Größe,count\n1234.5,0.25,1200\n-17.25,1.5,3\n99,2.75,45000\n5.5,0.125,7\n"
BODY = CLEAN.split("\n", 1)[1]


def noting(function, *args, **kwargs):
    """The result, and the text of all warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*args, **kwargs), "\n".join(str(warning.message) for warning in caught)


def read(path, **dialect):
    return noting(read_table, str(path), Dialect(**dialect))


def load(source, target, vectors=None, target_vectors=None, **reading):
    return noting(load_samples, str(source), str(target), Reading(**reading), vectors, target_vectors)


def matrix(table):
    assert not table.faults
    return table.take(range(table.width))
