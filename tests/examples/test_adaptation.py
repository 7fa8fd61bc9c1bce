"""examples/adaptation.py, on small synthetic files in Fashion-MNIST's format."""

import gzip
import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch

QUICK = ["--seeds", "0", "--steps", "8"]


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("adaptation", Path(__file__).parents[2] / "examples/adaptation.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with torch.random.fork_rng(devices=[]):
        yield module


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    patterns = rng.uniform(80, 170, (10, 6, 6))
    for prefix in ("train", "t10k"):
        labels = rng.choice(10, 1800, p=np.where(np.arange(10) == 7, 0.37, 0.07))
        images = rng.normal(patterns[labels], 10)
        for name, values in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (tmp_path / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.astype("u1").tobytes()))
    return tmp_path


def test_each_shift_is_adapted_to_and_judged(example, folder, capsys):
    results = {(r.shift, r.adaptation.method): r for r in example.main([str(folder), *QUICK, "--noise", "0"])}
    assert len(results) == 12
    clean, faded = results["noise 0", "statistics"], results["faded", "statistics"]
    assert clean.errors[0] < 0.1
    assert clean.adaptation.mmd_before < faded.adaptation.mmd_before
    assert faded.adaptation.verdict == "closer"
    for result in results.values():
        assert result.comparison.lower - 1e-9 <= result.errors[1] - result.errors[0] <= result.comparison.upper + 1e-9
    assert capsys.readouterr().out.count("entropy") == 4


def test_a_wrong_folder_or_file_is_named(example, folder, capsys):
    (folder / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"text"))
    for path, message in ((folder / "absent", "train-images"), (folder, "not an IDX file")):
        with pytest.raises(SystemExit, match="2"):
            example.main([str(path)])
        assert message in capsys.readouterr().err
