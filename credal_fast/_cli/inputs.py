"""Loads the files that a command's arguments name."""

from __future__ import annotations

import argparse
from collections.abc import Mapping

import numpy as np

from credal_fast._cli import options
from credal_fast._cli.files.samples import Samples, load_samples
from credal_fast._cli.files.vectors import VectorSource
from credal_fast._warnings import warn

_PROBE_VALUES = 1 << 20
_PROBE_ROWS = 2000
_SPREAD_RATIO = 10


def load(
    args: argparse.Namespace,
    *,
    standardized: bool = True,
    source_vectors: Mapping[str, VectorSource] | None = None,
    target_vectors: Mapping[str, VectorSource] | None = None,
) -> Samples:
    samples = load_samples(args.source, args.target, options.reading(args), source_vectors, target_vectors)
    if not standardized and args.standardize is None:
        _hint_at_scales(samples)
    args.console.show_notes_if_watched()
    return samples


def _hint_at_scales(samples: Samples) -> None:
    """A column's share of the variance is its share of the mean squared distance, which is all that a kernel sees."""
    rows = samples.source.features
    probe = rows[:: max(1, len(rows) // _PROBE_ROWS, rows.size // _PROBE_VALUES)].astype(np.float64)
    probe = probe / 2 - probe[0] / 2
    variances = (probe / (np.abs(probe).max() or 1.0)).var(axis=0)
    varying = np.flatnonzero(probe.any(axis=0))
    if len(varying) < 2:
        return
    widest = int(variances.argmax())
    typical = np.median(variances[varying[varying != widest]])
    share = variances[widest] / variances.sum()
    if share > 1 / 3 and variances[widest] > _SPREAD_RATIO**2 * typical:
        warn(
            f"column {samples.names[widest]!r} makes up {share:.0%} of the variance, so the kernel barely sees the "
            "columns with small values; --standardize gives each an equal say"
        )
