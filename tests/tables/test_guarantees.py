"""Levels, coverage, memory and storage on mixed tables with rare levels and gaps."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credal_fast as cf
from credal_fast._tables.samples import as_samples
from tests.memory import with_peak_bytes
from tests.tables.helpers import mixed

RUNS = [120, pytest.param(2000, marks=pytest.mark.slow)]


def dirty(seed, rows):
    return mixed(seed, rows, rare=200, gaps=0.1).astype({"plan": "category"})


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize("stored", [False, True])
def test_p_values_are_uniform(stored, runs):
    def pvalue(seed):
        x, y, options = dirty(2 * seed, 300), dirty(2 * seed + 1, 30), {"permutations": 99, "seed": seed}
        if stored:
            return cf.Reference(x, missing="indicator").test(y, **options).pvalue
        return cf.mmd_test(x, y, missing="indicator", **options).pvalue

    pvalues = np.array([pvalue(seed) for seed in range(runs)])
    print(f"rejected {np.mean(pvalues <= 0.05):.3f}")
    for level in (0.05, 0.5):
        assert stats.binomtest(int((pvalues <= level).sum()), runs, level).pvalue > 0.002


@pytest.mark.parametrize("runs", [20, pytest.param(500, marks=pytest.mark.slow)])
def test_intervals_cover_the_mmd_of_their_own_kernel(runs):
    """The populations are finite, so the exact MMD between them under the fitted encoding is a sum."""
    p, q, rng = dirty(0, 400), dirty(1, 400).replace({"paid": {False: True}}), np.random.default_rng(0)
    for seed in range(runs):
        x, y = (world.iloc[rng.integers(400, size=600)] for world in (p, q))
        reference = cf.Reference(x, missing="indicator", seed=seed)
        ends = reference.interval(y, bound="bernstein")
        exact = population_mmd(reference, p, q)
        assert 0 < ends.lower <= exact <= ends.upper
        one_call = cf.mmd_interval(x, y, missing="indicator", seed=seed, bound="bernstein")
        assert one_call.lower <= exact <= one_call.upper


def population_mmd(reference, p, q):
    (x, y), columns = as_samples({"p": p, "q": q}, reference._columns)
    kernel = cf.Gaussian(reference.kernel.sigma, scale=np.repeat(reference.kernel.scale, columns.widths))
    return cf.mmd2(x, y, kernel=kernel, estimator="biased") ** 0.5


@pytest.mark.parametrize(
    "fault",
    [
        lambda frame: frame.replace({"plan": {"plus": "premium"}}),
        lambda frame: frame.assign(age=2 * frame.age),
        lambda frame: frame.assign(age=frame.age.mask(np.random.default_rng(0).random(len(frame)) < 0.3)),
        lambda frame: frame.assign(age=np.nan),
        lambda frame: frame.assign(plan=None),
    ],
)
def test_faults_are_found_by_every_stored_object_after_a_round_trip(fault, tmp_path):
    x, clean, y = mixed(0, 4000), mixed(1, 1500), fault(mixed(2, 1500))
    reference = cf.Reference(x[:500], missing="indicator")
    ball = cf.CredalSet(x, 0.02, kernel=cf.Gaussian(1.0), standardize=True, missing="indicator")
    copies = pickle.loads(pickle.dumps((reference, ball)))
    assert copies[0].mmd2(y) == reference.mmd2(y)
    assert [copies[0].test(rows[:300], seed=0, alpha=0.01).reject for rows in (clean, y)] == [False, True]
    assert copies[1].membership(y) is cf.Membership.OUTSIDE
    assert copies[1].membership(clean) is not cf.Membership.OUTSIDE
    cf.Monitor(x, kernel=cf.Gaussian(1.0), standardize=True, missing="indicator").save(tmp_path / "state")
    assert [cf.Monitor.load(tmp_path / "state").update(rows).alarm for rows in (clean, y)] == [False, True]


def test_how_a_stream_is_cut_does_not_change_its_encoding():
    x, y = dirty(0, 300), dirty(1, 12)
    whole, by_row = (cf.Monitor(x, missing="indicator") for _ in range(2))
    for _, row in y.iterrows():
        by_row.update(row)
    assert by_row.latest.mmd == pytest.approx(whole.update(y).mmd)


def test_accumulators_of_categories_merge():
    x, y = (mixed(seed, 40)[["plan"]] for seed in (0, 1))
    parts = [cf.StreamingMMD(kernel=cf.Gaussian(1.0), block_size=10) for _ in range(3)]
    parts[0].update(x[:20], y[:20]).merge(parts[1].update(x[20:], y[20:]))
    assert parts[0].mmd2() == pytest.approx(parts[2].update(x, y).mmd2())


def test_very_many_levels_take_no_more_room_than_fifty():
    def cost(levels):
        codes = np.random.default_rng(0).integers(levels, size=300_000)
        frame = pd.DataFrame({"shop": pd.Categorical(codes)})
        options = {"estimator": "linear", "kernel": cf.Gaussian(1.0), "standardize": False}
        return with_peak_bytes(lambda: cf.mmd2(frame, frame, **options))[1]

    assert cost(100_000) < 1.1 * cost(50)  # beside the rows, only the names of the levels are held


def test_a_shift_among_rare_levels_is_found():
    x, y = (pd.DataFrame({"shop": pd.Categorical(np.arange(600) % 300)}) for _ in range(2))
    y = pd.DataFrame({"shop": y.shop.astype(int).mask(y.index % 5 == 0, 1000)})
    assert cf.mmd_test(x, y, seed=0).pvalue == 0.001


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_sparse_matrices_give_what_dense_ones_do(form):
    x, y = np.random.default_rng(0).poisson(0.2, (2, 80, 30))
    assert cf.mmd2(form(x), form(y)) == cf.mmd2(x, y)
    assert cf.Reference(form(x)).mmd2(form(y)) == cf.Reference(x).mmd2(y)


def test_a_large_sparse_matrix_is_read_a_chunk_at_a_time():
    x = sparse.random(30_000, 2000, 0.002, "csr", np.float32, np.random.default_rng(0))
    value, used = with_peak_bytes(lambda: cf.mmd2(x, 3 * x[::-1], estimator="block", block_size=100, standardize=True))
    assert value > 0.01
    assert used < 0.6 * x.shape[0] * x.shape[1] * 4


@pytest.mark.parametrize("kernel", [cf.Gaussian(1.0), cf.Laplacian(3.0, scale=np.linspace(1, 2, 20_000)), cf.Linear()])
def test_wide_sparse_rows_are_never_all_made_dense(kernel):
    x, y = (sparse.random(600, 20_000, 4e-4, "csr", float, np.random.default_rng(seed)) * (seed + 1) for seed in (0, 1))
    found, used = with_peak_bytes(lambda: cf.mmd_test(x, y, kernel=kernel, permutations=99, seed=0))
    expected = cf.mmd_test(x.toarray(), y.toarray(), kernel=kernel, permutations=99, seed=0)
    assert found.null_distribution == pytest.approx(expected.null_distribution, abs=1e-12)
    assert cf.mmd2(x, y, kernel=kernel) == pytest.approx(expected.statistic, abs=1e-12)
    assert used < 0.4 * 1200 * 20_000 * 8
