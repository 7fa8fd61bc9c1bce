"""Is a label-free risk interval of any use? Upper ends against the true target risk, on real shifted data.

    python -m bench panel FOLDER     the UCI panel; bench/panel_data.py says what the folder holds
    python -m bench panel            the second panel, on bundled data

Slack is the upper end, cut off at 1, less the target's error rate. Target labels only score the result, except in the
last row.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

import credal_fast as cf
from bench.cli import BadOptions, at_least
from bench.panel_data import bundled_pairs, uci_pairs

DELTA = 0.05
AUDITED_ROWS = 50


def certified(use_confidence=False, **options):
    def upper(source, target, side):
        confidence = (source.confidence, target.confidence) if use_confidence else None
        result = cf.certify(
            source.rows, target.rows, source.losses, confidence=confidence, delta=DELTA, side=side, **options
        )
        return result.upper

    return upper


def level(side):
    return DELTA / 2 if side == "both" else DELTA


def importance_weighting(source, target, side):
    """Weights from a logistic regression of target against source, and Hoeffding's margin as if they were exact."""
    is_target = np.repeat([0, 1], [len(source.rows), len(target.rows)])
    model = LogisticRegression(max_iter=1000).fit(np.vstack([source.rows, target.rows]), is_target)
    logits = model.decision_function(source.rows)
    weights = np.exp(logits - logits.max())
    weights /= weights.sum()
    return weights @ source.losses + np.linalg.norm(weights) * math.sqrt(-math.log(level(side)) / 2)


def with_margin(estimate, source, target, side):
    """Hoeffding's margin for a difference of two means, as if the estimate had no bias."""
    return estimate + math.sqrt((1 / len(source.rows) + 1 / len(target.rows)) * -math.log(level(side)) / 2)


def difference_of_confidences(source, target, side):
    estimate = source.losses.mean() + source.confidence.mean() - target.confidence.mean()
    return with_margin(estimate, source, target, side)


def thresholded_confidence(source, target, side):
    """The share of target rows below the confidence under which as many source rows lie as there are errors."""
    threshold = np.quantile(source.confidence, source.losses.mean())
    return with_margin(np.mean(target.confidence < threshold), source, target, side)


def audit(source, target, side):
    labelled = target.losses[:AUDITED_ROWS]  # the rows are in random order
    return cf.bounds.clopper_pearson(int(labelled.sum()), len(labelled), delta=DELTA, side=side).upper


METHODS = {
    "paper": certified(method="paper"),
    "ball": certified(method="ball"),
    "reweighted": certified(),
    "reweighted + confidence": certified(use_confidence=True),
    "importance weighting": importance_weighting,
    "difference of confidences": difference_of_confidences,
    "thresholded confidence": thresholded_confidence,
    f"{AUDITED_ROWS} target labels": audit,
}


def score(folder, seeds, side, methods):
    records = []
    pairs = (pair for seed in seeds for pair in (uci_pairs(folder, seed) if folder else bundled_pairs(seed)))
    for pair in tqdm(pairs, unit=" pairs", disable=None):
        risk = pair.target.losses.mean()
        for method in methods:
            upper = min(float(METHODS[method](pair.source, pair.target, side)), 1.0)
            records.append({"pair": pair.name, "kind": pair.kind, "method": method, "risk": risk, "upper": upper})
    table = pd.DataFrame(records)
    return table.assign(slack=table.upper - table.risk, violated=table.upper < table.risk, vacuous=table.upper >= 1)


def summary(table):
    methods = table.groupby("method", sort=False)
    return pd.DataFrame(
        {
            "runs": methods.size(),
            "violated": methods.violated.mean().map("{:.1%}".format),
            "vacuous": methods.vacuous.mean().map("{:.1%}".format),
            "median slack": methods.slack.median().round(3),
        }
    )


def by_pair(table):
    """The mean upper end of each method, with one * for each split in which it was violated."""
    runs = table.groupby(["pair", "method"], sort=False)
    cells = runs.upper.mean().map("{:.2f}".format) + runs.violated.sum().map(lambda count: "*" * count)
    cells = cells.unstack().loc[table.pair.unique(), table.method.unique()]
    cells.insert(0, "risk", table.groupby("pair").risk.mean().round(2))
    return cells


def add_arguments(parser):
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--splits", type=at_least(1), default=4)
    parser.add_argument("--first-seed", type=int, default=100, help="the defaults were tuned on seeds 0 to 3")
    parser.add_argument("--side", choices=["both", "upper"], default="both")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))


def run(args):
    for name in ("wine_quality", "heart_disease", "bike_sharing") if args.folder else ():
        if not (args.folder / name).is_dir():
            raise BadOptions(f"{args.folder} has no folder {name}")
    table = score(args.folder, range(args.first_seed, args.first_seed + args.splits), args.side, args.methods)
    is_control = table.kind == "control"
    print("Mean upper ends; each * is a split in which it was below the risk", by_pair(table).to_string(), sep="\n")
    print("\nShifted pairs", summary(table[~is_control]).to_string(), sep="\n")
    print("\nControls", summary(table[is_control]).to_string(), sep="\n")
