"""Lets an encoder's first linear layer learn from columns whose units differ, such as a density beside a price."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from credal_fast._autograd.function import torch
from credal_fast._autograd.networks import Inputs, Network
from credal_fast._tables.scaling import column_spreads, embedding_spread


@contextmanager
def even_units(network: Network, inputs: Inputs) -> Iterator[None]:
    """Within the block the layer sees standardised columns. Afterwards its weights hold that scaling.

    Weights that already allow for the units start from the same outputs; they too need this, since Adam takes steps of
    one size. The layer is left alone if it is frozen, or if the columns share a unit.
    """
    layer = next((layer for layer in network.called if list(layer.parameters(recurse=False))), None)
    if not (isinstance(layer, torch.nn.Linear) and layer.weight.is_leaf and layer.weight.requires_grad):
        yield
        return
    with torch.no_grad():
        seen, _ = network.tap(layer, inputs)
    cells = seen[0].reshape(-1, layer.in_features).double().cpu().numpy()
    if embedding_spread(cells, column_spreads):
        yield
        return
    unit = layer.weight.new_tensor(column_spreads(cells))
    centre = layer.weight.new_tensor(np.median(cells, axis=0) * (layer.bias is not None))
    log_gains = layer.weight.detach().norm(dim=0).clamp(min=1e-30).log()
    if (log_gains + unit.log()).var(correction=0) <= log_gains.var(correction=0):
        _absorb(layer, -centre / unit, 1 / unit)
    with layer.register_forward_pre_hook(lambda _, arguments: (arguments[0] - centre) / unit):
        yield
    _absorb(layer, centre, unit)


def _absorb(layer: Any, centre: Any, unit: Any) -> None:
    """The layer then gives for x what it gave for (x - centre) / unit."""
    layer.weight.data /= unit
    if layer.bias is not None:
        layer.bias.data -= layer.weight.data @ centre
