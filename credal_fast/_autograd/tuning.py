"""Runs a classifier for its features, and tunes the normalisation layers of a copy of it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from credal_fast._arrays.spans import Report
from credal_fast._autograd.function import torch

_BATCH_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d, torch.nn.SyncBatchNorm)
_NORMS = (*_BATCH_NORMS, torch.nn.LayerNorm, torch.nn.GroupNorm, torch.nn.RMSNorm)


class ModelCopy:
    """Its features are the input of the layer `head`, by default the last linear one."""

    def __init__(self, model: Any, head: str | None, batch_size: int) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
        self.model, self._batch_size = copy.deepcopy(model).eval(), batch_size
        layers = dict(self.model.named_modules())
        linear = [name for name, layer in layers.items() if isinstance(layer, torch.nn.Linear)]
        if (name := linear[-1] if head is None and linear else head) not in layers:
            raise ValueError(f"head must name the model's last layer, as named_modules() does; got {head!r}")
        self._head = layers[name]
        norms = [layer for layer in layers.values() if isinstance(layer, _NORMS)]
        self.statistics = [layer for layer in norms if getattr(layer, "track_running_stats", False)]
        self.parameters = [parameter for layer in norms for parameter in layer.parameters()]

    def __call__(self, inputs: Any) -> tuple[Any, Any]:
        """Features and logits."""
        like, seen = next(self.model.parameters()), []
        inputs = inputs.to(like.device, like.dtype if inputs.is_floating_point() else None, copy=True)
        with self._head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            logits = self.model(inputs)
        logits = getattr(logits, "logits", logits)
        if not seen or not torch.is_tensor(logits) or logits.ndim > 2 or len(logits) != len(inputs):
            raise ValueError("the model must pass through its head, and return logits of shape (rows, classes)")
        logits = logits.reshape(len(inputs), -1)
        logits = torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits
        return seen[-1].flatten(1).float(), logits.float()

    def read(self, inputs: Any, name: str) -> tuple[Any, Any]:
        """Features and predicted classes, on the host."""
        with torch.no_grad():
            features, logits = (
                torch.cat(own).cpu() for own in zip(*map(self, inputs.split(self._batch_size)), strict=True)
            )
        if not (finite := features.isfinite().all(1) & logits.isfinite().all(1)).all():
            raise ValueError(f"the model's output is not finite for row {int(finite.int().argmin())} of {name}")
        return features, logits.argmax(1)

    def tune(
        self, inputs: Any, objective: Callable[[Any, Any], Any], steps: int, rate: float, random: Any, report: Report
    ) -> None:
        """Minimise `objective(features, logits)` over the scales and offsets."""
        learned = [parameter.requires_grad for parameter in self.model.parameters()]
        self.model.requires_grad_(False)
        optimiser = torch.optim.Adam([parameter.requires_grad_() for parameter in self.parameters], rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        with self._new_statistics(), torch.enable_grad():
            for step in range(steps):
                objective(*self(inputs[torch.randperm(len(inputs), generator=random)[: self._batch_size]])).backward()
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                if report is not None:
                    report((step + 1) / steps)
        for parameter, flag in zip(self.model.parameters(), learned, strict=True):
            parameter.requires_grad_(flag)

    def renew_statistics(self, inputs: Any) -> None:
        with self._new_statistics(), torch.no_grad():
            for batch in inputs.tensor_split(max(len(inputs) // self._batch_size, 1)) if self.statistics else ():
                self(batch)

    @contextmanager
    def _new_statistics(self) -> Iterator[None]:
        """Batch normalisation uses each batch's own statistics, and keeps their plain mean. Dropout stays off."""
        momenta = [layer.momentum for layer in self.statistics]
        for layer in self.statistics:
            layer.train().reset_running_stats()
            layer.momentum = None
        yield
        for layer, momentum in zip(self.statistics, momenta, strict=True):
            layer.eval().momentum = momentum
