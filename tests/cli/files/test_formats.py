"""Binary formats and compression."""

import bz2
import datetime
import decimal
import gzip
import lzma
import pickle
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

from tests.cli.files.helpers import CLEAN, NAMES, VALUES, saved, workbook, zipped

FRAME = pd.DataFrame(VALUES, columns=NAMES)


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


FORMATS = {
    "npy": saved(np.save, VALUES),
    "fortran big-endian npy": saved(np.save, np.asfortranarray(VALUES.astype(">f8"))),
    "records": saved(np.save, FRAME.to_records(index=False)),
    "npz": saved(np.savez_compressed, x=VALUES),
    "npy.gz": gzip.compress(saved(np.save, VALUES)),
    "gz": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zst": zstd(CLEAN.encode()[:30]) + zstd(CLEAN.encode()[30:]),
    "zip": zipped({"d/data.csv": CLEAN, "__MACOSX/d/._data.csv": "x"}),
    "parquet": saved(FRAME.to_parquet),
    "xlsx": workbook(data=[NAMES, *VALUES.tolist()]),
    "safetensors": safetensors.numpy.save({"x": VALUES}),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_every_format_whatever_its_name_and_from_standard_input(write, pipe, reads, content):
    for name in (write(content, "data.txt"), pipe(content)):
        names, notes = reads(name, VALUES)
        assert names in (["0", "1", "2"], NAMES)
        assert notes == ""


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_a_file_cut_short_is_an_error(refusal, content):
    assert "cannot read data.csv, which may be damaged or cut short" in refusal(content[:-24])


@pytest.mark.parametrize("drop", ["", "--drop -1"])
def test_npy_stays_memory_mapped(cli, drop):
    np.save("small.npy", np.ones((50, 1024), np.float32))
    size = np.lib.format.open_memmap("x.npy", "w+", np.float32, (40_000, 2, 512)).nbytes
    flags = f"small.npy --estimator linear --sigma 1 --json {drop}"
    assert cli(f"mmd small.npy {flags}").status == 0  # so that imports are not measured
    tracemalloc.start()
    try:
        data = cli(f"mmd x.npy {flags}").data
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(data["columns"]) == 1024 - bool(drop)
    assert peak < size / 2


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
def test_pickles_are_never_loaded(refusal, content):
    assert re.search(r"pickle.* can run code", refusal(content))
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
        (b"\x89HDF\r\n", "HDF5"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_of_numbers(refusal, content, message):
    assert message in refusal(content)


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
def test_one_of_several_must_be_chosen(write, mmd, reads, content):
    assert "choose one, as in many:a" in mmd(write(content, "many"), "many").error
    assert "named 'c', only 'a', 'b'" in mmd("many:c", "many:b").error
    reads("many:b", VALUES)


def test_paths(write, mmd, reads):
    reads(write(CLEAN, "10:30.csv"), VALUES)
    for path, message in (("absent.csv", "no such file"), (".", "directory"), ("10:30.csv:x", "single table")):
        assert message in mmd(path, "10:30.csv").error


def test_bfloat16(write, reads):
    header = b'{"x":{"dtype":"BF16","shape":[3],"data_offsets":[0,6]}}'
    reads(write(len(header).to_bytes(8, "little") + header + bytes.fromhex("803f 20c0 c842")), [1, -2.5, 100])


def test_parquet_types(write, reads, compares, mmd):
    columns = {
        "vector": pa.array([[1.5, 2], [3, 4]], pa.list_(pa.float32())),
        "whole": [7, None],
        "flag": [True, False],
        "money": [decimal.Decimal("0.10"), decimal.Decimal("2.30")],
        "day": [datetime.date(2024, 1, 1)] * 2,
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "ragged": [[1], [2, 3]],
    }
    name = write(saved(lambda stream: pq.write_table(pa.table(columns), stream, row_group_size=1)))
    rows = [[1.5, 2, 7, 1, 0.1], [3, 4, 7, 0, 2.3]]
    reads(name, rows, "--drop", "day,kind,ragged", "--missing", "median")
    assert "lists that differ in length" in mmd(name, name, "--drop", "day,kind,whole").error
    assert reads(name, [[1.5, 2], [3, 4]], "--columns", "vector")[0] == ["vector[0]", "vector[1]"]


def test_a_parquet_index_is_no_feature(write, reads):
    reads(write(saved(FRAME.set_axis(pd.Index([9.5, 3, 7, 1], name="key")).to_parquet)), VALUES)


def test_a_sheet_as_people_lay_it_out(write, reads):
    day = datetime.date(2024, 1, 31)
    rows = [[], [None, "Report"], [], [None, "day", "x", "typed"], [None, day, 1.234, "2,5"], [None, day, 1e-7, 1.234]]
    name = write(workbook(notes=[["Read me"]], data=rows))
    names, notes = reads(name, [[1.234, 2.5], [1e-7, 1.234]], "--drop", "day")
    assert names == ["x", "typed"]
    assert "the sheet 'data'" in notes
    assert "line 2 ('Report')" in notes


@pytest.mark.parametrize(
    ("kind", "module", "package"),
    [("xlsx", "python_calamine", "python-calamine"), ("safetensors", "safetensors", "safetensors")],
)
def test_a_missing_library_names_its_package(refusal, monkeypatch, kind, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {package}" in refusal(FORMATS[kind])
