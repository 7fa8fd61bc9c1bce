"""`learn_kernel` and `fit_posterior`."""

import copy
import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

import credal_fast as cf
from credal_fast.torch import fit_posterior, learn_kernel
from tests.autograd.test_adapt import assert_shows_itself

pytestmark = pytest.mark.filterwarnings(
    "ignore:You are using `torch.load`"
)  # older torch says so of any pickled tensor


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def test_a_learned_kernel_finds_what_the_default_misses():
    x, y = torch.randn(2, 400, 12)
    y[:, 1] = 0.95 * y[:, 0] + math.sqrt(1 - 0.95**2) * y[:, 1]
    encoder = nn.Linear(12, 12)
    nn.init.eye_(encoder.weight)
    state = copy.deepcopy(encoder.state_dict())
    result = learn_kernel(encoder, x, y, steps=50, learning_rate=0.03)
    assert result.test.pvalue < 0.005 < 0.05 < cf.mmd_test(x, y, seed=0).pvalue
    assert all(value.equal(state[name]) for name, value in encoder.state_dict().items())
    with torch.no_grad():
        kept = [result.encoder(rows[held]) for rows, held in zip((x, y), result.held_out, strict=True)]
    assert result.test.statistic == pytest.approx(cf.mmd2(*kept, kernel=result.kernel), abs=1e-6)
    assert_shows_itself(result)


@pytest.mark.parametrize("start", ["random", "no bias", "scaled"])
def test_a_change_in_a_column_of_small_numbers_is_found(start):
    units, encoder = torch.tensor([1e-3, 1, 50, 2000]), nn.Linear(4, 3, bias=start != "no bias")
    encoder.weight.data /= units if start == "scaled" else 1
    x, y = (torch.randn(2, 200, 4) + 5) * units
    y[:, 0] += 2e-3
    result = learn_kernel(encoder, pd.DataFrame(x.numpy()), pd.DataFrame(y.numpy()), steps=20)
    assert result.test.pvalue == 0.001
    # The copy takes raw rows, with no hook, and no column is scaled twice.
    layer = result.encoder
    kept = [nn.functional.linear(rows[held], layer.weight) for rows, held in zip((x, y), result.held_out, strict=True)]
    assert result.test.statistic == pytest.approx(
        cf.mmd2(*(rows.detach() for rows in kept), kernel=result.kernel), 1e-3
    )
    assert 0.01 < (layer.weight.norm(dim=0) * units).min() <= (layer.weight.norm(dim=0) * units).max() < 3


def test_weights_that_allow_for_the_units_keep_their_outputs():
    units, encoder = torch.tensor([1e-3, 1, 50, 2000]), nn.Linear(4, 3)
    encoder.weight.data /= units
    x, y = (torch.randn(2, 40, 4) + 5) * units
    trained = learn_kernel(encoder, x, y, steps=1, learning_rate=1e-9).encoder
    torch.testing.assert_close(trained(x), encoder(x), atol=1e-4, rtol=0)


def test_rows_that_are_kept_out_do_not_reach_the_kernel():
    (x, y), encoder = torch.randn(2, 40, 3), nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    first = learn_kernel(encoder, x, y, steps=3)
    y[first.held_out[1]] += 5
    second = learn_kernel(encoder, x, y, steps=3)
    assert second.kernel == first.kernel
    assert all(value.equal(first.encoder.state_dict()[name]) for name, value in second.encoder.state_dict().items())
    assert second.test.reject
    with pytest.raises(ValueError, match="Y needs 4 rows"):
        learn_kernel(encoder, x, y[:6])


def labelled(rows):
    features = torch.randn(rows, 4)
    return features, (features[:, 0] + 0.3 * torch.randn(rows) > 0).long()


def linear(*weights):
    head = nn.Linear(4, 1)
    head.weight.data, head.bias.data = torch.tensor([weights]), torch.zeros(1)
    return head


def test_the_bound_lies_close_to_the_sampled_risk():
    posterior = fit_posterior(linear(3.0, 0, 0, 0), *labelled(20_000), steps=20)
    truth = math.atan(0.3) / math.pi
    assert posterior.lower < truth < posterior.upper < posterior.risk + 0.015
    ends = cf.bounds.sampled_pac_bayes_kl(posterior.risk, 20_000, kl=posterior.kl, draws=posterior.draws)
    assert (posterior.lower, posterior.upper) == ends


def test_training_mends_a_poor_head_and_pays_the_divergence():
    (features, labels), head = labelled(1500), linear(1.0, 1, 1, 1)
    posterior = fit_posterior(head, features, labels, prior_scale=0.5, steps=60)
    assert posterior.upper < 0.25 < (head(features)[:, 0].gt(0) != labels).float().mean()
    assert head.weight.equal(torch.ones(1, 4))
    draws = torch.stack([nn.utils.parameters_to_vector(posterior.sample().parameters()) for _ in range(2000)])
    prior = Normal(nn.utils.parameters_to_vector(head.parameters()), 0.5)
    assert posterior.kl == pytest.approx(kl_divergence(Normal(draws.mean(0), draws.std(0)), prior).sum().item(), 0.05)
    assert_shows_itself(posterior)


def test_noise_on_the_outputs_has_the_risk_of_whole_draws():
    (features, labels), head = labelled(300), nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))
    posterior = fit_posterior(head, features, labels, prior_scale=1.0, steps=25)
    risks = np.array([(posterior.sample(seed)(features).argmax(1) != labels).float().mean() for seed in range(600)])
    assert abs(risks.mean() - posterior.risk) < 3.5 * risks.std() / 600**0.5


def test_the_certificate_counts_the_draws_and_matches_columns_by_name():
    features, labels = labelled(400)
    source, target = (pd.DataFrame(rows.numpy(), columns=list("abcd")) for rows in (features, features[:200] * 1.1))
    posterior = fit_posterior(linear(3.0, 0, 0, 0), source, labels, prior_scale=0.1, steps=2)
    result = posterior.certify(target[list("dcba")], kernel=cf.Gaussian(2.0), rkhs_norm=0.1)
    source_bound = cf.bounds.sampled_pac_bayes_kl(
        posterior.risk, 400, kl=posterior.kl, draws=posterior.draws, delta=0.025
    )
    assert result.upper == pytest.approx(source_bound.upper + 0.1 * result.radius)
    assert result.mmd == pytest.approx(posterior.certify(target, kernel=cf.Gaussian(2.0), rkhs_norm=0.1).mmd)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": torch.full((50,), 2)}, "from 0 to 1; got 2 in row 0"),
        ({"labels": torch.zeros(49)}, "labels"),
        ({"head": nn.Identity()}, "needs a torch.nn.Linear"),
        ({"head": nn.Sequential(*[nn.Linear(4, 4)] * 2)}, "calls once"),
        ({"head": nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Linear(2, 1))}, "one vector for each row"),
        ({"features": torch.full((50, 4), torch.nan)}, "not finite for row 0"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    features, labels = labelled(50)
    with pytest.raises(ValueError, match=cause):
        fit_posterior(**{"head": nn.Linear(4, 2), "features": features, "labels": labels, **options})
