"""Population values for the kernel exp(-gamma d²) and distributions N(mean, variance I)."""

import numpy as np


def mean_kernel(gamma, first, second):
    """E k(X, Y), for (mean, variance) pairs. A variance of 0 is a point."""
    gap, spread = np.subtract(first[0], second[0]), 1 + 2 * gamma * (first[1] + second[1])
    return spread ** (-len(gap) / 2) * np.exp(-gamma * (gap @ gap) / spread)


def mmd(gamma, p, q):
    return np.sqrt(mean_kernel(gamma, p, p) + mean_kernel(gamma, q, q) - 2 * mean_kernel(gamma, p, q))


def draw(rng, distribution, rows):
    mean, variance = distribution
    return mean + np.sqrt(variance) * rng.standard_normal((rows, len(mean)))
