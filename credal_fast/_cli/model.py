"""The flags that name a model's labels and outputs among the columns, and say how to judge them."""

from __future__ import annotations

import argparse
from typing import Any

from credal_fast._cli import options


def add_arguments(parser: argparse.ArgumentParser, label: str) -> None:
    """`label` is the help of that flag."""
    group = parser.add_argument_group("the model; a column named here is never a feature")
    group.add_argument("--label", metavar="COL", help=label)
    group.add_argument("--prediction", metavar="COL", help="the model's class or number, in both files")
    group.add_argument(
        "--probability",
        metavar="COL",
        help="its probability of the positive class; or a list of columns, one for each class",
    )
    group.add_argument(
        "--classes", type=_items, metavar="LIST", help="in the order of the probabilities (default: the sorted labels)"
    )
    group.add_argument(
        "--positive", metavar="CLASS", help="of two classes, the one that precision and recall are about"
    )
    group.add_argument(
        "--costs", type=_costs, metavar="ALARM,MISS", help="of a false alarm and of a miss, for the metric cost"
    )
    group.add_argument(
        "--metrics",
        type=lambda text: _items(text.lower()),
        metavar="LIST",
        help="of error, accuracy, precision, recall, f1, auc, average_precision, cost; or of mae, rmse",
    )


def add_limits(group: argparse._ActionsContainer) -> None:
    group.add_argument("--max-risk", type=options.real, metavar="R", help="the highest acceptable error rate, or MAE")
    group.add_argument(
        "--limit",
        dest="limits",
        action=_AddLimit,
        metavar="METRIC=VALUE",
        help="the worst allowed value of a metric, such as recall=0.3; repeat it for others",
    )


class _AddLimit(argparse.Action):
    def __call__(self, parser: Any, args: argparse.Namespace, text: Any, flag: str | None = None) -> None:
        name, _, value = (part.strip() for part in text.lower().partition("="))
        try:
            limit = options.real(value)
        except (ValueError, argparse.ArgumentTypeError):
            raise argparse.ArgumentError(self, f"expected a metric and a number, as in f1=0.6; got {text!r}") from None
        args.limits = args.limits or {}
        if args.limits.setdefault(name, limit) != limit:
            raise argparse.ArgumentError(self, f"{name} has two limits")


def task_options(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of the same names in the library, which matches a class's text to the labels by value."""
    return options.given(args, "classes", "positive", "costs", "metrics")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _costs(text: str) -> tuple[float, ...]:
    return tuple(map(options.real, _items(text)))
