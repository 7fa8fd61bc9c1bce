"""`credal-fast mmd`."""

from pathlib import Path

import numpy as np
import pytest

import credal_fast as cf

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.FallbackWarning")


def gaussian_mmd2(x, y, sigma):
    """The unbiased estimate, from direct differences."""

    def gram(a, b):
        return np.exp(-((a[:, None] - b[None]) ** 2).sum(-1) / (2 * sigma**2))

    m, n = len(x), len(y)
    return (gram(x, x).sum() - m) / (m * (m - 1)) + (gram(y, y).sum() - n) / (n * (n - 1)) - 2 * gram(x, y).mean()


@pytest.mark.parametrize(("target", "expected"), [("2\n3\n", 0.7689062080632163), ("0\n1\n", -0.3934693402873666)])
def test_known_values_are_not_clamped(cli, target, expected):
    Path("x.csv").write_text("0\n1\n")
    Path("y.csv").write_text(target)
    result = cli("mmd x.csv y.csv --sigma 1 --json").data
    assert result["mmd2"] == pytest.approx(expected, abs=1e-12)
    assert result["mmd"] == pytest.approx(max(expected, 0) ** 0.5, abs=1e-12)


@pytest.mark.filterwarnings("ignore:the .* estimator takes")
@pytest.mark.parametrize("target", ["near", "far"])
@pytest.mark.parametrize("bound", ["hoeffding", "bernstein"])
@pytest.mark.parametrize("estimator", ["unbiased", "biased", "linear", "block"])
def test_the_numbers_are_the_librarys(cli, data, estimator, bound, target):
    line = f"mmd x.npy {target}.npy --estimator {estimator} --bound {bound} --delta 0.1 --seed 3 --json"
    options = {"estimator": estimator, "seed": 3}
    for sigma in (None, 1.5):
        result = cli(line + (f" --sigma {sigma}" if sigma else "")).data
        expected = cf.mmd_interval(
            data["x"], data[target], kernel=cf.Gaussian(sigma), bound=bound, delta=0.1, **options
        )
        assert [result[key] for key in ("mmd", "lower", "upper")] == [expected.mmd, expected.lower, expected.upper]
        assert result["kernel"] == {"name": "Gaussian", "sigma": expected.kernel.sigma}
        assert max(result["mmd2"], 0) == pytest.approx(result["mmd"] ** 2, abs=1e-14)
    assert result["mmd2"] == pytest.approx(cf.mmd2(data["x"], data[target], kernel=cf.Gaussian(1.5), **options))


@pytest.mark.parametrize("flags", ["", "--standardize", "--standardize --sigma 2"])
def test_a_source_row_fits_the_kernel_or_is_measured_but_never_both(cli, flags):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(9, 2)) * [1, 50], rng.normal(1, size=(7, 2)) * [1, 50]
    np.save("y.npy", y)

    def run(source):
        np.save("x.npy", source)
        return cli(f"mmd x.npy y.npy --json {flags}").data

    result = run(x)
    fits = np.array([run(x + 0.5 * (np.arange(9) == row)[:, None])["kernel"] != result["kernel"] for row in range(9)])
    assert result["source"] == {
        "file": "x.npy",
        "rows": 9,
        "dropped": 0,
        "held_out": fits.sum(),
        "used": 9 - fits.sum(),
    }
    scale = result["kernel"].get("scale", 1)
    assert ("scale" in result["kernel"]) == bool(flags)
    assert result["mmd2"] == pytest.approx(gaussian_mmd2(x[~fits] / scale, y / scale, result["kernel"]["sigma"]))


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("laplacian --sigma 2", cf.Laplacian(2)),
        ("matern --sigma 2", cf.Matern(2)),
        ("rational-quadratic --sigma 2", cf.RationalQuadratic(2)),
        ("energy", cf.Energy()),
        ("linear", cf.Linear()),
        ("polynomial", cf.Polynomial()),
    ],
)
def test_kernels(cli, data, name, kernel):
    result = cli(f"mmd x.npy far.npy --json --kernel {name}").data
    assert result["mmd2"] == pytest.approx(cf.mmd2(data["x"], data["far"], kernel=kernel))
    assert result["bound"] == ("hoeffding" if kernel.bounded else "normal")
    assert result["lower"] <= result["mmd"] <= result["upper"]


