"""`adapt`."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._autograd.adaptation import Adaptation
from credal_fast._autograd.function import torch
from credal_fast._autograd.loss import mmd2 as mmd2_loss
from credal_fast._autograd.tuning import ModelCopy
from credal_fast._backends.progress import Progress, open_meter
from credal_fast._geometry.class_distortion import ClassDistortion, class_distortion
from credal_fast._kernels.families import Gaussian
from credal_fast._mmd.mmd import mmd2

_FEWEST_ROWS = 20
_GUIDE_ROWS = 1024


def adapt(
    model: torch.nn.Module,
    source: torch.Tensor | ArrayLike,
    target: torch.Tensor | ArrayLike,
    *,
    method: Literal["mmd", "statistics", "entropy"] = "mmd",
    head: str | None = None,
    holdout: float = 0.3,
    steps: int = 100,
    batch_size: int = 128,
    learning_rate: float = 3e-3,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Adaptation:
    """Adapt a copy of a classifier to shifted inputs, without labels. Only its normalisation layers change.

    Parameters
    ----------
    model : torch.nn.Module
        Takes a batch of inputs, and returns logits. It is neither changed nor run.
    source, target : tensors or arrays
        Inputs on which the model does well, and shifted ones.
    method : "mmd", "statistics" or "entropy"
        All give batch normalisation the target's means and variances. "mmd" also tunes the scales and offsets, to bring
        the target's features toward the source's. "entropy" tunes them to make predictions confident.
    head : str, optional
        The layer whose input counts as the features, as `named_modules()` calls it. By default the last linear one.
    holdout : float
        The share of the target that is kept out of the adaptation, to judge it.
    steps, batch_size, learning_rate
        Of the tuning, which uses Adam.
    seed : int
        Chooses the rows that are kept out, and the batches.
    backend, threads, precision, progress
        See `credal_fast`. They do not apply to the model itself.

    Returns
    -------
    Adaptation

    Examples
    --------
    >>> import torch
    >>> from credal_fast.torch import adapt
    >>> model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2))
    >>> adapt(model, torch.randn(300, 4), torch.randn(300, 4) + 2, method="statistics").verdict
    'closer'
    """
    scalars.choice(method, "method", ("mmd", "statistics", "entropy"))
    steps, rate = scalars.integer(steps, "steps", 1), scalars.positive(learning_rate, "learning_rate")
    common: dict[str, Any] = {"backend": backend, "threads": threads, "precision": precision, "progress": False}
    known, new = _as_tensor(source), _as_tensor(target)
    kept = round(scalars.probability(holdout, "holdout") * len(new))
    if min(len(known), kept, len(new) - kept) < _FEWEST_ROWS:
        counts = f"{len(known)}, {len(new) - kept} and {kept}"
        raise ValueError(f"adapt needs {_FEWEST_ROWS} rows each of source, to adapt on and to hold out; got {counts}")
    copy = ModelCopy(model, head, scalars.integer(batch_size, "batch_size", 2))
    if not (copy.statistics if method == "statistics" else copy.parameters):
        kind = "batch normalisation" if method == "statistics" else "normalisation layer with a scale or an offset"
        raise ValueError(f'the model has no {kind}, so method="{method}" has nothing to adapt')

    random = torch.Generator().manual_seed(scalars.seed(seed))
    order = torch.randperm(len(new), generator=random)
    held, used = order[:kept].sort().values, order[kept:]
    (guide, classes), (features, predicted) = copy.read(known, "source"), copy.read(new, "target")
    kernel, readings = Gaussian().fit(guide, **common), [(features[held], predicted[held])]

    def objective(features: Any, logits: Any) -> Any:
        if method == "entropy":
            return torch.distributions.Categorical(logits=logits).entropy().mean()
        some = guide[torch.randperm(len(guide), generator=random)[:_GUIDE_ROWS]]
        return mmd2_loss(features.cpu(), some, kernel=kernel, **common)

    if method != "statistics":
        meter = open_meter(progress)
        try:
            copy.tune(new[used], objective, steps, rate, random, meter.report if meter else None)
        finally:
            if meter is not None:
                meter.close(True)
    copy.renew_statistics(new[used])
    readings.append(copy.read(new[held], "the rows kept out, after adapting; lower the learning_rate"))

    squares = [mmd2(guide, own, kernel=kernel, **common) for own, _ in readings]
    # About three standard deviations of an MMD² without a shift.
    change, noise = squares[1] - squares[0], 1 / len(guide) + 1 / kept
    by_class = [
        class_distortion(guide, own, classes, said, kernel=kernel, seed=seed, **common) for own, said in readings
    ]
    lists = classes, readings[0][1], readings[1][1]
    shares = {
        label: tuple(float((own == label).double().mean()) for own in lists)
        for label in torch.cat(lists).unique().tolist()
    }
    labels, absent = (
        sorted(shares, key=lambda label: shares[label][0]),
        ClassDistortion("insufficient data", 0, 0, kernel),
    )
    return Adaptation(
        model=copy.model,
        method=method,
        held_out=held.numpy(),
        before=lists[1].numpy(),
        after=lists[2].numpy(),
        mmd_before=math.sqrt(max(squares[0], 0)),
        mmd_after=math.sqrt(max(squares[1], 0)),
        verdict="unchanged" if abs(change) <= noise else "closer" if change < 0 else "further",
        shares={label: (shares[label][0], shares[label][1], shares[label][2]) for label in labels},
        distortion={label: (by_class[0].get(label, absent), by_class[1].get(label, absent)) for label in labels},
    )


def _as_tensor(inputs: Any) -> Any:
    return inputs.detach() if torch.is_tensor(inputs) else torch.tensor(np.asarray(inputs))
