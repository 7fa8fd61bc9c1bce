"""Shifts for which the target risk and the norm of the expected loss are known exactly."""

import numpy as np

import credal_fast as cf
from tests import oracle
from tests.mmd import closed_forms

KERNEL = cf.Gaussian(gamma=0.5)
BUMP_NORM = 0.5


def bump(rows=400, shift=1.0, seed=0):
    """0/1 losses with expectation 0.1 + 0.5 k(e1, x), for source N(0, I) and target N(shift e1, I)."""
    rng = np.random.default_rng(seed)
    x, y = closed_forms.draw(rng, ([0, 0], 1), rows), closed_forms.draw(rng, ([shift, 0], 1), rows)
    return x, y, (rng.random(rows) < 0.1 + BUMP_NORM * oracle.gram(KERNEL, x, [[1, 0]])[:, 0]).astype(float)


def bump_risk(shift):
    return 0.1 + BUMP_NORM * closed_forms.mean_kernel(0.5, ([shift, 0], 1), ([1, 0], 0))


def two_points(rng, rows, source_share, target_share):
    """The loss is 1 at one point and 0 at the other. Its norm is 1 / sqrt(2), and the shift term is attained."""
    x, y = (100.0 * (rng.random(rows) < share) for share in (source_share, target_share))
    return x, y, x / 100
