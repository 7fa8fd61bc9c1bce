"""Runs a classifier for its features, and tunes the normalisation layers of a copy of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from credal_fast._autograd.function import torch
from credal_fast._autograd.networks import Inputs, Network, as_logits, require_finite

# The first is the base of batch and instance normalisation.
_NORMS = (torch.nn.modules.batchnorm._NormBase, torch.nn.LayerNorm, torch.nn.GroupNorm, torch.nn.RMSNorm)
_WILD_DEVIATIONS = 20


class Reading(NamedTuple):
    features: Any
    logits: Any

    @property
    def classes(self) -> Any:
        return self.logits.argmax(1)

    def take(self, rows: Any) -> Reading:
        return Reading(self.features[rows], self.logits[rows])


class Classifier:
    """Its features are the input of the layer `head`, by default the last layer with weights that a batch enters."""

    def __init__(self, model: Any, head: str | None, batch_size: int, inputs: Inputs) -> None:
        self.network, self._batch_size = Network(model, "model", inputs), batch_size
        called = self.network.called
        if head is None:
            weighted = [
                layer for layer in called if isinstance(layer, (torch.nn.Linear, torch.nn.modules.conv._ConvNd))
            ]
            self._head: Any = weighted[-1] if weighted else None
        else:
            self._head = dict(self.network.model.named_modules()).get(str(head).replace("_orig_mod.", ""))
        if self._head not in called:
            raise ValueError(f"head must name the model's last layer, as named_modules() does; got {head!r}")
        norms = [layer for layer in self.network.model.modules() if isinstance(layer, _NORMS)]
        self.statistics = [layer for layer in norms if getattr(layer, "track_running_stats", False)]
        self.parameters = [parameter for layer in norms for parameter in layer.parameters()]

    def __call__(self, inputs: Inputs) -> Reading:
        seen, output = self.network.tap(self._head, inputs)
        logits = as_logits(output, len(inputs), "the model")
        if len(seen[-1]) != len(inputs):
            raise ValueError("the input of the model's head must have a row for each input; name another with head=")
        return Reading(seen[-1].reshape(len(inputs), -1).float(), logits)

    def read(self, inputs: Inputs, name: str) -> Reading:
        """On the host."""
        with torch.no_grad():
            parts = zip(*map(self, inputs.batches(self._batch_size)), strict=True)
            reading = Reading(*(torch.cat(batches).cpu() for batches in parts))
        for outputs in reading:
            require_finite(outputs, "model", name)
        return reading

    def read_target(self, inputs: Inputs, used: Any) -> tuple[Reading, Any]:
        """The reading of every row, and a mask of the wild ones among `used`.

        A wild row would swamp a channel's variance: it is far from the median, by the old spread and by the new.
        """
        moments: dict[Any, list[Any]] = {layer: [] for layer in self.statistics}

        def measure(layer: Any, arguments: Any) -> None:
            cells = arguments[0].reshape(*arguments[0].shape[:2], -1)
            moments[layer].append(torch.stack(torch.var_mean(cells, 2, correction=0)).cpu())

        with ExitStack() as hooks:
            for layer in self.statistics:
                hooks.enter_context(layer.register_forward_pre_hook(measure))
            reading = self.read(inputs, "target")
        wild = torch.zeros(len(used), dtype=torch.bool)
        for layer, batches in moments.items():
            if sum(batch.shape[1] for batch in batches) == len(inputs):  # or else its rows are not the input's
                variances, means = torch.cat(batches, 1)[:, used]
                squares = variances + (means - means.median(0).values) ** 2
                usual = torch.maximum(squares.median(0).values, layer.running_var.cpu() + layer.eps)
                wild |= (squares > _WILD_DEVIATIONS**2 * usual).any(1)
        return reading, wild

    @contextmanager
    def tuning(self) -> Iterator[None]:
        """Only the scales and offsets get gradients."""
        model = self.network.model
        learned = [parameter.requires_grad for parameter in model.parameters()]
        model.requires_grad_(False)
        for parameter in self.parameters:
            parameter.requires_grad_()
        with self._new_statistics():
            yield
        for parameter, flag in zip(model.parameters(), learned, strict=True):
            parameter.requires_grad_(flag)

    def renew_statistics(self, inputs: Inputs) -> None:
        """Each layer keeps the plain mean of the batches' statistics."""
        batches = torch.arange(len(inputs)).tensor_split(max(len(inputs) // self._batch_size, 1))
        with self._new_statistics(), torch.no_grad():
            for count, rows in enumerate(batches if self.statistics else (), 1):
                for layer in self.statistics:
                    layer.momentum = 1 / count
                self(inputs[rows])

    @contextmanager
    def _new_statistics(self) -> Iterator[None]:
        """Normalisation uses each batch's statistics. Dropout stays off, even where it is part of such a layer."""
        momenta = [layer.momentum for layer in self.statistics]
        for layer in self.statistics:
            layer.training = True
        yield
        for layer, momentum in zip(self.statistics, momenta, strict=True):
            layer.training, layer.momentum = False, momentum
