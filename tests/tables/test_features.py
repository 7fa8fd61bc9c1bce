"""Which columns are compared. The source decides, whatever the order of its rows."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import credal_fast as cf
from credal_fast._tables.mending import mended
from credal_fast._tables.samples import Columns, as_samples
from credal_fast.compat import alibi, cmmd, frouros, kid

ROWS = 200
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"x": RNG.normal(size=ROWS), "z": RNG.normal(size=ROWS)})
DISTINCT = RNG.choice(10**9, ROWS, replace=False)


@pytest.mark.parametrize(
    ("name", "cells", "is_compared"),
    [
        ("n", 500 + np.arange(ROWS), False),
        ("n", np.arange(ROWS, dtype=float), False),
        ("Unnamed: 0", 3 * np.arange(ROWS), False),
        ("customerID", DISTINCT, False),
        ("order_no", DISTINCT, False),
        ("floor_number", DISTINCT % 90, True),
        ("user_id", 2**62 + np.arange(ROWS) // 2, False),
        ("user_id", DISTINCT.astype(str), False),
        ("day", 20240101 + np.arange(ROWS) % 28, False),
        ("day", ["2024年01月29日", "2024年01月30日"] * 100, False),
        ("day", ["29/Jan/2024:00:03:52 +0000"] * ROWS, False),
        ("email", [f"p{row}@example.invalid" for row in range(ROWS)], False),
        ("created_at", 1.7e9 + RNG.random(ROWS) * 1e6, False),
        ("eventTimeMs", 1_700_000_000_000 + DISTINCT, False),
        ("revenue", 1.7e9 + RNG.random(ROWS) * 1e6, True),
        ("wait_time", DISTINCT, True),
        ("price", np.sort(DISTINCT), True),
        ("house_price_index", DISTINCT, True),
        ("store_id", np.arange(ROWS) % 8, True),
        ("hour", np.arange(ROWS) % 24, True),
        ("paid", DISTINCT, True),
        ("version", ["1.2.3", "1.10.2", "10.15.7", "2.0.11"] * 50, True),
    ],
)
def test_identifiers_are_left_out_and_named(name, cells, is_compared):
    frame = BASE.assign(**{name: cells})
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert (name in cf.Gaussian().fit(rows).scale_names) == is_compared
        assert any(f"left out column {name!r}" in str(warning.message) for warning in caught) != is_compared


def test_a_column_that_is_asked_for_is_compared():
    frame = BASE.assign(id=np.arange(ROWS))
    assert cf.mmd_test(frame[:100], frame[100:], kernel=cf.Gaussian(columns=["id"]), seed=0).reject
    frame.attrs["features"] = ["id"]
    with pytest.warns(cf.CredalWarning, match="may only identify rows"):
        assert cf.mmd_test(frame[:100], frame[100:], seed=0).reject


@pytest.mark.parametrize(
    "measure",
    [
        cmmd.mmd,
        kid.poly_mmd,
        lambda x, y: frouros.rbf_kernel(x, y, 50.0).sum(),
        lambda x, y: frouros.MMD().statistical_method(x, y, kernel=cf.Gaussian(50.0)),
        lambda x, y: alibi.MMDDrift(x, seed=0).score(y)[1],
    ],
)
@pytest.mark.filterwarnings("ignore:column .* (may only identify|makes up)")
def test_the_stand_ins_neither_scale_nor_leave_out_numbers(measure):
    frame = BASE.assign(id=np.arange(ROWS))
    assert measure(frame[:100], frame[100:]) == pytest.approx(measure(frame[:100].to_numpy(), frame[100:].to_numpy()))


@pytest.mark.parametrize("cells", ["2024-01-01", pd.Timestamp(0), 7.5, [f"error at line {i}" for i in range(ROWS)]])
def test_whatever_overwrites_a_category_is_drift(cells):
    source = BASE.assign(plan=["free", "pro"] * 100)
    assert cf.mmd_test(source, source.assign(plan=cells), seed=0).reject


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pd.Categorical([True, False]), [True, False]),
        (pd.Categorical([True, False]), [1.0, 0.0]),
        (["TRUE", "FALSE"], [True, False]),
        ([True, False], pd.Categorical(["true", "false"])),
        (pd.Categorical([2**62, 2**62 + 1]), [2**62, 2**62 + 1]),
        (pd.Categorical([0.1, 2.5]), np.float32([0.1, 2.5])),
        (pd.Categorical(["007", "010"]), [7, 10]),
        (pd.Categorical(["2024-01-01", "2024-02-01"]), pd.to_datetime(["2024-01-01", "2024-02-01"])),
    ],
)
def test_equal_values_are_one_level(first, second):
    x, y = (pd.DataFrame({"code": cells}).iloc[[0, 0, 1] * 10] for cells in (first, second))
    options = {"kernel": cf.Gaussian(1.0), "estimator": "biased"}
    assert cf.mmd2(x, y, **options) == pytest.approx(0, abs=1e-12)
    reference = cf.Reference(x, kernel=cf.Gaussian(1.0))
    assert reference.mmd2(y) == pytest.approx(reference.mmd2(x), abs=1e-12)


def test_what_polars_holds():
    frame = BASE.assign(plan=["free", "pro"] * 100)
    expected = cf.mmd2(frame[:100], frame[100:])
    for kind in (pl.Categorical, pl.Enum(["pro", "free"])):
        table = pl.from_pandas(frame).with_columns(pl.col("plan").cast(kind))
        for form in (pl.DataFrame.lazy, pa.table):
            assert cf.mmd2(form(table[:100]), form(table[100:])) == pytest.approx(expected)


def test_an_empty_list_is_a_gap():
    x, y = (BASE.assign(vector=[gap, [1.0, 2.0], [3.0, 5.0], [0.0, 1.0]] * 50) for gap in ([], None))
    assert cf.mmd2(x, y, estimator="biased", missing="indicator") == pytest.approx(0, abs=1e-12)
    with pytest.raises(TypeError, match="'vector' of X holds only empty lists"):
        cf.mmd2(BASE.assign(vector=[[]] * ROWS), y)


def test_a_log_is_mended_and_its_bad_cells_are_counted():
    reference = BASE.assign(plan=["1", "pro"] * 100, vector=[[1.0, 2.0]] * ROWS)
    log = pd.DataFrame({"x": ["1.5", "timeout", None, np.inf], "plan": [1.0, "pro", "new", None], "remark": "ignored"})
    found = list(mended(reference, log.assign(vector=[[1.0, 2.0], [1.0], None, "?"])))
    cells = {column.name: column.for_frame(slice(ROWS, None)) for column, _ in found}
    np.testing.assert_array_equal(cells["x"], [1.5, np.nan, np.nan, np.nan])
    assert cells["plan"].tolist()[:3] == ["1", "pro", "new"]
    assert np.isnan(cells["z"]).all()
    unread = {column.name: np.flatnonzero(rows).tolist() for column, rows in found}
    assert unread == {"x": [1, 3], "z": [], "plan": [], "vector": [1, 3]}


@pytest.mark.parametrize(
    "written",
    [
        lambda spans: spans,
        lambda spans: spans.astype(object),
        lambda spans: spans.astype("duration[us][pyarrow]"),
        lambda spans: spans.map(str),
    ],
)
def test_a_duration_is_its_seconds(written):
    seconds = BASE.assign(wait=DISTINCT % 10**6 - 1000)
    spans = seconds.assign(wait=written(pd.to_timedelta(seconds["wait"], "s")))
    options = {"kernel": cf.Gaussian(1e5), "standardize": False}
    assert cf.mmd2(spans[:90], spans[90:], **options) == pytest.approx(cf.mmd2(seconds[:90], seconds[90:], **options))


@pytest.mark.parametrize("written", [list.__repr__, lambda cell: str(np.array(cell))])
def test_a_vector_may_be_written_as_text(written):
    lists = BASE.assign(e=BASE.round(3).to_numpy().repeat(9, axis=1).tolist())
    lists.loc[3, "e"] = None
    texts = lists.assign(e=lists["e"].map(written, na_action="ignore"))
    expected = cf.mmd2(lists[:90], lists[90:], missing="indicator")
    assert cf.mmd2(texts[:90], texts[90:], missing="indicator") == pytest.approx(expected)
    [(_, unread)] = mended(texts[["e"]], texts.assign(e=["oops", *texts["e"][1:]]))
    assert unread.sum() == 1


@pytest.mark.parametrize("spelling", ["Sa\u0303o Paulo", " São  Paulo ", "São\xa0Paulo"])
@pytest.mark.parametrize("others", [2, 45])
def test_spacing_and_unicode_forms_make_no_new_level(spelling, others):
    x = pd.DataFrame({"city": ["São Paulo", *[f"City {i}" for i in range(others)] * 4]})
    y, reference = x.replace("São Paulo", spelling), cf.Reference(x, kernel=cf.Gaussian(1.0))
    with pytest.warns(cf.CredalWarning, match="count as one level"):
        assert cf.mmd2(x, y, estimator="biased") == pytest.approx(0, abs=1e-12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert reference.mmd2(y) == pytest.approx(reference.mmd2(x), abs=1e-12)


@pytest.mark.filterwarnings("ignore:column 'c' has levels that differ")
def test_an_encoding_of_version_0_1_keeps_each_spelling():
    stored = {"kind": "category", "size": 10, "levels": ["1", "a"], "fill": [], "height": 0}
    frame = pd.DataFrame({"c": ["1", "true", "a", "a ", "2", "2.0"]})
    (rows,), _ = as_samples({"X": frame}, Columns.from_stored((1, ("c",), [stored])))
    assert len(np.unique(rows, axis=0)) == len(frame)


def test_dates_that_are_asked_for_are_numbers_or_get_a_warning():
    frame = BASE.assign(created_at=1.7e9 + np.sort(DISTINCT) / 1000.5)
    frame.attrs["features"] = ["created_at"]
    assert cf.mmd_test(frame[:100], frame[100:], seed=0).reject
    frame["created_at"] = pd.to_datetime(frame["created_at"], unit="s")
    with pytest.warns(cf.CredalWarning, match="hardly any value twice"):
        cf.mmd2(frame[:100], frame[100:])


def test_a_file_that_was_not_split_is_refused():
    frame = pd.DataFrame({"a;b": ["1;2", "3;4"] * 20})
    with pytest.raises(ValueError, match="separator ';'"):
        cf.mmd_test(frame, frame)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_the_answers_are_no_feature(kind):
    wrong = (BASE["x"] > 1) * 1.0
    source, target, said = kind(BASE.assign(y=wrong)), kind(BASE.assign(y=0.0)), (BASE["x"] > 0.8) * 1.0
    assert cf.certify(source, target, source["y"]).upper == pytest.approx(cf.certify(BASE, BASE, wrong).upper)
    given, clean = (
        cf.assess(*pair, labels=source["y"], predictions=(said, said)) for pair in ((source, target), (BASE, BASE))
    )
    assert given.metrics["error"] == clean.metrics["error"]
