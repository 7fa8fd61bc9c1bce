"""How good are `assess` and `Audit`? Estimates and audits against the truth, on panels of shifted data.

The panels uci and bank need FOLDER; see docs/theory/evidence.md. Target labels only score the estimates.
Decisions are at a tolerance of the source's error + 0.10. With CREDAL_FAST_NANNYML_PYTHON set to an interpreter
that has NannyML, its CBPE or DLE estimates the same pairs.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics
from tqdm import tqdm

import credal_fast as cf
from bench import panel_data, panel_more
from bench.cli import BadOptions, at_least
from bench.panel_data import Pair, Scored

MARGIN, BUDGET, DELTA = 0.10, 100, 0.05
CLASSIFIERS = ("logistic", "boosting")
MODELS = {
    "uci": CLASSIFIERS,
    "bundled": CLASSIFIERS,
    "wide": ("logistic", "network"),
    "bank": CLASSIFIERS,
    "regression": ("linear regression", "boosted regression"),
}


def pairs_of(panel: str, folder: Path | None, seeds: range) -> Iterator[Pair]:
    make = {
        "uci": partial(panel_data.uci_pairs, folder),
        "bundled": panel_data.bundled_pairs,
        "wide": panel_more.wide_pairs,
        "bank": partial(panel_more.bank_pairs, folder),
        "regression": partial(panel_more.regression_pairs, folder),
    }[panel]
    return (pair for model in MODELS[panel] for seed in seeds for pair in make(seed, model))


def truth(side: Scored) -> dict[str, float]:
    y, said, chances = side.labels, side.predictions, side.probabilities
    if chances is None:
        return {"mae": side.losses.mean(), "rmse": np.sqrt(np.mean(side.losses**2))}
    binary = chances.shape[1] == 2
    scores = metrics.precision_recall_fscore_support(y, said, average="binary" if binary else "macro", zero_division=0)
    areas = [metrics.roc_auc_score(y == c, chances[:, int(c)]) for c in np.unique(y) if (y != c).any()]
    named = dict(zip(("precision", "recall", "f1"), scores, strict=False))
    return {"error": side.losses.mean(), "accuracy": np.mean(y == said), **named, "auc": np.mean(areas or [np.nan])}


def assess(pair: Pair) -> cf.Assessment:
    source, target = pair.source, pair.target
    if source.probabilities is None:
        outputs = {"predictions": (source.predictions, target.predictions)}
    else:
        outputs = {
            "probabilities": (source.probabilities, target.probabilities),
            "classes": range(source.probabilities.shape[1]),
        }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cf.CredalWarning)
        return cf.assess(source.rows, target.rows, labels=source.labels, **outputs)


def binomial_sequence(losses: np.ndarray, limit: float, random: np.random.Generator) -> int:
    """The labels that Robbins's confidence sequence needs to exclude the limit, or the batch's size."""
    errors, n = random.permutation(losses).cumsum(), np.arange(1, len(losses) + 1)
    evidence = special.betaln(errors + 1, n - errors + 1) - errors * np.log(limit) - (n - errors) * np.log1p(-limit)
    certain = (errors > limit * len(losses)) | (errors + len(losses) - n <= limit * len(losses))
    return int(np.argmax((evidence >= -np.log(DELTA)) | certain)) + 1


def audits(assessment: cf.Assessment, losses: np.ndarray, limit: float, seed: int) -> dict[str, float]:
    fixed, open_ended = cf.Audit(assessment, budget=BUDGET, seed=seed), cf.Audit(assessment, max_risk=limit, seed=seed)
    rows = fixed.next(BUDGET)
    fixed.record(rows, losses[rows])
    plain = cf.bounds.clopper_pearson(int(losses[rows].sum()), len(rows))
    while open_ended.decision == "undetermined":
        row = open_ended.next()
        open_ended.record(row, losses[row])
    random = np.random.default_rng(seed)
    return {
        "width": fixed.upper - fixed.lower,
        "Clopper-Pearson's": plain.upper - plain.lower,
        "missed": not fixed.lower <= losses.mean() <= fixed.upper,
        "labels": open_ended.labelled,
        "binomial sequence's": np.mean([binomial_sequence(losses, limit, random) for _ in range(10)]),
        "wrong": (open_ended.decision == "within_tolerance") != (losses.mean() <= limit),
    }


def nannyml(python: str, pairs: list[Pair]) -> list[dict[str, float]]:
    def plain(side: Scored) -> dict[str, object]:
        arrays = {
            name: own if own is None or own.dtype != bool else own.astype(int) for name, own in side._asdict().items()
        }
        return {name: own if own is None else own.tolist() for name, own in arrays.items()}

    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "pairs.json"), Path(folder, "estimates.json")
        with given.open("w") as stream:
            stream.writelines(json.dumps([plain(pair.source), plain(pair.target)]) + "\n" for pair in pairs)
        command = [python, Path(__file__).parents[1] / "nannyml_worker.py", given, found]
        subprocess.run(
            command, check=True, env={**os.environ, "NML_DISABLE_USAGE_LOGGING": "1"}, stdout=subprocess.DEVNULL
        )
        return json.loads(found.read_text())


def score(pairs: list[Pair], assessments: list[cf.Assessment], theirs: list[dict[str, float]]) -> pd.DataFrame:
    """One row for each pair and metric. A regression's figures are in units of the true value."""
    records = []
    for pair, assessment, other in zip(pairs, assessments, theirs, strict=True):
        for name, true in truth(pair.target).items():
            own, unit = assessment.metrics[name], true if assessment.classes is None else 1
            records.append(
                {
                    "pair": pair.name,
                    "kind": pair.kind,
                    "metric": name,
                    "off by": abs(own.estimate - true) / unit,
                    "source's value": abs(own.source - true) / unit,
                    "NannyML": abs(other.get(name, np.nan) - true) / unit,
                    "above": true > own.upper,
                    "below": true < own.lower,
                    "width": (own.upper - own.lower) / unit,
                    "decided": float(not own.lower <= own.source + MARGIN < own.upper) if name == "error" else np.nan,
                }
            )
    return pd.DataFrame(records)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--panels", nargs="+", choices=list(MODELS), help="default: all that can be had")
    parser.add_argument("--splits", type=at_least(1), default=2)
    parser.add_argument("--first-seed", type=int, default=100, help="the defaults were chosen on seed 0")
    parser.add_argument("--audits", action="store_true", help="also audit each pair that has 300 target rows or more")


