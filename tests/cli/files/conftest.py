"""Files are tested through the commands: what was read shows in the MMD, which is compared with a direct sum."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.files.helpers import Pipe, direct_mmd2

SIGMA = 50


@pytest.fixture
def write(cli):
    """Writes text or bytes in the working folder, and returns the name."""

    def write(content, name="data.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def pipe(monkeypatch):
    """Puts text or bytes on standard input, to arrive `step` bytes at a time, and returns its name."""

    def pipe(content, step=10**6):
        content = content.encode() if isinstance(content, str) else content
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(content, step))))
        return "-"

    return pipe


@pytest.fixture
def mmd(cli):
    def mmd(source, target, *flags):
        return cli(f"mmd --json --estimator biased --no-standardize --sigma {SIGMA}", source, target, *flags)

    return mmd


@pytest.fixture
def compares(mmd):
    """Asserts that two files are read as these two arrays. Returns the columns' names and the warnings."""

    def compares(source, target, x, y, *flags):
        outcome = mmd(source, target, *flags)
        assert outcome.status == 0, outcome.err
        data = outcome.data
        assert (data["source"]["used"], data["target"]["used"]) == (len(x), len(y))
        assert data["mmd2"] == pytest.approx(direct_mmd2(x, y, SIGMA), abs=1e-11)
        return data["columns"], "\n".join(data["warnings"])

    return compares


@pytest.fixture
def reads(compares):
    """Asserts that one file is read as this array. Returns the columns' names and the warnings about the file."""

    def reads(name, values, *flags):
        values = np.array(values, float).reshape(len(values), -1)
        # Each row has a neighbour about one bandwidth away, where the kernel is steepest.
        other = values + SIGMA * np.linspace(0.3, 0.7, values.size).reshape(values.shape)
        np.save("other.npy", other)
        columns, notes = compares(name, "other.npy", values, other, *flags)
        label = "standard input" if name == "-" else name.split(":")[0]
        return columns, "\n".join(note for note in notes.splitlines() if label in note or note.startswith("-:"))

    return reads


@pytest.fixture
def refusal(mmd, write):
    """The error for a file that is compared with itself."""
    return lambda content, *flags: mmd(write(content), "data.csv", *flags).error
