"""Fast, exact maximum mean discrepancy (MMD), and risk intervals under distribution shift.

Every function that computes takes these four arguments:

backend : "auto", "cpp", "cuda" or "numba"
threads : int, optional
    By default, as many as the affinity, a container's quota and threadpoolctl allow. Results do not depend on it.
precision : "float64" or "float32", optional
    By default float32 input is computed in float32 and summed in float64, and anything else in float64.
    "float32" rounds the input to float32 first.
progress : bool or callable, optional
    By default a bar appears after two seconds on a terminal. A callable gets the fraction done.
"""

from importlib import import_module as _import_module
from pkgutil import extend_path as _extend_path
from typing import TYPE_CHECKING

# Python started in a checkout finds this folder, which holds no extension; let it see the installed one too.
__path__ = _extend_path(__path__, __name__)

# The engine is loaded now, so that threadpoolctl can limit it before its first use.
from credal_fast import bounds
from credal_fast._backends import cpp as _cpp  # noqa: F401
from credal_fast._warnings import CredalWarning, FallbackWarning

# The other names are imported on first use, so that a program pays only for the layers that it calls.
_HOMES = {
    "_estimators.interval": "MMDInterval mmd_interval",
    "_estimators.mmd": "mmd2 witness",
    "_estimators.reference": "Reference",
    "_estimators.streaming": "StreamingMMD",
    "_info": "__version__ info",
    "_kernels.bandwidth": "median_bandwidth",
    "_kernels.base": "Kernel",
    "_kernels.families": "Energy Gaussian Laplacian Linear Matern Mixture Polynomial RationalQuadratic",
    "_kernels.gram": "gram gram_blocks gram_matvec",
    "_linking": "get_cmake_dir get_include",
    "_monitor.monitor": "Monitor",
    "_monitor.result": "MonitorResult",
    "_risk.backtest": "Backtest backtest",
    "_risk.bandwidth_choice": "BandwidthChoice cross_validate_bandwidth",
    "_risk.certificate": "Certificate",
    "_risk.certify": "certify",
    "_risk.credal_risk": "CredalRisk",
    "_risk.credal_set": "CredalSet Membership",
    "_risk.norm": "FittedNorm",
    "_risk.shifted_rows": "ShiftedRows shifted_rows",
    "_risk.stress": "Reweighting",
    "_two_sample.api": "mmd_test",
    "_two_sample.result": "MMDTest",
}

if TYPE_CHECKING:
    from credal_fast import conformal, geometry
    from credal_fast._estimators.interval import MMDInterval, mmd_interval
    from credal_fast._estimators.mmd import mmd2, witness
    from credal_fast._estimators.reference import Reference
    from credal_fast._estimators.streaming import StreamingMMD
    from credal_fast._info import __version__, info
    from credal_fast._kernels.bandwidth import median_bandwidth
    from credal_fast._kernels.base import Kernel
    from credal_fast._kernels.families import (
        Energy,
        Gaussian,
        Laplacian,
        Linear,
        Matern,
        Mixture,
        Polynomial,
        RationalQuadratic,
    )
    from credal_fast._kernels.gram import gram, gram_blocks, gram_matvec
    from credal_fast._linking import get_cmake_dir, get_include
    from credal_fast._monitor.monitor import Monitor
    from credal_fast._monitor.result import MonitorResult
    from credal_fast._risk.backtest import Backtest, backtest
    from credal_fast._risk.bandwidth_choice import BandwidthChoice, cross_validate_bandwidth
    from credal_fast._risk.certificate import Certificate
    from credal_fast._risk.certify import certify
    from credal_fast._risk.credal_risk import CredalRisk
    from credal_fast._risk.credal_set import CredalSet, Membership
    from credal_fast._risk.norm import FittedNorm
    from credal_fast._risk.shifted_rows import ShiftedRows, shifted_rows
    from credal_fast._risk.stress import Reweighting
    from credal_fast._two_sample.api import mmd_test
    from credal_fast._two_sample.result import MMDTest
else:

    def __getattr__(name):
        if name in ("conformal", "geometry"):
            return _import_module(f"{__name__}.{name}")
        for module, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(_import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__all__, *globals()} - {"TYPE_CHECKING"})


__all__ = [
    "Backtest",
    "BandwidthChoice",
    "Certificate",
    "CredalRisk",
    "CredalSet",
    "CredalWarning",
    "Energy",
    "FallbackWarning",
    "FittedNorm",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "MMDInterval",
    "MMDTest",
    "Matern",
    "Membership",
    "Mixture",
    "Monitor",
    "MonitorResult",
    "Polynomial",
    "RationalQuadratic",
    "Reference",
    "Reweighting",
    "ShiftedRows",
    "StreamingMMD",
    "__version__",
    "backtest",
    "bounds",
    "certify",
    "conformal",
    "cross_validate_bandwidth",
    "geometry",
    "get_cmake_dir",
    "get_include",
    "gram",
    "gram_blocks",
    "gram_matvec",
    "info",
    "median_bandwidth",
    "mmd2",
    "mmd_interval",
    "mmd_test",
    "shifted_rows",
    "witness",
]