def run(args: argparse.Namespace) -> None:
    available = [panel for panel in MODELS if args.folder or panel not in ("uci", "bank")]
    if not set(args.panels or ()) <= set(available):
        raise BadOptions("the panels uci and bank need FOLDER")
    python = os.environ.get("CREDAL_FAST_NANNYML_PYTHON")
    for panel in args.panels or available:
        seeds = range(args.first_seed, args.first_seed + args.splits)
        pairs = list(tqdm(pairs_of(panel, args.folder, seeds), "models", disable=None, leave=False))
        assessments = [assess(pair) for pair in tqdm(pairs, "estimates", disable=None, leave=False)]
        table = score(pairs, assessments, nannyml(python, pairs) if python else [{}] * len(pairs))
        is_control = table["kind"] == "control"
        means = table[~is_control].groupby("metric", sort=False).mean(numeric_only=True).drop(columns="width")
        means["width, no shift"] = table[is_control].groupby("metric")["width"].median()
        shifted = sum(pair.kind != "control" for pair in pairs)
        print(
            f"\n{panel}: means over {shifted} shifted runs. 'above' and 'below' are the truth's place beside the range."
        )
        print(means.dropna(axis=1, how="all").round(3).to_string(), flush=True)
        runs = [
            audits(own, pair.target.losses, own.metrics["error"].source + MARGIN, seed)
            for seed, (pair, own) in enumerate(zip(pairs, assessments, strict=True))
            if args.audits and own.classes is not None and len(pair.target.rows) >= 3 * BUDGET
        ]
        if runs:
            how = {name: "median" if name in ("width", "Clopper-Pearson's") else "mean" for name in runs[0]}
            print(
                f"{len(runs)} audits:",
                ", ".join(f"{name} {value:.3g}" for name, value in pd.DataFrame(runs).agg(how).items()),
            )
