"""examples/adaptation.py, on small synthetic files in Fashion-MNIST's format."""

import gzip
import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import oracle
from tests.bounds.paper.models import UNIT

QUICK = ["--seeds", "0", "--steps", "8", "--draws", "20"]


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


def test_an_undetermined_model_is_adapted_and_certified_again(example, folder, capsys):
    results = example.main([str(folder), *QUICK, "--noise", "0", "0.3", "--max-risk", "0.2"])
    assert [result.model for result in results] == 2 * ["frozen", "statistics", "entropy", "mmd"]
    clean, noisy = results[0], results[4]
    assert clean.risk < 0.1 < noisy.risk
    assert clean.certificate.radius < noisy.certificate.radius
    assert clean.rare.distortion < noisy.rare.distortion
    assert noisy.audit.lower < noisy.risk < noisy.audit.upper
    assert len({result.certificate.radius for result in results[4:]}) == 1  # the kernel stays frozen
    assert len({result.rare.distortion for result in results[4:]}) == 4
    assert capsys.readouterr().out.count("entropy") == 4


def test_a_model_within_tolerance_is_left_alone(example, folder):
    (result,) = example.main([str(folder), *QUICK, "--noise", "0", "--max-risk", "1"])
    assert (result.model, result.certificate.decision) == ("frozen", "within_tolerance")


def test_the_prior_and_the_adapted_encoders_ignore_the_certified_rows(example, folder, monkeypatch):
    split, train_posterior, adapt = example.split, example.train_posterior, example.adapt

    def run(scramble):
        seen = []

        def scrambled_split(part, first, second):
            one, two = split(part, first, second)
            return one, example.Part(1 - two.images, two.labels.flip(0)) if scramble else two

        def recording_posterior(features, labels, prior_mean, steps):
            seen.append(prior_mean)
            return train_posterior(features, labels, prior_mean, steps)

        def recording_adapt(*arguments):
            encoder = adapt(*arguments)
            seen.extend(encoder.state_dict().values())
            return encoder

        monkeypatch.setattr(example, "split", scrambled_split)
        monkeypatch.setattr(example, "train_posterior", recording_posterior)
        monkeypatch.setattr(example, "adapt", recording_adapt)
        results = example.main([str(folder), *QUICK, "--noise", "0.3", "--max-risk", "0.6"])
        assert len(results) == 4
        return seen, results[0].certificate.source_risk

    (plain, plain_risk), (scrambled, scrambled_risk) = run(False), run(True)
    assert scrambled_risk > plain_risk + 0.5
    assert all(a.equal(b) for a, b in zip(plain, scrambled, strict=True))


def test_the_dense_mmd_is_the_unbiased_estimate(example):
    x, y = np.random.default_rng(1).normal(size=(2, 9, 3))
    value = example.differentiable_mmd2(torch.tensor(x), torch.tensor(y[:6]), 1.0).item()
    assert value == pytest.approx(oracle.mmd2(UNIT, x, y[:6]), abs=1e-12)


def test_a_wrong_folder_or_file_is_named(example, folder, capsys):
    (folder / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"text"))
    for path, message in ((folder / "absent", "train-images"), (folder, "not an IDX file")):
        with pytest.raises(SystemExit, match="2"):
            example.main([str(path)])
        assert message in capsys.readouterr().err
