"""`assess` in worlds where the target's labels are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import credal_fast as cf
from tests.assess.test_metrics import COSTS, Outputs, by_sklearn


def world(seed, count=2, scale=1.0, rows=600):
    """Features, labels, and the probabilities of a model that is right but overconfident."""
    rng = np.random.default_rng(seed)
    x = scale * rng.normal(size=(rows, 4))
    logits = 3 * x[:, :count]
    return x, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), special.softmax(2 * logits, axis=1)


def assessed(source, target, **options):
    return cf.assess(source[0], target[0], labels=source[1], probabilities=(source[2], target[2]), **options)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("scale", [1.0, 0.4])
def test_every_metric_follows_a_covariate_shift(count, scale):
    source, target = world(0, count, rows=1000), world(1, count, scale, rows=3000)
    result = assessed(source, target)
    before, after = (by_sklearn(side[1], Outputs(side[2].argmax(axis=1), side[2])) for side in (source, target))
    assert result.status == "estimated"
    assert result.decision is None
    assert result.drifted == (scale != 1)
    for name, metric in result.metrics.items():
        assert metric.source == pytest.approx(before[name])
        assert metric.lower <= after[name] <= metric.upper
        assert metric.lower <= metric.estimate <= metric.upper
        assert abs(metric.estimate - after[name]) < (0.04 if scale == 1 else abs(before[name] - after[name]) / 2)
        assert scale != 1 or metric.upper - metric.lower < 0.16
    wrong = target[1] != target[2].argmax(axis=1)
    assert result.row_risk.mean() == pytest.approx(result.metrics["error"].estimate)
    assert result.row_risk[wrong].mean() > 1.2 * result.row_risk[~wrong].mean()


def test_predictions_alone_and_as_text():
    source, target = world(0), world(1, scale=0.4)
    names = np.array(["no", "yes"])
    said = [names[side[2].argmax(axis=1)] for side in (source, target)]
    result = cf.assess(source[0], target[0], labels=pd.Series(names[source[1]]), predictions=said, max_risk=0.05)
    assert list(result.metrics) == ["error", "accuracy", "precision", "recall", "f1"]
    error = result.metrics["error"]  # without probabilities it sees only part of a rise in close calls
    assert error.source + 0.04 < error.estimate < np.mean(said[1] != names[target[1]]) < error.upper
    assert result.decision == "exceeds_tolerance"
    assert "The positive class is 'yes'" in str(result)


def test_a_threshold_of_the_users_own():
    source, target = world(0, rows=1000), world(1, scale=0.5, rows=2000)
    said = [(side[2][:, 1] > 0.02).astype(int) for side in (source, target)]
    result = assessed(source, target, predictions=said, costs=COSTS, limits={"average_precision": 0.5})
    for name, value in by_sklearn(target[1], Outputs(said[1], target[2])).items():
        assert result.metrics[name].estimate == pytest.approx(value, abs=0.06 * (COSTS[0] if name == "cost" else 1))


def test_the_order_of_classes_and_the_form_of_probabilities():
    source, target = world(0, rows=200), world(1, rows=200)
    plain = assessed(source, target).metrics

    def metrics(form, **options):
        pair = form(source[2]), form(target[2])
        return cf.assess(source[0], target[0], labels=source[1], probabilities=pair, **options).metrics

    assert metrics(lambda p: p[:, 1])["f1"].estimate == pytest.approx(plain["f1"].estimate, abs=1e-4)
    assert metrics(lambda p: pd.DataFrame(p)[[1, 0]])["f1"].estimate == pytest.approx(plain["f1"].estimate, abs=1e-4)
    turned = metrics(lambda p: p[:, ::-1], classes=[1, 0])
    assert turned["error"].estimate == pytest.approx(plain["error"].estimate, abs=1e-4)
    assert turned["recall"].source == np.mean(source[2][source[1] == 0, 0] > 0.5)


def test_regression_follows_the_noise_in_any_unit():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(800, 2)), rng.normal([0, 0.8], 0.7, (2000, 2))
    noise = [rng.normal(size=len(rows)) * np.exp(0.5 * rows[:, 1]) for rows in (x, y)]

    def metrics(unit):
        return cf.assess(x, y, labels=unit * (x[:, 0] + noise[0]), predictions=(unit * x[:, 0], unit * y[:, 0])).metrics

    plain, large = metrics(1), metrics(1e6)
    for name, value in {"mae": np.abs(noise[1]).mean(), "rmse": np.sqrt(np.mean(noise[1] ** 2))}.items():
        assert plain[name].lower < value < plain[name].upper
        assert abs(plain[name].estimate - value) < abs(plain[name].source - value) / 2
        assert large[name].upper == pytest.approx(1e6 * plain[name].upper, rel=1e-3)


def test_limits_on_any_metric_decide_by_the_worst():
    result = assessed(world(0), world(1), limits={"recall": 0.5, "precision": 0.99, "auc": 0.94}, max_risk=0.3)
    assert result.decision == result.decisions["precision"] == "exceeds_tolerance"
    assert result.decisions["recall"] == result.decisions["error"] == "within_tolerance"
    assert "The precision looks below the tolerance of 0.99" in str(result)


def kinds(result):
    return {warning.kind for warning in result.warnings}


def test_warnings():
    source, target = world(0), world(1)
    assert kinds(assessed(source, target)) == set()
    assert "drift_without_change" in kinds(assessed(source, (target[0] + [0, 0, 0, 0.7], *target[1:])))
    assert "parts_disagree" in kinds(assessed(source, (-target[0], *target[1:])))
    assert "perfect_source" in kinds(assessed((source[0], source[2].argmax(axis=1), source[2]), target))


@pytest.mark.parametrize("rounding", [0, 1e-15])
def test_a_regression_that_memorised_the_source_is_not_within_tolerance(rounding):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 200, 2))
    labels, unseen = (rows[:, 0] + random.normal(size=200) for rows in (x, y))
    result = cf.assess(x, y, labels=labels, predictions=(labels + rounding, y[:, 0]), max_risk=0.5)
    assert 0.5 < np.abs(unseen - y[:, 0]).mean() < result.metrics["mae"].upper
    assert result.decision == "undetermined"
    assert "perfect_source" in kinds(result)


def test_a_broken_input_that_leaves_the_model_confident_is_not_within_tolerance():
    source, (x, labels, chances) = world(0, rows=4000), world(1, rows=4000)
    x[:, :2] = np.sort(x[:, :2])  # the model is as sure as ever, and always of the second class
    result = assessed(source, (x, labels, np.sort(chances)), max_risk=0.4)
    assert np.mean(labels != 1) > 0.45
    assert result.metrics["error"].estimate < 0.2
    assert result.decision == "undetermined"


def test_an_undefined_metric_is_named_and_the_result_is_json():
    source, target = world(0, rows=200), world(1, rows=200)
    result = assessed(source, [part[target[2][:, 1] < 0.5] for part in target], max_risk=0.3)
    assert "undefined_metric" in kinds(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["precision"]["estimate"] is None
    figure = pytest.importorskip("matplotlib.figure").Figure()
    assert [tick.get_text() for tick in result.plot(figure.subplots()).get_yticklabels()] == list(result.metrics)


def test_a_tables_columns_are_scaled_and_an_embedding_as_a_whole():
    source, target = world(0, rows=200), world(1, scale=0.5, rows=200)
    rng = np.random.default_rng(2)
    for mixing, apart in ((np.diag([1, 100, 1, 1]), True), (rng.normal(size=(4, 40)), False)):
        pair = [(pd.DataFrame(side[0] @ mixing).add_prefix("e"), *side[1:]) for side in (source, target)]
        parts = [assessed(*pair, standardize=choice).parts for choice in (None, apart, not apart)]
        assert parts[0] == pytest.approx(parts[1], abs=1e-6)
        assert parts[0] != pytest.approx(parts[2], abs=1e-6)


def test_a_batch_of_one_row():
    result = assessed(world(0, rows=100), world(1, rows=1))
    assert result.metrics["error"].upper - result.metrics["error"].lower > 0.7


X, LABELS, TABLE = world(0, rows=40)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"probabilities": None}, "give the model's predictions"),
        ({"probabilities": TABLE}, "must be a pair"),
        ({"probabilities": (TABLE, TABLE[:5])}, "target's probabilities must have 40 rows"),
        ({"probabilities": (TABLE, np.log(TABLE))}, "between 0 and 1"),
        ({"probabilities": (TABLE, TABLE * np.nan)}, "missing value.* in row 0"),
        ({"probabilities": (TABLE, TABLE / 2)}, "add up to 1"),
        ({"probabilities": None, "predictions": (TABLE[:, 1], TABLE[:, 1])}, "pass them as probabilities"),
        ({"predictions": (LABELS + 2, LABELS)}, "no value in common"),
        ({"labels": [None, *LABELS[1:]]}, "missing in row 0"),
        ({"labels": LABELS[:5]}, "each of 40 rows"),
        ({"labels": 0 * LABELS}, "hold only 0"),
        ({"labels": X[:, 0]}, "no classes"),
        ({"classes": ["a", "b"]}, "not among the classes"),
        ({"metrics": ["f1", "mae"]}, "metrics must be some of"),
        ({"metrics": "mae"}, "is for a regression"),
        ({"probabilities": None, "predictions": (LABELS, LABELS), "metrics": "auc"}, "auc needs"),
        ({"max_risk": 10}, "between 0 and 1"),
        ({"limits": {"recall": 30}}, "between 0 and 1"),
        ({"limits": {"recal": 0.3}}, "limits must be some of"),
        ({"limits": 0.3}, "limits must map"),
        ({"limits": {"error": 0.3}, "max_risk": 0.2}, "different limits"),
        ({"limits": {"cost": 3}}, "needs costs"),
        ({"costs": (1, -1)}, "costs"),
        ({"costs": 3}, "two numbers"),
        ({"positive": 2}, "positive must be one of"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cf.assess(X, X, **{"labels": LABELS, "probabilities": (TABLE, TABLE), **options})
