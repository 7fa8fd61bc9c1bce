"""Files with categories and gaps, in every format: the command gives what the library gives for the frame."""

import bz2
import gzip
import io
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._cli.files import bulk, fields
from tests.cli.files.helpers import saved, workbook, zipped

LEVELS = ["admin", "blue, collar", 'the "boss"', "Köchin", "average", "two\nlines"]


def table(seed, rows=160, levels=LEVELS):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"job": rng.choice(levels, rows), "age": rng.integers(18, 90, rows), "pay": rng.normal(20, 5, rows).round(2)}
    )


def statistic(x, y, **options):
    return cf.mmd_test(x, y, seed=0, **options).statistic


def arff(frame):
    rows = "".join(f"{job!r},{age},{pay}\n".replace("\\n", " ") for job, age, pay in frame.to_numpy())
    return f"% a note\n@relation r\n@attribute job string\n@ATTRIBUTE age integer\n@attribute 'pay' real\n@data\n{rows}"


def zstandard(content):
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab"
    return skippable + pa.compress(content, "zstd", asbytes=True)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


FORMS = {
    "csv": csv,
    "semicolons": lambda f: csv(f, sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "utf-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "titled": lambda f: "\ufeffStaff list\n\n" + csv(f.rename(columns=str.upper)) + "\n\n",
    "reordered": lambda f: csv(f[["pay", "job", "age"]], quoting=1),
    "jsonl": lambda f: f.to_json(orient="records", lines=True),
    "json": lambda f: f.to_json(orient="records", indent=1),
    "xlsx": lambda f: workbook(data=[["Staff"], [], list(f.columns), *f.to_numpy().tolist()]),
    "parquet": lambda f: saved(f.astype({"job": "category"}).to_parquet),
    "feather": lambda f: saved(f.to_feather),
    "gzip": lambda f: gzip.compress(csv(f).encode()),
    "xz": lambda f: lzma.compress(f.to_json(orient="records", lines=True).encode()),
    "zstandard": lambda f: zstandard(csv(f).encode()),
}


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_frames_result(cli, write, pipe, form, piped):
    x, y = table(0), table(1)
    data = cli("test --json", write(csv(x), "x.csv"), (pipe if piped else write)(FORMS[form](y))).data
    assert data["statistic"] == pytest.approx(statistic(x, y), abs=1e-12)
    assert data["columns"] == ["job", "age", "pay"]


def test_arff_and_a_folder_of_parquet_parts(cli, write):
    x, y = table(0, levels=LEVELS[:5]), table(1, levels=LEVELS[:5])
    Path("parts").mkdir()
    y[:50].to_parquet("parts/part-0.parquet", index=False), y[50:].to_parquet("parts/part-1.parquet", index=False)
    Path("parts/_SUCCESS").touch()
    assert cli("test --json", write(arff(x)), "parts").data["statistic"] == pytest.approx(statistic(x, y), abs=1e-12)


@pytest.mark.parametrize("form", ["csv", "semicolons", "titled", "jsonl"])
@pytest.mark.parametrize("step", [7, 10**6])
def test_a_live_pipe_gives_the_librarys_result(cli, write, pipe, form, step):
    x, y = table(0, 300), table(1, 60)
    outcome = cli("monitor", write(csv(x), "x.csv"), pipe(FORMS[form](y), step))
    last, expected = json.loads(outcome.out.splitlines()[-1]), cf.Monitor(x).update(y)
    assert (last["rows"], last["mmd"]) == (60, pytest.approx(expected.mmd, abs=1e-9))


def test_a_monitor_resumes_on_categories_and_gaps(cli, write):
    x, y = table(0, 300), table(1, 100, [*LEVELS, "new"]).assign(pay=lambda f: f.pay.mask(f.age < 30))
    line = f"monitor {write(csv(x), 'x.csv')} --missing indicator --state state"
    cli(line, write(csv(y[:40])))
    last = json.loads(cli(line, write(csv(y))).out.splitlines()[-1])
    expected = cf.Monitor(x, missing="indicator").update(y)
    assert (last["rows"], last["mmd"]) == (100, pytest.approx(expected.mmd, abs=1e-9))


def test_a_column_that_turns_empty_is_drift(cli, write):
    x, y = table(0, 300), table(1, 300)
    y.loc[::3, "pay"] = np.nan
    files = write(csv(x), "x.csv"), write(csv(y))
    assert "--missing indicator" in cli("test", *files).error
    assert cli("test --missing indicator --check", *files).status == 3


def test_codes_are_categories_when_asked(cli, write):
    x, y = (table(seed).assign(job=lambda f: f.job.map(LEVELS.index)) for seed in (0, 1))
    data = cli("test --json --categorical job", write(csv(x), "x.csv"), write(csv(y))).data
    assert data["statistic"] == pytest.approx(statistic(*(f.astype({"job": "category"}) for f in (x, y))), abs=1e-12)


def test_a_targets_own_column_is_left_out(cli, write):
    x, y = table(0), table(1)
    data = cli("test --json", write(csv(x), "x.csv"), write(csv(y.assign(remarks="a" * 1000)))).data
    assert data["statistic"] == pytest.approx(statistic(x, y), abs=1e-12)
    assert "'remarks'" in data["warnings"][0]


def test_all_problems_come_at_once(cli, write):
    error = cli("test", write("a,b,c\n1,2,3\n4,oops,\n5,6,7\n", "x.csv"), write("a,b,c\ninf,2,3\n1,2\n1,2,3\n")).error
    assert all(part in error for part in ("'oops' on line 3", "infinite on line 2", "has 2 fields", "--missing"))


@pytest.mark.parametrize("piped", [False, True])
def test_a_row_with_a_name_and_no_values_is_missing(cli, write, pipe, piped):
    reference = write("user,x,y\n" + "".join(f"u{i},{i % 7}.5,{i % 5}.5\n" for i in range(50)), "x.csv")
    outcome = cli("monitor --drop user", reference, (pipe if piped else write)("user,x,y\nann,1,2\nbob,,\ncy,3,4\n"))
    assert (outcome.status, "line 3" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (bz2.compress(b"1,2\n" * 10**6), "--max-unpacked 1", "--max-unpacked"),
        (zipped({"a.csv": "1,2\n" * 10**6}), "--max-unpacked 1", "--max-unpacked"),
        ("1,2,3,4\n" * 3, "--max-columns 3", "--max-columns"),
        (gzip.compress(gzip.compress(gzip.compress(b"1,2\n"))), "--max-nesting 2", "--max-nesting"),
        ('{"a":' * 20 + "1" + "}" * 20, "", "--max-nesting"),
        ('{"a":' * 10**5 + "1" + "}" * 10**5, "", "nested too deeply"),
        (
            saved(
                np.lib.format.write_array_header_1_0,
                {"descr": [("a", "<f8", 10**8)], "fortran_order": False, "shape": (0,)},
            ),
            "",
            "",
        ),
    ],
    ids=["bzip2", "zip", "columns", "archives", "fields", "recursion", "records"],
)
def test_a_file_past_a_limit_is_refused_by_name(refusal, content, flags, cause):
    error = refusal(content, *flags.split())
    assert "data.csv" in error
    assert cause in error


