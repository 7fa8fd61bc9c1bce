"""The wheel that is built from the sdist, and other ways to install, each in a clean environment."""

import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._backends.cuda.loading import INTERFACE_VERSION
from tests.packaging.tools import (
    ROOT,
    check_cuda_links,
    check_example,
    cmake_build,
    fresh_python,
    needs_nvcc,
    pip_install,
    run,
)

pytestmark = pytest.mark.packaging

USE = Path(__file__).with_name("installed.py")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # The Makefile's options and relative paths, so that ccache, where it is in use, knows these objects already.
    options = "-Cbuild-dir=build/python", "-Ccmake.define.CREDAL_FAST_WERROR=ON"
    variables = {"CREDAL_FAST_CUDA": "AUTO", "CCACHE_BASEDIR": tempfile.gettempdir()}
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, *options, ROOT, **variables)
    assert len(list(folder.glob("*.tar.gz"))) == 1
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return fresh_python(tmp_path_factory.mktemp("environment"), wheel)


def test_the_wheel_holds_the_package_and_no_test_code(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    for wanted in ("py.typed", "_credal_fast_cpu.pyi", "include/credal_fast/credal_fast.hpp", "lib/libcredal_fast.a"):
        assert f"credal_fast/{wanted}" in names
    assert all(name.startswith(("credal_fast/", "credal_fast-")) and "emulator" not in name for name in names)


def test_certify_runs_on_the_native_backend(python):
    run(python, USE, "cpp")


def test_python_started_in_the_checkout_finds_the_installed_extension(python):
    assert run(python, "-c", "import credal_fast as cf; print(cf.info()['backend'])", cwd=ROOT) == "cpp\n"


def test_a_cpp_program_links_against_the_wheel(python, tmp_path):
    folder = run(python, "-m", "credal_fast", "--cmake-dir", cwd=tmp_path).strip()
    headers = run(python, "-m", "credal_fast", "--include-dir", cwd=tmp_path).strip()
    assert Path(headers, "credal_fast", "credal_fast.hpp").is_file()
    cmake_build(
        ROOT / "examples" / "cpp",
        tmp_path,
        f"-Dcredal_fast_DIR={folder}",
        "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON",
    )
    check_example(tmp_path / "drift")


@needs_nvcc
def test_the_wheel_has_the_cuda_module_and_library(python, tmp_path):
    load = "from credal_fast import _credal_fast_cuda as module; print(module.interface_version)"
    assert int(run(python, "-c", load, cwd=tmp_path)) == INTERFACE_VERSION
    folder = run(python, "-m", "credal_fast", "--cmake-dir", cwd=tmp_path).strip()
    check_cuda_links(tmp_path, f"-Dcredal_fast_DIR={folder}")


def test_cpp_and_python_give_the_same_seeded_results(python, tmp_path):
    headers = Path(run(python, "-m", "credal_fast", "--include-dir", cwd=tmp_path).strip())
    source, library = USE.with_name("same_results.cpp"), headers.parent / "lib" / "libcredal_fast.a"
    run("c++", "-std=c++17", f"-I{headers}", source, library, "-pthread", "-o", tmp_path / "program")
    for levels in (10007, 3):
        x, y = np.split((np.arange(3000) ** 2 % 10007 % levels / 1024).astype(np.float32).reshape(-1, 2), [780])
        kernel = cf.Gaussian(cf.median_bandwidth(x, y, seed=5))
        paired = [cf.mmd2(x, y, kernel=kernel, estimator=estimator, seed=5) for estimator in ("linear", "block")]
        test = cf.mmd_test(x, y, kernel=kernel, permutations=99, alpha=0.1, seed=5)
        wanted = [kernel.sigma, *paired, test.statistic, test.pvalue, test.threshold, *test.null_distribution]
        assert list(map(float, run(tmp_path / "program", levels).split())) == pytest.approx(
            wanted, rel=1e-12, abs=1e-14
        )


def test_an_extension_finds_the_wheel_by_its_entry_point(python, tmp_path):
    pip_install(python, "scikit-build-core", "pybind11")
    pip_install(python, "--no-build-isolation", ROOT / "examples" / "extension")
    use = "import credal_fast, column_drift; print(*column_drift.per_column([[0, 0], [1, 1]], [[0, 2], [1, 3]], 1.0))"
    values = list(map(float, run(python, "-c", use, cwd=tmp_path).split()))
    assert values == pytest.approx([-0.3934693402873666, 0.7689062080632163], abs=1e-14)


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("source", ["fold.cu", "blocks.cu"])
def test_an_nvcc_that_fails_leaves_the_cpu_build_and_a_reason(python, tmp_path, source):
    """The first source fails when the compiler is tried out, and the second only in the build."""
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(
        f"""#!/bin/sh
case "$*" in *{source}*) echo '{source}(1): error: "this" is planted' >&2; exit 1;; esac
exec {shutil.which("nvcc")} "$@"
"""
    )
    nvcc.chmod(0o755)
    variables = {"CREDAL_FAST_CUDA": "AUTO", "CUDACXX": str(nvcc), "CUDAARCHS": "80"}
    site = tmp_path / "site"
    options = f"-Cbuild-dir={tmp_path}/build", "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    pip_install(sys.executable, "--no-deps", "--no-build-isolation", "--target", site, *options, ROOT, **variables)
    # The environment lends its dependencies, but must not lend the CUDA module of its own wheel.
    show = "import json, credal_fast as cf; del cf.__path__[1:]; print(json.dumps(cf.info()))"
    info = json.loads(run(python, "-c", show, cwd=site))
    assert info["backend"] == "cpp"
    assert f"could not build it: {source}(1): error: this is planted" in info["backends"]["cuda"]["reason"]
    assert not list(site.rglob("*credal_fast_cuda*"))


@pytest.mark.slow
def test_a_git_url_installs_the_native_backend(tmp_path):
    run(fresh_python(tmp_path, f"git+{ROOT.as_uri()}"), USE, "cpp")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["/nonexistent/c++", "false"])
def test_without_a_compiler_the_fallback_is_installed_and_says_so_once(tmp_path, compiler):
    run(fresh_python(tmp_path, ROOT, CXX=compiler, CC=compiler, CREDAL_FAST_CUDA=""), USE, "numba")
