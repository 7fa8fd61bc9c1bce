"""`python -m bench` at tiny sizes, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import credal_fast as cf

BACKEND = cf.info()["backend"]
BARE = "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'pykeops', 'matplotlib']))\n"
FAULTS = """
import os
import credal_fast as cf

real, calls = cf.mmd2, []

def mmd2(x, y, **options):
    calls.append(len(x))
    if len(x) == 104:
        os._exit(9)
    return real(x, y, **options) + {101: 3e-6, 102: float("nan"), 103: 1e-3 * (calls.count(103) > 1)}.get(len(x), 0)

cf.mmd2 = mmd2
"""


def start(folder, arguments, at_startup=""):
    """`at_startup` runs first in the command's process, and in its workers."""
    (folder / "sitecustomize.py").write_text(at_startup)
    root = Path(__file__).parents[2]
    path = os.pathsep.join(filter(None, [str(folder), str(root), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "bench", "--output", folder, "--seconds", "0", "--backends", BACKEND]
    return subprocess.Popen(
        [*command, *arguments.split()],
        cwd=root,
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process, folder):
    output = process.communicate(timeout=300)[0]
    return process.returncode, output, json.loads((folder / "results.json").read_text())


def test_a_sweep_writes_its_report_and_plots(tmp_path):
    arguments = "--rows 25 99 --estimators unbiased biased linear block --peers numpy --draws 8"
    status, _, report = finish(start(tmp_path, arguments), tmp_path)
    assert (status, report["format_version"], report["complete"]) == (0, 1, True)
    assert report["hardware"]["cores"] >= 1
    assert report["versions"]["credal_fast"] == cf.info()["version"]
    assert [result["status"] for result in report["results"]] == ["ok"] * 14
    assert all(result["seconds"] > 0 for result in report["results"])
    assert sum("rms_error" in result for result in report["results"]) == 8
    assert "| block, d = 16, float32 | 99 | numpy" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert {path.stem for path in tmp_path.glob("*.png")} >= {"time", "peak", "error"}


def test_it_needs_no_peer_and_says_what_it_left_out(tmp_path):
    status, output, report = finish(start(tmp_path, "--rows 30 --dtypes float64", BARE), tmp_path)
    assert status == 0
    assert [result["contender"] for result in report["results"]] == [BACKEND, "numpy"]
    assert "torch is not installed" in output
    assert "matplotlib is not installed" in output
    assert not list(tmp_path.glob("*.png"))


def test_a_wrong_value_is_reported_and_never_timed(tmp_path):
    """Slightly off, NaN, wrong only when repeated, a crash, and then a sound case."""
    status, output, report = finish(start(tmp_path, "--rows 101 102 103 104 105 --peers", BARE + FAULTS), tmp_path)
    assert status == 1
    assert [result["status"] for result in report["results"]] == ["wrong", "wrong", "wrong", "error", "ok"]
    assert ["seconds" in result for result in report["results"]] == [False] * 4 + [True]
    assert "WRONG VALUE" in output
    assert (tmp_path / "results.md").read_text(encoding="utf-8").count("WRONG VALUE") == 3


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured exactly only on Linux")
def test_quadratic_memory_fails_the_run(tmp_path):
    hungry = "import credal_fast as cf; real = cf.mmd2\n"
    hungry += "cf.mmd2 = lambda x, y, **options: b'x' * (40 * len(x) ** 2) and real(x, y, **options)"
    status, output, report = finish(start(tmp_path, "--rows 100 1000 --peers", BARE + hungry), tmp_path)
    assert status == 3
    assert report["results"][1]["peak_bytes"] == pytest.approx(40e6, rel=0.1)
    assert report["growth"][0]["memory"] == "grows too fast"
    assert "grows too fast" in output


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_keeps_the_finished_cases(tmp_path):
    stuck = "import signal, time, credal_fast as cf; real = cf.mmd2\n"
    stuck += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits "ignore"
    stuck += "cf.mmd2 = lambda x, y, **options: time.sleep(60) if len(x) == 31 else real(x, y, **options)"
    process = start(tmp_path, "--rows 30 31 --peers", BARE + stuck)
    next(line for line in process.stdout if line.startswith("[1/2]"))
    assert len(json.loads((tmp_path / "results.json").read_text())["results"]) == 1
    process.send_signal(signal.SIGINT)
    status, _, report = finish(process, tmp_path)
    assert (status, report["complete"], [result["rows"] for result in report["results"]]) == (130, False, [30])
