"""The samples on which the real tools gave the reference values in these tests."""

import numpy as np

X = np.array([[0, 0], [1, 0], [0, 2], [3, 1], [1, 4]], dtype=float)
Y = np.array([[2, 2], [4, 3], [5, 1], [3, 5], [6, 4]], dtype=float)


def normal(seed, *shape, dtype="float64"):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)
