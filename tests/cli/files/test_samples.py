"""Which columns and rows of two files are compared."""

import shlex

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from credal_fast._cli.files.vectors import VectorSource
from tests.cli.files.helpers import BODY, CLEAN, VALUES, load

LOSS_COLUMN = {"losses": VectorSource("--loss-column", column="loss")}


def loss_file(name, **options):
    return {"losses": VectorSource("--losses", name, **options)}


def test_names_match_in_any_order_case_and_spacing(write):
    other = "COUNT , GRÖSSE,Price\n" + "".join(f"{c},{b},{a}\n" for a, b, c in VALUES)
    samples, notes = load(write(CLEAN), write(other, "other.csv"))
    assert_array_equal(samples.target.features, VALUES)
    assert notes == ""


def test_names_that_differ_only_in_case_stay_apart(write):
    samples, _ = load(write("x,X\n1,2\n3,5\n"), write("X,x\n2,1\n5,3\n", "other.csv"))
    assert samples.target.features.tolist() == [[1, 2], [3, 5]]


def test_underscores_match_spaces(write):
    samples, _ = load(write("a b,c\n1,2\n3,5\n"), write("c,A_B\n2,1\n5,3\n", "other.csv"))
    assert samples.target.features.tolist() == [[1, 2], [3, 5]]


def test_dropping_one_spelling_spares_the_other(write):
    assert load(write("x,X\n1,2\n3,5\n"), write("X\n2\n5\n", "other.csv"), drop=["x"])[0].names == ["X"]


def test_a_file_without_names_is_matched_by_position_aloud(write):
    samples, notes = load(write(BODY, "bare.csv"), write(CLEAN), drop=["price"])
    assert samples.names == ["Größe", "count"]
    assert_array_equal(samples.source.features, VALUES[:, 1:])
    assert "matched by position" in notes


@pytest.mark.parametrize(
    ("reading", "kept"),
    [
        ({"drop": ["-1"]}, [0, 1]),
        ({"drop": ["PRICE", "2"]}, [1]),
        ({"columns": ["count, price"]}, [0, 2]),
        ({"columns": ["1-2"]}, [1, 2]),
        ({"columns": ["0-2"], "drop": ["größe"]}, [0, 2]),
    ],
)
def test_choosing_columns(write, reading, kept):
    reverse = "count,Größe,price\n" + "".join(f"{c},{b},{a}\n" for a, b, c in VALUES)
    samples, _ = load(write(CLEAN), write(reverse, "other.csv"), **reading)
    assert_array_equal(samples.source.features, VALUES[:, kept])
    assert_array_equal(samples.target.features, VALUES[:, kept])


@pytest.mark.parametrize(
    ("other", "reading", "message"),
    [
        (CLEAN, {"drop": ["cost"]}, "no column 'cost'; data.csv has 'price', 'Größe', 'count'"),
        (CLEAN, {"drop": ["3"]}, "are 0 to 2"),
        (CLEAN, {"columns": [""]}, "no column ''"),
        (CLEAN, {"drop": ["0-2"]}, "no column of data.csv is left"),
        (CLEAN.replace("count", "n"), {}, "only data.csv has 'count', and only other.csv has 'n'"),
        (CLEAN.replace("count", "n"), {"columns": ["count"]}, "only data.csv has 'count'"),
        (CLEAN.replace("count", "price"), {}, "'price' more than once"),
        ("1.5,2\n3,4\n", {}, "data.csv has 3 feature columns and other.csv has 2"),
        (CLEAN.replace("99", "-inf"), {"missing": "drop"}, "'price' is infinite on line 4"),
    ],
)
def test_errors(write, other, reading, message):
    with pytest.raises(ValueError, match=message):
        load(write(CLEAN), write(other, "other.csv"), **reading)


def test_the_drop_that_an_error_shows_works(write):
    name = write('the day,x,"city, land",it\'s\n2024-01-31,1,Bern,a\n2024-02-01,2.5,Graz,b\n')
    with pytest.raises(ValueError, match=r"'the day' in data.csv \(dates .* 'city, land' in data.csv \(text") as error:
        load(name, name)
    (value,) = shlex.split(str(error.value).split("--drop")[1])
    assert load(name, name, drop=[value])[0].source.features.tolist() == [[1], [2.5]]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("", [7, 2, 2, 0] * 3), ("Unnamed: 0", range(12)), ("ID", range(24, 0, -2)), ("instant", range(5, 17))],
)
def test_a_saved_index_is_left_out_aloud(write, name, numbers):
    rows = "".join(f"{number},{line}\n" for number, line in zip(numbers, BODY.splitlines() * 3, strict=True))
    indexed = write(f"{name},price,Größe,count\n{rows}", "indexed.csv")
    for pair in (
        (indexed, write(CLEAN)),
        ("data.csv", indexed),
        (indexed, indexed),
        (indexed, write(BODY, "bare.csv")),
    ):
        samples, notes = load(*pair)
        assert_array_equal(samples.source.features[:4], VALUES)
        assert_array_equal(samples.target.features[:4], VALUES)
        assert "a row index" in notes
    assert load(indexed, indexed, columns=["0,1"])[0].source.features[:, 0].tolist() == list(numbers)


def test_what_may_be_an_index_is_kept_with_a_warning(write):
    numbers = np.random.default_rng(0).permutation(100)[:40]
    name = write("order,x\n" + "".join(f"{number},0.5\n" for number in numbers))
    samples, notes = load(name, name)
    assert samples.names == ["order", "x"]
    assert "--drop order" in notes


