"""NannyML's estimates, for an interpreter that has it: python nannyml_worker.py PAIRS.json ESTIMATES.json."""

import json
import sys
import warnings

import nannyml as nml
import numpy as np
import pandas as pd


def frame(side):
    table = pd.DataFrame(side["rows"]).add_prefix("x").assign(y=side["labels"], said=side["predictions"])
    return table if side["probabilities"] is None else table.join(pd.DataFrame(side["probabilities"]).add_prefix("p"))


def estimate(source, target):
    reference, batch = frame(source), frame(target).drop(columns="y")
    common = {"y_true": "y", "y_pred": "said", "chunk_number": 1}
    if source["probabilities"] is None:
        names = {"mae": "mae", "rmse": "rmse"}
        features = [name for name in batch if name.startswith("x")]
        estimator = nml.DLE(feature_column_names=features, metrics=list(names), **common)
    else:
        names = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "f1", "roc_auc": "auc"}
        count = np.shape(source["probabilities"])[1]
        estimator = nml.CBPE(
            metrics=list(names),
            y_pred_proba="p1" if count == 2 else {label: f"p{label}" for label in range(count)},
            problem_type="classification_binary" if count == 2 else "classification_multiclass",
            **common,
        )
    result = estimator.fit(reference).estimate(batch).filter(period="analysis").to_df()
    return {ours: float(result[theirs, "value"].iloc[0]) for theirs, ours in names.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1]) as pairs, open(sys.argv[2], "w") as estimates:
        json.dump([estimate(*json.loads(line)) for line in pairs], estimates)
