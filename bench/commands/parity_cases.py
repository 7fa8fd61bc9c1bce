"""Each adapter beside the tool it replaces, on the same random input. `python -m bench parity` runs these."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import pairwise

from bench.baselines import samples
from credal_fast.compat import alibi, cmmd, frouros, geomloss, kid, sklearn

with contextlib.redirect_stdout(sys.stderr):  # KeOps prints on import
    from alibi_detect.cd import MMDDrift
    from frouros.detectors.data_drift import MMD
    from frouros.utils.kernels import rbf_kernel
    from geomloss import SamplesLoss
    from torchmetrics.image.kid import KernelInceptionDistance, poly_mmd

WIDTH = 64
_COMPARED_ROWS = 256


class Pair(NamedTuple):
    """Each call returns a list of numbers, arrays or tensors."""

    ours: Callable[[], list[Any]]
    theirs: Callable[[], list[Any]]
    tolerance: float

    def difference(self, ours: list[Any], theirs: list[Any]) -> float:
        """The largest among the results, each relative to the largest entry of theirs."""
        shares = []
        for a, b in zip(ours, theirs, strict=True):
            a, b = (np.atleast_1d(value.detach() if torch.is_tensor(value) else value) for value in (a, b))
            if a.shape != b.shape:
                return np.inf
            strips = (slice(top, top + _COMPARED_ROWS) for top in range(0, len(a), _COMPARED_ROWS))
            shares.append(np.max([abs(a[rows] - b[rows]).max() for rows in strips]) / max(b.max(), -b.min()))
        return float(np.max(shares))


def both(call: Callable[[Any], list[Any]], ours: Any, theirs: Any, tolerance: float) -> Pair:
    return Pair(partial(call, ours), partial(call, theirs), tolerance)


def shifted(rows: int, width: int, dtype: type = np.float32) -> tuple[Any, Any, float]:
    """Far enough apart that an MMD² is not lost in the rounding of the other tool's float32 sums."""
    x, y, sigma = samples(rows, width, dtype)
    return x, y + dtype(0.5), sigma


def dense_kernel(name: str, dtype: type, rows: int) -> Pair:
    x, y, _ = samples(rows, WIDTH, dtype)
    return both(lambda tool: [getattr(tool, name)(x, y)], sklearn, pairwise, 2e-5 if dtype is np.float32 else 1e-11)


def sparse_kernel(name: str, rows: int) -> Pair:
    """20 entries a row in 5,000 columns."""
    random, options = np.random.default_rng(0), {} if name == "linear_kernel" else {"gamma": 0.1}
    x, y = (sparse.random(rows, 5000, 0.004, "csr", random_state=random) for _ in range(2))
    return both(lambda tool: [getattr(tool, name)(x, y, **options)], sklearn, pairwise, 1e-11)


def drift_setup(rows: int) -> Pair:
    x = samples(rows, WIDTH)[0]
    options = {"backend": "pytorch", "device": "cpu"}
    return Pair(
        lambda: [alibi.MMDDrift(x, **options)._kernel.sigma],
        lambda: [MMDDrift(x, **options)._detector.kernel.sigma],
        1e-5,
    )


def drift_prediction(rows: int) -> Pair:
    """Above 1,000 rows each permutation takes alibi-detect seconds, so both draw one. That understates the gain."""
    x, y, sigma = shifted(rows, WIDTH)
    warnings.filterwarnings("ignore", "with permutations=1 ")
    options = {"sigma": np.array([sigma]), "configure_kernel_from_x_ref": False, "device": "cpu"}
    options["n_permutations"] = 100 if rows <= 1000 else 1
    detectors = (tool(x, "pytorch", **options) for tool in (alibi.MMDDrift, MMDDrift))
    return both(lambda detector: [detector.predict(y)["data"]["distance"]], *detectors, 1e-4)


def distance(rows: int) -> Pair:
    x, y, sigma = shifted(rows, 16, np.float64)

    def call(tool: Any) -> list[Any]:
        detector = tool(kernel=partial(rbf_kernel, sigma=sigma))
        detector.fit(X=x)
        return [detector.compare(X=y)[0].distance]

    return both(call, frouros.MMD, MMD, 1e-11)


