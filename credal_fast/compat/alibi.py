"""alibi-detect's offline `MMDDrift` detector."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array, as_float_array, is_tensor, to_host
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream, generator
from credal_fast._call import Call
from credal_fast._info import VERSION
from credal_fast._kernels.bandwidth import lower_median_distance, pooled_median
from credal_fast._kernels.base import Kernel, fit_kernel
from credal_fast._kernels.families import Gaussian, Mixture
from credal_fast._mmd.two_sample.api import check_options, run_test
from credal_fast._results import check_format
from credal_fast._tables.frames import with_all_numbers
from credal_fast.compat._updates import check_rule, updated

__all__ = ["MMDDrift"]

_PICKLE_FORMAT = 1


class MMDDrift:
    """A permutation test of each batch against a reference, on the unbiased MMD².

    Parameters
    ----------
    x_ref : array
        The reference rows.
    backend : "tensorflow", "pytorch" or "keops"
        The three compute the same statistic, and none is needed here. The name is reported in `meta`.
    p_val : float
        The level: a p-value below it is drift.
    update_x_ref : {"last": n} or {"reservoir_sampling": n}, optional
        Applied by `predict`, after scoring.
    preprocess_fn, preprocess_at_init, x_ref_preprocessed
        A function applied to each batch, and to `x_ref` unless that already is preprocessed: once, or at each call.
    kernel : Kernel, optional
        By default the Gaussian.
    sigma : number or array, optional
        Its bandwidth; with several, the kernel is the mean over them. By default the lower median distance over √2:
        among the rows of `x_ref`, or with `configure_kernel_from_x_ref=False` between those and each batch.
    configure_kernel_from_x_ref : bool
        Whether an automatic bandwidth is fitted once, on the reference, or for each batch.
    n_permutations : int
        How many times the rows are shuffled.
    batch_size_permutations : int
        A limit on the memory of alibi-detect's KeOps backend. Memory here is linear in the rows in any case.
    device : "cpu", "cuda" or "gpu", optional
    input_shape : tuple, optional
        The shape of one row, as in alibi-detect.
    data_type : str, optional
        Shown in `meta`.
    seed : int, optional
        Makes the permutations and the reservoir repeatable. No global generator is used.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_fast.compat.alibi import MMDDrift
    >>> MMDDrift(np.arange(20.0), seed=0).predict(np.arange(100.0, 120.0))["data"]["is_drift"]
    1
    """

    _last_kernel: Kernel | None = None

    def __init__(
        self,
        x_ref: Sample,
        backend: str = "tensorflow",
        p_val: float = 0.05,
        x_ref_preprocessed: bool = False,
        preprocess_at_init: bool = True,
        update_x_ref: dict[str, int] | None = None,
        preprocess_fn: Callable[[Any], Any] | None = None,
        kernel: Any = None,
        sigma: Any = None,
        configure_kernel_from_x_ref: bool = True,
        n_permutations: int = 100,
        batch_size_permutations: int = 1000000,
        device: Any = None,
        input_shape: tuple[int, ...] | None = None,
        data_type: str | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        backend = scalars.choice(str(backend).lower(), "backend", ("tensorflow", "pytorch", "keops"))
        if preprocess_fn is not None and not callable(preprocess_fn):
            raise TypeError(f"preprocess_fn must be a function, got {preprocess_fn!r}")
        scalars.integer(batch_size_permutations, "batch_size_permutations", 1)
        self.p_val = scalars.probability(p_val, "p_val")
        self.n_permutations = scalars.integer(n_permutations, "n_permutations", 1)
        self.update_x_ref, self.preprocess_fn = check_rule(update_x_ref), preprocess_fn
        self.input_shape = input_shape or (tuple(x_ref.shape[1:]) if hasattr(x_ref, "shape") else None)
        self.meta = {
            "name": "MMDDrift",
            "online": False,
            "data_type": data_type,
            "version": VERSION,
            "detector_type": "drift",
            "backend": backend,
        }
        self._engine = _engine_for(device)
        self._kernel = _given_kernel(kernel, sigma)
        self._random = generator(scalars.given_or_fresh_seed(seed), Stream.DRIFT_DETECTOR)

        is_raw = preprocess_fn is not None and not scalars.flag(x_ref_preprocessed, "x_ref_preprocessed")
        self._stores_raw = is_raw and not scalars.flag(preprocess_at_init, "preprocess_at_init")
        self.x_ref = self._preprocess(x_ref) if is_raw and not self._stores_raw else x_ref
        with Call({"x_ref": self._reference()}, self._engine, None, None, False) as call:
            (x,) = call.samples
            if len(x) < 2:
                raise ValueError("x_ref needs at least 2 rows, got 1")
            if scalars.flag(configure_kernel_from_x_ref, "configure_kernel_from_x_ref"):
                chosen = self._kernel or Gaussian(_default_sigma(x, None, call.job))
                self._kernel = fit_kernel(chosen, [x], call.columns, call.job)
        self.n = len(x)

    @property
    def kernel(self) -> Kernel | None:
        """The kernel, with its `sigma`. Where each batch chooses the bandwidth, that of the last one, or None."""
        return self._last_kernel or self._kernel

    def score(self, x: Sample) -> tuple[float, float, float]:
        """The p-value, the unbiased MMD², and the MMD² above which there is drift: infinite if there never can be.

        Parameters
        ----------
        x : array
            A batch.
        """
        return self._score(self._preprocess(x))

    def predict(self, x: Sample, return_p_val: bool = True, return_distance: bool = True) -> dict[str, dict[str, Any]]:
        """Test x, and then update the reference. Entries of "data" that were not asked for are None.

        Parameters
        ----------
        x : array
            A batch.
        return_p_val : bool
            Whether to give the p-value and its threshold.
        return_distance : bool
            Whether to give the MMD² and its threshold.
        """
        features = self._preprocess(x)
        p_val, distance, distance_threshold = self._score(features)
        if self.update_x_ref is not None:
            batch = x if self._stores_raw else features
            self.x_ref = updated(self.x_ref, batch, self.n, self.update_x_ref, self._random)
        self.n += len(features)
        data = {"is_drift": int(p_val < self.p_val), "distance": None, "p_val": None, "threshold": None}
        chosen: dict[str, Any] = {"p_val": p_val, "threshold": self.p_val} if return_p_val else {}
        if return_distance:
            chosen.update(distance=distance, distance_threshold=distance_threshold)
        return {"data": {**data, **chosen}, "meta": dict(self.meta)}

    def _preprocess(self, x: Any) -> Any:
        features = x if self.preprocess_fn is None else self.preprocess_fn(x)
        return features.detach() if is_tensor(features) else features

    def _reference(self) -> Any:
        return with_all_numbers(self._preprocess(self.x_ref) if self._stores_raw else self.x_ref)

    def _score(self, features: Any) -> tuple[float, float, float]:
        with Call({"x_ref": self._reference(), "x": features}, self._engine, None, None, None) as call:
            x, y = call.samples
            kernel = self._kernel or Gaussian(_default_sigma(x, y, call.job))
            # Drift is p < p_val, and the test rejects at p <= alpha.
            alpha, seed = math.nextafter(self.p_val, 0), int(self._random.integers(1 << 63))
            options = check_options("permutation", self.n_permutations, alpha, seed)
            test = run_test({"x_ref": x, "x": y}, kernel, call.columns, call.job, options)
        self._last_kernel = test.kernel
        return test.pvalue, test.statistic, test.threshold

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _PICKLE_FORMAT, "attributes": self.__dict__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], _PICKLE_FORMAT, "this detector")
        self.__dict__.update(state["attributes"])


def _engine_for(device: Any) -> str:
    engines = {"cpu": "auto", "cuda": "cuda", "gpu": "cuda"}
    return "auto" if device is None else engines[scalars.choice(str(device).lower(), "device", engines)]


def _given_kernel(kernel: Any, sigma: Any) -> Kernel | None:
    """None stands for the Gaussian with the default bandwidth."""
    if isinstance(kernel, Kernel):
        if sigma is not None:
            raise ValueError("give sigma or kernel, not both")
        return kernel
    is_default = isinstance(kernel, type) and kernel.__name__ == "GaussianRBF"
    if kernel is not None and not (is_default and kernel.__module__.startswith("alibi_detect.")):
        raise TypeError(
            f"kernel must be a credal_fast kernel such as Gaussian(sigma=1.0), got {kernel!r}; "
            "apply a deep kernel's network through preprocess_fn"
        )
    if sigma is None:
        return None
    members = [Gaussian(float(value)) for value in to_host(as_float_array(sigma, "sigma")).reshape(-1)]
    if not members:
        raise ValueError("sigma must not be empty")
    return members[0] if len(members) == 1 else Mixture(members)


def _default_sigma(x: Array, y: Array | None, job: Job) -> float:
    if y is not None and x.shape == y.shape and bool((x == y).all()):
        y = None  # a row's distance to its own copy does not count
    # Where most rows are equal the median is 0, so the positive distances decide.
    median = lower_median_distance(x, y, job) or pooled_median([x] if y is None else [x, y], "euclidean", job)
    return median / math.sqrt(2)