def test_a_lone_counter_is_a_feature(write):
    name = write("".join(f"{i}\n" for i in range(20)))
    assert load(name, name)[0].source.features.ravel().tolist() == list(range(20))


class TestMissing:
    @pytest.fixture
    def files(self, write):
        return write("a,b,loss\n1,?,0\n2,10,1\n,20,0\n9,60,0.5\n"), write("a,b\nNA,1\n5,2\n6,3\n", "other.csv")

    def test_counted_by_column(self, files):
        with pytest.raises(
            ValueError, match=r"data.csv .* 'a' has 1, 'b' has 1; in other.csv .* 'a' has 1\. .* line 2"
        ):
            load(*files, LOSS_COLUMN)

    def test_drop_keeps_losses_with_their_rows(self, files):
        (source, target, _), notes = load(*files, LOSS_COLUMN, missing="drop")
        assert source.features.tolist() == [[2, 10], [9, 60]]
        assert source.vectors["losses"].tolist() == [1, 0.5]
        assert target.features.tolist() == [[5, 2], [6, 3]]
        assert "dropped 2 of 4 rows" in notes

    def test_the_median_is_the_sources_in_both(self, files):
        (source, target, _), _ = load(*files, LOSS_COLUMN, missing="median")
        assert source.features.tolist() == [[1, 20], [2, 10], [2, 20], [9, 60]]
        assert target.features.tolist() == [[2, 1], [5, 2], [6, 3]]

    def test_an_unused_column_may_have_gaps(self, write):
        name = write("a,b\n1,?\n2,?\n")
        assert load(name, name, drop=["b"])[0].source.features.tolist() == [[1], [2]]
        for policy, message in (("median", "no value to take a median of; pass --drop b"), ("drop", "fewer than 2")):
            with pytest.raises(ValueError, match=message):
                load(name, name, missing=policy)

    def test_a_loss_is_never_filled_in(self, write):
        name = write("a,loss\n1,0\n2,\n4,1\n")
        with pytest.raises(ValueError, match="lacks 1 value, the first on line 3"):
            load(name, name, LOSS_COLUMN, missing="median")
        assert load(name, name, LOSS_COLUMN, missing="drop")[0].source.features.tolist() == [[1], [4]]

    def test_gaps_in_a_later_chunk_of_a_memory_map(self, write):
        values = np.ones((5000, 300), np.float32)
        values[4999, 7] = np.nan
        np.save("x.npy", values)
        with pytest.raises(ValueError, match=r"'7' has 1\. The first is on row 4999"):
            load("x.npy", "x.npy")
        assert (load("x.npy", "x.npy", missing="median")[0].source.features == 1).all()
        assert np.isnan(np.load("x.npy")[4999, 7])


class TestLosses:
    @pytest.mark.parametrize(
        "target", ["a,b\n1.5,2\n3,5\n", "LOSS,b,a\nx,2,1.5\n?,5,3\n", "1.5,2\n3,5\n", "1.5,9,2\n3,9,5\n"]
    )
    def test_a_loss_column_is_no_feature_whether_the_target_has_it_or_not(self, write, target):
        samples, _ = load(write("a,loss,b\n1.5,0,2\n3,1,5\n"), write(target, "other.csv"), LOSS_COLUMN)
        assert samples.source.features.tolist() == samples.target.features.tolist() == [[1.5, 2], [3, 5]]
        assert samples.source.vectors["losses"].tolist() == [0, 1]

    def test_nor_can_it_be_asked_for(self, write):
        with pytest.raises(ValueError, match="--columns includes 'loss'"):
            load(write("a,loss\n1,0\n3,1\n"), "data.csv", LOSS_COLUMN, columns=["a,loss"])

    def test_a_copy_of_the_loss_file_among_the_features(self, write):
        name = write("a,loss\n1,0\n3,1\n")
        assert load(name, name, loss_file(write("Loss\n0\n1\n", "l.csv")))[0].names == ["a"]
        assert "--drop loss" in load(name, name, loss_file(write("0\n1\n", "l.csv")))[1]

    @pytest.mark.parametrize(
        "content", ["0\n1\n1\n0\n", "error\nFalse\nTrue\nTRUE\nfalse\n", ",0\n0,0\n1,1\n2,1\n3,0\n", "0,1,1,0\n"]
    )
    def test_a_file_of_losses(self, write, content):
        samples, _ = load(write(CLEAN), "data.csv", loss_file(write(content, "l.csv")))
        assert samples.source.vectors["losses"].tolist() == [0, 1, 1, 0]

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("0\n1\n1\n", "has 3 values, but data.csv has 4 rows"),
            ("0\n0\n1\n1\n0\n", "--header yes"),
            (CLEAN, "one col"),
        ],
    )
    def test_a_file_that_does_not_fit(self, write, content, message):
        with pytest.raises(ValueError, match=message):
            load(write(CLEAN), "data.csv", loss_file(write(content, "l.csv")))

    def test_losses_in_another_order(self, write):
        name = write(",a\n5,1.5\n2,2.5\n9,0\n")
        with pytest.raises(ValueError, match="in another order"):
            load(name, name, loss_file(write(",loss\n2,0\n5,1\n9,0\n", "l.csv")))

    def test_draws_of_a_posterior(self, write):
        np.save("draws.npy", np.eye(2, 4))
        name = write(CLEAN.replace("99", "?"))
        samples, _ = load(name, name, loss_file("draws.npy", allow_draws=True), missing="drop")
        assert samples.source.vectors["losses"].tolist() == [[1, 0, 0], [0, 1, 0]]