def samples_loss(name: str, rows: int, batch: tuple[int, ...] = (), potentials: bool = False) -> Pair:
    """The loss of weighted clouds in 3 dimensions with its gradient by x, or else the potentials.

    Above 1,000 rows, the clouds of a batch share the rows between them, since GeomLoss holds all their matrices.
    """
    random = torch.Generator().manual_seed(0)
    rows //= 1 if rows <= 1000 else int(np.prod(batch))
    x, y = (torch.randn(*batch, rows, 3, generator=random) + shift for shift in (0, 1))
    a, b = (torch.rand(*batch, rows, generator=random).softmax(-1) for _ in range(2))
    x.requires_grad_(not potentials)

    def call(loss: Any, step: int = 1) -> list[Any]:
        parts = (a, x, b, y) if step == 1 else (t.narrow(len(batch), 0, step).contiguous() for t in (a, x, b, y))
        result = loss(*parts)
        return list(result) if potentials else [result, *torch.autograd.grad(result.sum(), x)]

    options = {"blur": 1.0, "potentials": potentials}
    if rows > 5000:  # KeOps compiles at its first call, which is not to be timed
        with contextlib.redirect_stdout(sys.stderr):
            call(SamplesLoss(name, backend="online", **options), 10)
    tolerance = 1e-4 if name == "gaussian" else 5e-4  # GeomLoss's distance from a point to itself is 1e-4 or more
    return both(call, geomloss.SamplesLoss(name, **options), SamplesLoss(name, **options), tolerance)


def polynomial_mmd(width: int, rows: int) -> Pair:
    x, y = map(torch.from_numpy, shifted(rows, width)[:2])
    return both(lambda tool: [tool(x, y)], kid.poly_mmd, poly_mmd, 1e-4)


def inception_distance(rows: int) -> Pair:
    """Subsets of up to 1,000 rows. They are drawn differently, so only the means agree, and within their noise."""
    x, y = map(torch.from_numpy, shifted(rows, 2048)[:2])
    options = {"subsets": 100 if rows <= 100 else 3, "subset_size": min(rows // 2, 1000)}
    extractor = torch.nn.Identity()
    extractor.num_features = 2048
    warnings.filterwarnings("ignore", "Metric `Kernel Inception Distance` will save")
    metric = KernelInceptionDistance(extractor, compute_with_cache=False, **options)
    metric.update(x, real=True)
    metric.update(y, real=False)
    return Pair(lambda: [kid.kernel_inception_distance(x, y, **options)[0]], lambda: [metric.compute()[0]], 0.03)


def clip_distance(rows: int) -> Pair:
    """CMMD has no package, so the other side is its formula on dense torch matrices."""
    x, y = (torch.from_numpy(sample) / 8 for sample in shifted(rows, 768)[:2])

    def mean(a: Any, b: Any) -> Any:
        return torch.exp(-((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T) / 200).mean()

    return Pair(lambda: [cmmd.mmd(x, y)], lambda: [1000 * (mean(x, x) + mean(y, y) - 2 * mean(x, y))], 1e-4)


_KERNELS = ("rbf_kernel", "laplacian_kernel", "polynomial_kernel", "linear_kernel")
_LOSSES = ("gaussian", "laplacian", "energy")

CASES: dict[str, Callable[[int], Pair]] = {
    "`rbf_kernel`, float64, d = 64": partial(dense_kernel, "rbf_kernel", np.float64),
    **{f"`{name}`, float32, d = 64": partial(dense_kernel, name, np.float32) for name in _KERNELS},
    **{f"`{name}`, sparse": partial(sparse_kernel, name) for name in _KERNELS},
    "`MMDDrift(x_ref)`, d = 64": drift_setup,
    "`MMDDrift.predict`, d = 64": drift_prediction,
    "frouros `MMD`, fit and compare, d = 16": distance,
    **{f"`SamplesLoss`, {name}, with backward, d = 3": partial(samples_loss, name) for name in _LOSSES},
    "`SamplesLoss`, gaussian, with backward, batch of 8": partial(samples_loss, "gaussian", batch=(8,)),
    "`SamplesLoss`, gaussian, potentials": partial(samples_loss, "gaussian", potentials=True),
    "`poly_mmd`, d = 64": partial(polynomial_mmd, 64),
    "KID, d = 2,048": inception_distance,
    "CMMD, d = 768": clip_distance,
}
