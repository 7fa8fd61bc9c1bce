"""A user's network and its inputs, in the forms that people have them, as a private copy and tensors in memory."""

from __future__ import annotations

import copy
import inspect
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from credal_fast._autograd.function import torch
from credal_fast._backends.progress import Progress, open_meter
from credal_fast._tables.frames import as_pandas, is_table
from credal_fast._tables.names import are_names, positions_of

_LABEL_KEYS = ("label", "labels")
_LOADED_ROWS = 256


class Inputs:
    """Rows for a network: one tensor under the key None, or its keyword arguments."""

    def __init__(self, tensors: dict[str | None, Any]) -> None:
        self.tensors = tensors

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def __getitem__(self, rows: Any) -> Inputs:
        return Inputs({key: tensor[rows.to(tensor.device)] for key, tensor in self.tensors.items()})

    def batches(self, size: int) -> Iterator[Inputs]:
        return (self[rows] for rows in torch.arange(len(self)).split(size))


def read_inputs(**samples: Any) -> list[Inputs]:
    """Tables are matched to the first one by their columns' names."""
    results, names = [], None
    for label, sample in samples.items():
        if is_table(sample):
            frame = as_pandas(sample)
            if are_names(present := tuple(frame.columns)):
                names = names or present
                frame = frame.iloc[:, positions_of(names, present, label)]
            sample = frame.to_numpy(dtype=float) if len(set(frame.dtypes)) > 1 else frame.to_numpy()
        batches = [_batch(batch, label) for batch in _batches(sample)]
        if not batches or any(_row_shapes(batch) != _row_shapes(batches[0]) for batch in batches):
            raise ValueError(f"{label} must have rows, all of one shape; pad or crop them to a fixed size")
        results.append(Inputs({key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}))
    return results


def _batches(sample: Any) -> Any:
    data = torch.utils.data
    if isinstance(sample, data.Dataset):
        return data.DataLoader(sample, _LOADED_ROWS, generator=torch.Generator())
    if isinstance(sample, data.DataLoader) and isinstance(sample.sampler, data.RandomSampler):
        # Unshuffled, so that a position in a result is one in the data set.
        options = {
            name: getattr(sample, name) for name in ("batch_size", "collate_fn", "num_workers", "worker_init_fn")
        }
        return data.DataLoader(sample.dataset, **options, generator=torch.Generator())
    if isinstance(sample, (data.DataLoader, Iterator)):
        return sample
    return [[sample]]


def _batch(batch: Any, label: str) -> dict[str | None, Any]:
    """Of (inputs, labels), the inputs."""
    inputs = batch[0] if isinstance(batch, (tuple, list)) else batch
    tensors = {}
    for key, value in inputs.items() if isinstance(inputs, Mapping) else [(None, inputs)]:
        if key in _LABEL_KEYS:
            continue
        array = value if torch.is_tensor(value) else np.asarray(value)
        if array.ndim == 0 or (isinstance(array, np.ndarray) and array.dtype.kind not in "biuf"):
            where = label if key is None else f"{label}[{key!r}]"
            raise TypeError(f"{where} must be rows of numbers or a DataLoader of them, got {type(value).__name__}")
        tensors[key] = value.detach() if torch.is_tensor(value) else torch.from_numpy(np.array(array, order="C"))
    if len({len(tensor) for tensor in tensors.values()}) != 1:
        raise ValueError(f"{label} must hold inputs, each with the same number of rows")
    return tensors


def _row_shapes(batch: dict[str | None, Any]) -> dict[str | None, Any]:
    return {key: tensor.shape[1:] for key, tensor in batch.items()}


