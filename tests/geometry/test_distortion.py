import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import credal_fast as cf
from credal_fast._geometry import distortion
from tests import oracle
from tests.bounds.paper.models import FAR, UNIT, draw_two_points


@pytest.mark.parametrize("block", [7, 1 << 20])
def test_every_field_matches_direct_differences(backend, monkeypatch, block):
    monkeypatch.setattr(distortion, "_BLOCK_VALUES", block)
    rng, kernel = np.random.default_rng(0), cf.Gaussian(2.0)
    x, y, anchors = rng.normal(size=(90, 3)), rng.normal(0.5, 2, (60, 3)), rng.normal(size=(4, 3))
    result = cf.geometry.distortion(x, y, anchors, kernel=kernel, cap=1.5, delta=0.1, backend=backend)
    before, after = cdist(anchors, x) / 2, cdist(anchors, y) / 2
    estimate = np.minimum(after, 1.5).mean(axis=1) - np.minimum(before, 1.5).mean(axis=1)
    margin = 1.5 * np.sqrt((1 / 90 + 1 / 60) * np.log(2 * 4 / 0.1) / 2)
    assert np.array([result.lower, result.estimate, result.upper]) == pytest.approx(
        estimate + np.array([[-margin], [0], [margin]])
    )
    assert result.uncapped == pytest.approx(after.mean(axis=1) - before.mean(axis=1))
    witness = oracle.gram(kernel, anchors, x).mean(axis=1) - oracle.gram(kernel, anchors, y).mean(axis=1)
    assert result.squared_chord == pytest.approx(2 * witness)
    mmd = np.sqrt(oracle.mmd2(kernel, x, y, "biased"))
    assert result.squared_chord_bound == pytest.approx(2 * (mmd + np.sqrt((1 / 90 + 1 / 60) * np.log(10))))
    spread = max(np.linalg.norm(sample - sample.mean(axis=0), axis=1).mean() for sample in (x, y))
    assert result.spread_bound == pytest.approx((np.linalg.norm(x.mean(axis=0) - y.mean(axis=0)) + spread) / 2)
    assert result.paper_term(3) == pytest.approx(3 * mmd / 2)


@given(st.integers(0, 999), st.integers(1, 12), st.floats(0.01, 3), st.floats(0, 3))
def test_the_two_bounds_hold_at_any_anchor(seed, rows, spread, move):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, 2)), rng.normal(move, spread, (5, 2))
    result = cf.geometry.distortion(x, y, np.vstack([x, y, 9 * y]), kernel=UNIT)
    assert np.abs(result.uncapped).max() <= result.spread_bound + 1e-9
    assert np.abs(result.squared_chord).max() <= 2 * result.mmd + 1e-9


def test_the_intervals_cover_where_the_distances_vary_most():
    # Capped distances are 0 or the cap with equal chances, the case that Hoeffding's bound is made for.
    rng, misses, misses_at_half_width = np.random.default_rng(1), 0, 0
    for _ in range(300):
        x, y = draw_two_points(rng, 0.45, 80), draw_two_points(rng, 0.55, 80)
        result = cf.geometry.distortion(x, y, [0.0], kernel=UNIT, delta=0.2)
        misses += not result.lower[0] <= 0.3 <= result.upper[0]
        misses_at_half_width += abs(result.estimate[0] - 0.3) > (result.upper[0] - result.lower[0]) / 4
    assert misses <= 0.2 * 300 < misses_at_half_width


def test_anchors_drawn_from_the_source_are_left_out_of_it():
    x, y = np.random.default_rng(2).normal(size=(2, 40, 2))
    drawn = cf.geometry.distortion(x, y, 5, kernel=UNIT)
    rest = x[cdist(x, drawn.anchors).min(axis=1) > 0]
    assert len(rest) == 35
    assert drawn.upper == pytest.approx(cf.geometry.distortion(rest, y, drawn.anchors, kernel=UNIT).upper)
    assert cf.geometry.distortion(x, y, x[:1] + 1, seed=4).kernel == cf.mmd_interval(x, y, seed=4).kernel


def test_each_class_gets_its_own_interval_or_none(backend):
    rng = np.random.default_rng(3)
    source_classes = rng.permutation(np.repeat(["a", "b", "few", "gone"], [200, 100, 19, 30]))
    target_classes = rng.permutation(np.repeat(["a", "b", "few", "new"], [150, 120, 50, 25]))
    x, y = rng.normal(size=(349, 2)), rng.normal(size=(345, 2))
    y[target_classes == "b"] = 0  # collapsed onto its centre
    result = cf.geometry.class_distortion(x, y, pd.Series(source_classes), target_classes, kernel=UNIT, backend=backend)
    counts = {label: (row.source_rows, row.target_rows) for label, row in result.items()}
    assert counts == {"a": (200, 150), "b": (100, 120), "few": (19, 50), "gone": (30, 0), "new": (0, 25)}
    for label in ("few", "gone", "new"):
        assert (result[label].status, result[label].distortion, result[label].mmd) == ("insufficient data", None, None)
    for label in "ab":
        ends = cf.mmd_interval(x[source_classes == label], y[target_classes == label], kernel=UNIT, delta=0.025)
        assert (result[label].mmd, *result[label].mmd_interval) == pytest.approx((ends.mmd, ends.lower, ends.upper))
    lower, upper = result["a"].distortion_interval
    assert lower < 0 < upper
    assert upper - lower == pytest.approx(6 * np.sqrt((1 / 175 + 1 / 150) * np.log(2 / 0.025) / 2))
    assert result["b"].distortion_interval.upper < 0


def test_labels_of_any_numeric_type_match_and_bandwidth_rows_are_left_out():
    x, labels = np.random.default_rng(4).normal(size=(2, 200, 2)), np.arange(200) % 2
    result = cf.geometry.class_distortion(*x, torch.tensor(labels), labels.astype(float))
    assert list(result) == [0, 1]
    assert sum(row.source_rows for row in result.values()) == len(cf.Reference(x[0])) < 200


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: cf.geometry.distortion(x, x, 4), ValueError, "more rows than the 4 anchors"),
        (lambda x: cf.geometry.distortion(x, x, 0), ValueError, "anchors"),
        (lambda x: cf.geometry.distortion(x, x, 0.5), TypeError, "anchors"),
        (lambda x: cf.geometry.distortion(x, x, [[1, 2]]), ValueError, "anchors"),
        (lambda x: cf.geometry.distortion(x, x, x, cap=0), ValueError, "cap"),
        (lambda x: cf.geometry.distortion(x, x, x, kernel=cf.Matern()), ValueError, "Gaussian"),
        (lambda x: cf.geometry.class_distortion(x, x, x[:3], x), ValueError, "source_classes"),
        (lambda x: cf.geometry.class_distortion(x, x, x, [0, 1, np.nan, 1]), ValueError, "target_classes.*row 2"),
        (lambda x: cf.geometry.class_distortion(x, x, x, list("0101")), TypeError, "both"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(FAR * np.arange(4))
