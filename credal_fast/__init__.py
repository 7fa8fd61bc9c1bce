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

from pkgutil import extend_path as _extend_path

# Python started in a checkout finds this folder, which holds no extension; let it see the installed one too.
__path__ = _extend_path(__path__, __name__)

from credal_fast import bounds, conformal, geometry
from credal_fast._estimators.interval import MMDInterval, mmd_interval
from credal_fast._estimators.mmd import mmd2, witness
from credal_fast._estimators.reference import Reference
from credal_fast._estimators.streaming import StreamingMMD
from credal_fast._info import VERSION as __version__
from credal_fast._info import info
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
from credal_fast._warnings import CredalWarning, FallbackWarning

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
