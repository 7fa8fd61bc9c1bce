"""The sweep's known answers, memory gauge and verdicts."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import credal_fast as cf
from bench import cli
from bench.sweep import error, growth, plan, problems
from bench.sweep.plan import Task

ROOT = Path(__file__).parents[2]


def direct(x, y, sigma, estimator):
    """From all the float64 differences, by the definitions."""
    z, n = np.vstack([x, y]).astype(np.float64), len(x)
    k = np.exp(-np.square(z[:, None] - z).sum(axis=2) / (2 * sigma**2))
    xx, yy, xy = k[:n, :n], k[n:, n:], k[:n, n:]
    if estimator == "biased":
        return xx.mean() + yy.mean() - 2 * xy.mean()
    apart = ~np.eye(n, dtype=bool)
    return xx[apart].mean() + yy[apart].mean() - 2 * (xy[apart] if estimator == "linear" else xy).mean()


def write_images(folder, count):
    images = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 7, 255]), (count, 28, 28))
    for name, array in (("images-idx3", images), ("labels-idx1", np.uint8(np.arange(count) % 10))):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


@pytest.mark.parametrize("estimator", ["unbiased", "biased", "linear", "block"])
@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (7, 1), (64, 2), (131, 17)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_known_answer_is_that_of_direct_differences(estimator, rows, columns, dtype, shuffle):
    task = Task(estimator, rows, columns, dtype, shuffle)
    x, y, sigma, expected, orders = problems.build(task, None)
    assert (x.shape, y.shape, x.dtype) == ((rows, columns), (rows, columns), dtype)
    assert columns == 1 or len(np.unique(np.vstack([x, y]), axis=0)) == 2 * rows
    x, y = (x[orders[0]], y[orders[1]]) if orders else (x, y)
    size = task.block_size
    blocks = [direct(x[i : i + size], y[i : i + size], sigma, estimator) for i in range(0, rows - size + 1, size)]
    assert expected == pytest.approx(np.mean(blocks), abs=1e-14)


def test_the_known_answer_for_images(tmp_path, monkeypatch):
    write_images(tmp_path, 50)
    monkeypatch.setattr(problems, "_IMAGE_TILE", 8)
    x, y, sigma, expected, _ = problems.build(Task("unbiased", 21, 784, "float32", data=plan.FASHION_MNIST), tmp_path)
    assert expected == pytest.approx(direct(x, y, sigma, "unbiased"), abs=1e-14)


def test_draws_tell_the_biased_estimator_from_the_unbiased():
    def biased(x, y):
        return cf.mmd2(x, y, kernel=cf.Gaussian(32**0.5), estimator="biased")

    assert error.over_draws(biased, Task("biased", 20, 16, "float64"), 100)["rms_error"] > 0.03
    with pytest.raises(error.WrongValue, match="mean of 100 draws"):
        error.over_draws(biased, Task("unbiased", 20, 16, "float64"), 100)


@pytest.mark.skipif(sys.platform != "linux", reason="the high-water mark can be reset only on Linux")
def test_an_earlier_peak_and_freed_pages_hide_no_memory():
    program = """
from bench import memory
pieces = [b"x" * 50_000 for _ in range(2000)]
del pieces[:-1]
peak = memory.watch()
pieces = [b"x" * 50_000 for _ in range(400)]
del pieces
print(peak())
"""
    assert 18e6 < int(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) < 23e6


@pytest.mark.parametrize(
    ("estimator", "seconds", "peaks", "time", "memory"),
    [
        ("unbiased", (0.1, 11), (4e6, 40e6), "ok", "ok"),
        ("unbiased", (0.1, 30), (4e6, 400e6), growth.TOO_FAST, growth.TOO_FAST),
        ("block", (0.1, 3.5), (0, 2e6), "ok", "ok"),
        ("block", (0.1, 10), (0, 30e6), growth.TOO_FAST, growth.TOO_FAST),
        ("linear", (0.1, 3.2), (None, None), growth.TOO_FAST, "not measured"),
        ("linear", (1e-5, 1e-3), (0, 0), "too short to judge", "ok"),
    ],
)
def test_growth_is_judged_against_the_estimators_own_work(estimator, seconds, peaks, time, memory):
    tasks = [Task(estimator, rows, 16, "float32") for rows in (10_000, 100_000)]
    results = [
        task._asdict()
        | {"contender": who, "threads": 2, "status": "ok", "pairs": task.pairs, "seconds": s, "peak_bytes": b}
        for task, s, b in zip(tasks, seconds, peaks, strict=True)
        for who in ("cpp", "numpy")
    ]
    assert [(v["contender"], v["time"], v["memory"]) for v in growth.judge(results)] == [("cpp", time, memory)]


def test_the_large_mode_has_its_sizes_and_a_tenth_of_each():
    tasks = plan.by_task(plan.large(["cpp"], [], 2))
    for estimator, rows in (("unbiased", 250_000), ("block", 10_000_000), ("linear", 10_000_000)):
        assert {Task(estimator, n, 16, "float32") for n in (rows, rows // 10)} <= tasks.keys()
    assert any(task.data == plan.FASHION_MNIST for task in tasks)
    assert {len(cases) for cases in tasks.values()} == {1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rows 1", "at least 2"),
        ("--seconds nan", "--seconds"),
        ("--large --rows 100", "cannot take --rows"),
        ("--large --fashion-mnist nowhere", "cannot read"),
        ("--fashion-mnist .", "needs --large"),
        ("--fashion-rows 11 --fashion-mnist .", "only 10 images"),
        ("--output earlier", "already holds a run"),
    ],
)
def test_bad_options_are_refused_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, 20)
    Path("earlier").mkdir()
    Path("earlier/results.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments.split())
    assert message in capsys.readouterr().err
    assert not Path(".benchmarks").exists()
