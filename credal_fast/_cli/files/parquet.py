"""Parquet, through pyarrow. A column of lists of one length, such as embeddings, becomes name[0], name[1], ..."""

from __future__ import annotations

from typing import Any, BinaryIO

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.table import Table, optional_module, placeholder


def read_parquet(stream: BinaryIO, label: str) -> Table:
    arrow = optional_module("pyarrow", "parquet", f"reading {label}")
    parquet = optional_module("pyarrow.parquet", "parquet", f"reading {label}")
    content = parquet.ParquetFile(stream).read(use_threads=False)
    index_names = (content.schema.pandas_metadata or {}).get("index_columns", [])
    names: list[str] = []
    columns: list[Array] = []
    faults, index = {}, set()
    for name, column in zip(content.column_names, content.columns, strict=True):
        if name in index_names:
            index.add(len(names))
        values = _numbers(column.combine_chunks(), arrow)
        if isinstance(values, str):
            faults[len(names)] = values
            values = placeholder(content.num_rows)
        names += [name] if values.ndim == 1 else [f"{name}[{i}]" for i in range(values.shape[1])]
        columns += [values] if values.ndim == 1 else list(values.T)
    return Table(label, columns, tuple(names), faults, frozenset(index))


def _numbers(column: Any, arrow: Any) -> Array | str:
    """The values, or what the column holds instead of numbers."""
    types, kind = arrow.types, column.type
    if isinstance(kind, arrow.BaseExtensionType):
        return _numbers(column.storage, arrow) if "tensor" in kind.extension_name else f"values of type {kind}"
    if types.is_dictionary(kind):
        return _numbers(column.dictionary_decode(), arrow)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        if column.null_count or len(column.value_lengths().unique()) != 1:
            return "lists that differ in length"
        items = _numbers(column.flatten(), arrow)
        return items if isinstance(items, str) else items.reshape(len(column), -1)
    if types.is_temporal(kind):
        return "dates or times"
    if types.is_decimal(kind):  # through text, which rounds correctly
        column = column.cast(arrow.string()).cast(arrow.float64())
    elif types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        column = column.cast(arrow.float64(), safe=False)
    elif not types.is_floating(kind):
        return "text" if "string" in str(kind) else f"values of type {kind}"
    values: Array = column.to_numpy(zero_copy_only=False)
    return values
