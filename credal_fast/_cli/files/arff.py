"""Weka's and OpenML's ARFF: a list of attributes above comma-separated text."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from credal_fast._cli.files.delimited import DelimitedReader
from credal_fast._cli.files.layout import Layout
from credal_fast._cli.files.numbers import Cell
from credal_fast._cli.files.records import Records
from credal_fast._cli.files.table import Dialect, Table

SIGNATURE = re.compile(r"(?:[ \t\r]*(?:%.*)?\n)*[ \t]*@relation\b", re.IGNORECASE)

_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+(?:{_QUOTED}|([^\s{{]+))\s*(\S+)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|(?<=,))[ \t]*(?:{_QUOTED}|\?)[ \t]*(?=,|$)")


def read_arff(lines: Records, label: str, dialect: Dialect) -> Table | None:
    lines = lines.part(~lines.matching(r"^\s*(%|$)"))
    starts = np.flatnonzero(lines.matching(r"(?i)^\s*@data\s*$"))
    if not len(starts):
        raise ValueError(f"{label} is an ARFF file without a @data line")
    attributes = [match for text in lines.texts[: starts[0]].to_pylist() if (match := _ATTRIBUTE.match(text))]
    data = lines.part(slice(starts[0] + 1, None))
    if data.matching(r"^\s*\{").any() or any(match[4].lower() == "relational" for match in attributes):
        raise ValueError(f"{label} is a sparse or relational ARFF file; save it as a dense one, or as CSV")
    names = [Cell(_unescaped(match) or match[3]) for match in attributes]
    dialect.limits.require_columns(len(names), label)
    texts = [
        _CELL.sub(lambda cell: '"' + _unescaped(cell).replace('"', '""') + '"', own) for own in data.texts.to_pylist()
    ]
    plain = replace(dialect, separator=",", decimal=".", keeps_empty_rows=True)
    table = DelimitedReader(label, plain, layout=Layout(names, len(names), 0)).read(
        Records.of(texts, data.lines.tolist())
    )
    nominal = frozenset(i for i, match in enumerate(attributes) if match[4].startswith("{"))
    return table and replace(table, categories=nominal)


def _unescaped(match: re.Match[str]) -> str:
    return re.sub(r"\\(['\"\\%])", r"\1", match[1] or match[2] or "")
