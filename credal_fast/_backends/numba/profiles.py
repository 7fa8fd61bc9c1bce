"""Kernel values from distances or dot products. A new kernel needs a formula here and a case in `plan`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import cgutils, types

from credal_fast._backends.numba.lanes import INT64, Floats, Lanes, Variable, any_lane, emitted, steps

EXPONENTIAL, MATERN_12, MATERN_32, MATERN_52, RATIONAL, ROOT, POWER = range(7)

LOG2_E = 1 / math.log(2)

_MANTISSA_BITS = {32: 23, 64: 52}
_EXPONENT_BIAS = {32: 127, 64: 1023}


class Parameters(NamedTuple):
    factor: Lanes
    shape: Lanes
    degree: Any
    degree_bits: Any


def _exp2(x: Lanes) -> Lanes:
    """2**x for x <= 0: exactly 1 at 0, and 0 well before the subnormal numbers, which are slow."""
    mantissa_bits = _MANTISSA_BITS[x.bits]
    rounder = 1.5 * 2.0**mantissa_bits  # adding it leaves round(x) in the low bits
    rounded = x + rounder
    # Taylor's series on [-1/2, 1/2], whose remainder is 5e-9 or 2e-16.
    series = [math.log(2) ** k / math.factorial(k) for k in range(8 if x.bits == 32 else 13)]
    power = (x - (rounded - rounder)).polynomial(series).on_bits("add", rounded.on_bits("shl", mantissa_bits))
    return power.where(x > 20.0 - _EXPONENT_BIAS[x.bits], 0.0)


def _log2_1p(t: Lanes) -> Lanes:
    """log2(1 + t) for finite t >= 0, with a small relative error."""
    mantissa_bits = _MANTISSA_BITS[t.bits]
    # 1 + t = m * 2**e with m in [1/√2, √2), and ln m = 2 atanh((m - 1) / (m + 1)).
    u = t + 1.0
    e_bits = u.on_bits("sub", t.like(math.sqrt(0.5))).on_bits("lshr", mantissa_bits)
    m = u.on_bits("sub", e_bits.on_bits("shl", mantissa_bits))
    e = e_bits.on_bits("add", t.like(2.0**mantissa_bits)) - 2.0**mantissa_bits
    excess = t.where(e < 0.5, m - 1.0)  # t itself has the digits that 1 + t lost
    z = excess / (excess + 2.0)
    series = [2 * LOG2_E / (2 * k + 1) for k in range(5 if t.bits == 32 else 10)]
    return (z * z).polynomial(series).fma(z, e)


def _matern(*coefficients: float) -> Callable[[Lanes, Parameters], Lanes]:
    def formula(s: Lanes, given: Parameters) -> Lanes:
        z = (s * given.factor).sqrt().at_most(1e4)  # an infinite z would give inf * 0
        return z.polynomial(list(coefficients)) * _exp2(z * -LOG2_E)

    return formula


def _power(s: Lanes, given: Parameters) -> Lanes:
    """(factor * s + shape) ** degree, by squaring."""
    builder = s.builder
    result, base = Variable(s.like(1.0)), Variable(s.fma(given.factor, given.shape))
    with steps(builder, given.degree_bits) as bit:
        is_set = builder.trunc(builder.lshr(given.degree, bit), cgutils.bool_t)
        result.set((result.get() * base.get()).where(is_set, result.get()))
        base.set(base.get() * base.get())
    return result.get()


_FORMULAS: dict[int, Callable[[Lanes, Parameters], Lanes]] = {
    EXPONENTIAL: lambda s, given: _exp2(s * -given.factor),
    MATERN_12: _matern(1.0),
    MATERN_32: _matern(1.0, 1.0),
    MATERN_52: _matern(1.0, 1.0, 1 / 3),
    RATIONAL: lambda s, given: _exp2(_log2_1p(s * given.factor) * -given.shape),
    ROOT: lambda s, given: s.sqrt(),
    POWER: _power,
}

# These neither vanish where s overflows nor, for the root, stay put where it underflows.
_RANGED = (RATIONAL, ROOT)
_FLOAT64_ONLY = (ROOT, POWER)


@emitted(types.boolean)
def apply_profile(
    builder: Any,
    profile: Any,
    source: Floats,
    out: Floats,
    count: Any,
    add: Any,
    weight: Any,
    factor: Any,
    shape: Any,
    degree: Any,
    lowest: Any,
    highest: Any,
) -> Any:
    """out = weight * profile(source), plus what was there if `add`; `count` is rounded up to whole vectors.

    A ranged profile counts as 0 unless lowest < source < highest. Returns whether that happened.
    """
    zero = source.zeros()
    degree_bits = builder.sub(INT64(64), builder.ctlz(degree, cgutils.false_bit))
    given = Parameters(zero.like(factor), zero.like(shape), degree, degree_bits)
    weight, lowest, highest = map(zero.like, (weight, lowest, highest))
    skipped = Variable(zero)
    for code, formula in _FORMULAS.items():
        if code in _FLOAT64_ONLY and zero.bits == 32:
            continue
        chosen = builder.icmp_signed("==", profile, INT64(code))
        with builder.if_then(chosen), steps(builder, count, source.lanes) as index:
            s = (source + index).load()
            value = formula(s, given)
            if code in _RANGED:
                inside = builder.and_(s > lowest, s < highest)
                value = value.where(inside, 0.0)
                skipped.set(skipped.get().where(inside, 1.0))
            (out + index).store(value.fma(weight, (out + index).load().where(add, 0.0)))
    return any_lane(builder, skipped.get() > 0.0)
