"""What all commands share: `info`, errors, and how the process ends."""

import ast
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import credal_fast as cf
from credal_fast._backends.select import BACKEND_NAMES
from credal_fast._call import PRECISIONS
from credal_fast._cli import options
from credal_fast._cli.main import COMMANDS, build_parser
from credal_fast._io.settings import FORMATS, MAX_COLUMNS, MAX_NESTING
from credal_fast._kernels.registry import KERNELS
from credal_fast._mmd.bracket import ALL_BOUNDS
from credal_fast._mmd.mmd import ESTIMATORS
from credal_fast._mmd.two_sample.methods import METHODS

ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


def start(*arguments, environment=None, **streams):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(environment or {})}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen([sys.executable, "-m", "credal_fast", *arguments], env=environment, text=True, **streams)


def test_info_is_the_librarys(cli):
    result = cli("info --json").data
    del result["warnings"]
    assert result == cf.info()


def test_info_prints_entries_that_it_does_not_know(cli, monkeypatch):
    monkeypatch.setattr(cf, "info", lambda: {"backends": {"new": {"available": True, "note": "a\nb", "sizes": [1, 2]}}})
    words = [line.split() for line in cli("info").out.splitlines()]
    assert words == [["backends"], ["new"], ["available", "yes"], ["note", "a", "b"], ["sizes", "1,", "2"]]


def test_the_command_calls_only_the_public_library():
    helpers = ("credal_fast._cli", "credal_fast._messages", "credal_fast._warnings", "credal_fast._atomic")
    imported = {
        name.name
        for file in (ROOT / "credal_fast" / "_cli").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("credal_fast._")
        and not node.module.startswith(helpers)
        for name in node.names
    }
    assert imported == set()


def test_the_flags_offer_what_the_library_has():
    commands = build_parser()._subparsers._group_actions[0].choices
    mmd, test = ({action.dest: action for action in commands[name]._actions} for name in ("mmd", "test"))
    offered = [*(mmd[name].choices for name in ("backend", "precision", "bound", "estimator")), test["method"].choices]
    assert offered == [BACKEND_NAMES, PRECISIONS, ALL_BOUNDS, (*ESTIMATORS, "landmark"), tuple(METHODS)]
    assert options.KERNELS == KERNELS
    assert list(options.BOUNDED_KERNELS) == [name for name, kind in KERNELS.items() if kind().bounded]
    for name, default in (("source", FORMATS), ("max_columns", f"{MAX_COLUMNS:,}"), ("max_nesting", f"{MAX_NESTING})")):
        assert default in mmd[name].help


def test_version(cli):
    assert cli("--version") == (0, f"credal-fast {cf.__version__}\n", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_argument_is_described(cli, command):
    """The manual's reference is made from these descriptions."""
    outcome = cli(f"{command} --help")
    assert outcome.status == 0
    assert "--json" in outcome.out
    parser = build_parser()._subparsers._group_actions[0].choices[command]
    assert [action.dest for action in parser._actions if not action.help] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("drift", "invalid choice"),
        ("mmd a", "TARGET"),
        ("mmd a b", "no such file"),
        ("mmd - -", "one"),
    ],
)
def test_usage_errors_are_one_line(cli, line, message):
    error = cli(line).error
    assert message in error
    assert error.count("--help") <= 1


def test_an_error_stands_alone_and_cannot_steer_the_terminal(cli):
    Path("a.csv").write_text('Title\n\nx,"two\nlines\x1b[2J"\n1,a\n2,3\n4,5\n')
    error = cli("mmd a.csv a.csv").error
    assert "\x1b" not in error
    assert "line 5 of a.csv" in error


def test_a_column_named_like_an_argument_keeps_its_name(cli):
    Path("a.csv").write_text("x,block_size\n1,a\n2,3\n4,5\n")
    assert "'block_size'" in cli("mmd a.csv a.csv").error


def test_an_unavailable_backend(cli, data):
    backends = cf.info()["backends"]
    absent = next((name for name in backends if not backends[name]["available"]), None)
    if absent is None:
        pytest.skip("every backend is available")
    assert "unavailable" in cli(f"mmd x.npy far.npy --backend {absent}").error


@posix
def test_a_closed_pipe_is_quiet_and_keeps_the_verdict(data):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("mmd", "x.npy", "far.npy", "--check", stdout=writer)
    os.close(writer)
    _, err = process.communicate(timeout=120)
    assert process.returncode == 3
    assert all(re.match("credal-fast: (warning|check failed): ", line) for line in err.splitlines())


@posix
def test_ctrl_c(cli):
    os.mkfifo("slow.csv")
    process = start("mmd", "slow.csv", "slow.csv", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with open("slow.csv", "w"):  # returns once the command has opened the other end
        process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("", "credal-fast: interrupted\n")
    assert process.returncode == 130


def test_names_on_an_ascii_terminal(cli):
    Path("a.csv").write_text("Größe\n1\n2\n4\n", encoding="utf-8")
    process = start("mmd", "a.csv", "a.csv", "--sigma", "1", environment={"PYTHONIOENCODING": "ascii"})
    out, _ = process.communicate(timeout=120)
    assert (process.returncode, "Gr\\xf6\\xdfe" in out) == (0, True)
