"""Findings of quality and of the outputs: what labels prove, limits, causes and the estimates."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import credal_fast as cf
from credal_fast._assess.source import FittedSource
from credal_fast._assess.task import ModelTask, Outputs
from credal_fast._report.checks.completions import completions
from tests.report.logs import MODEL, REFERENCE, found, labelled, scored, week

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
SHORT = REFERENCE[:420]


@pytest.fixture
def log():
    return scored(14, 1)


def flipped(log, rows):
    return log.assign(y=log["y"].mask(rows, 1 - log["y"]))


def test_a_measured_collapse_leads_the_verdict_and_blames_the_link(log):
    result = cf.report(REFERENCE, flipped(log, week(log, 1)), **MODEL)
    worst = result.findings.iloc[0]
    assert (result.status, result.check(), result.check("drift,data"), result.drift) == (
        "failing",
        "failed",
        "passed",
        False,
    )
    assert worst[["subject", "state", "cause", "advice"]].tolist() == ["error", "new", "link", "retrain"]
    assert {kind for _, kind, _ in found(result)} == {"quality"}
    assert str(result).startswith("The error rate is worse")
    assert '<header class="failing">' in result.to_html()
    auc = result.metrics[result.metrics["metric"] == "auc"].iloc[0]
    assert auc["realised"] == auc["lower"] == pytest.approx(metrics.roc_auc_score(log["y"][:280], log["p"][:280]))


def test_harder_rows_blame_the_inputs_and_the_column_that_matters_comes_first():
    log = scored(7, 1, 100)
    result = cf.report(REFERENCE, labelled(log.assign(x=log["x"] / 4, z=log["z"] + 1.2)), **MODEL)
    assert result.findings.iloc[0][["cause", "advice"]].tolist() == ["inputs", "retrain"]
    assert result.periods["columns"][0] == ["x", "z"]


def test_labels_that_come_first_prove_only_what_holds_whatever_the_rest_are(log):
    wrong = (log["p"] > 0.5) != log["y"]
    assert cf.report(SHORT, log.assign(y=log["y"].where(wrong)), **MODEL).findings.empty
    early = flipped(log, ~wrong).assign(y=lambda rows: rows["y"].where(rows.index % 10 < 4))
    result = cf.report(SHORT, early, **MODEL, max_risk=0.35)
    assert result.periods["decision"].tolist() == ["exceeds_tolerance"] * 2
    assert "at least 0.4 whatever the 168 missing labels are" in result.findings["text"][0]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_bounds_hold_for_every_completion_of_the_labels(classes):
    random, average = np.random.default_rng(0), "binary" if classes == 2 else "macro"
    oracles = {
        "error": lambda y, said, _: np.mean(y != said),
        "precision": lambda y, said, _: metrics.precision_score(y, said, average=average, zero_division=0),
        "recall": lambda y, said, _: metrics.recall_score(y, said, average=average, zero_division=0),
        "f1": lambda y, said, _: metrics.f1_score(y, said, average=average),
    }
    if classes == 2:
        oracles["cost"] = lambda y, said, _: np.mean((said > y) + 5 * (said < y))
        oracles["auc"] = lambda y, _, table: metrics.roc_auc_score(y, table[:, 1])
        oracles["average_precision"] = lambda y, _, table: metrics.average_precision_score(y, table[:, 1])
    task = ModelTask(tuple(range(classes)), tuple(oracles), costs=(1, 5) if classes == 2 else None)
    for _ in range(4):
        table, known = (
            random.dirichlet(np.ones(classes), 12).round(1),
            random.permutation(np.arange(7 + classes) % classes),
        )
        said, unknown = table.argmax(axis=1), 12 - len(known)
        ranges = completions(task, np.append(known, [-1] * unknown), Outputs(said, table)).ranges
        for name, oracle in oracles.items():
            values = [
                oracle(np.append(known, rest), said, table)
                for rest in itertools.product(range(classes), repeat=unknown)
            ]
            assert ranges[name][0] - 1e-12 <= min(values) <= max(values) <= ranges[name][1] + 1e-12
            if classes == 2 and name != "average_precision":
                assert ranges[name] == pytest.approx((min(values), max(values)))


def test_a_segment_that_fails_alone_is_named():
    log = scored(7, 1, 60)
    result = cf.report(REFERENCE, flipped(log, (log["site"] == "c") & (log.index % 4 > 0)), **MODEL, by="site")
    assert (result.status, set(result.findings["segment"]) - {None}) == ("failing", {"c"})
    assert set(result.metrics["segment"]) == {None, "a", "b", "c"}


def test_a_regression_fails_on_its_lower_bound(log):
    frames = [frame.assign(p=10 * frame["x"], y=10 * frame["x"] + np.sin(frame.index)) for frame in (SHORT, log)]
    frames[1]["y"] = (frames[1]["y"] + 8 * week(log, 1)).where(log.index % 4 == 0)
    result = cf.report(*frames, time="t", every="week", label="y", prediction="p", limits={"mae": 1.5})
    assert found(result) == {(1, "quality", "mae"), (1, "quality", "rmse")}
    assert result.periods["metrics"][1]["mae"]["lower"] == pytest.approx(
        (frames[1]["y"] - frames[1]["p"])[280:].abs().sum() / 280
    )


def test_limits_gate_any_metric_but_not_on_a_periods_first_rows(log):
    options = {**MODEL, "costs": (1, 5), "limits": {"average_precision": 0.999, "cost": 2}}
    assert found(cf.report(SHORT, log, **options)) == {(number, "quality", "average_precision") for number in (0, 1)}
    stub = log[:284].assign(y=lambda rows: rows["y"].mask(rows.index >= 282, rows["p"] < 0.5).astype(float))
    result = cf.report(SHORT, stub, **MODEL, max_risk=0.3)
    assert (result.status, result.check()) == ("undetermined", "undetermined")


@pytest.mark.parametrize("spoil", [lambda p: 0.01, lambda p: p.to_numpy()[::-1]], ids=["stuck", "misjoined"])
def test_outputs_are_watched_without_labels(log, spoil):
    log.loc[week(log, 1), "p"] = spoil(log.loc[week(log, 1), "p"])
    result = cf.report(REFERENCE, log, time="t", every="week", probability="p", drop="y")
    assert (found(result), result.status) == ({(1, "outputs", "p")}, "changed")
    assert result.findings["advice"][0] == "check the model"


def test_late_labels_correct_later_estimates():
    log = scored(28, 1)
    log = flipped(log, log.index % 4 == 0)
    blind, late = (
        cf.report(SHORT, log.assign(y=log["y"].where(known)), **MODEL).periods["metrics"][3]["error"]
        for known in (log.index < 0, ~week(log, 3))
    )
    truth = np.mean(((log["p"] > 0.5) != log["y"])[week(log, 3)])
    assert abs(late["estimate"] - truth) < 0.6 * abs(blind["estimate"] - truth)
    assert late["lower"] <= blind["lower"] < blind["upper"] < late["upper"]


def test_a_week_that_its_labels_passed_by_gets_a_warning():
    log = scored(21, 1, 10)
    assert "1 period from 2024-02-05" in str(cf.report(SHORT, log.assign(y=log["y"].mask(week(log, 1))), **MODEL))


@pytest.mark.parametrize("spell", [int, str, float])
def test_labels_are_joined_by_id(log, spell):
    log = log.assign(key=np.arange(len(log)) + 1000)
    late = pd.DataFrame({"key": [*map(spell, [*log["key"][:300], 1, 2])], "y": [*log["y"][:300], 0, 1]})
    result = cf.report(SHORT, log.drop(columns="y"), **MODEL, id="key", labels=late.sample(frac=1, random_state=0))
    assert (result.periods["labelled"].tolist(), result.unmatched_labels, result.status) == ([280, 20], 2, "ok")
    assert result.periods["metrics"][0]["error"]["realised"] == np.mean(((log["p"] > 0.5) != log["y"])[:280])
    assert "2 of the 302 labels match no row" in str(result)


def test_labels_that_match_no_row_or_skip_a_period_are_no_all_clear(log):
    log = log.assign(key=log.index)
    late = log[["key", "y"]].assign(key=log.index + 1000)
    result = cf.report(SHORT, log.drop(columns="y"), **MODEL, id="key", labels=late)
    assert (result.check(), result.check("drift"), "Check the ids" in str(result)) == ("undetermined", "passed", True)
    log = log.assign(y=log["y"][:280], key=log["key"][1:])
    result = cf.report(SHORT.assign(key=SHORT.index), log, **MODEL, id="key", now="2024-02-12")
    assert (found(result), "No label has come for 1 week" in str(result)) == ({(0, "data", "key")}, True)


@pytest.mark.parametrize("classes", [2, 12])
def test_predictions_that_defy_their_probabilities_are_found_without_labels(classes):
    table = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(classes), 1500)).add_prefix("p")
    said = table["p0"] > 0.7 if classes == 2 else table.to_numpy().argmax(axis=1)
    wrong = table["p0"] > 0.6 if classes == 2 else np.where(said < 2, 1 - said, said)
    rows = table.assign(x=np.sin(table.index), said=np.where(table.index < 1000, said, wrong))
    result = cf.report(rows[:500], rows[500:], every=500, prediction="said", probability=list(table))
    assert result.findings[["start", "subject", "advice"]].to_numpy().tolist() == [[500, "said", "check the model"]]


@pytest.mark.parametrize("is_binary", [True, False])
def test_a_labelled_period_teaches_with_the_estimate_that_it_would_get_without_labels(is_binary, monkeypatch):
    points, pairs = FittedSource.points, []

    def both(self, *sample):
        ranged = self.assess(*sample, delta=0.05, drifted=None).metrics
        pairs.append((points(self, *sample), {name: metric.estimate for name, metric in ranged.items()}))
        return pairs[-1][0]

    monkeypatch.setattr(FittedSource, "points", both)
    random = np.random.default_rng(0)
    x = random.normal(size=600) + np.repeat([0, 0, 0, 1], 150)
    y = x + np.exp(x / 2) * random.normal(size=600)
    log = pd.DataFrame({"x": x, "p": 1 / (1 + np.exp(-x)), "y": y > 0} if is_binary else {"x": x, "p": x, "y": y})
    model = (
        {"probability": "p", "costs": (2, 5), "metrics": ["f1", "auc", "cost"]} if is_binary else {"prediction": "p"}
    )
    cf.report(log[:300], log[300:], every=150, label="y", **model)
    assert len(pairs) == 2
    for quick, full in pairs:
        assert quick == pytest.approx(full, rel=2e-3)


def test_another_model_with_the_same_distribution_of_scores_is_found():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(7000, 2)), columns=["x", "z"])
    rows["p"] = np.where(rows.index < 6500, rows["x"], 0.95 * rows["x"] + 0.31 * np.sin(rows.index) * 2**0.5)
    result = cf.report(rows[:6000], rows[6000:], every=500, prediction="p")
    assert result.findings[["start", "subject", "advice"]].to_numpy().tolist() == [[500, "p", "check the model"]]
