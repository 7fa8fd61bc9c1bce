"""A kernel as flat tables: passes over the features, each feeding the profiles of one or more terms."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64
from credal_fast._backends.numba import profiles
from credal_fast._backends.numba.memory import Buffer, Pointer
from credal_fast._backends.protocol import Metric, Term, Terms

# How a pass fills a tile. EXPANSION gives what SQUARED does, from centred dot products.
SQUARED, ABSOLUTE, DOT, EXPANSION = range(4)

_FEWEST_EXPANDED_FEATURES = 8
_MOST_EXPANDED_FEATURES = 1 << 15  # the expansion keeps whole rows in scratch
_SHARED_SIGMA_RATIO = 1024.0  # so that a distance that overflows for one term of a pass is huge for all

# The expansion's error is c * eps * (‖u‖² + ‖v‖²), where c is about 2, and 70 if every rounding of a chain of 128 goes
# one way. It moves a kernel value by that times |k'(s)|, and |s k'(s)| is at most 1/e. Accepting only
# ‖u‖² + ‖v‖² < _FREE_ERROR / max|k'| + _NORM_RATIO * s keeps that under 4 * c * eps.
_FREE_ERROR, _NORM_RATIO = 1.5, 8.0
_DUPLICATE_RATIO = 1024.0  # errors on repeated rows would not average out, so those are always recomputed
_FLOAT64_SLACK = 64.0  # 1e-11 is 90,000 eps, where 2e-5 is 330


class Tables(NamedTuple):
    """What compiled code reads. Pass p has the features and terms from `*_start[p]` to `*_start[p + 1]`."""

    passes: int
    norm_ratio: float
    duplicate_ratio: float
    # for each pass
    method: Pointer
    feature_start: Pointer
    term_start: Pointer
    packed_start: Pointer
    consecutive: Pointer
    free_norm: Pointer
    # for each feature
    column: Pointer
    inverse: Pointer
    working_inverse: Pointer
    # for each term
    profile: Pointer
    weight: Pointer
    factor: Pointer
    shape: Pointer
    degree: Pointer
    lowest: Pointer
    highest: Pointer


class Plan(NamedTuple):
    tables: Tables
    dtype: np.dtype
    packed_features: int
    cost: int
    """Of one pair, in float32 multiply-adds, roughly."""


class _Profile(NamedTuple):
    code: int
    weight: float
    factor: float = 1.0
    shape: float = 0.0
    degree: int = 1
    slope: float = math.inf
    """The largest |dk/ds|."""


class _Pass(NamedTuple):
    method: int
    columns: Any
    inverse: Any
    """1 / (scale * the shortest sigma), for each column."""
    profiles: list[_Profile]


@lru_cache(maxsize=16)
def plan_kernel(terms: Terms, width: int, dtype: np.dtype) -> Plan:
    """`dtype` is the lowest precision allowed."""
    groups: dict[tuple[Any, ...], list[list[Term]]] = {}
    for term in sorted(terms, key=lambda term: term.sigma):
        method = {"laplacian": ABSOLUTE, "polynomial": DOT}.get(term.family, SQUARED)
        runs = groups.setdefault((method, term.family == "energy", term.columns, term.scale), [])
        if not runs or term.sigma > runs[-1][0].sigma * _SHARED_SIGMA_RATIO:
            runs.append([])
        runs[-1].append(term)

    passes, room = [], _MOST_EXPANDED_FEATURES
    for (method, _, picks, scale), runs in groups.items():
        columns = np.arange(width) if picks is None else np.array(picks)
        for run in runs:
            length = 1.0 if run[0].family in ("energy", "polynomial") else run[0].sigma
            expanded = method == SQUARED and _FEWEST_EXPANDED_FEATURES <= len(columns) <= room
            room -= expanded * len(columns)
            inverse = 1 / (length * (np.ones(len(columns)) if scale is None else np.array(scale)))
            passes.append(
                _Pass(EXPANSION if expanded else method, columns, inverse, [_profile(t, length) for t in run])
            )
    return _tabulate(passes, dtype if dtype == FLOAT32 and _fits_float32(passes) else FLOAT64)


@lru_cache(maxsize=4)
def plan_distance(metric: Metric, width: int) -> Plan:
    """The distance itself, by float64 differences."""
    method, code = (SQUARED, profiles.ROOT) if metric == "euclidean" else (ABSOLUTE, profiles.POWER)
    return _tabulate([_Pass(method, np.arange(width), np.ones(width), [_Profile(code, 1.0)])], FLOAT64)


def _profile(term: Term, length: float) -> _Profile:
    """For a metric s in units of `length`."""
    weight, ratio = term.weight, length / term.sigma
    if term.family == "gaussian":
        return _Profile(profiles.EXPONENTIAL, weight, profiles.LOG2_E * ratio**2 / 2, slope=ratio**2 / 2)
    if term.family == "laplacian":
        return _Profile(profiles.EXPONENTIAL, weight, profiles.LOG2_E * ratio)
    if term.family == "matern":
        code, slope = {
            0.5: (profiles.MATERN_12, math.inf),
            1.5: (profiles.MATERN_32, 3 / 2),
            2.5: (profiles.MATERN_52, 5 / 6),
        }[term.shape]
        return _Profile(code, weight, 2 * term.shape * ratio**2, slope=slope * ratio**2)
    if term.family == "rational_quadratic":
        alpha = min(max(term.shape, 1e-100), 1e100)  # beyond these the kernel is 1, or the Gaussian, to every digit
        return _Profile(profiles.RATIONAL, weight, ratio**2 / (2 * alpha), alpha, slope=ratio**2 / 2)
    if term.family == "energy":
        return _Profile(profiles.ROOT, -weight)
    return _Profile(profiles.POWER, weight, term.gamma, term.coef0, int(term.shape))


def _fits_float32(passes: list[_Pass]) -> bool:
    """Unbounded kernels need float64's range, and a dot product cannot be centred. Long sums need its digits."""
    members = [profile for one in passes for profile in one.profiles]
    return (
        len(members) <= 64
        and all(
            len(one.columns) <= 1 << 14 and one.inverse.min() > 1e-31 and one.inverse.max() < 1e31 for one in passes
        )
        and all(profile.code not in (profiles.ROOT, profiles.POWER) for profile in members)
        and all(1e-8 < profile.shape < 1e8 for profile in members if profile.code == profiles.RATIONAL)
    )


