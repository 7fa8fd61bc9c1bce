import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import credal_fast as cf
from tests import oracle
from tests.bounds.paper.models import UNIT


@pytest.fixture
def pyplot():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.fixture
def frames():
    x, y = np.random.default_rng(0).normal(size=(2, 120, 3))
    y[40:70] = 0.3 * y[40:70] + [0, 4, 0]
    return (pd.DataFrame(rows, columns=["age", r"cost $\in$ $_$", "size"]) for rows in (x, y))


def test_the_witness_leaves_each_row_out(backend, frames):
    x, y = frames
    shift = cf.shifted_rows(x, y, kernel=UNIT, backend=backend)
    x, y = x.to_numpy(), y.to_numpy()
    expected = [
        oracle.gram(UNIT, y[[i]], x).mean() - oracle.gram(UNIT, y[[i]], np.delete(y, i, 0)).mean() for i in range(120)
    ]
    assert shift.target_witness == pytest.approx(expected, abs=1e-11)
    assert shift.source_witness.mean() - shift.target_witness.mean() == pytest.approx(
        oracle.mmd2(UNIT, x, y), abs=1e-12
    )
    assert shift.target_rows.tolist() == np.argsort(expected)[:10].tolist()
    assert set(shift.target_rows) <= set(range(40, 70))
    assert shift.source_rows[0] == shift.source_witness.argmax()


def test_the_witness_picture_names_the_rows_and_the_column_that_moved(pyplot, frames):
    x, y = frames
    shift = cf.shifted_rows(x, y, count=5)
    left, right = shift.plot()
    left.figure.savefig(io.BytesIO())
    assert left.lines[0].get_xdata().tolist() == shift.target_witness[shift.target_rows].tolist()
    assert [label.get_text() for label in right.get_yticklabels()] == [str(row) for row in shift.target_rows]
    assert right.get_xticklabels()[0].get_text() == x.columns[1]
    moved = (y.iloc[shift.target_rows, 1] - x.iloc[:, 1].mean()) / x.iloc[:, 1].std(ddof=0)
    assert right.images[0].get_array()[:, 0].tolist() == pytest.approx(moved.tolist())
    with pytest.raises(TypeError, match="pair"):
        shift.plot(left)


def test_identical_constant_samples_can_be_drawn(pyplot):
    axes = pyplot.subplots(1, 2)[1]
    assert cf.shifted_rows(np.ones(3), np.ones(2)).plot(axes) == tuple(axes)
    axes[0].figure.savefig(io.BytesIO())


@pytest.mark.parametrize(("radius", "norm"), [(0.05, 2), (0, 2), (0.05, 0), (0, 0)])
def test_the_risk_picture_draws_the_curve(pyplot, radius, norm):
    risk = cf.CredalSet(np.zeros(100), radius, kernel=UNIT).risk_interval(np.arange(100) < 20, rkhs_norm=norm)
    ax = risk.plot(max_risk=0.5)
    ax.figure.savefig(io.BytesIO())
    lines = {line.get_label(): line.get_data() for line in ax.lines}
    radii, upper = lines["upper risk"]
    assert radii[0] == 0 <= radius < radii[-1]
    assert upper == pytest.approx(cf.bounds.clopper_pearson(20, 100).upper + norm * radii)
    assert list(lines["tolerance 0.5"][1]) == [0.5, 0.5]
    assert "Holds at 95% if" in ax.get_title(loc="left")


@pytest.mark.parametrize(("options", "message"), [({"kernel": cf.Energy()}, "unbounded"), ({"count": 0}, "count")])
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cf.shifted_rows([0, 1], [1, 2], **options)


@pytest.mark.parametrize("name", ["\x1b[31mred", "nul\0", "\ufffe", "\ud800", "$\\frac$", "<b>&"])
def test_any_column_name_gives_valid_svg(name):
    x, y = np.random.default_rng(0).normal(size=(2, 40, 2))
    frames = (pd.DataFrame(rows, columns=pd.Index([name, "z"], dtype=object)) for rows in (x, y + 1))
    figure = Figure()
    cf.shifted_rows(*frames).plot(figure.subplots(1, 2))
    figure.savefig(svg := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(svg.getvalue()).tag.endswith("svg")
