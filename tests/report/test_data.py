"""Findings in the log itself: its volume, its repeats and its cells."""

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from tests.report.logs import MODEL, MONDAY, REFERENCE, found, scored, week

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
INPUTS = {"time": "t", "every": "week", "drop": ["p", "y"]}
LOG = scored(42, 1, 30)
DAY = (LOG["t"] - MONDAY).dt.days


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (LOG[~week(LOG, 4)], "no rows"),
        (LOG[~week(LOG, 4) | (LOG.index % 3 == 0)], "70 rows"),
        (pd.concat([LOG, scored(7, 2, 90, MONDAY + pd.Timedelta(weeks=4))]), "840 rows"),
        (LOG[~DAY.isin([30, 31])], "from 2024-02-28 00:00"),
        (pd.concat([LOG, LOG[week(LOG, 4)][::8]]), "the same as another"),
        (
            pd.concat([LOG[~week(LOG, 4)], LOG[week(LOG, 3)].assign(t=lambda rows: rows["t"] + pd.Timedelta(weeks=1))]),
            "period before",
        ),
    ],
    ids=["empty", "collapse", "flood", "gap", "repeats", "replayed"],
)
def test_a_fault_in_the_rows_is_found_in_its_week_alone(log, words):
    result = cf.report(REFERENCE, log, **INPUTS)
    assert (found(result), len(result.periods)) == ({(4, "data", "rows")}, 6)
    assert words in result.findings["text"][0]


@pytest.mark.parametrize(
    ("days", "now", "weeks"),
    [
        (42, "2024-03-11 06:00", []),
        (38, None, []),
        (38, "2024-03-08", []),
        (36, "2024-03-10", [5]),
        (35, "2024-03-19", [5, 6]),
    ],
)
def test_the_open_period_is_judged_by_the_time_elapsed_and_a_dead_feed_fails(days, now, weeks):
    result = cf.report(REFERENCE, LOG[days > DAY], **INPUTS, now=now)
    assert found(result) == {(number, "data", "rows") for number in weeks}
    assert result.status == ("changed" if weeks else "ok")


def test_a_log_without_rows_is_a_dead_feed():
    assert cf.report(REFERENCE, LOG[:0], **MODEL, now="clock").status == "changed"


def test_weekends_a_thin_reference_and_a_late_start_are_no_faults():
    reference, log = (rows[rows["t"].dt.day_of_week < 5] for rows in (REFERENCE, LOG[DAY < 24]))
    assert cf.report(reference, log, **{**INPUTS, "every": "day"}).findings.empty
    assert cf.report(REFERENCE[::6], LOG[DAY > 4], **INPUTS).findings.empty


def test_rows_that_are_equal_by_nature_do_not_repeat():
    reference, log = (
        rows.assign(t=rows["t"].dt.normalize())[["t", "site"]] for rows in (REFERENCE, scored(21, 1, 300))
    )
    assert cf.report(reference, log, time="t", every="week").findings.empty


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("p", np.nan),
        ("p", 7.0),
        ("x", np.inf),
        ("x", "timeout"),
        ("y", "pending"),
        ("t", "soon"),
        ("t", pd.Timestamp(0)),
    ],
)
def test_a_bad_cell_is_a_finding_in_the_log_and_an_error_in_the_reference(column, cell):
    reference, log = (
        rows[:420].astype({column: object if isinstance(cell, str) else rows[column].dtype})
        for rows in (REFERENCE, LOG)
    )
    log.loc[300, column] = cell
    result = cf.report(reference[:200], log, **MODEL)
    assert (found(result), result.status) == ({(1, "data", column)}, "changed")
    if column != "t":
        reference.loc[5, column] = cell
        with pytest.raises(ValueError, match=r"reference|source|classes"):
            cf.report(reference, log, **MODEL)


@pytest.mark.parametrize("column", ["x", "site", "p"])
def test_an_absent_column_is_a_finding(column):
    result = cf.report(REFERENCE[:200], LOG[:210].drop(columns=column), **MODEL, by="site")
    assert found(result) == {(0, "data", column)}
    assert "absent" in result.to_html()


def test_an_outage_ranks_before_a_small_move():
    log = scored(7, 1, 1000)
    log = log.assign(x=log["x"] + 0.3, z=log["z"].where(log.index % 10 == 0))
    assert cf.report(REFERENCE, log, **INPUTS).findings["subject"].tolist() == ["z", "x"]


def test_a_few_wild_values_are_found_whatever_the_seasons():
    rows = scored(7 * 22, 2, 15, REFERENCE["t"][0].normalize())[["t", "z"]]
    rows["z"] += np.random.default_rng(0).normal(size=22).repeat(105)
    rows.loc[[2210, 2240, 2270, 2300], "z"] = -999
    result = cf.report(rows[:2100], rows[2100:], time="t", every="week")
    assert result.findings["text"].tolist() == ["'z': 3.8% of the values are far out of range, such as -999."]


def test_an_absent_category_is_a_finding_even_if_half_its_cells_are_numbers():
    reference = pd.DataFrame({"x": np.random.default_rng(0).normal(size=80), "plan": ["1", "pro"] * 40})
    findings = cf.report(reference, reference[["x"]]).findings
    assert findings[["subject", "check"]].to_numpy().tolist() == [["plan", "absent"]]
