"""Parquet and Arrow files. A nested field becomes the column outer.inner, and a column of lists stays one column."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credal_fast._io.columns import TEXT, Converter
from credal_fast._io.settings import Settings
from credal_fast._tables.frames import plain_dictionary
from credal_fast._tables.names import natural_key

# Their folders keep the files of deleted rows, and only a log says which those are.
_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_FRAME_MAGIC, _MOST_PACKED = (0xFD2FB528, 0x184D2204), 40_000  # Zstandard and LZ4, neither of which packs tighter


def read_parquet(stream: IO[bytes], settings: Settings) -> pd.DataFrame:
    return _as_frame(_parquet_table(stream, settings, 0)[0], settings)


def read_folder(path: str, settings: Settings) -> pd.DataFrame:
    """The Parquet files in it, with part 2 before part 10. A folder named key=value gives its files a column."""
    root = Path(path)
    for pattern, kind in _TABLE_FORMATS.items():
        if any(root.glob(pattern)):
            raise settings.refusal(f" is {kind} table, whose files hold deleted rows too; export it as plain Parquet")
    found = [Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names]
    files = [file for file in found if not any(re.match(r"\.|_[^=]*$", part) for part in file.relative_to(root).parts)]
    if not files:
        raise settings.refusal(" is a directory without Parquet files")
    settings, size, parts = settings.for_size(sum(file.stat().st_size for file in files)), 0, []
    for file in sorted(files, key=lambda file: [natural_key(part) for part in file.parts]):
        with open(file, "rb") as stream:
            if stream.read(4) != b"PAR1":
                raise settings.refusal(" is a directory that holds more than Parquet files, such as {name}", name=file)
            part, size = _parquet_table(stream, settings, size)
        folders = file.relative_to(root).parent.parts
        for key, value in (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder):
            if key not in part.column_names:
                cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, TEXT)
                part = part.append_column(key, pa.repeat(cell, len(part)))
        parts.append(part)
    # A part may lack a column or have it in another type. Where no one type holds all, the column becomes text.
    for name in dict.fromkeys(name for part in parts for name in part.column_names):
        having = [i for i, part in enumerate(parts) if name in part.column_names]
        try:
            pa.unify_schemas([pa.schema([parts[i].field(name)]) for i in having], promote_options="permissive")
        except pa.ArrowTypeError:
            for i in having:
                parts[i] = parts[i].set_column(parts[i].column_names.index(name), name, parts[i][name].cast(TEXT))
    return _as_frame(pa.concat_tables(parts, promote_options="permissive"), settings)


def _parquet_table(stream: IO[bytes], settings: Settings, size: int) -> tuple[Any, int]:
    """`size` is what earlier parts of the same table unpack to. It is returned with this part added."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(stream)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    settings.require_size(size + sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks))
    # Text stays in its dictionary until its full size is known.
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    texts -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
    # Nanoseconds, the default for Spark's timestamps, overflow in the year 2262.
    schema = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us").schema_arrow
    file = parquet.ParquetFile(stream, read_dictionary=list(texts), coerce_int96_timestamp_unit="us")
    parts = [file.read_row_group(i, use_threads=False) for i in range(metadata.num_row_groups)]
    settings.require_size(size := size + sum(map(_unpacked_size, parts)))
    return pa.concat_tables([schema.empty_table(), *(part.cast(schema) for part in parts)]), size


def read_ipc(content: bytes, settings: Settings) -> pd.DataFrame:
    # Each compressed buffer is 8-byte aligned, and begins with its unpacked length and then its codec's signature.
    words = np.frombuffer(content, "<i8", len(content) // 8)
    lengths = words[:-1][np.isin(words[1:].view("<u4")[::2], _FRAME_MAGIC)]
    settings.require_size(lengths[(lengths > 0) & (lengths < _MOST_PACKED * len(content))].sum())
    table = (pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream)(content).read_all()
    settings.require_size(_unpacked_size(table))
    return _as_frame(table, settings)


def _unpacked_size(column: Any) -> int:
    """In bytes, once dictionaries are spelled out. It takes a table too."""
    if isinstance(column, pa.Table):
        return sum(_unpacked_size(chunk) for chunks in column.columns for chunk in chunks.chunks)
    kind = column.type
    if pa.types.is_dictionary(kind) and _is_text(kind.value_type):
        lengths = pc.binary_length(column.dictionary.cast(pa.large_binary()))
        return 8 * len(column) + int(pc.sum(lengths.take(column.indices)).as_py() or 0)
    if pa.types.is_struct(kind):
        return sum(map(_unpacked_size, column.flatten()))
    if _is_list(kind):
        return 8 * len(column) + _unpacked_size(column.flatten())
    return max(int(column.get_total_buffer_size()), (8 if pa.types.is_null(kind) else 1) * len(column))


def _as_frame(table: Any, settings: Settings) -> pd.DataFrame:
    fields = zip(table.column_names, table.columns, strict=True)
    flat = [part for name, column in fields for part in flattened(name, column, settings, 0)]
    frame = Converter(settings).frame([column for _, column in flat], [name for name, _ in flat])
    saved = (table.schema.pandas_metadata or {}).get("index_columns", [])
    frame.attrs["index"] = [name for name in saved if isinstance(name, str) and name in frame.columns]
    return frame


def flattened(name: str, column: Any, settings: Settings, depth: int) -> Iterator[tuple[str, Any]]:
    """The columns for `Converter` that one Arrow array holds."""
    if isinstance(column, pa.ChunkedArray):
        column = plain_dictionary(column) if pa.types.is_dictionary(column.type) else column
        column = (column.cast(TEXT) if column.type == pa.string() else column).combine_chunks()  # it may pass 2 GB
    kind = column.type
    settings.require_depth(depth)
    if isinstance(kind, pa.BaseExtensionType) and "tensor" in kind.extension_name:
        yield from flattened(name, column.storage, settings, depth)
    elif pa.types.is_struct(kind):
        for field, values in zip(kind, column.flatten(), strict=True):
            yield from flattened(f"{name}.{field.name}", values, settings, depth + 1)
    elif _is_list(kind):
        yield name, _vectors(column, settings, depth)
    else:
        yield name, column.cast(TEXT) if "string" in str(kind) and _is_text(kind) else column


def _vectors(column: Any, settings: Settings, depth: int) -> Any:
    """Lists of numbers of one shape become flat arrays, and None where a list is missing."""
    present, items = np.flatnonzero(column.is_valid()), column.drop_null()
    while _is_list(items.type) and not items.null_count and len(items.value_lengths().unique()) == 1:
        settings.require_depth(depth := depth + 1)
        items = items.flatten()
    if not len(items) or not (pa.types.is_integer(items.type) or pa.types.is_floating(items.type)):
        return column
    settings.require_columns(width := len(items) // len(present))
    settings.require_size(4 * width * len(column))  # each missing list will be a row of gaps
    cells = np.full(len(column), None, object)
    cells[present] = np.fromiter(items.to_numpy(zero_copy_only=False).reshape(len(present), -1), object, len(present))
    return cells


def _is_list(kind: Any) -> bool:
    return str(kind).startswith(("list<", "large_list<", "fixed_size_list<"))


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")
