"""`Audit(limits=...)`: its metrics against scikit-learn's, its level, and the labels that it saves."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

import credal_fast as cf
from credal_fast._assess.audit import betting, estimate, weighted
from tests.assess.test_audit import guessed, label, most_false_passes

COSTS = (1.0, 8.0)
METRICS = ("precision", "recall", "f1", "cost", "accuracy")


def true_value(metric, truth, flagged):
    if metric == "cost":
        return np.mean(COSTS[0] * (flagged & ~truth) + COSTS[1] * (truth & ~flagged))
    if metric == "accuracy":
        return np.mean(truth == flagged)
    return getattr(metrics, f"{metric}_score")(truth, flagged, zero_division=0)


def assessed(risk, flagged):
    return guessed(risk, predicted=np.asarray(flagged, int), positive=1, costs=COSTS)


def rare_positives(rows):
    """3% of the rows are positive, and the risks are right."""
    random = np.random.default_rng(0)
    chances = special.expit(random.normal(-6.6, 3, rows))
    flagged = chances > 0.3
    return np.where(flagged, 1 - chances, chances), flagged, random.random(rows) < chances


def decided(audit, wrong):
    while audit.decision == "undetermined":
        label(audit, wrong, 20)
    return audit


@pytest.fixture
def coarse(monkeypatch):
    monkeypatch.setattr(betting, "_CELLS", 8)
    monkeypatch.setattr(estimate, "_RATES_PER_SIDE", 21)


@pytest.mark.parametrize("metric", METRICS)
def test_the_interval_holds_the_metric_and_ends_at_it(metric):
    risk, flagged, truth = rare_positives(600)
    value = true_value(metric, truth, flagged)
    for limit in (0.7 * value, min(1.3 * value, 1)):
        audit = cf.Audit(assessed(risk, flagged), limits={metric: limit}, delta=0.01, seed=0)
        is_met = (value <= limit) == (metric == "cost")
        assert decided(audit, truth != flagged).decision == ("within_tolerance" if is_met else "exceeds_tolerance")
        assert audit.lower <= value <= audit.upper
        assert audit.lower <= audit.estimate <= audit.upper
    label(audit, truth != flagged, 600)
    assert audit.lower == audit.upper == audit.estimate == pytest.approx(value)
    assert audit.labelled == (flagged.sum() if metric == "precision" else 600)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.floats(0.001, 0.99)), min_size=2, max_size=7),
    st.sampled_from(METRICS),
    st.sampled_from([1, 30]),
)
def test_no_bet_on_the_true_cell_gains_on_average(rows, metric, copies):
    """With the limit at the truth, where the bets are fair. A batch of many copies keeps its bets for several rows."""
    truth, flagged, risk = map(np.array, zip((True, True, 0.5), (False, True, 0.2), *rows, strict=True))
    value = true_value(metric, truth, flagged)
    limit = min(max(value + (-1e-9 if metric == "cost" else 1e-9), 0), 8 if metric == "cost" else 1)
    plan = cf.Audit(assessed(np.tile(risk, copies), np.tile(flagged, copies)), limits={metric: limit})._progress.plan
    strata, wrong, gains = plan.guess.strata[: len(truth)], (truth != flagged) * 1.0, []
    sequence = weighted.WeightedSequence(plan, plan.claim, 1e-9)
    cell = max(np.searchsorted(sequence._edges, plan.claim.sign * value) - 1, 0)
    for row in (0, 1):
        sequence.take(strata[row], wrong[row], wrong[row])
    chances = plan.weights[strata] * (copies - (np.arange(len(truth)) < 2))
    for row in np.flatnonzero(chances):
        (after := pickle.loads(pickle.dumps(sequence))).take(strata[row], wrong[row], wrong[row])
        gains.append(chances[row] * np.exp(after._wealth - sequence._wealth)[:, cell])
    assert (np.sum(gains, axis=0) <= (1 + 1e-6) * chances.sum()).all()


@pytest.mark.usefixtures("coarse")
@pytest.mark.parametrize(
    ("metric", "runs"), [("f1", 400), *(pytest.param(metric, 500, marks=pytest.mark.slow) for metric in METRICS[:4])]
)
def test_a_metric_just_past_its_limit_passes_rarely_with_the_misses_on_the_safest_rows(metric, runs):
    row = np.arange(2000)
    flagged, truth = row < 200, (row < 150) | (row >= 1750)
    assessment = assessed(np.select([flagged, row < 1000], [0.05, 0.01], 0.001), flagged)
    limit, passes = true_value(metric, truth, flagged) + (-1e-9 if metric == "cost" else 1e-9), 0
    for seed in range(runs):
        audit = label(
            cf.Audit(assessment, limits={metric: limit}, seed=seed), truth != flagged, 30 if runs < 500 else 100
        )
        passes += audit.decision == "within_tolerance"
    print(f"{metric}: {passes / runs:.3f}")
    assert passes <= most_false_passes(runs)


@pytest.mark.slow
def test_f1_at_three_percent_positives_takes_a_third_of_the_labels_of_uniform_draws_and_about_the_forecast():
    risk, flagged, truth = rare_positives(20_000)
    limits, labels = {"f1": true_value("f1", truth, flagged) - 0.15}, []
    for seed in range(6):
        steered, uniform = (cf.Audit(assessed(risk, flagged), limits=limits, seed=seed) for _ in range(2))
        plan, forecast = uniform._progress.plan, steered.labels_needed
        uniform._progress.plan = plan._replace(claim=plan.claim._replace(pulls=(1.0,) * len(plan.weights)))
        labels.append([decided(audit, truth != flagged).labelled for audit in (steered, uniform)])
    steered, uniform = np.mean(labels, axis=0)
    assert steered < uniform / 3
    assert forecast / 2 < steered < 2 * forecast


@pytest.mark.parametrize("metric", METRICS[:3])
@pytest.mark.parametrize("limit", [0, 0.5])
def test_a_model_that_flags_nothing_never_passes(metric, limit):
    audit = cf.Audit(assessed(np.full(100, 0.001), np.zeros(100)), limits={metric: limit})
    assert (label(audit, np.zeros(100), 100).decision, audit.upper) == ("exceeds_tolerance", 0)
    assert "no positive" in str(audit)


@pytest.mark.usefixtures("coarse")
def test_a_recall_of_no_positives_passes_rarely():
    flagged, runs = np.arange(100) < 5, 400
    assessment = assessed(np.full(100, 0.01), flagged)
    audits = (decided(cf.Audit(assessment, limits={"recall": 0.3}, seed=seed), flagged) for seed in range(runs))
    assert sum(audit.upper >= 0.3 for audit in audits) <= most_false_passes(runs)


def test_neither_batches_nor_order_nor_saving_change_the_result_and_a_row_given_up_counts_at_its_worst(tmp_path):
    risk, flagged, truth = rare_positives(2000)
    whole, parts, gapped = (cf.Audit(assessed(risk, flagged), limits={"f1": 0.4}, seed=1) for _ in range(3))
    label(whole, wrong := truth != flagged, 90)
    for rows in np.array_split(np.random.default_rng(0).permutation([*parts.next(20), *parts.next(70)]), 3):
        parts.record(rows, parts.losses(rows, truth[rows]))
        assert parts.lower <= whole.lower < whole.upper <= parts.upper
        parts.save(tmp_path / "audit")
        parts = pickle.loads(pickle.dumps(cf.Audit.load(tmp_path / "audit")))
    assert json.loads(json.dumps(parts.to_dict())) == whole.to_dict()
    assert whole.plot().get_ylabel() == "f1"
    gapped.give_up((rows := gapped.next(90))[:15])
    gapped.record(rows[15:], wrong[rows[15:]])
    assert gapped.lower < whole.lower < whole.upper < gapped.upper
    with pytest.raises(ValueError, match="1 where the model was wrong"):
        whole.record(whole.next(), 0.5)


def test_the_positive_class_is_the_one_that_was_named():
    said = np.array(["fraud"] * 10 + ["legit"] * 90)
    truth = np.roll(said, 5)
    for positive, precision in (("fraud", 0.5), ("legit", 85 / 90)):
        audit = cf.Audit.from_outputs(predictions=said, positive=positive, limits={"precision": 0.6})
        audit.record(rows := audit.next(100), audit.losses(rows, truth[rows]))
        assert (audit.lower, audit.to_dict()["positive"]) == (pytest.approx(precision), positive)


@pytest.mark.parametrize(
    ("batch", "options", "cause"),
    [
        (100, {"limits": {"f1": 0.5}}, "predictions"),
        ({}, {"limits": {"f1": 0.5, "recall": 0.5}}, "one limit"),
        ({}, {"limits": {"f1": 0.5}, "max_risk": 0.1}, "one limit"),
        ({}, {"limits": {"auc": 0.5}}, "not the auc"),
        ({}, {"limits": {"mae": 0.5}}, "classifier"),
        ({}, {"limits": {"f1": 60}}, "between 0 and 1"),
        ({}, {"limits": {"f1": 0.5}, "cap": 3}, "counts errors"),
        ({"costs": None}, {"limits": {"cost": 0.5}}, "costs"),
        ({"positive": None}, {"limits": {"f1": 0.5}}, "positive"),
        ({"classes": (0, 1, 2)}, {"limits": {"f1": 0.5}}, "two classes"),
    ],
)
def test_bad_limits(batch, options, cause):
    if isinstance(batch, dict):
        batch = guessed([0.1, 0.2], **{"predicted": np.array([0, 1]), "positive": 1, "costs": COSTS} | batch)
    with pytest.raises(ValueError, match=cause):
        cf.Audit(batch, **options)
