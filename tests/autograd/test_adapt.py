"""`adapt`, on a classifier whose inputs have changed their unit."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

import credal_fast as cf
from credal_fast.torch import adapt

RANDOM = torch.Generator().manual_seed(0)
LABELS = torch.multinomial(torch.tensor([0.5, 0.4, 0.1]), 1800, True, generator=RANDOM)
SOURCE, CLEAN = (4 * torch.eye(3)[LABELS] + torch.randn(1800, 3, generator=RANDOM)).split([600, 1200])
TARGET = CLEAN * torch.tensor([1, 0.2, 3]) + torch.tensor([0, 0, 5])


def classifier():
    """It undoes its own normalisation, and picks the largest input."""
    norm, head = nn.BatchNorm1d(3), nn.Linear(3, 3)
    norm.running_mean, norm.running_var = SOURCE.mean(0), SOURCE.var(0)
    head.weight.data, head.bias.data = SOURCE.std(0).diag(), SOURCE.mean(0)
    return nn.Sequential(norm, nn.Dropout(0.9), head)


@pytest.mark.parametrize("method", ["mmd", "statistics", "entropy"])
def test_the_copy_recovers_and_the_model_is_untouched(method):
    model = classifier()
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    result = adapt(model, SOURCE, TARGET, method=method, steps=10)
    assert model.training
    assert torch.get_rng_state().equal(generator)
    assert all(value.equal(state[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in result.model.parameters())

    truth = LABELS[600:].numpy()[result.held_out]
    assert np.mean(result.after != truth) < 0.05 < 0.3 < np.mean(result.before != truth)
    assert (result.model(TARGET[result.held_out]).argmax(1).numpy() == result.after).all()
    assert (result.verdict, list(result.shares)) == ("closer", [2, 1, 0])
    assert abs(result.distortion[2][1].distortion) < 0.2 < result.distortion[2][0].distortion
    assert json.loads(json.dumps(result.to_dict()))["held_out"] == 360
    assert "Class 2" in str(result)
    audit = cf.Audit.compare(result.before, result.after, seed=0)
    audit.record(rows := audit.next(20), truth[rows])
    assert audit.better == "after"


def test_rows_that_are_kept_out_do_not_reach_the_model():
    first = adapt(classifier(), SOURCE, TARGET, steps=3)
    changed = TARGET.clone()
    changed[first.held_out] += 9
    second = adapt(classifier(), SOURCE.numpy(), changed.double().numpy(), steps=3)
    assert all(value.equal(first.model.state_dict()[name]) for name, value in second.model.state_dict().items())
    assert second.mmd_after > first.mmd_after + 0.3


def test_tuning_by_mmd_works_without_batch_normalisation():
    model = nn.Sequential(nn.LayerNorm(3), classifier()[2])
    result = adapt(model, SOURCE, CLEAN + torch.tensor([0, 0, 2]), learning_rate=0.05, steps=40)
    assert result.mmd_after < result.mmd_before / 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": nn.Linear(3, 3)}, "nothing to adapt"),
        ({"model": len}, "torch.nn.Module"),
        ({"head": "fc"}, "head must name"),
        ({"target": TARGET[:30]}, "needs 20 rows"),
        ({"target": TARGET.log()}, "not finite for row"),
        ({"method": "tent"}, "method must be"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        adapt(**{"model": classifier(), "source": SOURCE, "target": TARGET, **options})
