"""Distributions whose MMD and risk are known in closed form."""

import numpy as np

import credal_fast as cf

UNIT = cf.Gaussian(1.0)
FAR = 100.0


def two_points(ones, rows):
    """Rows at 0 or far away, so that K is the identity on the two values and the MMD is sqrt(2) |p - q|."""
    return np.repeat([FAR, 0.0], [ones, rows - ones])


def draw_two_points(rng, p, rows):
    return FAR * (rng.random(rows) < p)


def two_point_unbiased(i, j, rows):
    """The unbiased MMD² of samples with i and j far rows."""
    p, q = i / rows, j / rows
    return 2 * (p - q) ** 2 - 2 * (p * (1 - p) + q * (1 - q)) / (rows - 1)


def two_point_law(p, q, rows):
    """Grids of the two counts, and their joint probability."""
    from scipy.stats import binom

    counts = np.arange(rows + 1)
    return counts[:, None], counts[None, :], np.outer(binom.pmf(counts, rows, p), binom.pmf(counts, rows, q))


def mean_kernel(mean_a, variance_a, mean_b, variance_b):
    """E k(a, b) under `UNIT`, for independent isotropic Gaussians."""
    gap, total = np.subtract(mean_a, mean_b), 1 + variance_a + variance_b
    return total ** (-len(gap) / 2) * np.exp(-(gap @ gap) / (2 * total))


def gaussian_mmd(a, b):
    """For two (mean, variance) pairs."""
    return np.sqrt(mean_kernel(*a, *a) + mean_kernel(*b, *b) - 2 * mean_kernel(*a, *b))


def bump(x, centre):
    """k(centre, x) under `UNIT`: a function of RKHS norm 1."""
    return np.exp(-np.square(x - centre).sum(axis=1) / 2)
