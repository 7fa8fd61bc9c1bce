"""Which backend, instruction set and number of threads a call gets."""

import os

import pytest

from credal_fast._backends import cpp
from tests import targets
from tests.backends.process import ROOT, WITHOUT_EXTENSION, run

needs_extension = pytest.mark.skipif(bool(cpp.UNAVAILABLE), reason=str(cpp.UNAVAILABLE))

# A Dask cluster in an earlier test leaves several of these set.
NO_THREAD_VARIABLES = {f"{name}_NUM_THREADS": None for name in ("CREDAL_FAST", "OMP", "OPENBLAS", "MKL", "BLIS")}


@needs_extension
def test_auto_is_the_native_backend_and_imports_nothing_heavy():
    script = """
        import sys, warnings
        warnings.simplefilter("error")
        import credal_fast as cf
        from credal_fast._backends.cpp import extension
        cf.mmd2([0, 1], [2, 3])
        assert not {"numba", "scipy", "pandas", "tqdm", "torch", "matplotlib"} & set(sys.modules)
        print(extension.last_instruction_set() == extension.instruction_set() == cf.info()["isa"])
    """
    assert run(script, CREDAL_FAST_ISA=None) == "True"


@needs_extension
@pytest.mark.parametrize("isa", ["avx512", "avx2", "baseline", "sse9"])
def test_the_override_of_the_instruction_set_is_checked(isa):
    script = """
        import credal_fast as cf
        from credal_fast._backends.cpp import extension
        try:
            cf.mmd2([0, 1], [2, 3])
            print(extension.last_instruction_set())
        except RuntimeError as error:
            print("refused:", error)
    """
    output = run(script, CREDAL_FAST_ISA=isa)
    if isa in cpp.extension.instruction_sets():
        assert output == isa
    else:
        assert output.startswith("refused:")
        assert "CREDAL_FAST_ISA" in output
        assert isa in output


def test_without_the_extension_the_fallback_is_announced_once():
    script = """
        import warnings
        import credal_fast as cf
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            cf.mmd2([0, 1], [2, 3], backend="numba")
            assert not caught
            values = {round(cf.mmd2([0, 1], [2, 3], kernel=cf.Gaussian(1)), 12) for _ in range(3)}
        assert values == {0.768906208063}
        assert [(w.category, w.filename) for w in caught] == [(cf.FallbackWarning, "<string>")]
        try:
            cf.mmd2([0, 1], [2, 3], backend="cpp")
        except RuntimeError as error:
            print(error)
    """
    assert "compiler" in run(script, prelude=WITHOUT_EXTENSION)


def test_a_missing_numba_is_a_runtime_error():
    script = """
        import sys
        sys.modules["numba"] = None
        import credal_fast as cf
        try:
            cf.mmd2([0, 1], [2, 3], backend="numba")
        except RuntimeError as error:
            print(error)
    """
    assert "Numba failed to import" in run(script)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("native", [pytest.param(True, marks=needs_extension), False], ids=["cpp", "numba"])
class TestDefaultThreads:
    def run(self, native, script, **environment):
        source = (
            "from credal_fast._backends.cpp import extension; default_threads = extension.default_threads\n"
            if native
            else WITHOUT_EXTENSION + "from credal_fast._backends.numba.thread_count import default_threads\n"
        )
        return list(map(int, run(script, prelude=source, **{**NO_THREAD_VARIABLES, **environment}).split()))

    def test_follow_the_affinity_and_threadpoolctl(self, native):
        script = """
            import os, threadpoolctl
            print(default_threads())
            with threadpoolctl.threadpool_limits(1):
                print(default_threads())
            print(default_threads())
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(default_threads())
        """
        free, limited, restored, pinned = self.run(native, script)
        assert 1 <= free == restored <= len(os.sched_getaffinity(0))
        assert limited == pinned == 1

    def test_follow_the_environment(self, native):
        script = "import threadpoolctl; print(default_threads())"
        assert self.run(native, script, OMP_NUM_THREADS=1) == [1]
        assert self.run(native, script, OMP_NUM_THREADS=1, CREDAL_FAST_NUM_THREADS=3) == [3]

    @pytest.mark.parametrize("text", ["abc", "0", "2.5"])
    def test_a_count_that_is_none_is_refused(self, native, text):
        script = """
            try:
                default_threads()
            except ValueError as error:
                print(int("CREDAL_FAST_NUM_THREADS" in str(error)))
        """
        assert self.run(native, script, CREDAL_FAST_NUM_THREADS=text) == [1]


def test_a_required_extension_that_is_missing_fails_the_suite():
    script = f"import pytest; print(int(pytest.main(['--collect-only', '-q', {str(ROOT / 'tests/targets.py')!r}])))"
    output = run(script, prelude=WITHOUT_EXTENSION, CREDAL_FAST_REQUIRE_NATIVE=1)
    assert output.split()[-1] == str(int(pytest.ExitCode.USAGE_ERROR))


def test_targets_are_selected_by_name_or_backend():
    assert [target.name for target in targets.select(["numba", "cpp-baseline"])] == ["numba", "cpp-baseline"]
    assert {target.backend for target in targets.select(["cpp"])} == {"cpp"}
    with pytest.raises(ValueError, match="sse9"):
        targets.select(["sse9"])
