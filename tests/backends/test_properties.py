"""Generated kernels and samples: the oracle's values, and the laws of MMD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, check_paired, check_reductions, check_values

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")


@st.composite
def problems(draw, dtype, names=kernels.ALL):
    """A kernel and two samples: clusters of any tightness, at any offset and scale."""
    name, width = draw(st.sampled_from(names)), draw(st.sampled_from([1, 2, 5, 8, 17, 40, 131]))
    m, n = draw(st.integers(2, 40)), draw(st.integers(2, 40))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    reach = 25 if name in kernels.BY_DISTANCE else 0
    spread = 10.0 ** draw(st.integers(-reach, reach))
    centres = rng.normal(size=(draw(st.integers(1, 6)), width)) * draw(st.sampled_from([0, 1, 3, 30, 1e3]))
    noise = rng.normal(size=(m + n, width)) * draw(st.sampled_from([0, 1e-3, 0.1, 1]))
    offset = draw(st.sampled_from([0, 10, 1e4]))
    z = ((centres[rng.integers(0, len(centres), m + n)] + noise + offset) * spread).astype(dtype)
    return kernels.make(name, width, spread * draw(st.sampled_from([0.1, 0.5, 1, 10]))), z[:m], z[m:]


@given(data=st.data())
def test_primitives_match_the_oracle(engine, dtype, data):
    kernel, x, y = data.draw(problems(dtype, [name for name in kernels.ALL if name != "indefinite"]))
    check_values(engine, kernel, x, y)
    check_reductions(engine, kernel, x, y, [data.draw(st.integers(1, 9))], oracle.VALUE_TOLERANCE)
    check_paired(engine, kernel, x[:10], y[:10], 2, data.draw(st.booleans()))


@given(data=st.data())
def test_mmd2_matches_the_oracle_and_is_symmetric(backend, dtype, data):
    kernel, x, y = data.draw(problems(dtype, kernels.RADIAL))
    estimator = data.draw(st.sampled_from(["unbiased", "biased"]))
    expected = oracle.mmd2(kernel, x, y, estimator)
    for a, b in ((x, y), (y, x), (x[::-1], y)):
        assert_within(
            cf.mmd2(a, b, kernel=kernel, estimator=estimator, backend=backend), expected, oracle.MMD2_TOLERANCE[dtype]
        )


@given(data=st.data())
def test_mmd_is_a_metric(backend, data):
    kernel, x, rest = data.draw(problems("float64", kernels.RADIAL))
    y, z = rest[::2], rest[1::2]

    def mmd(a, b):
        return cf.mmd2(a, b, kernel=kernel, estimator="biased", backend=backend) ** 0.5

    assert mmd(x, x[::-1]) <= 1e-6
    assert mmd(x, z) <= mmd(x, y) + mmd(y, z) + 2e-6


@given(data=st.data())
def test_whole_weights_count_as_repeated_rows(backend, data):
    kernel, x, y = data.draw(problems("float64", kernels.RADIAL))
    counts = np.array([1, *data.draw(st.lists(st.integers(0, 3), min_size=len(x) - 1, max_size=len(x) - 1))])
    options = {"kernel": kernel, "estimator": "biased", "backend": backend}
    assert_within(
        cf.mmd2(x, y, x_weights=counts, **options), cf.mmd2(np.repeat(x, counts, axis=0), y, **options), 1e-12
    )


@given(data=st.data())
def test_gram_matrices_are_positive_semidefinite(engine, data):
    kernel, x, _ = data.draw(problems("float64", [*kernels.RADIAL, "mixed-bounded"]))
    assert np.linalg.eigvalsh(engine.gram(kernel, x)).min() >= -1e-11 * len(x)


@given(data=st.data(), power=st.integers(-300, 300))
def test_an_automatic_bandwidth_makes_units_irrelevant(backend, data, power):
    _, x, y = data.draw(problems("float64", ["gaussian"]))
    kernel = data.draw(st.sampled_from([cf.Gaussian(), cf.Laplacian(), cf.Matern(), cf.RationalQuadratic()]))
    rescaled = cf.mmd2(x * 2.0**power, y * 2.0**power, kernel=kernel, backend=backend)
    assert_within(rescaled, cf.mmd2(x, y, kernel=kernel, backend=backend), 1e-12)
