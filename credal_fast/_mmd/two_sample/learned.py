"""A scale for each column, learned for the test's power on some rows, which the test then leaves out.

Adam maximises MMD² over its standard error (Liu and others, 2020), as a function of the log of a gain on each column.
Whatever it finds, the other rows can still be exchanged under the null hypothesis, so their permutation test is exact.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import beside
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._backends.random import Stream, generator
from credal_fast._chunked.lazy import subsample_size
from credal_fast._messages import Argument, Message
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.exact import exact_sums
from credal_fast._mmd.two_sample.dependent import without_rows
from credal_fast._mmd.two_sample.trial import Trial
from credal_fast._tables.samples import Columns

_STEPS, _RATE, _MOMENTUM, _MEMORY = 60, 0.1, 0.9, 0.999
# At the median bandwidth, chance differences of the means draw the first steps away from a joint change.
_FIRST_GAIN = 1.3
# Keeps a kernel that vanishes, and so has no variance, from looking powerful.
_LEAST_VARIANCE = 1e-8
# Rows of each sample: to learn from, and in one step. Wide rows take smaller steps, down to the fewest.
_MOST_ROWS, _BATCH_ROWS, _FEWEST_BATCH_ROWS, _NARROW_COLUMNS = 4096, 512, 128, 64
_LEAST_TRIED_SHARE = 0.01


def with_learned_scales(trial: Trial) -> Trial:
    """The trial on the rows that were held out, with the learned kernel."""
    trial.require_bounded()
    trial, random = trial.with_median_bandwidth(), generator(trial.options.seed, Stream.LEARNING_ROWS)
    warn_if_terms_degenerate(0.0, trial.terms, trial.x, trial.y, trial.job)
    most = subsample_size([trial.x, trial.y], _MOST_ROWS)
    groups: Sequence[Groups | None] = trial.groups or (None, None)
    lessons, rests, kept_groups = [], [], []
    for sample, name, sample_groups in zip((trial.x, trial.y), trial.names, groups, strict=True):
        spent = _spent_rows(len(sample), sample_groups, most, name, random)
        lessons.append(to_host(sample[np.sort(random.permutation(spent)[:most])]).astype(FLOAT64))
        rests.append(without_rows(sample, spent))
        kept_groups += [sample_groups.without(spent)] if sample_groups else []
    centre = np.median(np.concatenate(lessons), axis=0)
    x, y = (rows - centre for rows in lessons)
    learning_job, test_job = trial.job.split(
        8 * _STEPS * min(len(x) + len(y), 2 * _BATCH_ROWS) ** 2, sum(map(len, rests)) ** 2 / 2
    )
    gains = learn_gains(trial.terms, x, y, trial.columns, learning_job, random, trial.x)
    learned = trial._replace(kernel=trial.kernel._scaled(1 / gains, trial.columns))
    relevance = _relevance(learned.terms, x, y, trial.columns, test_job, trial.x)
    return learned._replace(x=rests[0], y=rests[1], groups=kept_groups or None, job=test_job, relevance=relevance)


def _spent_rows(rows: int, groups: Groups | None, most: int, name: str, random: np.random.Generator) -> Array:
    """The sorted positions of half a sample's rows and at most `most`, or of the rows of half its groups."""
    count, noun = (rows, "rows") if groups is None else (len(groups.sizes), "groups")
    if count < 4:
        template = "{sample} needs at least 4 {noun} for `method='learned'`, which learns on half of them; got {rows}"
        raise ValueError(Message("few_rows", template, sample=Argument(name), noun=noun, rows=count))
    if groups is None:
        return np.sort(random.choice(rows, min(rows // 2, most), replace=False))
    assert groups.order is not None
    by_size = np.lexsort((random.random(count), groups.sizes))  # every other one, so that the rest keep like sizes
    return np.sort(groups.order[np.isin(groups.labels(), by_size[1::2])])


def learn_gains(
    terms: Terms, x: Array, y: Array, columns: Columns, job: Job, random: np.random.Generator, placed: Array
) -> Array:
    """A factor for each of the user's columns. The rows are centred and on the host; `placed` gives the device."""
    batch = max(int(_BATCH_ROWS * min(math.sqrt(_NARROW_COLUMNS / x.shape[1]), 1)), _FEWEST_BATCH_ROWS)
    log_gains, (mean, square) = np.full(columns.width, math.log(_FIRST_GAIN)), np.zeros((2, columns.width))
    for step, step_job in enumerate(job.split(*[1.0] * _STEPS), 1):
        gains = np.exp(log_gains)[columns.owners]
        rows = [side[random.permutation(len(side))[:batch]] * gains for side in (x, y)]
        slope = columns.totals(_slope(terms, rows, step_job, placed))
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope**2 - square)
        log_gains += _RATE * mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-8)
    return np.asarray(np.exp(log_gains))


def _slope(terms: Terms, samples: list[Array], job: Job, placed: Array) -> Array:
    """The derivative of MMD² / √(its variance) by the log of a gain on each encoded column.

    A row's witness is w_i = Σ c_ij k_ij over j ≠ i, with c_ij = 1 / (size - 1) within its sample and -1 / (the other's
    size) across. With a = d(objective)/dw, the derivative by z_i is Σ_j (a_i c_ij + a_j c_ji) ∇k(z_i, z_j).
    """
    sizes = [len(rows) for rows in samples]
    if max(np.abs(rows).max() for rows in samples) > 1e30:
        job = job._replace(dtype=FLOAT64)
    sides, jobs = [beside(rows.astype(job.dtype), placed) for rows in samples], iter(job.split(*[1.0] * 8))

    def sums(side: int, within: Array, across: Array) -> tuple[Array, Array]:
        """For each row of one side, its weighted sum of kernel values with all other rows, and that sum's gradient."""
        near = job.backend.gradient(terms, sides[side], None, within, next(jobs))
        far = job.backend.gradient(terms, sides[side], sides[1 - side], across, next(jobs))
        return to_host(near.values + far.values), to_host(near.rows + far.rows)

    found = [sums(s, np.full(sizes[s], 1 / (sizes[s] - 1)), np.full(sizes[1 - s], -1 / sizes[1 - s])) for s in (0, 1)]
    mmd2 = sum(witness.mean() for witness, _ in found)
    variance = sum(4 * witness.var() / len(witness) for witness, _ in found) + _LEAST_VARIANCE
    by_witness = [(1 - 4 * mmd2 / variance * (w - w.mean()) / len(w)) / len(w) / math.sqrt(variance) for w, _ in found]
    slope = np.zeros(samples[0].shape[1])
    for side, (_, pull) in enumerate(found):
        _, push = sums(side, by_witness[side] / (sizes[side] - 1), -by_witness[1 - side] / sizes[side])
        slope += np.einsum("ij,ij->j", samples[side], by_witness[side][:, None] * pull + push)
    return slope


def _relevance(terms: Terms, x: Array, y: Array, columns: Columns, job: Job, placed: Array) -> dict[Hashable, float]:
    """Each column's share of the mean squared distance between the rows, as the kernel scales it. Largest first.

    Learning also gives weight to columns that did not change, where that steadies the statistic. A column gets no share
    if the MMD² is as large without it, and it shows no difference alone.
    """
    rows = np.concatenate([x, y])
    parts = np.zeros(rows.shape[1])
    for term in terms:
        axes = list(term.columns or range(len(parts)))
        variances = (rows[:, axes] / (term.scale or 1.0) / term.sigma).var(axis=0)
        parts[axes] += term.weight * (variances / variances.sum() if variances.any() else 1 / len(axes))
    shares, x, y = columns.totals(parts), x[:_BATCH_ROWS], y[:_BATCH_ROWS]

    def mmd2_of(kept: Array) -> float:
        samples = [beside(side * kept[columns.owners], placed) for side in (x, y)]
        return exact_sums(terms, samples[0], samples[1], job._replace(dtype=FLOAT64, report=None)).unbiased

    whole, chance, needed = mmd2_of(np.ones(len(shares))), 2 / len(x) + 2 / len(y), shares.copy()
    for column in np.flatnonzero(shares >= _LEAST_TRIED_SHARE).tolist():
        alone = np.arange(len(shares)) == column
        needed[column] *= mmd2_of(~alone) < whole or mmd2_of(alone) > chance
    relevance: dict[Hashable, float] = {}
    for column, share in enumerate((needed / needed.sum() if needed.any() else shares).tolist()):
        relevance[columns.name(column)] = relevance.get(columns.name(column), 0.0) + share
    return dict(sorted(relevance.items(), key=lambda item: -item[1]))
