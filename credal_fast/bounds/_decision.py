"""From a risk interval to a decision."""

from __future__ import annotations

from typing import Literal, TypeAlias

from credal_fast._arrays import scalars

Decision: TypeAlias = Literal["within_tolerance", "exceeds_tolerance", "undetermined"]


def decide(lower: float, upper: float, max_risk: float) -> Decision:
    """Whether a risk in [lower, upper] is acceptable, which means at most `max_risk`.

    Parameters
    ----------
    lower : float
        The lower end of an interval for the risk.
    upper : float
        Its upper end.
    max_risk : float
        The highest acceptable risk.

    Returns
    -------
    "within_tolerance", "exceeds_tolerance" or "undetermined"
        The last when the interval holds both acceptable and unacceptable values.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.bounds.decide(0.05, 0.2, max_risk=0.2), cf.bounds.decide(0.2, 0.3, max_risk=0.2)
    ('within_tolerance', 'undetermined')
    """
    lower, upper = scalars.real(lower, "lower"), scalars.real(upper, "upper")
    max_risk = scalars.real(max_risk, "max_risk")
    if lower > upper:
        raise ValueError(f"lower must not exceed upper, got {lower} and {upper}")
    if upper <= max_risk:
        return "within_tolerance"
    return "exceeds_tolerance" if lower > max_risk else "undetermined"
