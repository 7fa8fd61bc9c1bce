"""`adapt`, on a classifier whose inputs have changed their unit."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from torch import nn
from torch.nn.utils import prune
from torch.utils.data import DataLoader, TensorDataset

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


@pytest.mark.parametrize("method", ["mmd", "statistics", "entropy"])
@pytest.mark.parametrize("spoiled", [slice(3), slice(None, None, 10)])
def test_wild_rows_do_not_reach_the_statistics(method, spoiled):
    target = TARGET.clone()
    target[spoiled, 0] = 9999
    with pytest.warns(cf.CredalWarning, match="wild values were left out") as caught:
        result = adapt(classifier(), SOURCE, target, method=method, steps=3)
    first = np.setdiff1d(np.arange(1200)[spoiled], result.held_out)[0]
    assert f"normalisation: {first}" in str(caught[0].message)
    assert (result.model(TARGET).argmax(1) != LABELS[600:]).double().mean() < 0.05


def test_a_change_of_unit_is_not_wild():
    result = adapt(classifier(), SOURCE, 1000 * CLEAN, method="statistics")
    assert np.mean(result.after != LABELS[600:].numpy()[result.held_out]) < 0.05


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
        ({"source": None, "method": "entropy"}, "source is needed"),
        ({"target": ["a"] * 99}, "target must be rows of numbers"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        adapt(**{"model": classifier(), "source": SOURCE, "target": TARGET, **options})


@pytest.mark.parametrize("method", ["mmd", "statistics", "entropy"])
@pytest.mark.parametrize("gap", [4.0, 1.5])
def test_new_shares_of_the_classes_leave_the_model_as_it_is(method, gap):
    random = torch.Generator().manual_seed(1)
    labels = torch.multinomial(torch.tensor([0.05, 0.15, 0.8]), 900, True, generator=random)
    source, target = (gap * torch.eye(3)[y] + torch.randn(len(y), 3, generator=random) for y in (LABELS[:900], labels))
    result = adapt(classifier(), source, target, method=method)
    assert (result.changed, result.verdict) == (False, "unchanged")
    assert all(value.equal(classifier().state_dict()[name]) for name, value in result.model.state_dict().items())
    assert "Not adapted" in str(result)


@pytest.fixture(scope="module")
def plain():
    return adapt(classifier(), SOURCE, TARGET, steps=2)


class HeadFirst(nn.Module):
    def __init__(self):
        super().__init__()
        norm, _, self.head = classifier()
        self.norm, self.unused = norm, nn.Linear(3, 3)

    def forward(self, values):
        return {"logits": self.head(self.norm(values))}


def compiled_forward():
    model = classifier()
    model.forward = torch.compile(model.forward, backend="eager")
    return model


def pruned():
    model = classifier()
    prune.custom_from_mask(model[2], "weight", torch.eye(3))
    return model


@pytest.mark.parametrize(
    "make",
    [
        HeadFirst,
        compiled_forward,
        pruned,
        lambda: torch.compile(classifier(), backend="eager"),
        lambda: nn.Sequential(torch.compile(classifier(), backend="eager")),
        lambda: classifier().half(),
        torch.inference_mode()(classifier),
    ],
)
def test_models_as_people_have_them(plain, make):
    model = make()
    state = {name: value.clone() for name, value in model.state_dict().items()}
    with torch.inference_mode():
        result = adapt(model, SOURCE.clone(), TARGET.clone(), steps=2)
    assert np.mean(result.after != plain.after) < 0.01
    assert all(value.equal(state[name]) for name, value in model.state_dict().items())
    assert [value.dtype for value in result.model.state_dict().values()] == [value.dtype for value in state.values()]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows, _: DataLoader(rows, 64),
        lambda rows, _: DataLoader(TensorDataset(rows, LABELS[: len(rows)]), 64, shuffle=True, drop_last=True),
        lambda rows, _: TensorDataset(rows),
        lambda rows, _: DataLoader([{"values": row, "labels": 0} for row in rows], 64),
        lambda rows, order: pd.DataFrame(rows.numpy(), columns=list("abc"))[list(order)],
    ],
)
def test_inputs_as_people_have_them(plain, wrap):
    result = adapt(HeadFirst(), wrap(SOURCE, "abc"), wrap(TARGET, "cab"), steps=2)
    assert (result.after == plain.after).all()


def test_whole_numbers_are_measurements_or_tokens():
    assert adapt(classifier(), SOURCE.round().int(), TARGET.round().int(), steps=2).verdict == "closer"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(40, 4), nn.InstanceNorm1d(3, affine=True, track_running_stats=True))
        model.extend([nn.Flatten(), nn.Linear(12, 2)])
    tokens = TARGET.abs().long().clamp(max=39)
    result = adapt(model, SOURCE.abs().long(), tokens, method="statistics", batch_size=840)
    used = np.setdiff1d(np.arange(len(tokens)), result.held_out)
    torch.testing.assert_close(result.model[1].running_mean, model[0](tokens[used]).mean((0, 2)))


def test_a_forward_that_is_tied_to_the_original_is_refused():
    model = classifier()
    model.forward = lambda rows: model[2](model[0](rows))
    with pytest.raises(ValueError, match="still runs the original's layers"):
        adapt(model, SOURCE, TARGET)
    assert model[0].running_mean.equal(SOURCE.mean(0))


def assert_shows_itself(result):
    again = pickle.loads(pickle.dumps(result))
    assert json.loads(json.dumps(again.to_dict(), allow_nan=False)) == json.loads(json.dumps(result.to_dict()))
    assert str(again) == str(result)
    assert again.plot(Figure().subplots()).has_data()


@pytest.mark.filterwarnings("ignore:You are using `torch.load`")
def test_the_result_shows_itself(plain):
    assert_shows_itself(plain)
