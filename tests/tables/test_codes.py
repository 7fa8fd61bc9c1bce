"""A code such as 999 hides neither its own column nor the others."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from credal_fast._kernels.registry import kernel_from_dict
from credal_fast._tables.codes import far_codes


def table(seed, share=0.3, codes=(999,), shift=0.0, rows=400, coded="b"):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    frame["b"] += shift
    for name in coded:
        frame[name] = frame[name].mask(rng.random(rows) < share, rng.choice(codes, rows))
    return frame


def rejects(x, y, **options):
    return cf.mmd_test(x, y, seed=0, permutations=199, alpha=0.01, **options).reject


@pytest.mark.parametrize("codes", [(999,), (-9999.9,), (-999, 999), (97, 998, 999)])
@pytest.mark.parametrize(("share", "shift"), [(0.05, 1), (0.3, 1), (0.6, 2), (0.9, 5)])
def test_a_shift_among_the_other_values_is_found(share, shift, codes):
    x = table(0, share, codes)
    assert rejects(x, table(1, share, codes, shift))
    assert not rejects(x, table(1, share, codes).astype(np.float32))


def test_so_are_other_changes():
    x, y = table(0, coded="bcde"), table(1, coded="bcde")
    assert rejects(x, y.assign(a=y["a"] + 1))
    assert rejects(x, table(1, 0.5, coded="bcde"))
    assert rejects(x, y.replace(999, -999))
    assert rejects(x, y.replace(999, np.nan), missing="indicator")
    assert rejects(x.to_numpy(), table(1, shift=2, coded="bcde").to_numpy(), standardize=True)
    with pytest.raises(ValueError, match="non-finite"):
        rejects(x, y.replace(999, np.nan))


def test_it_counts_as_the_median_and_a_standardized_flag():
    x, y = table(0), table(1, shift=1)
    pooled = pd.concat([x, y])
    is_code = pooled["b"] == 999
    median = pooled["b"][~is_code].quantile(0.5, interpolation="higher")
    plain = pooled.assign(b=pooled["b"].mask(is_code, median), flag=is_code).to_numpy(float)
    plain /= np.maximum(plain.std(axis=0), np.ptp(plain, axis=0) / 10)
    assert cf.mmd2(x, y) == pytest.approx(cf.mmd2(plain[:400], plain[400:]))


def test_chosen_units_stay():
    x, y = table(0), table(1, shift=1)
    for options in ({"standardize": False}, {"kernel": cf.Gaussian(2.0, scale=[2] * 5)}):
        assert cf.mmd2(x, y, **options) == pytest.approx(cf.mmd2(x.to_numpy(), y.to_numpy(), **options))


def test_a_fitted_kernel_keeps_its_codes():
    x, y = table(0), table(1, shift=1)
    kernel, expected = cf.Gaussian().fit(x, y), pytest.approx(cf.mmd2(x, y))
    assert pickle.loads(pickle.dumps(kernel)) == kernel_from_dict(json.loads(json.dumps(kernel.to_dict()))) == kernel
    assert cf.mmd2(x[list("edcba")], y, kernel=kernel) == expected
    assert cf.mmd2(x.to_numpy(), y.to_numpy(), kernel=kernel) == expected


@pytest.mark.parametrize("columns", [None, [1, 3]])
def test_a_kernel_without_names_finds_its_codes_by_position(columns):
    frames = table(0), table(1, shift=1)
    arrays = [frame.to_numpy() for frame in frames]
    for fitted, later in ((arrays, frames), (frames, arrays)):
        result = cf.mmd_test(*fitted, kernel=cf.Gaussian(columns=columns), standardize=True, permutations=99, seed=0)
        assert cf.mmd2(*later, kernel=result.kernel) == pytest.approx(cf.mmd2(*fitted, kernel=result.kernel))


def test_a_column_named_by_a_year_keeps_its_codes_in_any_order():
    x, y = (table(seed, shift=seed).rename(columns={"b": "2020"}) for seed in (0, 1))
    assert cf.mmd2(x.iloc[:, ::-1], y, kernel=cf.Gaussian().fit(x, y)) == pytest.approx(cf.mmd2(x, y))


def test_torch_refuses_a_kernel_with_codes():
    torch = pytest.importorskip("torch")
    from credal_fast.torch import MMDLoss, gram_matvec

    kernel, x = cf.Gaussian().fit(table(0)), torch.tensor(table(0).to_numpy())
    with pytest.raises(ValueError, match="999 in column b as a code"):
        MMDLoss(kernel=kernel)(x, x)
    with pytest.raises(ValueError, match="999 in column b as a code"):
        gram_matvec(x, x, x[:, 0], kernel=cf.Mixture([kernel, cf.Gaussian(1.0)]))


def test_a_saved_monitor_sees_the_shift(tmp_path):
    cf.Monitor(table(0, rows=1000)).save(tmp_path / "state")
    monitor = cf.Monitor.load(tmp_path / "state")
    assert not monitor.update(table(1)).alarm
    assert monitor.update(table(2, shift=3)).alarm


def test_a_stored_sample_sees_values_too_rare_for_its_fitting_rows():
    assert cf.Reference(table(0, 0.9, rows=600)).test(table(1, 0.9, shift=5, rows=600), seed=0).pvalue < 0.01


def test_a_report_names_the_column():
    findings = cf.report(table(0, 0.9, rows=1000), table(1, 0.9, shift=4, rows=1000)).findings
    assert list(findings["subject"]) == ["b"]


def test_ordinary_bimodal_and_zero_inflated_columns_have_none():
    rng = np.random.default_rng(0)
    for rows in (50, 500, 5000):
        normal, is_zero = rng.normal(size=rows), rng.random(rows) < 0.6
        columns = [normal, normal.round(), normal + 100 * is_zero, is_zero * 999.0, rng.poisson(0.3, rows)]
        columns += [np.where(is_zero, 0, np.exp(5 + normal)), np.where(is_zero, 0, 40 + 10 * normal).round()]
        assert not any(map(far_codes, columns))
