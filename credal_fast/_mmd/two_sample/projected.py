"""The landmark test: permute bins, whose kernel sums are those of their projections on a few landmarks.

The landmarks come from the pooled rows, so the level is exact (Chatalic and others, 2025). The test cannot see a shift
in what they do not span.
"""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import AVERAGED_GROUP_ROWS, Groups, Job, Terms
from credal_fast._messages import Message
from credal_fast._mmd.landmarks.basis import Pilot, products
from credal_fast._mmd.two_sample.relabel import Splits, splits_of_bins
from credal_fast._mmd.two_sample.units import Units
from credal_fast._warnings import warn

# Up to this many pooled rows, all pairs cost no more than landmarks.
MOST_EXACT_ROWS = 4096

_COUNTS = (128, 256, 512, 1024)
# Shares of the centred kernel's mean square that the landmarks leave.
_ENOUGH, _TOO_MUCH = 2e-3, 0.5


def relabel_projected(terms: Terms, x: Array, y: Array, job: Job, permutations: int, seed: int, units: Units) -> Splits:
    samples = [x, y] if units.marks_x else [y, x]
    pilot = Pilot.of_pooled(terms, samples[0], samples[1], _COUNTS[-1], seed, job)
    basis, residual = pilot.spanning(_COUNTS, _ENOUGH)
    if residual.square > _TOO_MUCH * pilot.square:
        template = (
            "the landmarks see only {share:.0%} of what this kernel sees, so the test may miss a shift that "
            "`method='permutation'` finds; a larger `sigma` helps too"
        )
        warn(Message("blind_landmarks", template, share=max(1 - residual.square / pilot.square, 0.0)))
    sizes, order, is_marked = units.groups.sizes, units.groups.order, np.append(units.given, units.fixed)
    assert order is not None
    coordinates, steps = (
        np.empty((len(sizes), len(basis.factor))),
        job._replace(averaged=min(map(len, samples)) >= AVERAGED_GROUP_ROWS).split(*map(len, samples)),
    )
    for sample, own, first, step in zip(samples, (is_marked, ~is_marked), (0, len(samples[0])), steps, strict=True):
        coordinates[own] = basis.of_groups(sample, Groups(sizes[own], order[np.repeat(own, sizes)] - first), step)
    pairs = products(coordinates)
    # A row's product with itself is taken to be the mean one. An error in that moves every split alike.
    pairs[np.diag_indices(len(sizes))] -= sizes * (1 - residual.diagonal)
    quiet = job._replace(report=None)
    return splits_of_bins(pairs[None], np.zeros(1), units, units.labels(permutations, seed, quiet), quiet)
