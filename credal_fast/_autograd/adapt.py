"""`adapt`."""

from __future__ import annotations

import math
from typing import Any, Literal

from credal_fast._arrays import scalars
from credal_fast._autograd.adaptation import Adaptation
from credal_fast._autograd.class_shares import unexplained_mmd2
from credal_fast._autograd.function import torch
from credal_fast._autograd.loss import mmd2 as mmd2_loss
from credal_fast._autograd.networks import descend, read_inputs, recording
from credal_fast._autograd.tuning import Classifier
from credal_fast._backends.progress import Progress
from credal_fast._geometry.class_distortion import ClassDistortion, class_distortion
from credal_fast._kernels.families import Gaussian
from credal_fast._messages import listing
from credal_fast._mmd.mmd import mmd2
from credal_fast._warnings import warn

_FEWEST_ROWS = 20
_GUIDE_ROWS = 1024
# The part of MMD² that the classes' shares may leave unexplained although only they moved, since predictions err.
_LEAST_UNEXPLAINED = 0.1


@recording()
def adapt(
    model: torch.nn.Module,
    source: Any,
    target: Any,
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

    If the target differs from the source by no more than the classes' shares, the copy is left as it is. Target rows
    with wild values are not adapted on, and a warning names them.

    Parameters
    ----------
    model : torch.nn.Module
        Takes a batch of inputs, and returns logits. It is neither changed nor run.
    source, target : tensors, arrays, tables, dicts of tensors, Datasets or DataLoaders
        Inputs on which the model does well, and shifted ones. They are read into memory. Of a batch that is a tuple,
        the first item is the input; a dict is passed as keywords. Labels are ignored.
    method : "mmd", "statistics" or "entropy"
        All give batch normalisation the target's means and variances. "mmd" also tunes the scales and offsets, to bring
        the target's features toward the source's. "entropy" tunes them to make predictions confident.
    head : str, optional
        The layer whose input counts as the features, as `named_modules()` calls it. By default the last linear or
        convolutional one that a batch passes through.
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
    if source is None:
        raise TypeError("source is needed for every method, to see whether adapting would do harm; a sample will do")
    known, new = read_inputs(source=source, target=target)
    kept = round(scalars.probability(holdout, "holdout") * len(new))
    if min(len(known), kept, len(new) - kept) < _FEWEST_ROWS:
        counts = f"{len(known)}, {len(new) - kept} and {kept}"
        raise ValueError(f"adapt needs {_FEWEST_ROWS} rows each of source, to adapt on and to hold out; got {counts}")
    copy = Classifier(model, head, scalars.integer(batch_size, "batch_size", 2), known)
    if not (copy.statistics if method == "statistics" else copy.parameters):
        kind = "batch normalisation" if method == "statistics" else "normalisation layer with a scale or an offset"
        raise ValueError(f'the model has no {kind}, so method="{method}" has nothing to adapt')

    random = torch.Generator().manual_seed(scalars.seed(seed))
    order = torch.randperm(len(new), generator=random)
    held, used = order[:kept].sort().values, order[kept:]
    guide = copy.read(known, "source")
    given, wild = copy.read_target(new, used)
    if 0 < wild.sum() <= len(used) / 2:  # more of them are the shift itself
        rows = listing(map(str, sorted(used[wild].tolist())), 5)
        warn(f"target rows with wild values were left out, since they would swamp the normalisation: {rows}")
        used = used[~wild]
    kernel = Gaussian().fit(guide.features, **common)

    def objective() -> Any:
        batch = copy(new[used[torch.randperm(len(used), generator=random)[:batch_size]]])
        if not (batch.logits if method == "entropy" else batch.features).requires_grad:
            raise ValueError("no normalisation layer comes before the model's head, so there is nothing to adapt")
        if method == "entropy":
            return torch.distributions.Categorical(logits=batch.logits).entropy().mean()
        some = guide.features[torch.randperm(len(known), generator=random)[:_GUIDE_ROWS]]
        return mmd2_loss(batch.features.cpu(), some, kernel=kernel, **common)

    # 1 / m + 1 / n is about three standard deviations of an MMD² without a shift.
    whole = mmd2(guide.features, given.features[used], kernel=kernel, **common)
    least = max(1 / len(known) + 1 / len(used), _LEAST_UNEXPLAINED * whole)
    is_shifted = unexplained_mmd2(guide, given.features[used], kernel, common) > least
    if is_shifted:
        if method != "statistics":
            with copy.tuning():
                descend([{"params": copy.parameters, "lr": rate}], objective, steps, progress)
        copy.renew_statistics(new[used])
    adapted, before = copy.network.finish(), given.take(held)
    after = copy.read(new[held], "the rows kept out, after adapting; lower the learning_rate") if is_shifted else before

    squares = [unexplained_mmd2(guide, reading.features, kernel, common) for reading in (before, after)]
    change, noise = squares[1] - squares[0], 1 / len(known) + 1 / kept
    by_class = [
        class_distortion(guide.features, side.features, guide.classes, side.classes, kernel=kernel, seed=seed, **common)
        for side in (before, after)
    ]
    predictions = guide.classes, before.classes, after.classes
    shares = {
        label: tuple(float((classes == label).double().mean()) for classes in predictions)
        for label in torch.cat(predictions).unique().tolist()
    }
    labels = sorted(shares, key=lambda label: shares[label][0])
    absent = ClassDistortion("insufficient data", 0, 0, kernel)
    return Adaptation(
        model=adapted,
        method=method,
        changed=is_shifted,
        held_out=held.numpy(),
        before=predictions[1].numpy(),
        after=predictions[2].numpy(),
        mmd_before=math.sqrt(max(squares[0], 0)),
        mmd_after=math.sqrt(max(squares[1], 0)),
        verdict="unchanged" if abs(change) <= noise else "closer" if change < 0 else "further",
        shares={label: (shares[label][0], shares[label][1], shares[label][2]) for label in labels},
        distortion={label: (by_class[0].get(label, absent), by_class[1].get(label, absent)) for label in labels},
    )