def _tabulate(passes: list[_Pass], dtype: np.dtype) -> Plan:
    def whole(values: Any) -> Buffer:
        return Buffer(np.array(values, np.int64))

    def real(values: Any) -> Buffer:
        return Buffer(np.array(values, FLOAT64))

    members = [profile for one in passes for profile in one.profiles]
    widths = [len(one.columns) for one in passes]
    packed = [len(one.columns) * (one.method == EXPANSION) for one in passes]
    inverse = np.concatenate([one.inverse for one in passes])
    slack, largest = (1.0, 1e36) if dtype == FLOAT32 else (_FLOAT64_SLACK, 1e300)
    tables = Tables(
        passes=len(passes),
        norm_ratio=slack * _NORM_RATIO,
        duplicate_ratio=slack * _DUPLICATE_RATIO,
        method=whole([one.method for one in passes]),
        feature_start=whole(np.cumsum([0, *widths])),
        term_start=whole(np.cumsum([0, *(len(one.profiles) for one in passes)])),
        packed_start=whole(np.cumsum([0, *packed])),
        consecutive=whole([(np.diff(one.columns) == 1).all() for one in passes]),
        free_norm=real([slack * _FREE_ERROR / max(profile.slope for profile in one.profiles) for one in passes]),
        column=whole(np.concatenate([one.columns for one in passes])),
        inverse=real(inverse),
        working_inverse=Buffer(inverse.astype(dtype)),
        profile=whole([profile.code for profile in members]),
        weight=real([profile.weight for profile in members]),
        factor=real([profile.factor for profile in members]),
        shape=real([profile.shape for profile in members]),
        degree=whole([profile.degree for profile in members]),
        # Above 1e-280, the squares that underflowed are too small to count.
        lowest=real([1e-280 if profile.code == profiles.ROOT else -1.0 for profile in members]),
        highest=real([dtype.type(largest / max(profile.factor, 1.0)) for profile in members]),
    )
    cost = 3 * sum(widths) - 2 * sum(packed) + 24 * len(members)
    return Plan(tables, dtype, sum(packed), cost * dtype.itemsize // 4)
