"""`fit_posterior` and its result."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from credal_fast import bounds
from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array, is_tensor
from credal_fast._arrays.samples import as_vector
from credal_fast._autograd.function import torch
from credal_fast._autograd.networks import Network, as_logits, read_inputs, recording, require_finite
from credal_fast._autograd.random_head import BATCH_ROWS, RandomHead
from credal_fast._messages import labelled
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result
from credal_fast._risk.certify.api import certify
from credal_fast._risk.certify.certificate import Certificate
from credal_fast._risk.losses import Losses
from credal_fast._tables.alignment import require_same_order
from credal_fast._tables.frames import as_pandas, is_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRIOR_SCALES = (0.01, 0.1, 0.5, 3.0)
# The Monte Carlo error shrinks with the draws. Wide heads get fewer, to bound the random numbers.
_MOST_DRAWS, _MOST_NORMALS, _MOST_PASSES, _TRIAL_DRAWS = 4_000_000, 40_000_000, 1000, 100_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior(Result):
    """A distribution over heads. Its risk is the error rate of a head that is drawn anew for each prediction.

    It holds the source features, for `certify`.

    Attributes
    ----------
    head : torch.nn.Module
        The mean, in at least float32. The bounds are not about its risk.
    kl : float
        The divergence from the prior, plus the logarithm of the number of prior scales that were tried.
    prior_scale : float
    risk : float
        The mean error on the labelled rows, over `draws` heads that each predicted one row.
    lower, upper : float
        Bounds on the risk on the source, which hold together with probability 1 - `delta`.
    delta : float
    rows, draws : int
    """

    _OMITTED = ("head",)

    head: Any = field(repr=False)
    kl: float
    prior_scale: float
    risk: float
    lower: float
    upper: float
    delta: float
    rows: int
    draws: int
    _deviations: dict[str, Any] = field(repr=False)
    _features: Any = field(repr=False)
    _errors: Array = field(repr=False)

    def sample(self, seed: int | None = None) -> torch.nn.Module:
        """A head drawn from the posterior.

        Parameters
        ----------
        seed : int, optional
            By default it uses torch's global generator.
        """
        random = None if seed is None else torch.Generator().manual_seed(scalars.seed(seed))
        head = copy.deepcopy(self.head)
        for name, deviation in self._deviations.items():
            weights = head.get_parameter(name).data
            weights += (deviation * torch.randn(deviation.shape, generator=random)).to(weights)
        return head

    def certify(self, target_features: Any, *, source_features: Any = None, **options: Any) -> Certificate:
        """`credal_fast.certify` for the posterior's risk on the target, with the Monte Carlo error allowed for.

        Parameters
        ----------
        target_features : sample
            As the head takes them.
        source_features : sample, optional
            The labelled rows, in their order, if the kernel looks at other features than the head. `target_features`
            are then of that kind too.
        options
            Those of `credal_fast.certify`, but for `kl` and `loss_range`.
        """
        source = self._features if source_features is None else source_features
        source, target = (rows.detach() if is_tensor(rows) else rows for rows in (source, target_features))
        losses: Any = Losses(self._errors, self.kl, self.draws)
        return certify(source, target, losses, kl=self.kl, loss_range=(0, 1), **{"delta": self.delta, **options})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the source risk with its bounds, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        return plot_estimates(
            ax, {"": (self.risk, self.lower, self.upper)}, "error rate", "The posterior's source risk"
        )

    def __str__(self) -> str:
        level = f"{100 * (1 - self.delta):.10g}% confidence"
        lines = [
            f"The posterior's source risk is between {self.lower:.4f} and {self.upper:.4f}, with {level}",
            labelled("Sampled", f"{self.risk:.4f} on {self.rows:,} rows, with a KL of {self.kl:.2f}."),
            labelled("Trust", "This holds if the given head and its features were not trained on these rows."),
        ]
        return "\n".join(lines)


Posterior.__module__ = "credal_fast.torch"  # not in its body: `dataclass` would need that module loaded


@recording()
def fit_posterior(
    head: torch.nn.Module,
    features: Any,
    labels: ArrayLike,
    *,
    prior_scale: float | None = None,
    steps: int = 200,
    delta: float = 0.05,
    seed: int = 0,
) -> Posterior:
    """Train a Gaussian posterior around a classifier's head, by minimising the PAC-Bayes bound on its error rate.

    Parameters
    ----------
    head : torch.nn.Module
        Takes features, and returns logits. It is the prior's mean, so it must not have been trained on these rows.
        Its linear layers become random, in a copy, and any other layers stay as they are.
    features : tensor, array or table
        Independent rows of the source.
    labels : array
        Each row's class, as the position of its logit.
    prior_scale : float, optional
        The prior's standard deviation, over the root mean square of a layer's weights. Choose it without these rows.
        By default the best of 0.01, 0.1, 0.5 and 3 is taken, and the bound pays for the choice.
    steps : int
        Of Adam, for each prior scale.
    delta : float
        The probability with which the bounds may fail.
    seed : int
        Chooses the batches and the draws.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import torch
    >>> from credal_fast.torch import fit_posterior
    >>> features = torch.randn(2000, 2)
    >>> fit_posterior(torch.nn.Linear(2, 2), features, features[:, 0] > 0, steps=60).upper < 0.5
    True
    """
    scales = _PRIOR_SCALES if prior_scale is None else (scalars.positive(prior_scale, "prior_scale"),)
    steps, delta = scalars.integer(steps, "steps", 1), scalars.probability(delta, "delta")
    require_same_order(labels, "labels", features, "features")
    (inputs,) = read_inputs(features=features)
    if None not in inputs.tensors or not (rows := len(inputs)):
        raise ValueError("features must be one tensor, array or table, with at least one row")
    network = Network(head, "head", inputs)
    with torch.no_grad():
        logits = torch.cat([as_logits(network(batch), len(batch), "the head") for batch in inputs.batches(BATCH_ROWS)])
    require_finite(logits, "head", "features")
    truth = as_vector(labels, "labels", rows)
    if (strays := ~np.isin(truth, np.arange(logits.shape[1]))).any():
        found = f"{truth[strays.argmax()]:g} in row {strays.argmax()}"
        raise ValueError(f"labels must be positions of logits, from 0 to {logits.shape[1] - 1}; got {found}")
    random = torch.Generator().manual_seed(scalars.seed(seed))
    prior = partial(RandomHead, network, inputs, torch.tensor(truth).long(), random)
    price = math.log(len(scales))  # for a prior that is the even mixture of those tried

    def estimated_bound(candidate: RandomHead) -> float:
        risk = float(candidate.errors(_passes(_TRIAL_DRAWS, rows)).mean())
        return bounds.pac_bayes_kl(risk, rows, kl=float(candidate.kl().detach()) + price, delta=delta).upper

    candidates = [prior(scale).fit(price, steps, delta) for scale in scales]
    best = min([prior(scales[0]), *candidates], key=estimated_bound)
    # These draws are new, so the choice above has not seen them.
    outputs = sum(layer.out_features for layer in best.layers.values())
    passes = _passes(min(_MOST_DRAWS, _MOST_NORMALS // outputs), rows)
    losses = Losses(best.errors(passes), float(best.kl().detach()) + price, passes * rows)
    deviations, (lower, upper) = best.move_mean(), losses.interval(delta)
    network.model.zero_grad()
    return Posterior(
        head=network.model,
        kl=losses.kl or 0.0,
        prior_scale=best.scale,
        risk=losses.mean,
        lower=lower,
        upper=upper,
        delta=delta,
        rows=rows,
        draws=passes * rows,
        _deviations=deviations,
        _features=as_pandas(features).copy() if is_table(features) else inputs.tensors[None],
        _errors=losses.values,
    )


def _passes(draws: int, rows: int) -> int:
    return min(-(-draws // rows), _MOST_PASSES)
