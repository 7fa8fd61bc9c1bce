"""`report` on logs whose faults are known."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

import credal_fast as cf
from bench import logs
from credal_fast._report import pool
from credal_fast._report.tally import share_pvalues
from tests import oracle

WEEKLY = {"time": "time", "every": "week"}


@pytest.fixture(scope="module")
def log():
    return logs.planted(16_000, 8, numbers=6)


def test_each_fault_is_found_named_and_described(log, backend):
    result = cf.report(log.reference, log.current, **WEEKLY, backend=backend)
    periods, moved = result.periods, result.columns[result.columns["drift"]].set_index("column")
    assert (result.drift, result.calibration, periods["rows"].sum()) == (True, "rows", 16_000)
    assert dict(periods.loc[periods["drift"], "columns"]) == log.faults
    assert (periods["drift"] == (periods["pvalue"] <= 0.05)).all()
    kinds = {"x2": ["level"], "x3": ["spread"], "x4": ["nulls"], "c0": ["new categories", "shares"], "c1": ["shares"]}
    assert dict(moved["change"]) == kinds
    assert result.onset_range[0] < result.onset == logs.FIRST_MONDAY + pd.Timedelta(weeks=2) < result.onset_range[1]
    assert "joint behaviour" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["onset"] == "2024-01-15T00:00:00"


def test_the_mmd_is_that_of_the_standardized_rows():
    random = np.random.default_rng(0)
    x, y = random.normal(1e9, [1, 100], (300, 2)), random.normal([1e9 + 1, 1e9], [1, 100], (200, 2))
    scaled = [(own - x.mean(axis=0)) / x.std(axis=0) for own in (x, y)]
    (period,) = cf.report(x, y).periods.itertuples()
    assert period.mmd**2 == pytest.approx(oracle.mmd2(cf.Gaussian().fit(scaled[0]), *scaled), abs=1e-6)
    assert (period.start, period.columns) == (0, [0])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_other_frames_and_another_order_give_the_same_verdicts(log, convert):
    frames = log.reference, log.current.sample(frac=1, random_state=0).iloc[:, ::-1].reset_index(drop=True)
    periods = cf.report(*map(convert, frames), **WEEKLY).periods
    assert dict(periods.loc[periods["drift"], "columns"]) == log.faults


def dirty(random, rows):
    return pd.DataFrame(
        {
            "wild": np.where(random.random(rows) < 0.01, 9999, random.normal(size=rows)),
            "gaps": np.where(random.random(rows) < 0.2, np.nan, random.lognormal(size=rows)),
            "flag": random.random(rows) < 0.01,
            "constant": 0.1,
            "many": pd.Categorical(random.zipf(1.3, rows) % 2000),
            "few": random.choice(["a", "b", None, "rare"], rows, p=[0.6, 0.3, 0.097, 0.003]),
        }
    )


@pytest.mark.parametrize("runs", [25, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("sizes", [(1500, 600, 60), (100, 900, 300)])
def test_false_flags_on_dirty_rows_stay_within_the_level(sizes, runs):
    random, flagged = np.random.default_rng(0), 0
    for seed in range(runs):
        flagged += cf.report(
            dirty(random, sizes[0]), dirty(random, sizes[1]), every=sizes[2], alpha=0.1, seed=seed
        ).drift
    print(f"{flagged / runs:.3f} at a level of 0.1")
    assert flagged <= stats.binom.ppf(0.99, runs, 0.1)


def test_the_test_of_a_share_is_close_to_fishers():
    random = np.random.default_rng(0)
    for n, m in random.choice([20, 300, 5000], (200, 2)):
        share = random.choice([0.001, 0.02, 0.5])
        a, b = random.binomial(n, min(share * random.choice([1, 1.3, 4]), 1)), random.binomial(m, share)
        exact = min(2 * min(stats.hypergeom.cdf(a, n + m, a + b, n), stats.hypergeom.sf(a - 1, n + m, a + b, n)), 1)
        assert exact / 1.6 <= share_pvalues(*np.array([a, n, b, m], float)) <= 10 * exact + 1e-300


def test_a_float32_constant_is_no_drift_and_a_flood_of_new_levels_is():
    random = np.random.default_rng(0)
    first, second = (pd.DataFrame({"rate": 0.1, "shop": random.integers(600, size=3000)}) for _ in range(2))
    second.loc[:200, "shop"] += 1000
    frames = first.astype({"rate": "float32", "shop": "category"}), second.astype({"shop": "category"})
    assert dict(zip(*cf.report(*frames).columns[["column", "change"]].T.values, strict=True)) == {
        "rate": [],
        "shop": ["new categories"],
    }


def test_a_vector_counts_as_one_column_and_its_foreign_rows_come_first():
    random = np.random.default_rng(0)
    centres = random.normal(size=(30, 64))
    x, y = (centres[random.integers(30, size=500)] + 0.4 * random.normal(size=(500, 64)) for _ in range(2))
    y[100:125] = random.normal(size=(25, 64))
    frames = [pd.DataFrame({"text": list(own), "size": random.normal(size=500)}) for own in (x, y)]
    assert sorted(cf.report(*frames, drop="size").unusual_rows["row"]) == list(range(100, 125))
    result = cf.report(frames[0], frames[1].assign(text=list(y + 0.3)))
    assert (result.columns["column"].tolist(), result.periods["columns"][0]) == (["text", "size"], ["text"])


def test_a_shift_within_one_segment_is_found():
    random = np.random.default_rng(0)
    first, second = (
        pd.DataFrame({"x": random.normal(size=4000), "site": random.choice(list("abc"), 4000, p=[0.49, 0.48, 0.03])})
        for _ in range(2)
    )
    second.loc[(second["site"] == "c") & (second.index >= 2000), "x"] += 1
    result = cf.report(first, second, every=2000, by="site")
    assert result.segments.loc[result.segments["drift"], ["start", "segment", "columns"]].values.tolist() == [
        [2000, "c", ["x"]]
    ]
    assert (result.drift, len(result.segments)) == (True, 6)


def year(seed, start, days=364):
    random, time = np.random.default_rng(seed), pd.date_range(start, periods=days * 12, freq="2h")
    weather = np.repeat(random.normal(size=(days, 2)), 12, axis=0) + 0.5 * random.normal(size=(len(time), 2))
    warmth = 3 * np.cos(time.day_of_year / 58.1) + weather[:, 0]
    return pd.DataFrame(
        {
            "time": time,
            "warmth": warmth,
            "damp": weather[:, 1],
            "weekend": time.day_of_week > 4,
            "site": random.choice(["a", "b"], len(time)),
        }
    )


def test_seasons_are_not_drift_and_a_stuck_sensor_is():
    reference, current = year(0, "2023-01-02"), year(1, "2024-01-06")  # which starts and ends within a week
    clean = cf.report(reference, current, **WEEKLY, by="site")
    assert clean.calibration == "periods"
    assert max(clean.periods["drift"].mean(), clean.segments["drift"].mean()) <= 0.1
    assert not clean.periods["drift"].iloc[[0, -1]].any()
    assert cf.report(reference.drop(columns="time"), current, **WEEKLY).periods["drift"].mean() > 0.9
    stuck = cf.report(
        reference, current.assign(damp=current["damp"].mask(current["time"] >= "2024-07-01", 0.0)), **WEEKLY
    )
    assert (
        np.mean([own == ["damp"] for own in stuck.periods.loc[stuck.periods["start"] >= "2024-07-01", "columns"]])
        >= 0.9
    )
    assert stuck.onset_range[0] < pd.Timestamp("2024-07-01") < stuck.onset_range[1] < pd.Timestamp("2024-07-16")
    assert "stuck at 0" in str(stuck)


def test_few_reference_periods_get_a_fitted_bound_and_a_warning():
    current = year(1, "2024-01-01", 366)
    with pytest.warns(cf.CredalWarning, match="too few to rank"):
        result = cf.report(
            year(0, "2023-01-01", 365),
            current.assign(damp=current["damp"] * np.where(current["time"] >= "2024-12", 9, 1)),
            time="time",
            every="month",
        )
    assert result.periods["columns"].tolist() == [[]] * 11 + [["damp"]]
    assert "too few to rank" in result.warnings[0]


def test_metrics_are_estimated_and_realised_wherever_labels_have_arrived(monkeypatch):
    monkeypatch.setattr(pool, "_CURRENT_ROWS", 3000)
    random = np.random.default_rng(0)
    x = random.normal(size=6000) * np.repeat([1, 1, 1, 0.2], 1500)
    rows = pd.DataFrame({"x": x, "p": 1 / (1 + np.exp(-4 * x))})
    rows["y"] = np.where(random.random(6000) < rows["p"], "yes", "no")
    truth, wrong = rows["y"].copy(), (rows["p"] > 0.5) != (rows["y"] == "yes")
    rows.loc[3700:, "y"] = None
    result = cf.report(rows[:1500], rows[1500:], every=1500, label="y", probability="p", max_risk=0.25)
    first, second, last = result.periods["metrics"]
    assert result.periods["labelled"].tolist() == [1500, 700, 0]
    assert result.periods["decision"].tolist() == ["within_tolerance", "within_tolerance", "exceeds_tolerance"]
    assert first["auc"]["realised"] == pytest.approx(metrics.roc_auc_score(truth[1500:3000], rows["p"][1500:3000]))
    assert (first["error"]["reference"], second["error"]["realised"]) == pytest.approx(
        (wrong[:1500].mean(), wrong[3000:3700].mean())
    )
    assert last["error"]["lower"] < wrong[4500:].mean() < last["error"]["upper"]
    assert np.isnan(last["error"]["realised"])
    assert "at most 1,000 random rows" in " ".join(str(result).split())


def test_identifiers_are_left_out_and_progress_reaches_its_end(log):
    frames, seen = [own[:900].assign(customer_id=np.arange(900) + 1000 * i) for i, own in enumerate(log[:2])], []
    with pytest.warns(cf.CredalWarning, match="customer_id"):
        assert not cf.report(*frames, drop="time", every=300, progress=seen.append).drift
    assert (seen == sorted(seen), len(set(seen)) > 3, seen[-1]) == (True, True, 1)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"time": "date"}, {}, "has no 'date'"),
        ({"every": "week"}, {}, "column of dates"),
        ({"time": "time", "every": "year"}, {}, "every must be"),
        ({"every": 2}, {}, "limit is 2,000"),
        ({"drop": ["typo"]}, {}, "typo"),
        ({"max_risk": 0.1}, {}, "need a label"),
        ({"time": "time"}, {"x0": "word"}, "x0"),
        ({"time": "time"}, {"x0": np.inf}, "x0"),
        ({"time": "time"}, {"time": "soon"}, "not a date"),
    ],
)
def test_bad_input_names_its_cause(log, options, change, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cf.report(log.reference, log.current.assign(**change), **options)