def test_the_normal_bound_and_a_precision(cli, data):
    found = cli("mmd x.npy far.npy --bound normal --precision int8 --kernel energy --json").data
    options = {"bound": "normal", "precision": "int8", "estimator": "unbiased"}
    expected = cf.mmd_interval(data["x"], data["far"], kernel=cf.Energy(), **options)
    assert (found["lower"], found["standard_error"]) == (expected.lower, expected.standard_error)


def test_the_text_is_the_results_own(cli, data):
    assert cli("mmd x.npy far.npy").out == f"{cf.mmd_interval(data['x'], data['far'], estimator='unbiased')}\n"


@pytest.mark.parametrize("flags", ["", "--estimator block", "--estimator landmark"])
def test_check_fails_on_a_shift_that_only_a_test_finds(cli, data, flags):
    np.save("shifted.npy", data["near"] + 0.3)
    assert not cli(f"mmd x.npy shifted.npy --json {flags}").data["drift"]
    assert [cli(f"mmd x.npy {name}.npy --check {flags}").status for name in ("near", "shifted")] == [0, 3]


def test_check(cli, data):
    assert cli("mmd x.npy near.npy --check").status == 0
    assert cli("mmd x.npy far.npy").status == 0
    np.save("two.npy", data["x"][:2])
    assert cli("mmd two.npy two.npy --sigma 1 --check").status == 4
    outcome = cli("mmd x.npy far.npy --check --json")
    assert (outcome.status, outcome.data["drift"]) == (3, True)
    assert "check failed: drift" in outcome.err


def test_a_column_that_decides_the_kernel_gets_a_hint(cli, data):
    np.savetxt("wide.csv", data["x"] * [1, 1000], delimiter=",", header="ratio,$pay$", comments="")
    outcome = cli("mmd wide.csv wide.csv --sigma 1000 --json")
    assert "credal-fast: warning: column '$pay$' makes up 100% of the variance" in outcome.err
    assert any("--standardize" in warning for warning in outcome.data["warnings"])
    assert outcome.data["columns"] == ["ratio", "$pay$"]
    for quiet in ("wide.csv wide.csv", "wide.csv wide.csv --no-standardize", "x.npy far.npy"):
        assert "variance" not in cli(f"mmd {quiet}").err


def test_the_librarys_warnings_are_plain_lines(cli, data):
    outcome = cli("mmd x.npy far.npy --sigma 1e-9")
    assert outcome.status == 0
    assert "use a larger --sigma" in outcome.err
    assert all(line.startswith("credal-fast: warning: ") for line in outcome.err.splitlines())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sigma 0", "--sigma: must be a positive number"),
        ("--sigma nan", "--sigma: must be a positive number"),
        ("--delta 1", "--delta: must be strictly between"),
        ("--threads 0", "--threads"),
        ("--seed -1", "--seed"),
        ("--estimator fast", "--estimator"),
        ("--sig 1", "unrecognized"),
        ("--separator ab", "--separator"),
        ("--kernel energy --sigma 1", "no bandwidth"),
        ("--block-size 5", "--block-size applies only to --estimator block"),
        ("--estimator block --block-size 281", "only 280 rows"),
    ],
)
def test_bad_flags(cli, data, flags, message):
    assert message in cli(f"mmd x.npy far.npy {flags}").error


def test_too_few_rows(cli, data):
    np.save("three.npy", data["x"][:3])
    np.save("one.npy", data["x"][:1])
    assert "a given --sigma" in cli("mmd three.npy far.npy").error
    assert "the target needs at least 2 rows" in cli("mmd x.npy one.npy").error
    assert cli("mmd x.npy one.npy --estimator biased").status == 0


def test_the_landmark_estimator(cli, data):
    result = cli("mmd x.npy far.npy --estimator landmark --tolerance 1e-4 --json").data
    assert (result["mmd2"], result["standard_error"]) == (cf.mmd2(data["x"], data["far"]), 0)
    assert cli("test x.npy far.npy --method landmark --check").status == 3
