"""A certificate in plain words."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from credal_fast._messages import Argument, Message, labelled

if TYPE_CHECKING:
    from credal_fast._risk.certify.certificate import Certificate

TERM_NAMES = {
    "aleatoric": "observed loss",
    "source_sampling": "source sampling",
    "target_sampling": "target sampling",
    "shift": "shift",
    "slack": "slack",
}


def headline(result: Certificate) -> str:
    """The ends are rounded outward, so that the printed interval holds the computed one."""
    places = _places(result)
    lower, upper = (
        _number(result, outward(round(end * 10.0**places, 9)) / 10.0**places)
        for outward, end in ((math.floor, result.lower), (math.ceil, result.upper))
    )
    span = f"at most {upper}" if result.side == "upper" else f"between {lower} and {upper}"
    return f"Risk (average loss) on the target: {span} ({result.status})"


def summary(result: Certificate, worded: Callable[[str], str] = str) -> str:
    """`worded` lets a front end spell the arguments that the messages name."""
    estimate, source = _number(result, result.estimate), _number(result, result.source_risk)
    parts = (f"{_number(result, value)} {TERM_NAMES[name]}" for name, value in result.terms.items() if value)
    entries = [
        ("Best guess", f"{estimate}, against {source} on the source."),
        ("Upper end", (" + ".join(parts) or "0") + (", cut off at the top of the range." if result.vacuous else ".")),
        ("Trust", _trust(result)),
    ]
    if result.decision is not None:
        entries.insert(0, ("Decision", _decision(result)))
    entries += [("Warning", warning) for warning in result.warnings]
    return "\n".join([headline(result), *(labelled(label, worded(text)) for label, text in entries)])


def _trust(result: Certificate) -> str:
    level = f"This holds with probability at least {100 * (1 - result.delta):.10g}%"
    if result.status == "audited":
        return (
            f"{level} if the {result.rows['labelled_target']} labelled target rows are independent and were picked at "
            "random. It assumes nothing about the shift."
        )
    norm = Argument("rkhs_norm", float(f"{result.rkhs_norm:.3g}"))
    if result.status == "conditional" and result.norm_refuted:
        return Message("trust", "None: it assumes a smoothness ({norm}) that the source losses refute.", norm=norm)
    if result.status == "conditional":
        template = (
            "{level} if the rows are independent, equal features mean equal expected loss on source and target, and "
            "that loss is as smooth as you said ({norm}). Unlabelled data cannot confirm the last two."
        )
        return Message("trust", template, level=level, norm=norm)
    if result.status == "estimated":
        return (
            f"An estimate, not a guarantee. How fast the loss can change with the features (norm "
            f"{result.rkhs_norm:.3g}) was fitted on the source. It misses errors of a kind that the source does not "
            "show, and any change in the link from features to labels."
        )
    return "This is Equation 6 of the paper as printed, for comparison. Its proof is invalid, so it guarantees nothing."


def _decision(result: Certificate) -> str:
    limit = f"the tolerance of {result.max_risk:.6g}"
    if result.decision == "within_tolerance":
        text = f"Within {limit}."
    elif result.decision == "exceeds_tolerance":
        return f"Above {limit}."
    else:
        text = f"Undetermined: the risk may lie on either side of {limit}. Label target rows, or adapt and check again."
    norm = result.break_even_norm
    if result.status == "audited" or norm is None or result.max_risk == result.loss_range[1]:
        return text
    if norm < 0:
        return f"{text} Even if the shift cost nothing, the upper end would be above your tolerance."
    verb = "stays" if result.decision == "within_tolerance" else "would be"
    return f"{text} It {verb} within the tolerance for any norm up to about {norm:.3g}."


def _places(result: Certificate) -> int:
    """Decimal places that resolve a thousandth of the loss range, and a tenth of the interval."""
    low, high = result.loss_range
    step = min((high - low) / 1000, (result.upper - result.lower) / 10 or math.inf)
    return min(max(math.ceil(-math.log10(step) - 1e-9), 0), 300)


def _number(result: Certificate, value: float) -> str:
    return f"{value:.{_places(result)}f}"
