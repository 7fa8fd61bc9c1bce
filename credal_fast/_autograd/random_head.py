"""A head whose linear layers have independent Gaussian weights, and its training by the PAC-Bayes bound.

For one row, such a layer's outputs are independent Gaussians. So adding that noise to each row's outputs is exactly a
separate draw of the head for each row.
"""

from __future__ import annotations

import math
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import Any

from credal_fast import bounds
from credal_fast._arrays.convert import Array
from credal_fast._autograd.function import torch
from credal_fast._autograd.networks import Inputs, Network, as_logits, descend

BATCH_ROWS = 2048
_RATE = 0.05
_SOFTNESS = 0.1  # of the smoothed error, in standard deviations of the margins
_linear = torch.nn.functional.linear


class _Weights:
    """The prior is N(given, unit²), and the posterior N(given + unit shift, (unit exp(log_spread))²)."""

    def __init__(self, given: Any, unit: float) -> None:
        self.given, self.unit = given, unit
        self.shift, self.log_spread = (torch.zeros_like(given, requires_grad=True) for _ in range(2))

    def deviation(self) -> Any:
        return self.unit * self.log_spread.exp()


class RandomHead:
    """It starts as the prior. The network stays at the prior's mean until `move_mean`."""

    def __init__(self, network: Network, inputs: Inputs, labels: Any, random: Any, scale: float) -> None:
        self._network, self._inputs, self._labels, self._random, self.scale = network, inputs, labels, random, scale
        calls = Counter(network.called)
        holders = Counter(weights for layer in network.model.modules() for weights in layer.parameters(recurse=False))
        # The noise stands for a draw only where the weights are used once.
        self.layers = {
            name: layer
            for name, layer in network.model.named_modules()
            if type(layer) is torch.nn.Linear and calls[layer] == holders[layer.weight] == 1
        }
        if not self.layers:
            raise ValueError("the head needs a torch.nn.Linear layer that it calls once, and that is not pruned")
        self._weights: dict[str, dict[str, _Weights]] = {}
        for name, layer in self.layers.items():
            unit = scale * (float(layer.weight.detach().square().mean().sqrt()) or layer.in_features**-0.5)
            self._weights[name] = {key: _Weights(given.detach(), unit) for key, given in layer.named_parameters()}
        self._all = [weights for layer in self._weights.values() for weights in layer.values()]

    def kl(self) -> Any:
        """From the prior."""
        pairs = ((weights.shift.cpu().double(), 2 * weights.log_spread.cpu().double()) for weights in self._all)
        return sum((shift.square() + ratio.expm1() - ratio).sum() for shift, ratio in pairs) / 2

    def fit(self, extra_kl: float, steps: int, delta: float) -> RandomHead:
        rows = len(self._inputs)

        def bound() -> Any:
            """It has the bound's gradient, but for a factor, with a smoothed error."""
            batch = torch.randperm(rows, generator=self._random)[:BATCH_ROWS]
            logits, labels = self._logits(self._inputs[batch]), self._labels[batch, None]
            margins = logits.gather(1, labels) - logits.scatter(1, labels, -math.inf).amax(1, keepdim=True)
            softness = _SOFTNESS * float(margins.detach().std(correction=0)) or 1.0
            risk, kl = (float((margins <= 0).sum()) + 0.5) / (len(batch) + 1), self.kl()
            upper = min(bounds.pac_bayes_kl(risk, rows, kl=kl.item() + extra_kl, delta=delta).upper, 1 - 1e-9)
            # From kl(risk, upper) = (KL + a constant) / rows, this much KL weighs as one unit of risk.
            exchange = rows * math.log(upper * (1 - risk) / (risk * (1 - upper)))
            return exchange * (-margins / softness).sigmoid().mean() + kl

        parameters = [part for weights in self._all for part in (weights.shift, weights.log_spread)]
        descend([{"params": parameters, "lr": _RATE}], bound, steps)
        return self

    def errors(self, passes: int) -> Array:
        """Each row's mean error over `passes` draws that no other row shares."""
        totals = []
        with torch.no_grad():
            for batch in torch.arange(len(self._inputs)).split(BATCH_ROWS):
                inputs, labels = self._inputs[batch], self._labels[batch]
                moments: list[Any] = []
                draws = (self._logits(inputs, moments).argmax(1) != labels for _ in range(passes))
                totals.append(sum(draws, torch.zeros(len(batch), dtype=torch.float64)))
        errors: Array = (torch.cat(totals) / passes).numpy()
        return errors

    def move_mean(self) -> dict[str, Any]:
        """Gives the network the posterior's mean. Returns the standard deviations, by the names of the parameters."""
        deviations = {}
        with torch.no_grad():
            for name, layer in self._weights.items():
                for key, weights in layer.items():
                    weights.given += weights.unit * weights.shift
                    deviations[f"{name}.{key}".lstrip(".")] = weights.deviation().cpu()
        return deviations

    def _logits(self, inputs: Inputs, first_moments: list[Any] | None = None) -> Any:
        """`first_moments` keeps the first random layer's, which all draws for these inputs share."""
        entered: list[Any] = []

        def add_noise(weights: list[_Weights], layer: Any, arguments: Any, output: Any) -> Any:
            rows = arguments[0]
            if rows.shape[:-1].numel() != len(inputs):
                raise ValueError("each linear layer of the head must take one vector for each row")
            moments = [] if entered or first_moments is None else first_moments
            entered.append(layer)
            if not moments:
                moments.append(_linear(rows, *(part.unit * part.shift for part in weights)))
                variance = _linear(rows.square(), *(part.deviation().square() for part in weights))
                moments.append(variance.clamp(min=1e-30).sqrt())
            return output + moments[0] + moments[1] * torch.randn(output.shape, generator=self._random).to(output)

        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                hooks.enter_context(layer.register_forward_hook(partial(add_noise, [*self._weights[name].values()])))
            return as_logits(self._network(inputs), len(inputs), "the head").cpu()
