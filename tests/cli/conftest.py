import json
from typing import NamedTuple

import numpy as np
import pytest

from credal_fast._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    @property
    def error(self):
        """The message, after checking that it is all there is."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1)
        assert self.err.startswith("credal-fast: error: ")
        return self.err


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a fresh working folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        return Outcome(main([*line.split(), *more]), *capsys.readouterr())

    return run


@pytest.fixture
def data(cli):
    """x.npy, near.npy (the same distribution), far.npy, and x's losses.npy."""
    rng = np.random.default_rng(0)
    arrays = {"x": rng.normal(size=(300, 2)), "near": rng.normal(size=(260, 2)), "far": rng.normal(3, 1, (280, 2))}
    arrays["losses"] = (rng.random(300) < 0.1 + 0.05 * np.tanh(arrays["x"][:, 0])).astype(float)
    for name, array in arrays.items():
        np.save(name, array)
    return arrays
