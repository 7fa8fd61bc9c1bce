"""Reproduce a published power table.

Biggs, Schrab and Gretton, "MMD-FUSE" (2023): level 0.05, 500 rows against 500, 2,000 permutations, 200 repetitions.
X is uniform on [0, 1], and Y's density is 1 plus two smooth bumps with random signs, of height `scale`.
Exits with 1 if a power is more than three standard errors of the difference from the published one.
"""

from __future__ import annotations

import argparse
import math

import numpy as np

import credal_fast as cf
from bench.cli import at_least

ROWS, PERMUTATIONS, PUBLISHED_REPETITIONS = 500, 2000, 200
SCALES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
PUBLISHED = {
    "permutation": (0.04, 0.06, 0.105, 0.29, 0.465, 0.675),
    "fuse": (0.045, 0.085, 0.18, 0.505, 0.825, 0.975),
    "agg": (0.035, 0.08, 0.21, 0.605, 0.88, 0.985),
}


def bump(t: np.ndarray) -> np.ndarray:
    """exp(-1 / (1 - t²)) on (-1, 1), and 0 elsewhere."""
    return np.exp(-1 / np.maximum(1 - t * t, 1e-300))


def perturbed(random: np.random.Generator, rows: int, scale: float) -> np.ndarray:
    """By rejection, from 1 + e scale Σ θ_v G(2x - v) for v = 1, 2, where G(t) = bump(4t + 3) - bump(4t + 1)."""
    signs, kept = random.choice([-1, 1], 2), np.empty(0)
    while len(kept) < rows:
        x = random.random(2 * rows)
        waves = [bump(4 * (2 * x - v) + 3) - bump(4 * (2 * x - v) + 1) for v in (1, 2)]
        density = 1 + math.e * scale * (signs[0] * waves[0] + signs[1] * waves[1])
        kept = np.concatenate([kept, x[random.random(len(x)) * (1 + scale) < density]])
    return kept[:rows]


def power(method: str, scale: float, repetitions: int) -> float:
    """Every method sees the same samples."""
    random, rejections = np.random.default_rng(round(100 * scale)), 0
    for seed in range(repetitions):
        x, y = random.random(ROWS), perturbed(random, ROWS, scale)
        test = cf.mmd_test(x, y, method=method, permutations=PERMUTATIONS, seed=seed, precision="float32")
        rejections += test.reject
    return rejections / repetitions


def standard_errors(ours: float, repetitions: int, published: float) -> float:
    pooled = (ours * repetitions + published * PUBLISHED_REPETITIONS) / (repetitions + PUBLISHED_REPETITIONS)
    return abs(ours - published) / math.sqrt(pooled * (1 - pooled) * (1 / repetitions + 1 / PUBLISHED_REPETITIONS))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repetitions", type=at_least(1), default=PUBLISHED_REPETITIONS)


def run(arguments: argparse.Namespace) -> int:
    repetitions = arguments.repetitions
    print(f"| Scale | {' | '.join(f'{scale:g}' for scale in SCALES)} |\n|---|{'---|' * len(SCALES)}")
    worst = 0.0
    for method, published in PUBLISHED.items():
        pairs = [(power(method, scale, repetitions), theirs) for scale, theirs in zip(SCALES, published, strict=True)]
        worst = max(worst, *(standard_errors(ours, repetitions, theirs) for ours, theirs in pairs))
        print(f'| `"{method}"` | {" | ".join(f"{ours:.3f} ({theirs:.3f})" for ours, theirs in pairs)} |', flush=True)
    print(f"\nPublished values in brackets. The largest difference is {worst:.1f} standard errors.")
    return int(worst > 3)
