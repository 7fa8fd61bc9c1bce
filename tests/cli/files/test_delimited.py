"""Text files as people save them give the clean file's numbers, or an error that names the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from credal_fast._cli.files import delimited
from tests.cli.files.helpers import BODY, CLEAN, NAMES, VALUES, load, matrix, read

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
    "blank rows": "\n\n" + CLEAN.replace("3\n", "3\n\n  \n,,\n") + "\n,,\n",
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
def test_same_numbers_and_no_warning(write, content):
    table, notes = read(write(content))
    assert (table.names, notes) == (NAMES, "")
    assert_array_equal(matrix(table), VALUES)


@pytest.mark.parametrize(("content", "note"), SKIPPED.values(), ids=SKIPPED)
def test_rows_around_the_table_are_skipped_aloud(write, content, note):
    table, notes = read(write(content))
    assert table.names == NAMES
    assert note in notes
    assert_array_equal(matrix(table), VALUES)


@pytest.mark.parametrize("content", [BODY, "Title\n" + BODY, BODY.encode("utf-8-sig"), GERMAN.split("\n", 1)[1]])
def test_without_a_header_the_first_row_is_kept(write, content):
    table, _ = read(write(content))
    assert table.names is None
    assert_array_equal(matrix(table), VALUES)


@pytest.mark.parametrize("first", ["?,?,?", "NA,,n/a", "?,#DIV/0!,", "nan,nan,nan"])
def test_a_first_row_of_missing_values_is_data(write, first):
    table, _ = read(write(f"{first}\n{BODY}"))
    assert table.names is None
    assert_array_equal(matrix(table), np.vstack([[np.nan] * 3, VALUES]))


def test_a_first_row_with_a_text_column_is_data(write):
    table, _ = read(write("north,1.5,2\nsouth,2.5,7\n"))
    assert (table.names, table.rows, list(table.faults)) == (None, 2, [0])


@pytest.mark.parametrize(
    "content",
    [
        "oops,1.5,2\n" + BODY,
        "12 kg\n13\n14\n",
        "about 0.5\n0.25\n1\n",
        "0,1,2\n5,3,1\n2,2,2\n",
        "2020,2021\n1.5,2.5\n0.5,1.25\n",
        "400.5,410.5,420.5\n" + "1,2,3\n3,1,2\n" * 5,
    ],
)
def test_a_doubtful_first_row_is_for_the_user_to_decide(write, content):
    with pytest.raises(ValueError, match=r"line 1 .* --header yes or --header no"):
        read(write(content))
    lines = content.count("\n")
    assert read("data.csv", header=True)[0].rows == lines - 1
    assert read("data.csv", header=False)[0].rows == lines


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("loss", [False, True])
def test_the_numbered_columns_of_pandas(write, index, loss):
    import pandas as pd

    frame = pd.DataFrame(VALUES).rename(columns={2: "loss"} if loss else {})
    samples, _ = load(write(frame.to_csv(index=index)), "data.csv")
    assert_array_equal(samples.source.features, VALUES)


def test_row_names_as_r_writes_them(write):
    samples, _ = load(write('"a" "b"\n"1" 2.5 3\n"2" 4 5\n'), "data.csv")
    assert (samples.names, samples.source.features.tolist()) == (["a", "b"], [[2.5, 3], [4, 5]])


@pytest.mark.parametrize(
    ("content", "by_point", "by_comma"),
    [
        ("a;b\n1.234;5\n2.500;6\n", [1.234, 2.5], [1234, 2500]),
        ("a\tb\n1,234\t5\n2,500\t6\n", [1234, 2500], [1.234, 2.5]),
    ],
)
def test_an_ambiguous_decimal_mark_is_not_guessed(write, content, by_point, by_comma):
    with pytest.raises(ValueError, match=r"line 2, which needs --decimal"):
        load(write(content), "data.csv")
    assert read("data.csv", decimal=".")[0].column(0).tolist() == by_point
    assert read("data.csv", decimal=",")[0].column(0).tolist() == by_comma


def test_one_column_of_decimal_commas(write):
    assert read(write("loss\n0,5\n1\n0,25\n"))[0].column(0).tolist() == [0.5, 1, 0.25]
    with pytest.raises(ValueError, match="one number or two"):
        read(write("0,05\n0,25\n"))
    assert read("data.csv", decimal=",")[0].column(0).tolist() == [0.05, 0.25]
    assert matrix(read("data.csv", separator=",")[0]).tolist() == [[0, 5], [0, 25]]
    assert "--decimal ," in read(write("3,5\n2,25\n"))[1]


@pytest.mark.parametrize(
    "cell", ["1_000", "10²", "12%", "(17.25)", "17.25-", "$5", "0x10", "1.2.3", "1 2", "2024-01-31"]
)
def test_what_only_resembles_a_number_is_named(write, cell):
    table, _ = read(write(f"a,b\n1,2\n3,4\n5,6\n{cell},8\n"))
    assert f"{cell!r} on line 5" in table.faults[0]


def test_both_decimal_marks_in_one_column(write):
    assert "does not fit the others" in read(write("a;b\n1.5;2\n2,5;3\n"))[0].faults[0]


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
    ],
)
def test_broken_files(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


def test_another_code_page(write):
    clean, other = write("цена,вес\n1,2\n3,5\n"), write("вес,цена\n2,1\n5,3\n".encode("cp1251"), "other.csv")
    with pytest.raises(ValueError, match="--encoding"):
        load(clean, other)
    assert read(other, encoding="cp1251")[0].names == ("вес", "цена")


def test_totals_among_the_data_or_without_a_label_are_pointed_out(write):
    table, notes = read(write("kind,x\nmin,1\nmean,2\nmax,3\nmean,4\n"))
    assert (table.rows, "line 3" in notes) == (4, True)
    table, notes = read(write("a,b\n" + "1.5,2\n" * 6 + "9,12\n"))
    assert "line 8 is the sum of the rows above" in notes


def test_faults_far_below_the_first_rows(write):
    table, _ = read(write("a,b\n" + "1.5,2\n" * 5000 + "\n2.5,oops\n"))
    assert table.faults == {1: "text, 'oops' on line 5003"}
    assert table.column(0).sum() == 7502.5


def test_plain_numbers_skip_the_cell_by_cell_reader(write, monkeypatch):
    monkeypatch.delattr(delimited, "table_from_layout")
    assert read(write(CLEAN))[0].place(3) == "line 5"


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    values=arrays(
        np.float64, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=st.floats(allow_infinity=False)
    ),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_float_comes_back_to_the_last_bit(write, values, separator, mark, quoting, encoding):
    values = np.vstack([values, np.full(values.shape[1], 0.5)])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(f"x{i}" for i in range(values.shape[1]))
    writer.writerows([repr(value).replace(".", mark) for value in row] for row in values.tolist())
    assert_array_equal(matrix(read(write(text.getvalue().encode(encoding)))[0]), values)
