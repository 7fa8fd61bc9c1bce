"""Text files as people save them give the clean file's numbers, or an error that names the cause."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.io.helpers import BODY, CLEAN, NAMES, VALUES, read, reads, refusal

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
    "negative in brackets": CLEAN.replace("-17.25", "(17.25)"),
    "trailing minus": GERMAN.replace("-17,25", "17,25-"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "bare point and exponent": CLEAN.replace("0.25", ".25").replace("45000", "4.5E+04"),
    "comment": CLEAN.replace("3\n", "3\n# checked\n"),
    "blank rows": "\n\n" + CLEAN.replace("3\n", "3\n\n  \n") + "\n\n",
    "uneven trailing separators": CLEAN.replace("3\n", "3,,\n"),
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
    "no units": (CLEAN.replace("count\n", "count\n-,-,-\n"), "line 2"),
    "units": (CLEAN.replace("count\n", "count\nEUR,cm,pieces\n"), "line 2 ('EUR, cm, pieces')"),
    "empty rows": (CLEAN.replace("3\n", "3\n,,\n") + ",,\n,\n", "empty cells were skipped: 4, 7, 8"),
    "repeated header": (CLEAN.replace("3\n", "3\nprice,Größe,count\n"), "repeat the header"),
    "total": (CLEAN + "Total,4.625,46210\n", "line 6"),
    "footnote": (CLEAN + "\nFrom the till\n", "line 7"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_numbers_and_no_warning(content):
    assert reads(content, VALUES) == (NAMES, "")


@pytest.mark.parametrize(("content", "note"), SKIPPED.values(), ids=SKIPPED)
def test_rows_around_the_table_are_skipped_aloud(content, note):
    names, notes = reads(content, VALUES)
    assert names == NAMES
    assert note in notes


def test_the_frame_is_the_one_that_pandas_gives():
    content = ",n,x,flag,word,day,gaps\n3,1,0.1,True,a b,2024-01-31,\n"
    content += '1,-2,1e-7,false,"c,\n""d",2024-02-01,2\n2,3,2,true,NA,,3\n'
    ours, theirs = (
        frame.fillna({"word": "gap", "day": "gap"}) for frame in (read(content)[0], pd.read_csv(io.StringIO(content)))
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_lines_are_counted_as_an_editor_does():
    frame, _ = read('Title\r\n\r\nx,word\r\n1,"a\r\nb"\r\n\r\n2,5" pipe\r\n3,c', lines=True)
    assert frame.to_dict("index") == {
        4: {"x": 1, "word": "a\nb"},
        7: {"x": 2, "word": '5" pipe'},
        8: {"x": 3, "word": "c"},
    }


def test_a_stray_word_leaves_text_with_plain_numbers():
    frame, _ = read("a;b\n1.234,5;1\nOops;2\n?;3\n2,5;4\n")
    assert frame["a"].fillna("gap").tolist() == ["1234.5", "Oops", "gap", "2.5"]


@pytest.mark.parametrize("cell", ["1_000", "10²", "12%", "$5", "0x10", "1.2.3", "1 2", "2024-01-31"])
def test_what_only_resembles_a_number_stays_text(cell):
    assert read(f"a,b\n1,2\n3,4\n5,6\n{cell},8\n")[0]["a"].tolist() == ["1", "3", "5", cell]


def test_a_cell_far_down_decides_the_columns_type():
    frame, _ = read("a,b,c\n" + "1,2,3\n" * 5000 + '2.5,oops,"1,234.5"\n')
    assert frame.iloc[-1].tolist() == [2.5, "oops", 1234.5]


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"quoting": csv.QUOTE_ALL}])
@pytest.mark.parametrize(
    "line",
    [
        "",
        "\n",
        ",,,\n",
        "NA,NA,NA,NA\n",
        "n,x,flag,word\n",
        '1,2,True,"a\nb"\n',
        '1,2,1, "a"\n',
        "oops,?,,w\n",
        "1,2\n",
    ],
)
def test_the_short_cut_for_large_files_changes_nothing(monkeypatch, options, line):
    rng = np.random.default_rng(0)
    columns = {"n": np.arange(200), "x": rng.normal(size=200).round(3), "flag": rng.random(200) < 0.5, "word": "a"}
    lines = pd.DataFrame(columns).to_csv(index=False, **options).splitlines(keepends=True)
    content = "".join([*lines[:150], line.replace(",", options.get("sep", ",")), *lines[150:]])

    def outcome():
        try:
            frame, notes = read(content, lines=True)
        except ValueError as error:
            return str(error)
        return frame.to_csv(), notes

    careful = outcome()
    monkeypatch.setattr("credal_fast._io.delimited._MANY_ROWS", 100)
    assert outcome() == careful


def test_a_file_that_is_parsed_on_threads_keeps_its_order_and_names_a_bad_line():
    rows = [f"{row},{'x' * 80}" for row in range(110_000)]
    assert (read("\n".join(["a,b", *rows]))[0]["a"] == np.arange(len(rows))).all()
    rows[100_000] += ",1"
    assert "line 100002" in refusal("\n".join(["a,b", *rows]))


def test_codes_stay_text_if_asked_or_if_a_like_table_has_text():
    content = "Code,x\n007,1.50\nNA,2\n"
    for options in ({"text": ["code"]}, {"text": [0]}, {"like": pd.DataFrame({"code": ["a"], "x": [1.0]})}):
        assert read(content, **options)[0].fillna("gap").to_numpy().tolist() == [["007", 1.5], ["gap", 2]]
    assert read(content, text=True)[0].to_numpy().tolist() == [["007", "1.50"], ["NA", "2"]]


def test_empty_rows_are_kept_if_asked_and_in_a_single_column():
    reads("a,b\n1,2\n,\n\n3,4\n", [[1, 2], [np.nan, np.nan], [3, 4]], keep_empty_rows=True)
    reads('a\n1\n""\n\n3\n', [1, np.nan, 3])


@pytest.mark.parametrize("content", [BODY, "Title\n" + BODY, BODY.encode("utf-8-sig"), GERMAN.split("\n", 1)[1]])
def test_without_a_header_the_first_row_is_kept(content):
    assert reads(content, VALUES)[0] == [0, 1, 2]


@pytest.mark.parametrize("first", ["?,?,?", "NA,,n/a", "?,#DIV/0!,", "nan,nan,nan"])
def test_a_first_row_of_missing_values_is_data(first):
    reads(f"{first}\n{BODY}", [[np.nan] * 3, *VALUES])


def test_a_first_row_with_a_text_column_is_data():
    assert read("north,1.5,2\nsouth,2.5,7\n")[0][0].tolist() == ["north", "south"]


@pytest.mark.parametrize(
    "content",
    [
        "oops,1.5,2\n" + BODY,
        "12 kg\n13\n14\n",
        "about 0.5\n0.25\n1\n",
        "0,1,2\n5,3,1\n2,2,2\n",
        "2020,2021\n1.5,2.5\n0.5,1.25\n",
        "400.5,410.5,420.5\n" + "1,2,3\n3,1,2\n" * 5,
        "red,big\nblue,big\nred,small\n",
    ],
)
def test_a_doubtful_first_row_is_for_the_user_to_decide(content):
    assert re.search(r"line 1 .* header=True or header=False", refusal(content))
    rows = content.count("\n")
    assert [len(read(content, header=header)[0]) for header in (True, False)] == [rows - 1, rows]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("loss", [False, True])
def test_the_numbered_columns_of_pandas(index, loss):
    frame = pd.DataFrame(VALUES).rename(columns={2: "loss"} if loss else {})
    reads(frame.to_csv(index=index), frame.reset_index(drop=not index))


def test_row_names_as_r_writes_them():
    assert reads('"a" "b"\n"1" 2.5 3\n"2" 4 5\n', [[1, 2.5, 3], [2, 4, 5]])[0] == ["Unnamed: 0", "a", "b"]


@pytest.mark.parametrize(
    ("content", "by_point", "by_comma"),
    [
        ("a;b\n1.234;5\n2.500;6\n", [[1.234, 5], [2.5, 6]], [[1234, 5], [2500, 6]]),
        ("a\tb\n1,234\t5\n2,500\t6\n", [[1234, 5], [2500, 6]], [[1.234, 5], [2.5, 6]]),
    ],
)
def test_an_ambiguous_decimal_mark_is_not_guessed(content, by_point, by_comma):
    assert "line 2, which needs decimal=" in refusal(content)
    reads(content, by_point, decimal=".")
    reads(content, by_comma, decimal=",")
    reads(content.replace("5\n", "5,5\n"), [[by_comma[0][0], 5.5], by_comma[1]])


def test_one_column_of_decimal_commas():
    reads("loss\n0,5\n1\n0,25\n", [0.5, 1, 0.25])
    assert "one number or two" in refusal("0,05\n0,25\n")
    reads("0,05\n0,25\n", [0.05, 0.25], decimal=",")
    reads("0,05\n0,25\n", [[0, 5], [0, 25]], separator=",")
    assert "decimal=" in reads("3,5\n2,25\n", [[3, 5], [2, 25]])[1]


@pytest.mark.parametrize("separator", ["\t", " ", ":"])
def test_a_named_separator(separator):
    assert reads(CLEAN.replace(",", separator), VALUES, separator=separator)[0] == NAMES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "no rows of data"),
        (CLEAN + "1,2", "line 6 .* has 2 fields, but the other rows have 3"),
        (CLEAN + "1,2,3,4\n" + BODY, "line 6 .* has 4 fields"),
        ("a,b\n1,5,2,5\n3,5,4,25\n", "a name for each of the 4 fields"),
        ("a,b,c\n1,2\n3,4\n", "a name for each of the 2 fields"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3 has a quotation mark"),
        ('a,b\n1,x\n3,"y\n5,z\n7,"w\n', "line 3 has a quotation mark"),
        (CLEAN + "\0\0\0", "byte 0x00 on line 6"),
        ("a;b\n1.5;2\n2,5;3\n3,5;4\n", "'1.5' on line 2, which does not fit"),
    ],
    ids=range(11),
)
def test_broken_files(content, message):
    assert re.search(message, refusal(content))


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("Москва Казань", "cp1251"), ("東京 京都", "cp932"), ("北京 上海", "gbk"), ("서울 부산", "cp949")],
)
@pytest.mark.parametrize("numbers", [1, 20])
def test_another_script_needs_its_encoding(words, encoding, numbers):
    content = "".join(f"{'0.125,' * numbers}{word}\n" for word in words.split() * 20).encode(encoding)
    assert "encoding" in refusal(content)
    assert read(content, encoding=encoding)[0][numbers][:2].tolist() == words.split()


@pytest.mark.parametrize("words", ["é à", "Zürich Genève", "€5 ±2°C", "Hämäläinen Pääkkönen", "ação criação"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("rows", [1, 300])
def test_western_text_needs_none(words, encoding, rows):
    content = "x;word\n" + "".join(f"1;{word}\n" for word in words.split() * rows)
    assert read(content.encode(encoding))[0]["word"][:2].tolist() == words.split()


def test_a_named_encoding_is_strict():
    assert "does not fit encoding" in refusal(CLEAN.encode() + b"1,2,\xfc\n", encoding="utf-8")
    assert "encoding" in refusal(CLEAN, encoding="rot13")


@pytest.mark.parametrize(
    ("rows", "is_kept"),
    [
        ("1.5,-2\n" * 6 + "9,-12\n", False),
        ("1.5,x\n" * 6 + "9,\n", False),
        ("1.5,x\n" * 6 + "9,x\n", True),
        ("1,1\n" + "0,0\n" * 5 + "1,1\n", True),
    ],
)
def test_a_total_without_a_label_is_skipped_unless_it_may_be_chance(rows, is_kept):
    frame, notes = read("a,b\n" + rows)
    assert "line 8 is the sum of the rows above" in notes
    assert (len(frame), len(read("a,b\n" + rows, keep_total=True)[0])) == (6 + is_kept, 7)


@pytest.mark.parametrize("decimals", [2, 12])
def test_a_closing_row_of_means_is_skipped(decimals):
    rows = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (40, 3)).round(1), columns=NAMES)
    frame, notes = read(pd.concat([rows, rows.mean().round(decimals).to_frame().T]).to_csv(index=False))
    assert (len(frame), "line 42 is the mean of the rows above; skipped it" in notes) == (40, True)


@pytest.mark.parametrize("closing", [["sum"], ["mean"], ["sum", "mean"], ["mean", "sum"]])
def test_closing_rows_as_a_spreadsheet_shows_them(closing):
    spreads = [9, 9, 0.02, 0.02, 0.02]
    rows = pd.DataFrame(np.random.default_rng(0).normal(50, spreads, (60, 5)).round(2), columns=list("abcde"))
    shown = pd.DataFrame({"sum": rows.sum().round(), "mean": rows.mean().round(2)})[closing].T
    frame, notes = read(pd.concat([rows, shown]).to_csv(index=False))
    assert (len(frame), f"line 62 is the {closing[0]}" in notes) == (60, True)


def test_a_usual_value_is_no_mean():
    reads("a,b,c\n" + "1,0.5,7\n2,0.5,7\n3,0.5,7\n" * 3 + "2,0.5,7\n", [[a, 0.5, 7] for a in [1, 2, 3] * 3 + [2]])
    places = np.random.default_rng(0).normal([48.137, 11.575], 0.002, (30, 2)).round(6)
    reads(pd.DataFrame(places, columns=["north", "east"]).to_csv(index=False), places)


@pytest.mark.parametrize("ends", [("\r\n", "\r\n"), ("\r\n", "\r"), ("\r\r\n", "\n"), ("\r", "\r\r\n")])
def test_line_ends_may_be_mixed(ends):
    frame, _ = read("a,b{0}1,2{1}3,4{0}5,6{1}".format(*ends), lines=True)
    assert frame.reset_index().to_numpy().tolist() == [[2, 1, 2], [3, 3, 4], [4, 5, 6]]


def test_a_last_row_is_no_footer_if_its_word_is_a_value():
    assert read("kind,x\nmin,1\nsum,2\nmax,3\nsum,4\n")[0]["x"].tolist() == [1, 2, 3, 4]
    like = pd.DataFrame({"kind": ["good", "average"], "x": [1, 2]})
    assert read("kind,x\ngood,1\naverage,2\n", like=like)[0]["x"].tolist() == [1, 2]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    values=arrays(np.float64, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=st.floats(-1e100, 1e100)),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_float_comes_back_to_the_last_bit(values, separator, mark, quoting, encoding):
    """A monitor knows a stream again by a hash of its values."""
    values = np.vstack([values, np.full(values.shape[1], 0.5)])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(f"x{i}" for i in range(values.shape[1]))
    writer.writerows([repr(value).replace(".", mark) for value in row] for row in values.tolist())
    reads(text.getvalue().encode(encoding), values)


CELLS = st.text('ab1,;" \né', max_size=5).map("w{}w".format)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, st.integers(0, 99), CELLS), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_text_comes_back_as_it_was_written(rows, separator):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"])
    assert read(frame.to_csv(index=False, sep=separator))[0].to_numpy().tolist() == list(map(list, rows))


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.text('01.,;-e" \n\t\ra{}[]:#', max_size=60))
def test_any_text_gives_a_table_or_a_readers_own_error(content):
    try:
        outcome = str(read(content)[0].shape)
    except ValueError as error:
        outcome = str(error)
    assert "damaged" not in outcome  # only a library's error speaks of damage
