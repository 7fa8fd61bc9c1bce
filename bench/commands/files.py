"""How long `cf.files.read` takes for a large CSV file, beside `pandas.read_csv`. Both may use several threads."""

import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import credal_fast as cf


def add_arguments(parser):
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)


def cases(rows):
    """Each is a frame, the arguments that save it, and those that pandas needs to read it back."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 8)).round(5), columns=list("abcdefgh"))
    log = pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=rows, freq="7s"),
            "id": np.arange(rows),
            "plan": rng.choice(["free", "pro", "équipe"], rows),
            "age": rng.integers(18, 90, rows),
            "spend": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(4, 1, rows).round(2)),
            "member": rng.random(rows) < 0.3,
            "score": rng.random(rows),
        }
    )
    german = {"sep": ";", "decimal": ","}
    return {
        "8 columns of numbers": (numbers, {}, {}),
        "a log with dates, text and gaps": (log, {}, {}),
        "the log, all quoted": (log, {"quoting": csv.QUOTE_ALL}, {}),
        "the log, with decimal commas": (log, german, german),
        "the log, with Windows line ends": (log, {"lineterminator": "\r\n"}, {}),
        "768 columns, a hundredth of the rows": (pd.DataFrame(rng.random((rows // 100, 768)).round(5)), {}, {}),
    }


def least_seconds(read, path, options, repeats):
    """On the clock, and of all threads' CPU time."""
    seconds = []
    for _ in range(repeats):
        start = np.array([time.perf_counter(), time.process_time()])
        read(path, **options)
        seconds.append([time.perf_counter(), time.process_time()] - start)
    return np.min(seconds, axis=0)


def run(args):
    print(f"{args.rows:,} rows; the least seconds of {args.repeats} runs\n")
    print(f"{'':38}{'pandas':>8}{'ours':>8}{'ratio':>8}{'in CPU time':>14}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (frame, saving, reading) in cases(args.rows).items():
            frame.rename(columns="x{}".format).to_csv(path, index=False, **saving)
            theirs = least_seconds(pd.read_csv, path, reading, args.repeats)
            ours = least_seconds(cf.files.read, path, {}, args.repeats)
            ratio, cpu_ratio = ours / theirs
            print(f"{name:38}{theirs[0]:8.2f}{ours[0]:8.2f}{ratio:8.2f}{cpu_ratio:14.2f}")
