"""The landmark test: permute bins, whose kernel sums are those of their projections on a few landmarks.

The landmarks come from the pooled rows, so the level is exact (Chatalic and others, 2025). The test cannot see a shift
in what they do not span.
"""

from __future__ import annotations

import numpy as np

from credal_fast._backends.protocol import AVERAGED_GROUP_ROWS, Groups
from credal_fast._chunked.lazy import is_on_dask
from credal_fast._messages import Message
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.landmarks.basis import Pilot, products
from credal_fast._mmd.two_sample import permuting, ranks
from credal_fast._mmd.two_sample.relabel import splits_of_bins
from credal_fast._mmd.two_sample.trial import Trial, Verdict
from credal_fast._warnings import warn

# Up to this many pooled rows, all pairs cost no more than landmarks.
MOST_EXACT_ROWS = 4096

_COUNTS = (128, 256, 512, 1024)
# Shares of the centred kernel's mean square that the landmarks leave.
_TARGET_RESIDUAL, _BLIND_RESIDUAL = 2e-3, 0.5


def prepared(trial: Trial) -> Trial:
    trial.require_bounded()
    if trial.options.bins is None:
        raise ValueError(Message("no_bins", "`method='landmark'` permutes bins, so it cannot take `bins=None`"))
    if len(trial.x) + len(trial.y) <= MOST_EXACT_ROWS and (is_on_dask(trial.x) or is_on_dask(trial.y)):
        trial = trial._replace(x=trial.x[:], y=trial.y[:])
    return trial.with_median_bandwidth()


def landmark_test(trial: Trial) -> Verdict:
    x, y, job, terms, (_, permutations, alpha, seed, _) = trial.x, trial.y, trial.job, trial.terms, trial.options
    if len(x) + len(y) <= MOST_EXACT_ROWS:
        return permuting.single_kernel_test(trial)
    units = permuting.units_of(trial, 1, few=True)
    samples = [x, y] if units.marks_x else [y, x]
    pilot = Pilot.of_pooled(terms, samples[0], samples[1], _COUNTS[-1], seed, job)
    basis, residual = pilot.spanning(_COUNTS, _TARGET_RESIDUAL)
    if residual.square > _BLIND_RESIDUAL * pilot.square:
        template = (
            "the landmarks see only {share:.0%} of what this kernel sees, so the test may miss a shift that "
            "`method='permutation'` finds; a larger `sigma` helps too"
        )
        warn(Message("blind_landmarks", template, share=max(1 - residual.square / pilot.square, 0.0)))
    sizes, order, is_marked = units.groups.sizes, units.groups.order, np.append(units.given, units.fixed)
    assert order is not None
    coordinates = np.empty((len(sizes), len(basis.factor)))
    steps = job._replace(averaged=min(map(len, samples)) >= AVERAGED_GROUP_ROWS).split(*map(len, samples))
    for sample, runs, first, step in zip(samples, (is_marked, ~is_marked), (0, len(samples[0])), steps, strict=True):
        coordinates[runs] = basis.of_groups(sample, Groups(sizes[runs], order[np.repeat(runs, sizes)] - first), step)
    pairs = products(coordinates)
    # A row's product with itself is taken to be the mean one. An error in that moves every split alike.
    pairs[np.diag_indices(len(sizes))] -= sizes * (1 - residual.diagonal)
    quiet = job._replace(report=None)
    splits = splits_of_bins(pairs[None], np.zeros(1), units, units.labels(permutations, seed, quiet), quiet)
    warn_if_terms_degenerate(splits.mmd2, terms, x, y, job)
    return permuting.checked(ranks.single(splits, alpha), units, trial)
