import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HAS_NVCC = shutil.which("nvcc") is not None
needs_nvcc = pytest.mark.skipif(not HAS_NVCC, reason="needs nvcc")
# The CUDA library takes minutes to build, so only the tests that are about it ask for it.
ENVIRONMENT = {**os.environ, "CREDAL_FAST_CUDA": "OFF", "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count())}


def run(*command, cwd=None, **variables):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def cmake_build(source, folder, *options):
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder)


def check_cuda_links(folder, *options):
    cmake_build(Path(__file__).with_name("cuda_user"), folder, *options)
    output = run(folder / "cuda_user", CUDA_VISIBLE_DEVICES="")
    assert output.startswith("refused ")
    assert "cudaErrorInsufficientDriver" in output or "cudaErrorNoDevice" in output


def fresh_python(folder, *requirements, **variables):
    """The interpreter of a new environment that holds these."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    pip_install(python, *requirements, **variables)
    return python


def pip_install(python, *arguments, **variables):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments, **variables)


def check_example(program, **variables):
    lines = dict(line.split(" ", 1) for line in run(program, **variables).splitlines())
    assert float(lines["estimate"]) == pytest.approx(float(lines["population"]), rel=0.2)
    assert float(lines["pvalue"]) == 0.001
    assert lines["refused"] == "y has a non-finite value in row 7"
