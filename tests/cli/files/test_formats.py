"""Binary formats and compression."""

import bz2
import datetime
import decimal
import gzip
import io
import lzma
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zstandard
from numpy.testing import assert_array_equal

from tests.cli.files.helpers import CLEAN, NAMES, VALUES, load, matrix, read

FRAME = pd.DataFrame(VALUES, columns=NAMES)


def saved(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


FORMATS = {
    "npy": saved(np.save, VALUES),
    "fortran big-endian npy": saved(np.save, np.asfortranarray(VALUES.astype(">f8"))),
    "records": saved(np.save, FRAME.to_records(index=False)),
    "npz": saved(np.savez_compressed, x=VALUES),
    "npy.gz": gzip.compress(saved(np.save, VALUES)),
    "gz": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zst": zstandard.compress(CLEAN.encode()[:30]) + zstandard.compress(CLEAN.encode()[30:]),
    "zip": zipped({"d/data.csv": CLEAN, "__MACOSX/d/._data.csv": "x"}),
    "parquet": saved(FRAME.to_parquet),
    "xlsx": workbook(data=[NAMES, *VALUES.tolist()]),
    "safetensors": safetensors.numpy.save({"x": VALUES}),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_every_format_whatever_its_name(write, content):
    table, notes = read(write(content, "data.txt"))
    assert_array_equal(matrix(table), VALUES)
    assert table.names in (None, NAMES)
    assert notes == ""


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_every_format_from_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_array_equal(matrix(read("-")[0]), VALUES)


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_a_file_cut_short_is_an_error(write, content):
    with pytest.raises(ValueError, match=r"cannot read cut\.bin, which may be damaged or cut short"):
        read(write(content[:-24], "cut.bin"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("drop", [[], ["-1"]])
def test_npy_stays_memory_mapped(write, dtype, drop):
    name = write(saved(np.save, np.ones((5, 2, 3), dtype)))
    features = load(name, name, drop=drop)[0].source.features
    assert isinstance(features, np.memmap)
    assert (features.shape, features.dtype, Path(features.filename).name) == ((5, 6 - len(drop)), dtype, name)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(Trap()),
        gzip.compress(pickle.dumps(Trap())),
        saved(np.save, np.array([Trap()])),
        saved(np.savez, x=np.array([Trap()])),
        zipped({"model/data.pkl": pickle.dumps(Trap()), "model/version": "3"}),
    ],
    ids=["pickle", "compressed", "npy", "npz", "torch"],
)
def test_pickles_are_never_loaded(write, content):
    with pytest.raises(ValueError, match=r"pickle.* can run code"):
        read(write(content))
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.save, np.array(["1"])), "holds text"),
        (saved(np.save, np.array([1j])), "complex"),
        (saved(np.save, np.array(["2024-01-01"], "M8[D]")), "holds dates"),
        (saved(np.save, 1.0), "single number"),
        (saved(np.save, np.empty((0, 3))), "no rows"),
        (saved(np.save, np.empty((3, 0))), "no columns"),
        (saved(np.savez), "is empty"),
        (b'[{"a": 1}]', "JSON"),
        (b"\x89HDF\r\n", "HDF5"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_of_numbers(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


@pytest.mark.parametrize(
    "content",
    [
        saved(np.savez, a=VALUES + 1, b=VALUES),
        safetensors.numpy.save({"a": VALUES + 1, "b": VALUES}),
        workbook(a=[[1.5]], b=VALUES.tolist()),
        zipped({"a": "1\n", "b": CLEAN}),
    ],
    ids=["npz", "safetensors", "xlsx", "zip"],
)
def test_one_of_several_must_be_chosen(write, content):
    with pytest.raises(ValueError, match="choose one, as in many:a"):
        read(write(content, "many"))
    with pytest.raises(ValueError, match="named 'c', only 'a', 'b'"):
        read("many:c")
    assert_array_equal(matrix(read("many:b")[0]), VALUES)


def test_paths(write):
    assert read(write(CLEAN, "10:30.csv"))[0].rows == 4
    for path, message in (("absent.csv", "no such file"), (".", "directory"), ("10:30.csv:x", "single table")):
        with pytest.raises(ValueError, match=message):
            read(path)


def test_bfloat16(write):
    import safetensors.torch
    import torch

    tensor = torch.tensor(VALUES).bfloat16()
    values = matrix(read(write(safetensors.torch.save({"x": tensor})))[0])
    assert_array_equal(values, tensor.float().numpy(), strict=True)


def test_parquet_types(write):
    columns = {
        "vector": pa.array([[1.5, 2], [3, 4]], pa.list_(pa.float32())),
        "whole": [7, None],
        "flag": [True, False],
        "money": [decimal.Decimal("0.10"), decimal.Decimal("2.30")],
        "day": [datetime.date(2024, 1, 1)] * 2,
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "ragged": [[1], [2, 3]],
    }
    table, _ = read(write(saved(lambda stream: pq.write_table(pa.table(columns), stream, row_group_size=1))))
    assert_array_equal(table.take(range(5)), [[1.5, 2, 7, 1, 0.1], [3, 4, np.nan, 0, 2.3]])
    assert table.faults == {5: "dates or times", 6: "text", 7: "lists that differ in length"}
    samples, _ = load("data.csv", "data.csv", columns=["vector"])
    assert (samples.names, samples.source.features.dtype) == (["vector[0]", "vector[1]"], np.float32)


def test_a_parquet_index_is_no_feature(write):
    name = write(saved(FRAME.set_axis(pd.Index([9.5, 3, 7, 1], name="key")).to_parquet))
    assert_array_equal(load(name, name)[0].source.features, VALUES)


def test_a_sheet_as_people_lay_it_out(write):
    day = datetime.date(2024, 1, 31)
    rows = [[], [None, "Report"], [], [None, "day", "x", "typed"], [None, day, 1.234, "2,5"], [None, day, 1e-7, 1.234]]
    table, notes = read(write(workbook(notes=[["Read me"]], data=rows)))
    assert table.names == ("day", "x", "typed")
    assert table.faults == {0: "dates or times, '2024-01-31' on line 5"}
    assert table.take([1, 2]).tolist() == [[1.234, 2.5], [1e-7, 1.234]]
    assert "the sheet 'data'" in notes
    assert "line 2 ('Report')" in notes


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("parquet", "pyarrow", "parquet"),
        ("xlsx", "python_calamine", "excel"),
        ("safetensors", "safetensors", "safetensors"),
        ("zst", "zstandard", "zstd"),
    ],
)
def test_a_missing_library_names_its_extra(write, monkeypatch, kind, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RuntimeError, match=rf"pip install 'credal_fast\[{extra}\]'"):
        read(write(FORMATS[kind]))
