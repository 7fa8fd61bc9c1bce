"""The types of one and two bytes that the C++ engine reads in place, and computes as float32."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array, is_tensor

# NumPy has no bfloat16. This record holds its bits, and NumPy's arithmetic refuses it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
NARROW = (np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8), BFLOAT16)


def narrow_view(value: Any) -> Array | None:
    """The memory of a plain array or tensor of a narrow type, if each of its rows flattens without a copy."""
    if is_tensor(value) and value.element_size() <= 2:
        torch = sys.modules["torch"]
        if not value.is_cpu or value.layout != torch.strided or value.requires_grad or torch.jit.is_tracing():
            return None
        if value.dtype == torch.bfloat16:
            value = value.resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
        elif value.dtype in (torch.float16, torch.int8, torch.uint8):
            value = value.numpy(force=True)
    if type(value) not in (np.ndarray, np.memmap) or value.itemsize > 2 or not value.flags.aligned:
        return None
    array: Array = value.view(BFLOAT16) if value.dtype.name == "bfloat16" else value  # that of ml_dtypes
    return array if array.dtype in NARROW and (array.ndim <= 2 or array.flags.c_contiguous) else None
