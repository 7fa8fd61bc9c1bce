"""Dates in every spelling give one time."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._report.times import read_times

FORMATS = [
    *(
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m-%d-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%d-%b-%y",
    ),
    *(
        "%Y-%m-%dT%H:%M:00Z",
        "%Y-%m-%d %H:%M:00.000+05:30",
        "%m/%d/%Y %I:%M %p",
        "%a, %d %b %Y %H:%M:00 GMT",
        "%H:%M %d.%m.%Y",
    ),
    "%a %b %d %H:%M:00 %Y",
]
MOMENTS = st.datetimes(datetime.datetime(1995, 1, 1), datetime.datetime(2060, 1, 1))


@pytest.mark.parametrize("form", FORMATS)
@given(moments=st.lists(MOMENTS, min_size=1, max_size=4))
def test_text(form, moments):
    moments = pd.Series([*moments, datetime.datetime(2024, 1, 31)])
    found = read_times(pd.Series([*moments.dt.strftime(form).str.upper(), None, ""]), "t", None)
    np.testing.assert_array_equal(found[:-2], moments.dt.floor("min" if "%M" in form else "D").to_numpy())
    assert np.isnat(found[-2:]).all()


DAY = pd.Timestamp("2024-02-05")


@pytest.mark.parametrize(
    "value",
    [
        DAY,
        DAY.tz_localize("Asia/Tokyo"),
        DAY.date(),
        DAY.to_period("D"),
        20240205,
        45327,
        1707091200,
        1707091200000,
        "2024-W06",
    ],
)
def test_other_types(value):
    assert read_times(pd.Series([value]), "t", None)[0] == DAY


def test_day_and_month():
    for dayfirst, month in ((True, 4), (False, 3)):
        assert pd.Timestamp(read_times(pd.Series(["03/04/2024"]), "t", dayfirst)[0]).month == month
    with pytest.warns(cf.CredalWarning, match="ambiguous"):
        assert pd.Timestamp(read_times(pd.Series(["03.04.2024"]), "t", None)[0]).month == 4
    for texts, cause in [
        (["03/04/2024"], "ambiguous.*dayfirst"),
        (["13/04/2024", "04/13/2024"], "one order"),
        (["31/02/2024"], "not a date"),
        (["3 March"], "with a year"),
        (["12:30"], "not a date"),
        (["2024-01-01 25:00"], "not a date"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_times(pd.Series(texts), "t", None)
