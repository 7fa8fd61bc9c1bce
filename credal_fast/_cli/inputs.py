"""Loads the files that a command's arguments name."""

from __future__ import annotations

import argparse
from collections.abc import Mapping

from credal_fast._cli import options
from credal_fast._cli.files.samples import Samples, load_samples
from credal_fast._cli.files.vectors import VectorSource


def load(
    args: argparse.Namespace,
    *,
    source_vectors: Mapping[str, VectorSource] | None = None,
    target_vectors: Mapping[str, VectorSource] | None = None,
) -> Samples:
    samples = load_samples(args.source, args.target, options.reading(args), source_vectors, target_vectors)
    args.console.show_notes_if_watched()
    return samples
