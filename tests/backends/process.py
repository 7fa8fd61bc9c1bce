"""Scripts in a fresh interpreter, for what cannot be tried inside the test process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 240  # ends a hung script; generous, since Numba may have to compile first

WITHOUT_EXTENSION = "import sys; sys.modules['credal_fast._credal_fast_cpu'] = None\n"

_ON_TARGET = """
import numpy as np
import credal_fast as cf
from tests import targets
from tests.backends.engine import Engine, normal

(target,) = targets.select([{name!r}])
engine, backend = Engine(target), target.backend
with target.active() as started:
{script}
assert started
"""


def run(script, *, cwd=ROOT, prelude="", **environment):
    """The script's output. It must succeed; a variable set to None is removed."""
    variables = {name: str(value) for name, value in {**os.environ, **environment}.items() if value is not None}
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def run_on(target, script, **environment):
    """The script finds `np`, `cf`, `normal`, and the target's `engine` and `backend`."""
    body = textwrap.indent(textwrap.dedent(script), "    ")
    return run(_ON_TARGET.format(name=target.name, script=body), **environment)
