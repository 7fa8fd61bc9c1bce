"""Uses an installed credal_fast from an empty folder, and checks which backend it ran on: installed.py cpp|numba"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main(backend):
    def command(*arguments):
        program = Path(sys.executable).with_name("credal-fast")
        done = subprocess.run([program, *arguments, "--json"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    with tempfile.TemporaryDirectory() as folder:
        random = np.random.default_rng(0)
        source = random.normal(size=(600, 3))
        for name, array in {"source": source, "target": source[::-1] + 0.1, "losses": np.arange(600) % 10 == 0}.items():
            np.save(Path(folder, name), array)
        assert command("info")[0]["backend"] == backend
        result, messages = command("certify", "source.npy", "target.npy", "--losses", "losses.npy")
    assert result["lower"] < 0.1 < result["upper"] < 0.5, result
    assert messages.count("Numba fallback") == (backend == "numba"), messages


if __name__ == "__main__":
    main(sys.argv[1])
