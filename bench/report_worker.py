"""A peer's weekly drift check, for an interpreter that has it: python report_worker.py PEER FOLDER.

Reads reference.parquet and current.parquet there. Writes found.json: the seconds, and the columns flagged in each week.
Each peer runs with its default tests and thresholds, and draws no page.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd


def evidently(reference, current, numbers, categories):
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    definition = DataDefinition(numerical_columns=numbers, categorical_columns=categories)
    yield
    known = Dataset.from_pandas(reference, data_definition=definition)
    for _, week in current.groupby(current["time"].dt.to_period("W")):
        report = Report([ValueDrift(column=name) for name in numbers + categories], include_tests=True)
        tests = report.run(Dataset.from_pandas(week, data_definition=definition), known).dict()["tests"]
        yield [name for name, test in zip(numbers + categories, tests, strict=True) if test["status"] == "FAIL"]


def nannyml(reference, current, numbers, categories):
    import nannyml as nml

    yield
    common = {"column_names": numbers + categories, "timestamp_column_name": "time", "chunk_period": "W"}
    single, joint = (
        calculator.fit(reference).calculate(current).filter(period="analysis").to_df()
        for calculator in (
            nml.UnivariateDriftCalculator(treat_as_categorical=categories, **common),
            nml.DataReconstructionDriftCalculator(**common),
        )
    )
    for (_, week), is_joint in zip(single.iterrows(), joint["reconstruction_error", "alert"], strict=True):
        yield [key[0] for key, value in week.items() if key[2] == "alert" and value] + ["(joint)"] * is_joint


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[2])
    reference, current = (pd.read_parquet(folder / f"{name}.parquet") for name in ("reference", "current"))
    numbers, categories = ([name for name in current if name[0] == letter] for letter in "xc")
    weeks = {"evidently": evidently, "nannyml": nannyml}[sys.argv[1]](reference, current, numbers, categories)
    next(weeks)  # past the imports
    start, flagged = time.perf_counter(), list(weeks)
    (folder / "found.json").write_text(json.dumps({"seconds": time.perf_counter() - start, "flagged": flagged}))
