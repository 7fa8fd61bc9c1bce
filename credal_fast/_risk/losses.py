"""Losses checked against their declared range and rescaled to [0, 1], and the interval for their expectation."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from credal_fast import bounds
from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, as_float_array, computed, to_host
from credal_fast._arrays.samples import as_vector
from credal_fast._messages import Message


class LossRange(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def restore(self, unit: float) -> float:
        """A risk on the scale [0, 1], clipped and put back on the loss's own scale. The ends are exact."""
        return self.high if unit >= 1 else min(self.low + max(unit, 0.0) * self.width, self.high)


class Losses(NamedTuple):
    """One loss in [0, 1] per row."""

    values: Array
    kl: float | None = None
    """The posterior's divergence from its prior, or None for a fixed model."""
    draws: int | None = None
    """How many independent posterior draws the mean of `values` rests on, or None if it is exact."""
    width: float = 1.0
    """Of the range that they were rescaled from."""
    known: Array | None = None
    """Where only some rows have a loss, the mask of those rows."""

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    def interval(self, delta: float, side: str = "both") -> bounds.Interval:
        """For the expected loss on the distribution that the rows came from."""
        rows = len(self.values)
        if self.kl is not None and self.draws is not None:
            return bounds.sampled_pac_bayes_kl(self.mean, rows, kl=self.kl, draws=self.draws, delta=delta)
        if self.kl is not None:
            return bounds.pac_bayes_kl(self.mean, rows, kl=self.kl, delta=delta)
        if np.all((self.values == 0) | (self.values == 1)):
            return bounds.clopper_pearson(int(self.values.sum()), rows, delta=delta, side=side)
        return bounds.chernoff(self.mean, rows, delta=delta, side=side)


def as_loss_range(value: Any) -> LossRange:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise TypeError(f"loss_range must be a pair (lowest, highest), got {value!r}")
    low, high = (scalars.real(end, "each end of loss_range") for end in value)
    if not 0 < high - low < math.inf:
        template = "`loss_range` must run from a lower to a higher number, got {ends}"
        raise ValueError(Message("out_of_range", template, ends=(low, high)))
    return LossRange(low, high)


def as_losses(value: Any, rows: int, loss_range: LossRange, kl: float | None = None, name: str = "losses") -> Losses:
    """One loss per row; with `kl`, also (draws, rows). A `Posterior` passes its `Losses` ready made."""
    if isinstance(value, Losses):
        return value._replace(values=as_vector(value.values, name, rows))
    kl = None if kl is None else scalars.non_negative(kl, "kl")
    array = to_host(as_float_array(computed(value), name))
    if array.ndim != 2 or array.shape == (rows, 1) or array.shape[1] != rows or array.size == 0:
        return Losses(_rescaled(array, rows, loss_range, name), kl, width=loss_range.width)
    if kl is None:
        raise ValueError(f"{name} has shape {array.shape}, and (draws, rows) is for a posterior: give its kl")
    total = sum(_rescaled(draw, rows, loss_range, f"draw {index} of {name}") for index, draw in enumerate(array))
    return Losses(np.asarray(total) / len(array), kl, len(array), loss_range.width)


def as_target_losses(value: Any, rows: int, loss_range: LossRange) -> Losses:
    """The losses of the rows that have one; NaN marks the others."""
    array = to_host(as_float_array(computed(value), "target_losses"))
    values = _rescaled(array, rows, loss_range, "target_losses", allow_nan=True)
    known = ~np.isnan(values)
    return Losses(values[known], width=loss_range.width, known=known)


def _rescaled(array: Array, rows: int, loss_range: LossRange, name: str, *, allow_nan: bool = False) -> Array:
    values = as_vector(array, name, rows, allow_nan=allow_nan)
    low, high = loss_range
    if array.dtype == FLOAT32:  # losses clipped to the range in float32 may have been rounded past its ends
        with np.errstate(over="ignore"):
            low, high = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
    outside = (values < low) | (values > high)
    if outside.any():
        row = int(outside.argmax())
        template = (
            "{name} must lie in `loss_range` {ends}, got {value} in row {row}; declare the range that the loss can "
            "take (not the one seen in the data), or clip the loss"
        )
        raise ValueError(
            Message("out_of_range", template, name=name, ends=tuple(loss_range), value=values[row], row=row)
        )
    return np.asarray(np.clip((values - loss_range.low) / loss_range.width, 0.0, 1.0), dtype=FLOAT64)
