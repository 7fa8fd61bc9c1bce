"""Scalar formulas: confidence bounds from numbers that you already have. The paper's literal ones are in `paper`."""

from credal_fast.bounds import paper
from credal_fast.bounds._decision import decide
from credal_fast.bounds._divergence import kl_discrete, kl_gaussian
from credal_fast.bounds._interval import Interval
from credal_fast.bounds._mmd import mmd_bernstein, mmd_deviation, mmd_hoeffding
from credal_fast.bounds._paired import mmd2_block_kl, mmd2_linear_bernstein, mmd2_linear_hoeffding, mmd_block_mean
from credal_fast.bounds._risk import chernoff, clopper_pearson, pac_bayes_kl, sampled_pac_bayes_kl

__all__ = [
    "Interval",
    "chernoff",
    "clopper_pearson",
    "decide",
    "kl_discrete",
    "kl_gaussian",
    "mmd2_block_kl",
    "mmd2_linear_bernstein",
    "mmd2_linear_hoeffding",
    "mmd_bernstein",
    "mmd_block_mean",
    "mmd_deviation",
    "mmd_hoeffding",
    "pac_bayes_kl",
    "paper",
    "sampled_pac_bayes_kl",
]
