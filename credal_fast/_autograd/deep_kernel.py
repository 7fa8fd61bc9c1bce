"""A Gaussian kernel on a network's output, trained for the power of its test (Liu and others, 2020).

Adam maximises MMD² over its standard error, as a function of the network and of a scale for each of its outputs.
Whatever it finds, the rows that it never saw can be exchanged under the null hypothesis, so their test is exact.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._autograd.function import torch
from credal_fast._autograd.matvec import gram_matvec
from credal_fast._autograd.networks import Inputs, Network, descend, read_inputs, recording, require_finite
from credal_fast._autograd.units import even_units
from credal_fast._backends.progress import Progress
from credal_fast._kernels.bandwidth import median_bandwidth
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import Gaussian
from credal_fast._mmd.two_sample.api import mmd_test
from credal_fast._mmd.two_sample.result import MMDTest
from credal_fast._results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_ROWS, _FIRST_ROWS = 4, 1000
_UNIT = Gaussian(1.0)
_FIRST_BANDWIDTHS = [2 ** (-step / 2) for step in range(1, 9)]  # in medians
_SCALE_RATE = 0.01
# Added to the variance of each row's witness. It keeps the kernel from narrowing until it fits single rows.
_LEAST_VARIANCE = 1.5e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedKernel(Result):
    """A kernel that was trained to tell two samples apart, and its test on the rows that were kept out.

    Attributes
    ----------
    encoder : torch.nn.Module
        The trained copy, in evaluation mode.
    kernel : Kernel
        For the encoder's outputs. Confidence bounds hold with it on any rows but those that it was trained on.
    test : MMDTest
    held_out : pair of arrays
        The positions of the rows of X and of Y that were kept out.
    """

    _OMITTED = ("encoder", "held_out")

    encoder: Any = field(repr=False)
    kernel: Kernel = field(repr=False)
    test: MMDTest
    held_out: tuple[Array, Array] = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the test, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        return self.test.plot(ax)

    def __str__(self) -> str:
        return f"A learned kernel, tested on the rows that were kept out\n{self.test}"


LearnedKernel.__module__ = "credal_fast.torch"  # not in its body: `dataclass` would need that module loaded


@recording()
def learn_kernel(
    encoder: torch.nn.Module,
    X: Any,
    Y: Any,
    *,
    holdout: float = 0.5,
    steps: int = 300,
    batch_size: int = 256,
    learning_rate: float = 3e-3,
    permutations: int = 999,
    alpha: float = 0.05,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> LearnedKernel:
    """Train a copy of an encoder so that a kernel on its outputs tells X from Y, and test on rows that it kept out.

    Parameters
    ----------
    encoder : torch.nn.Module
        Takes a batch of inputs, and returns a row of features for each. Its parameters that require a gradient are
        trained, in a copy. It must not have been fitted to tell these rows of X from those of Y. If it begins with a
        linear layer and the columns' units differ, the copy's weights are scaled to those units.
    X, Y : tensors, arrays, tables or DataLoaders
        Inputs, with independent rows. They are read into memory.
    holdout : float
        The share of each sample that is kept out of the training, for the test.
    steps, batch_size, learning_rate
        Of the training, which uses Adam. A step takes `batch_size` rows of each sample.
    permutations, alpha
        As in `mmd_test`.
    seed : int
        Chooses the rows that are kept out, the batches and the permutations.
    backend, threads, precision, progress
        See `credal_fast`. They do not apply to the encoder itself.

    Returns
    -------
    LearnedKernel

    Examples
    --------
    >>> import torch
    >>> from credal_fast.torch import learn_kernel
    >>> learn_kernel(torch.nn.Linear(2, 8), torch.randn(200, 2), 3 * torch.randn(200, 2), steps=10).test.reject
    True
    """
    steps, size = scalars.integer(steps, "steps", 1), scalars.integer(batch_size, "batch_size", _FEWEST_ROWS)
    rate, share = scalars.positive(learning_rate, "learning_rate"), scalars.probability(holdout, "holdout")
    scalars.integer(permutations, "permutations", 1), scalars.probability(alpha, "alpha")
    options: dict[str, Any] = {"backend": backend, "threads": threads, "precision": precision}
    random, samples = torch.Generator().manual_seed(scalars.seed(seed)), read_inputs(X=X, Y=Y)
    held, lessons = [], []
    for name, sample in zip("XY", samples, strict=True):
        order, kept = torch.randperm(len(sample), generator=random), round(share * len(sample))
        if min(kept, len(sample) - kept) < _FEWEST_ROWS:
            raise ValueError(f"{name} needs {_FEWEST_ROWS} rows to train on and as many to hold out; got {len(sample)}")
        held.append(order[:kept].sort().values)
        lessons.append(sample[order[kept:]])
    network = Network(encoder, "encoder", lessons[0])

    def read(inputs: Inputs, name: str) -> Any:
        with torch.no_grad():
            features = torch.cat([_features(network, batch) for batch in inputs.batches(size)])
        require_finite(features, "encoder", name)
        return features

    def batches() -> list[Any]:
        return [_features(network, rows[torch.randperm(len(rows), generator=random)[:size]]) for rows in lessons]

    for name, sample in zip("XY", samples, strict=True):
        read(sample, name)
    with even_units(network, next(lessons[0].batches(size))):
        first = [read(next(rows.batches(_FIRST_ROWS)), "the rows") for rows in lessons]
        median = median_bandwidth(*first, **options, progress=False)
        start = max(_FIRST_BANDWIDTHS, key=lambda factor: float(_power(first, factor * median, options))) * median
        log_common, log_scales = first[0].new_zeros(()).requires_grad_(), torch.zeros_like(first[0][0]).requires_grad_()
        groups = [
            {"params": [parameter for parameter in network.model.parameters() if parameter.requires_grad], "lr": rate},
            {"params": [log_common, log_scales], "lr": _SCALE_RATE},
        ]

        def scale() -> Any:
            return start * (log_common + log_scales).exp()

        descend(groups, lambda: -_power(batches(), scale(), options), steps, progress)
    trained, kernel = network.finish(), Gaussian(1.0, scale=scale().tolist())
    note = "the rows kept out, after training; lower the learning_rate"
    x, y = (read(sample[rows], note) for sample, rows in zip(samples, held, strict=True))
    test = mmd_test(x, y, kernel=kernel, permutations=permutations, alpha=alpha, seed=seed, **options, progress=False)
    return LearnedKernel(encoder=trained, kernel=kernel, test=test, held_out=(held[0].numpy(), held[1].numpy()))


def _features(network: Network, inputs: Inputs) -> Any:
    """On the host."""
    output = network(inputs)
    if not torch.is_tensor(output) or output.shape[:1] != (len(inputs),):
        raise ValueError(f"the encoder must return a tensor with a row for each input, got {type(output).__name__}")
    return output.reshape(len(inputs), -1).to("cpu", torch.promote_types(output.dtype, torch.float32))


def _power(samples: list[Any], scale: Any, options: dict[str, Any]) -> Any:
    """MMD² over its standard error, from each row's witness: its mean kernel value in its sample, less that across."""
    (m, n), rows = map(len, samples), torch.cat(samples)
    members = torch.block_diag(rows.new_ones(m, 1), rows.new_ones(n, 1))
    sums = gram_matvec((rows - rows.detach().mean(0)) / scale, None, members, kernel=_UNIT, **options) - members
    witnesses = sums[:m, 0] / (m - 1) - sums[:m, 1] / n, sums[m:, 1] / (n - 1) - sums[m:, 0] / m
    variance = sum(4 * (witness.var() + _LEAST_VARIANCE) / len(witness) for witness in witnesses)
    return (witnesses[0].mean() + witnesses[1].mean()) / variance**0.5
