"""The flags that several commands share. A flag, once released, is for good."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import Any

import credal_fast as cf
from credal_fast._cli.outputs import Input
from credal_fast._cli.wording import flag


def _checked(convert: Callable[[str], Any], accept: Callable[[Any], bool], wanted: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if accept(value := convert(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, got {text!r}")

    return parse


def whole(minimum: int) -> Callable[[str], Any]:
    return _checked(int, lambda value: minimum <= value < 2**64, f"a whole number, {minimum} or more")


real = _checked(float, math.isfinite, "a number")
positive = _checked(float, lambda value: 0 < value < math.inf, "a positive number")
non_negative = _checked(float, lambda value: 0 <= value < math.inf, "a number, 0 or more")
probability = _checked(float, lambda value: 0 < value < 1, "strictly between 0 and 1")

BOUNDED_KERNELS: dict[str, type[cf.Kernel]] = {
    "gaussian": cf.Gaussian,
    "laplacian": cf.Laplacian,
    "matern": cf.Matern,
    "rational-quadratic": cf.RationalQuadratic,
}
KERNELS = BOUNDED_KERNELS | {"energy": cf.Energy, "linear": cf.Linear, "polynomial": cf.Polynomial}
ESTIMATORS = ("unbiased", "biased", "linear", "block")


def add_kernel(parser: argparse.ArgumentParser, *, bounded: bool) -> None:
    """`args.standardize` is None unless the user chose."""
    group = parser.add_argument_group("kernel")
    names = list(BOUNDED_KERNELS if bounded else KERNELS)
    group.add_argument(
        "--kernel", choices=names, default="gaussian", metavar="NAME", help=f"{', '.join(names)} (default: gaussian)"
    )
    group.add_argument("--sigma", type=positive, help="the bandwidth (default: the median distance)")
    add_standardize(group, "if the columns have names, and there is no --sigma")


def add_standardize(parser: argparse._ActionsContainer, default: str) -> None:
    scaling = f"divide each column by its spread (default: {default})"
    parser.add_argument("--standardize", action=argparse.BooleanOptionalAction, help=scaling)


def add_losses(group: argparse._ActionsContainer, sample: str, required: bool = False) -> None:
    either = group.add_mutually_exclusive_group(required=required)
    either.add_argument("--losses", type=Input, metavar="FILE", help=f"the model's loss on each row of {sample}")
    either.add_argument("--loss-column", metavar="NAME", help=f"the same, as a column of {sample}")


def add_risk(group: argparse._ActionsContainer) -> None:
    """What `certify` and `monitor` need to judge a risk."""
    meaning = "how fast the loss can change with the inputs; needs --sigma (default: fitted, with no confidence level)"
    group.add_argument("--rkhs-norm", type=non_negative, metavar="L", help=meaning)
    group.add_argument("--max-risk", type=real, metavar="R", help="the largest risk that is tolerable")
    group.add_argument("--allow-estimated", action="store_true", help="let a fitted norm pass --check")


def add_computation(parser: argparse.ArgumentParser, precision: bool = False) -> None:
    group = parser.add_argument_group("computation")
    group.add_argument("--backend", choices=("auto", "cpp", "cuda", "numba"), default="auto", help="the engine")
    group.add_argument("--threads", type=whole(1), metavar="N", help="default: all that this process may use")
    group.add_argument("--seed", type=whole(0), default=0, metavar="N", help="for every random choice")
    if precision:
        kinds = ("float32", "float64", "int8")
        group.add_argument("--precision", choices=kinds, help="of the arithmetic (default: that of the numbers)")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """As keyword arguments, those of these flags that the command has and that have a value."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def require(args: argparse.Namespace, **needs: str) -> None:
    """Each keyword is a flag that is refused without the other."""
    for name, needed in needs.items():
        if getattr(args, name) and not getattr(args, needed):
            raise ValueError(f"{flag(name)} applies only with {flag(needed)}")


def kernel(args: argparse.Namespace) -> cf.Kernel:
    name = args.kernel or "gaussian"
    if args.sigma is not None and name not in BOUNDED_KERNELS:
        raise ValueError(f"--sigma does not apply to --kernel {name}, which has no bandwidth")
    return KERNELS[name](**given(args, "sigma"))


def computation(args: argparse.Namespace) -> dict[str, Any]:
    return given(args, "backend", "threads", "seed", "precision")


def comparison(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of every call that compares two samples. Other remedies for gaps are applied while reading."""
    missing = "indicator" if args.missing == "indicator" else "error"
    return {"standardize": args.standardize, "missing": missing, **computation(args)}