@contextmanager
def recording() -> Iterator[None]:
    """Gradients in full precision, whatever mode the caller is in. It is a decorator too."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield


class Network:
    """An uncompiled copy in evaluation mode. Until `finish`, what was in half precision is in float32."""

    def __init__(self, model: Any, name: str, inputs: Inputs) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"{name} must be a torch.nn.Module, got {type(model).__name__}")
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
            raise TypeError(f"{name} is TorchScript, whose layers cannot be tuned; pass the module it was made from")
        self.model, self._as_floats = _copied(model).eval(), False
        self._halves = [
            (layer, key, tensor.dtype)
            for layer in self.model.modules()
            for key, tensor in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False))
            if tensor.dtype in (torch.float16, torch.bfloat16)
        ]
        for layer, key, _ in self._halves:
            getattr(layer, key).data = getattr(layer, key).data.float()
        self.called: list[Any] = []
        """The layers, in the order in which a batch enters them."""
        originals, layers = set(model.modules()), set(self.model.modules())

        def watch(layer: Any, _: Any) -> None:
            if layer in originals:
                raise ValueError(f"a copy of {name} still runs the original's layers; define `forward` in its class")
            self.called += [layer] if layer in layers else []

        with torch.nn.modules.module.register_module_forward_pre_hook(watch), torch.no_grad():
            first = next(inputs.batches(2))
            try:
                self(first)
            except RuntimeError:  # whole numbers may be tokens, which stay as they are, or else measurements
                self._as_floats, self.called = True, []
                self(first)

    def __call__(self, inputs: Inputs) -> Any:
        like = next((tensor for tensor in self.model.parameters() if tensor.is_floating_point()), torch.empty(0))
        tensors: dict[Any, Any] = {
            key: tensor.to(
                like.device, like.dtype if self._as_floats or tensor.is_floating_point() else None, copy=True
            )
            for key, tensor in inputs.tensors.items()
        }
        return self.model(tensors[None]) if None in tensors else self.model(**tensors)

    def tap(self, layer: Any, inputs: Inputs) -> tuple[list[Any], Any]:
        """The input of `layer` at each of its calls, and the network's output."""
        seen: list[Any] = []
        with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            return seen, self(inputs)

    def finish(self) -> Any:
        """The copy, in the original's types."""
        for layer, key, dtype in self._halves:
            getattr(layer, key).data = getattr(layer, key).data.to(dtype)
        self.model.zero_grad()
        return self.model


def _copied(model: Any) -> Any:
    # Pruning leaves a computed weight on a layer, which `deepcopy` refuses.
    attributes = (value for layer in model.modules() for value in vars(layer).values())
    memo = {id(value): value.detach().clone() for value in attributes if torch.is_tensor(value) and not value.is_leaf}
    duplicate = copy.deepcopy(getattr(model, "_orig_mod", model), memo)
    for layer in list(duplicate.modules()):
        for name, child in list(layer.named_children()):
            setattr(layer, name, getattr(child, "_orig_mod", child))
        # A compiled `forward` is a function, which is copied by reference and so stays tied to the original.
        method = inspect.unwrap(layer.forward)
        if inspect.ismethod(method) and id(memo.get(id(method.__self__))) == id(layer):
            layer.forward = types.MethodType(method.__func__, layer)
            if method.__func__ is type(layer).forward:
                del layer.forward
    return duplicate


def as_logits(output: Any, rows: int, name: str) -> Any:
    """(rows, classes), where a single logit stands for the second of two classes."""
    logits: Any = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    logits = logits[0] if isinstance(logits, (tuple, list)) else logits
    if not torch.is_tensor(logits) or logits.shape[:1] != (rows,) or logits.shape[2:].numel() != 1:
        raise ValueError(f"{name} must return logits of shape (rows, classes)")
    logits = logits.reshape(rows, -1).float()
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def require_finite(outputs: Any, what: str, name: str) -> None:
    if not (finite := outputs.isfinite().all(1)).all():
        raise ValueError(f"the {what}'s output is not finite for row {int(finite.int().argmin())} of {name}")


def descend(groups: list[dict[str, Any]], objective: Any, steps: int, progress: Progress = False) -> None:
    """Adam on `objective()`, with rates that fall to 0."""
    optimiser = torch.optim.Adam(groups)
    schedule, meter = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps), open_meter(progress)
    done = 0
    try:
        while done < steps:
            objective().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            done += 1
            if meter is not None:
                meter.report(done / steps)
    finally:
        if meter is not None:
            meter.close(succeeded=done == steps)
