"""What only the Numba backend has: its tiles, its threads and its cache."""

import shutil
import threading

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._backends import ranks
from credal_fast._backends.numba.backend import NumbaBackend
from credal_fast._backends.numba.evaluator import Evaluator
from credal_fast._backends.numba.shuffles import below
from credal_fast._backends.numba.thread_count import cgroup_quota
from credal_fast._backends.numba.threads import run_in_order
from credal_fast._backends.numba.tiles import Tiling
from credal_fast._backends.protocol import Job, Term
from tests import oracle
from tests.backends.process import ROOT, run


def job(threads=None):
    return Job(NumbaBackend(), np.dtype(np.float64), threads)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("width", [1, 5000])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (5, 3000), (3000, 5), (1100, 1100)])
def test_tiles_cover_each_pair_once(m, n, width, symmetric):
    m = n if symmetric else m
    grid = Tiling(Evaluator((Term("gaussian"),), width, np.dtype(np.float64)), m, None if symmetric else n)
    covered = np.zeros((m, n), np.int8)
    for tile in grid:
        covered[tile.rows, tile.columns] += 1
    assert len(list(grid)) == len(grid)
    assert covered.max() == 1
    assert np.triu(covered).sum() == n * (n + 1) // 2 if symmetric else covered.all()


def test_results_are_merged_in_order_when_tasks_finish_out_of_order():
    merged, later_task_done = [], threading.Event()

    def work(task):
        if task == 0:
            assert later_task_done.wait(60)
        if task == 3:
            later_task_done.set()
        return -task

    run_in_order(work, lambda task, result: merged.append((task, result)), range(50), 50, 1e7, job(2))
    assert merged == [(task, -task) for task in range(50)]


def test_an_error_on_a_helper_thread_reaches_the_caller():
    def work(task):
        if task == 7:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_in_order(work, lambda task, result: None, range(50), 50, 1e7, job(2))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("credal_fast")]


def test_a_system_out_of_threads_gives_the_same_result(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    x = np.random.default_rng(0).normal(size=(2000, 3))
    expected = cf.mmd2(x, x + 1, backend="numba", threads=4)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert cf.mmd2(x, x + 1, backend="numba", threads=4) == expected


@pytest.mark.parametrize("seed", range(12))
def test_every_narrowing_step_of_the_median(monkeypatch, seed):
    monkeypatch.setattr(ranks, "MOST_COLLECTED", 3)
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, (9 + seed, 1)) + rng.random((9 + seed, 1)) * [0, 1e-15, 1e-9, 1e-3][seed % 4]
    assert NumbaBackend().median_distance("manhattan", x, job()) == oracle.median_distance(x, "manhattan")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_distances_that_overflow_do_not_disturb_the_median(metric):
    x = np.array([[-1.5e308, 1.5e308, 0, 1, 2, 3, 4, 5, 6]]).T
    assert NumbaBackend().median_distance(metric, x, job()) == 4.5


def test_a_cancelled_task_stops_in_its_first_tile():
    def report(fraction):
        raise TimeoutError

    x = np.broadcast_to(1.0, (96, 2_000_000))  # one tile, which takes seconds
    out = np.zeros((96, 96))
    with pytest.raises(TimeoutError):
        NumbaBackend().gram((Term("laplacian"),), x, x, out, job()._replace(report=report))
    assert not out.any()


def test_the_high_product_of_large_words():
    for word, limit in np.random.default_rng(0).integers(0, 2**64, (200, 2), np.uint64):
        assert below(word, int(limit) // 2) == int(word) * (int(limit) // 2) >> 64


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/not/mounted/here", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "2", "cpu,cpuacct/a/cpu.cfs_period_us": "1"},
            2,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_container_quotas(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" * bool(text))
    assert cgroup_quota(tmp_path / "membership", tmp_path) == expected


class TestCache:
    """On a copy of the package, with the shuffle, which compiles fastest."""

    SCRIPT = """
        import sys
        # An editable install would redirect the imports to the checkout.
        sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in type(finder).__module__]
        import numba.core.event
        from credal_fast._backends.numba import shuffles
        with numba.core.event.install_recorder("numba:compile") as compilations:
            assert sorted(shuffles.permutation(9, 0, 0)) == list(range(9))
        print(int(not compilations.buffer))
    """

    @pytest.fixture
    def folder(self, tmp_path):
        shutil.copytree(ROOT / "credal_fast", tmp_path / "credal_fast", ignore=shutil.ignore_patterns("__pycache__"))
        return tmp_path / "credal_fast/_backends/numba"

    def hits(self, folder, **environment):
        return int(run(self.SCRIPT, cwd=folder.parents[2], NUMBA_CACHE_DIR=None, **environment))

    def test_no_writable_folder(self, folder):
        blocked = folder / "__pycache__"
        blocked.touch()  # a file in a folder's place stops even root
        assert self.hits(folder, HOME=blocked, XDG_CACHE_HOME=blocked) == 0
        assert not list(folder.parents[2].rglob("*.nbi"))

    @pytest.mark.slow
    def test_it_is_used_until_its_source_changes_and_may_be_damaged(self, folder):
        assert [self.hits(folder), self.hits(folder)] == [0, 1]
        with (folder / "shuffles.py").open("a") as source:
            source.write("# changed\n")
        assert [self.hits(folder), self.hits(folder)] == [0, 1]
        for index in folder.rglob("*.nbi"):
            index.write_bytes(index.read_bytes()[:40])
        assert self.hits(folder) == 0


@pytest.mark.slow
def test_a_generic_cpu(tmp_path):
    """It has no FMA."""
    script = """
        import pytest
        assert pytest.main(["-q", "--targets=numba", "tests/backends/test_primitives.py"]) == 0
    """
    assert "passed" in run(script, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=tmp_path)


def test_a_disabled_compiler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        NumbaBackend()
