"""Text files as people save them give the clean file's numbers, or an error that names the cause."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.cli.files.helpers import BODY, CLEAN, NAMES, VALUES

SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")

SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "sep line": "sep=;\n" + SEMICOLONS,
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal comma": GERMAN,
    "decimal comma with tabs": GERMAN.replace(";", "\t"),
    "quoted decimal comma": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "thousands points": GERMAN.replace("1234", "1.234").replace("1200", "1.200").replace("45000", "45.000"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234").replace("45000", "45\u202f000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "bare point and exponent": CLEAN.replace("0.25", ".25").replace("45000", "4.5E+04"),
    "blank rows": "\n\n" + CLEAN.replace("3\n", "3\n\n  \n") + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "leading separator": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
}
SKIPPED = {
    "title": ("Sales in March\n\n" + CLEAN, "line 1 ('Sales in March')"),
    "padded title": ("Sales,,\n,,\n" + CLEAN, "line 1 ('Sales')"),
    "export details": ("Rows,4\nBy,the shop\n\n" + CLEAN, "line 2 ('By, the shop')"),
    "group names": ("Money,Shape,\n" + CLEAN, "line 1"),
    "units": (CLEAN.replace("count\n", "count\nEUR,cm,pieces\n"), "line 2 ('EUR, cm, pieces')"),
    "total": (CLEAN + "Total,4.625,46210\n", "line 6"),
    "footnote": (CLEAN + "\nFrom the till\n", "line 7"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_numbers_and_no_warning(write, reads, content):
    assert reads(write(content), VALUES) == (NAMES, "")


@pytest.mark.parametrize(("content", "note"), SKIPPED.values(), ids=SKIPPED)
def test_rows_around_the_table_are_skipped_aloud(write, reads, content, note):
    names, notes = reads(write(content), VALUES)
    assert names == NAMES
    assert note in notes


@pytest.mark.parametrize("content", [BODY, "Title\n" + BODY, BODY.encode("utf-8-sig"), GERMAN.split("\n", 1)[1]])
def test_without_a_header_the_first_row_is_kept(write, reads, content):
    assert reads(write(content), VALUES)[0] == ["0", "1", "2"]


@pytest.mark.parametrize("first", ["?,?,?", "NA,,n/a", "?,#DIV/0!,", "nan,nan,nan"])
def test_a_first_row_of_missing_values_is_data(write, reads, first):
    reads(write(f"{first}\n{BODY}"), [np.median(VALUES, axis=0), *VALUES], "--missing", "median")


def test_a_first_row_with_a_text_column_is_data(write, compares):
    rows = [[1.5, 2], [2.5, 7]]
    compares(write("north,1.5,2\nsouth,2.5,7\n"), "data.csv", rows, rows, "--drop", "0")


@pytest.mark.parametrize(
    ("content", "is_numbers"),
    [
        ("oops,1.5,2\n" + BODY, False),
        ("12 kg\n13\n14\n", False),
        ("about 0.5\n0.25\n1\n", False),
        ("0,1,2\n5,3,1\n2,2,2\n", True),
        ("2020,2021\n1.5,2.5\n0.5,1.25\n", True),
        ("400.5,410.5,420.5\n" + "1,2,3\n3,1,2\n" * 5, True),
    ],
)
def test_a_doubtful_first_row_is_for_the_user_to_decide(refusal, reads, content, is_numbers):
    assert re.search(r"line 1 .* --header yes or --header no", refusal(content))
    rows = [line.split(",") for line in content.splitlines()]
    reads("data.csv", rows[1:], "--header", "yes")
    if is_numbers:
        reads("data.csv", rows, "--header", "no")
    else:
        assert "on line 1" in refusal(content, "--header", "no")


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("loss", [False, True])
def test_the_numbered_columns_of_pandas(write, reads, index, loss):
    frame = pd.DataFrame(VALUES).rename(columns={2: "loss"} if loss else {})
    reads(write(frame.to_csv(index=index)), VALUES)


def test_row_names_as_r_writes_them(write, reads):
    assert reads(write('"a" "b"\n"1" 2.5 3\n"2" 4 5\n'), [[2.5, 3], [4, 5]])[0] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "by_point", "by_comma"),
    [
        ("a;b\n1.234;5\n2.500;6\n", [[1.234, 5], [2.5, 6]], [[1234, 5], [2500, 6]]),
        ("a\tb\n1,234\t5\n2,500\t6\n", [[1234, 5], [2500, 6]], [[1.234, 5], [2.5, 6]]),
    ],
)
def test_an_ambiguous_decimal_mark_is_not_guessed(refusal, reads, content, by_point, by_comma):
    assert "line 2, which needs --decimal" in refusal(content)
    reads("data.csv", by_point, "--decimal", ".")
    reads("data.csv", by_comma, "--decimal", ",")


def test_one_column_of_decimal_commas(write, reads, refusal):
    reads(write("loss\n0,5\n1\n0,25\n"), [0.5, 1, 0.25])
    assert "one number or two" in refusal("0,05\n0,25\n")
    reads("data.csv", [0.05, 0.25], "--decimal", ",")
    reads("data.csv", [[0, 5], [0, 25]], "--separator", ",")
    assert "--decimal ," in reads(write("3,5\n2,25\n"), [[3, 5], [2, 25]])[1]


@pytest.mark.parametrize(("flag", "separator"), [("tab", "\t"), ("space", "  "), (":", ":"), ("§", "§")])
def test_a_named_separator(write, reads, flag, separator):
    assert reads(write(CLEAN.replace(",", separator)), VALUES, "--separator", flag)[0] == NAMES


@pytest.mark.parametrize(
    "cell", ["1_000", "10²", "12%", "(17.25)", "17.25-", "$5", "0x10", "1.2.3", "1 2", "2024-01-31"]
)
def test_what_only_resembles_a_number_is_named(refusal, cell):
    assert f"{cell!r} on line 5" in refusal(f"a,b\n1,2\n3,4\n5,6\n{cell},8\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "no rows of data"),
        (CLEAN + "1,2", "line 6 .* has 2 fields, but the other rows have 3"),
        (CLEAN + "1,2,3,4\n" + BODY, "line 6 .* has 4 fields"),
        ("a,b\n1,5,2,5\n3,5,4,25\n", "has 2 names, but the rows below have 4 fields"),
        ("a,b,c\n1,2\n3,4\n", "the header has 3 names"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3 has a quotation mark"),
        (CLEAN + "\0\0\0", "byte 0x00 on line 6"),
        ("a;b\n1.5;2\n2,5;3\n", "does not fit the others"),
        pytest.param("a,b\n" + "1.5,2\n" * 5000 + "\n2.5,oops\n", "'oops' on line 5003", id="far down"),
    ],
)
def test_broken_files(refusal, content, message):
    assert re.search(message, refusal(content))


def test_another_code_page(write, mmd, compares):
    clean, other = write("цена,вес\n1,2\n3,5\n"), write("вес,цена\n2,1\n5,4\n".encode("cp1251"), "other.csv")
    assert "--encoding" in mmd(clean, other).error
    assert compares(clean, other, [[1, 2], [3, 5]], [[1, 2], [4, 5]], "--encoding", "cp1251")[0] == ["цена", "вес"]


def test_totals_among_the_data_or_without_a_label_are_pointed_out(write, reads):
    assert "line 3" in reads(write("kind,x\nmin,1\nsum,2\nmax,3\nsum,4\n"), [1, 2, 3, 4], "--drop", "kind")[1]
    _, notes = reads(write("a,b\n" + "1.5,2\n" * 6 + "9,12\n"), [[1.5, 2]] * 6 + [[9, 12]])
    assert "line 8 is the sum of the rows above" in notes


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    values=arrays(np.float64, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=st.floats(-1e100, 1e100)),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_float_comes_back_to_the_last_bit(cli, write, values, separator, mark, quoting, encoding):
    """A monitor knows a stream again by a hash of its values."""
    values = np.vstack([values, np.full(values.shape[1], 0.5)])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(f"x{i}" for i in range(values.shape[1]))
    writer.writerows([repr(value).replace(".", mark) for value in row] for row in values.tolist())
    np.save("reference.npy", np.random.default_rng(0).normal(size=(60, values.shape[1])))
    np.save("values.npy", values)
    Path("state").unlink(missing_ok=True)
    command = "monitor --state state --sigma 1 reference.npy"
    assert cli(command, "values.npy").data["batch_rows"] == len(values)
    assert cli(command, write(text.getvalue().encode(encoding))).data["batch_rows"] == 0