def lines_of(frame, **options):
    return csv(frame, **options).splitlines(keepends=True)


def with_line(line, place=150):
    return lambda f: "".join([*lines_of(f)[:place], line, *lines_of(f)[place:]])


@pytest.mark.parametrize(
    ("form", "is_regular"),
    [
        (csv, True),
        (lambda f: csv(f, sep=";", decimal=",", lineterminator="\r\n"), True),
        (lambda f: "Title\n\n" + csv(f) + "Total,1,2\n\n", True),
        (lambda f: csv(f.assign(pay=f.pay.mask(f.age < 30), rich=f.pay > 20))[:-1], True),
        (with_line("admin,007,1.5\n"), True),
        (with_line("\n"), False),
        (with_line(",,\n"), False),
        (with_line("job,age,pay\n"), False),
        (with_line("total,1,2\n"), False),
        (with_line('"two\nlines",1,2\n'), False),
        (with_line(' "admin",1,2\n'), False),
        (with_line('admin,"1,234",?\n'), False),
        (with_line("admin,1,oops\n"), False),
        (with_line("admin,1\n"), False),
    ],
)
@pytest.mark.parametrize("flags", ["", "--categorical age"])
def test_the_short_cut_for_large_files_changes_nothing(cli, write, monkeypatch, form, is_regular, flags):
    files = write(form(table(0, 300, LEVELS[:4]))), write(form(table(1, 300, LEVELS[:4])), "y.csv")
    careful, taken, read = cli(f"test --json --missing indicator {flags}", *files), [], bulk.read_regular
    monkeypatch.setattr(bulk, "FEWEST_BYTES", 0)
    monkeypatch.setattr(bulk, "read_regular", lambda *given: taken.append(read(*given)) or taken[-1])
    assert cli(f"test --json --missing indicator {flags}", *files) == careful
    assert (taken[0] is not None) == is_regular


CELLS = st.text('ab1,;" \né', max_size=5)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;§"), st.booleans())
def test_cells_come_back_as_they_were_written(monkeypatch, rows, separator, wide):
    monkeypatch.setattr(fields, "MOST_TEXT_COLUMNS", 0 if wide else 32)
    frame = pd.DataFrame(rows)
    records = [frame[i : i + 1].to_csv(index=False, header=False, sep=separator)[:-1] for i in range(len(rows))]
    columns, ragged = fields.split_cells(pa.array([*records, "a"], pa.large_string()), separator, 3)
    assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == rows
    assert ragged == {len(rows): 1}


@given(
    st.lists(st.text('ab,;" \n', min_size=1, max_size=4).map("w{}w".format), min_size=1, max_size=4), st.integers(1, 40)
)
def test_a_pipe_cut_anywhere_reads_as_pandas_does(cli, write, pipe, levels, step):
    x, y = (csv(table(seed, rows, levels)) for seed, rows in ((0, 150), (1, 12)))
    last = json.loads(cli("monitor", write(x), pipe(y, step)).out.splitlines()[-1])
    expected = cf.Monitor(pd.read_csv(io.StringIO(x))).update(pd.read_csv(io.StringIO(y)))
    assert (last["rows"], last["mmd"]) == (12, pytest.approx(expected.mmd, abs=1e-9))


@given(st.text('01.,;-e" \n\t\ra{}[]:', max_size=60) | st.binary(max_size=40))
def test_any_content_gives_a_result_or_one_error(cli, write, content):
    outcome = cli("mmd --sigma 1 --estimator biased --no-standardize --json", write(content), "data.csv")
    if outcome.status == 0:
        assert np.isfinite(outcome.data["mmd2"])
    else:  # only a library's own error speaks of damage, and text must not cause one
        assert "damaged" not in outcome.error or isinstance(content, bytes)
