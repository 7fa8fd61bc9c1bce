import numpy as np
import pytest
import torch
from scipy.stats import entropy

from credal_fast import bounds


def test_golden_values():
    assert bounds.paper.equation_11(0.05, gamma=0.5, operator_norm=3) == pytest.approx(0.15, abs=1e-9)
    assert bounds.paper.equation_11(0.05, gamma=2, operator_norm=3) == pytest.approx(0.3, abs=1e-9)
    arguments = {"kl": 5, "rkhs_norm": 2, "radius": 0.005}
    assert bounds.paper.equation_40(0.1, 1000, **arguments) == pytest.approx(0.3970297030, abs=1e-9)
    assert bounds.paper.equation_41(0.1, 1000, **arguments) == pytest.approx(0.2970297030, abs=1e-9)


@pytest.mark.parametrize("prior_shape", [(), (4,), (3, 4)])
def test_the_gaussian_kl_is_torchs(prior_shape):
    rng = np.random.default_rng(0)
    mean, std = torch.tensor(rng.uniform(0.1, 3, (2, 3, 4)))
    prior_mean, prior_std = torch.tensor(rng.uniform(0.1, 3, (2, *prior_shape)))
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, std), normal(prior_mean, prior_std)).sum().item()
    assert bounds.kl_gaussian(mean, std, prior_mean=prior_mean, prior_std=prior_std) == pytest.approx(
        expected, rel=1e-12
    )


def test_the_gaussian_kl_counts_every_coordinate_and_keeps_small_values():
    assert bounds.kl_gaussian(np.zeros(10), 1, prior_mean=0, prior_std=2) == pytest.approx(10 * (np.log(2) - 3 / 8))
    assert bounds.kl_gaussian(0, 1 + 1e-8, prior_mean=0, prior_std=1) == pytest.approx(1e-16, rel=1e-6, abs=0)


def test_the_discrete_kl_is_scipys():
    posterior, prior = np.array([0.5, 0, 0.2, 0.3, 0]), np.array([0.1, 0.2, 0.3, 0.4, 0])
    assert bounds.kl_discrete(posterior, prior) == pytest.approx(entropy(posterior, prior), rel=1e-12)
    assert bounds.kl_discrete(posterior.astype("float32")) == pytest.approx(np.log(5) - entropy(posterior), rel=1e-6)


def test_a_posterior_that_picks_the_luckiest_model_needs_its_kl():
    rng, picked = np.random.default_rng(1), np.eye(200)[0]
    luckiest = rng.binomial(100, 0.5, (300, 200)).min(axis=1) / 100  # every model's risk is a half

    def misses(kl):
        return np.mean([bounds.pac_bayes_kl(risk, 100, kl=kl, delta=0.3).upper < 0.5 for risk in luckiest])

    assert misses(bounds.kl_discrete(picked)) <= 0.01 < 0.2 < misses(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.kl_gaussian([0, 1], 0, prior_mean=0, prior_std=1), "point mass"),
        (lambda: bounds.kl_gaussian([0, 1], [[1], [1]], prior_mean=0, prior_std=1), "std has shape"),
        (lambda: bounds.kl_gaussian([0, np.nan], 1, prior_mean=0, prior_std=1), "mean"),
        (lambda: bounds.kl_gaussian([0, 1], 1, prior_mean=0, prior_std=1e-200), "overflows"),
        (lambda: bounds.kl_discrete([0.5, 0.5], [1, 0]), "infinite"),
        (lambda: bounds.kl_discrete([1, 1]), "sum to 1"),
        (lambda: bounds.kl_discrete([1.5, -0.5]), "negative"),
        (lambda: bounds.kl_discrete([1], [0.5, 0.5]), "entries"),
        (lambda: bounds.kl_discrete([]), "empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
