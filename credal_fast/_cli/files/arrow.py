"""Parquet and Arrow files.

A column of lists of one length, such as embeddings, becomes name[0], name[1], ..., and a nested field outer.inner.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from credal_fast._cli.files.cells import Converter, typed_numbers
from credal_fast._cli.files.numbers import TEXT
from credal_fast._cli.files.table import Dialect, Fault, Limits, Table


def read_parquet(stream: IO[bytes], label: str, dialect: Dialect) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(stream)
    dialect.limits.require_size(_unpacked_size(file.metadata), label)
    return _from_arrow(file.read(use_threads=False), label, dialect)


def read_folder(path: str, label: str, dialect: Dialect) -> Table:
    """The Parquet files in it, in the order of their names. A folder named key=value gives its files a column."""
    from pyarrow import dataset

    files = dataset.dataset(path, format="parquet", partitioning="hive", schema=pa.schema([])).files
    if not files:
        raise ValueError(f"{label} is a directory without Parquet files")
    for file in files:
        with open(file, "rb") as stream:
            if stream.read(4) != b"PAR1":
                raise ValueError(f"{label} is a directory that holds more than Parquet files, such as {file}")
    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    fragments = list(parts.get_fragments())
    limits = dialect.limits.for_file(sum(map(os.path.getsize, files)))
    limits.require_size(sum(_unpacked_size(part.metadata) for part in fragments), label)
    # The first part alone may lack a column, or have it empty.
    schema = pa.unify_schemas(
        [parts.schema, *(part.physical_schema for part in fragments)], promote_options="permissive"
    )
    content = dataset.dataset(path, schema, format="parquet", partitioning="hive").to_table(use_threads=False)
    return _from_arrow(content, label, dialect)


def read_ipc(stream: IO[bytes], label: str, dialect: Dialect, is_file: bool) -> Table:
    reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    batches, size = [], 0
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        dialect.limits.require_size(size := size + batch.nbytes, label)
        batches.append(batch)
    return _from_arrow(pa.Table.from_batches(batches, reader.schema), label, dialect)


def _unpacked_size(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(i) for group in groups for i in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)


def _from_arrow(content: Any, label: str, dialect: Dialect) -> Table:
    index_names = (content.schema.pandas_metadata or {}).get("index_columns", [])
    fields = zip(content.column_names, (column.combine_chunks() for column in content.columns), strict=True)
    flat = [part for name, column in fields for part in flattened(name, column, label, dialect.limits)]
    dialect.limits.require_columns(len(flat), label)
    if not flat:
        raise ValueError(f"{label} is empty: it has no columns")
    table = Converter(label, dialect).table([column for _, column in flat], [name for name, _ in flat])
    declared = {own.name for own in content.schema if pa.types.is_dictionary(own.type) and "string" in str(own.type)}
    return replace(
        table,
        saved_index=frozenset(i for i, (name, _) in enumerate(flat) if name in index_names),
        categories=frozenset(i for i, (name, _) in enumerate(flat) if name in declared),
    )


def flattened(name: str, column: Any, label: str, limits: Limits, depth: int = 0) -> Iterator[tuple[str, Any]]:
    types, kind = pa.types, column.type
    limits.require_depth(depth, label)
    if isinstance(kind, pa.BaseExtensionType) and "tensor" in kind.extension_name:
        yield from flattened(name, column.storage, label, limits, depth)
    elif types.is_dictionary(kind):
        yield from flattened(name, column.dictionary_decode(), label, limits, depth)
    elif types.is_struct(kind):
        for field, values in zip(kind, column.flatten(), strict=True):
            yield from flattened(f"{name}.{field.name}", values, label, limits, depth + 1)
    elif _is_list(kind):
        yield from _items(name, column, label, limits, depth)
    elif "string" in str(kind) and not types.is_nested(kind):
        yield name, column.cast(TEXT)
    elif _is_number(kind) or types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        yield name, column
    else:
        yield name, Fault("unusable", f"values of type {kind}")


def _items(name: str, column: Any, label: str, limits: Limits, depth: int) -> Iterator[tuple[str, Any]]:
    """A missing list is a missing value in each of its columns."""
    present, items = np.asarray(column.is_valid()), column.drop_null()
    while _is_list(items.type) and not items.null_count and len(items.value_lengths().unique()) == 1:
        limits.require_depth(depth := depth + 1, label)
        items = items.flatten()
    if not _is_number(items.type) or not len(items):
        yield (
            name,
            Fault("unusable", "lists that differ in length" if _is_list(items.type) else "lists without numbers"),
        )
        return
    limits.require_columns(len(items) // present.sum(), label)
    values = typed_numbers(items).reshape(present.sum(), -1)
    matrix = np.full((values.shape[1], len(column)), np.nan, values.dtype)
    matrix[:, present] = values.T
    yield from ((f"{name}[{i}]", pa.array(own)) for i, own in enumerate(matrix))


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_number(kind: Any) -> bool:
    return any(getattr(pa.types, f"is_{name}")(kind) for name in ("floating", "integer", "boolean", "decimal", "null"))
