"""Which columns and rows of two files are compared."""

import re
import shlex

import numpy as np
import pytest

import credal_fast as cf
from tests.cli.files.helpers import BODY, CLEAN, VALUES

SMALL = [[1, 2], [3, 5]]
REVERSED = "count,Größe,price\n" + "".join(f"{c},{b},{a}\n" for a, b, c in VALUES + 9)


def test_names_match_in_any_order_case_and_spacing(write, compares):
    other = write(REVERSED.replace("count,Größe,price", "COUNT , GRÖSSE,Price"), "other.csv")
    assert "other.csv" not in compares(write(CLEAN), other, VALUES, VALUES + 9)[1]


@pytest.mark.parametrize(("own", "other"), [("x,X", "X,x"), ("a b,c", "c,A_B")])
def test_exact_names_come_first_and_underscores_match_spaces(write, compares, own, other):
    compares(write(f"{own}\n1,2\n3,5\n"), write(f"{other}\n2,1\n5,3\n", "other.csv"), SMALL, SMALL)


def test_dropping_one_spelling_spares_the_other(write, compares):
    files = write("x,X\n1,2\n3,5\n"), write("X\n2\n6\n", "other.csv")
    assert compares(*files, [2, 5], [2, 6], "--drop", "x")[0] == ["X"]


def test_a_file_without_names_is_matched_by_position_aloud(write, compares):
    names, notes = compares(write(BODY, "bare.csv"), write(CLEAN), VALUES[:, 1:], VALUES[:, 1:], "--drop", "price")
    assert names == ["Größe", "count"]
    assert "matched by position" in notes


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--drop -1", [0, 1]),
        ("--drop PRICE --drop 2", [1]),
        ("--columns 'count, price'", [0, 2]),
        ("--columns 1-2", [1, 2]),
        ("--columns 0-2 --drop größe", [0, 2]),
    ],
)
def test_choosing_columns(write, compares, flags, kept):
    compares(write(CLEAN), write(REVERSED, "other.csv"), VALUES[:, kept], VALUES[:, kept] + 9, *shlex.split(flags))


@pytest.mark.parametrize(
    ("other", "flags", "message"),
    [
        (CLEAN, "--drop cost", "no column 'cost'; data.csv has 'price', 'Größe', 'count'"),
        (CLEAN, "--drop 3", "are 0 to 2"),
        (CLEAN, "--columns ''", "no column ''"),
        (CLEAN, "--drop 0-2", "no column of data.csv is left"),
        (CLEAN.replace("count", "n"), "", "only data.csv has 'count', and only other.csv has 'n'"),
        (CLEAN.replace("count", "n"), "--columns count", "only data.csv has 'count'"),
        (CLEAN.replace("count", "price"), "", "'price' more than once"),
        ("1.5,2\n3,4\n", "", "data.csv has 3 feature columns and other.csv has 2"),
        (CLEAN.replace("99", "-inf"), "--missing drop", "'price' is infinite on line 4"),
    ],
)
def test_errors(write, mmd, other, flags, message):
    assert message in mmd(write(CLEAN), write(other, "other.csv"), *shlex.split(flags)).error


def test_the_drop_that_an_error_shows_works(refusal, compares):
    error = refusal('the size,x,"city, land",it\'s\n1,1,2,3\n4,2.5,5,6\n7,2,8,9\nbig,4,Bern,a\n')
    value = shlex.split(error.rsplit("--drop", 1)[1])[0]
    compares("data.csv", "data.csv", [1, 2.5, 2, 4], [1, 2.5, 2, 4], "--drop", value)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("", [7, 2, 2, 0] * 3), ("Unnamed: 0", range(12)), ("ID", range(24, 0, -2)), ("instant", range(5, 17))],
)
def test_a_saved_index_is_left_out_aloud(write, compares, name, numbers):
    rows = "".join(f"{number},{line}\n" for number, line in zip(numbers, BODY.splitlines() * 3, strict=True))
    indexed, thrice = write(f"{name},price,Größe,count\n{rows}", "indexed.csv"), np.tile(VALUES, (3, 1))
    for case in (
        (indexed, write(CLEAN), thrice, VALUES),
        ("data.csv", indexed, VALUES, thrice),
        (indexed, indexed, thrice, thrice),
        (indexed, write(BODY, "bare.csv"), thrice, VALUES),
    ):
        assert "a row index" in compares(*case)[1]
    kept = np.column_stack([numbers, thrice[:, 0]])
    assert compares(indexed, indexed, kept, kept, "--columns", "0,1")[0] == [name or "0", "price"]


def test_what_may_be_an_index_is_kept_with_a_warning(write, mmd):
    numbers = np.random.default_rng(0).permutation(100)[:40]
    data = mmd(write("order,x\n" + "".join(f"{number},0.5\n" for number in numbers)), "data.csv").data
    assert data["columns"] == ["order", "x"]
    assert any("order" in note and "identif" in note for note in data["warnings"])


def test_a_lone_counter_is_a_feature(write, reads):
    reads(write("".join(f"{i}\n" for i in range(20))), range(20))


@pytest.fixture
def certifies(cli):
    """Asserts that `certify` reads these rows and losses. Returns its JSON."""

    def certifies(line, x, y, losses):
        data = cli(f"certify {line} --sigma 9 --rkhs-norm 0.1 --delta 0.9 --json").data
        expected = cf.certify(
            x, y, losses, kernel=cf.Gaussian(9), rkhs_norm=0.1, delta=0.9, standardize=False
        ).to_dict()
        numbers = {key: value for key, value in expected.items() if isinstance(value, float)}
        assert {"source_risk", "mmd"} <= set(numbers), expected
        assert {key: data[key] for key in numbers} == pytest.approx(numbers)
        return data

    return certifies


class TestMissing:
    @pytest.fixture
    def files(self, write):
        return write("a,b,loss\n1,?,0\n2,10,1\n,20,0\n9,60,0.5\n"), write("a,b\nNA,1\n5,2\n6,3\n", "other.csv")

    def test_counted_by_column(self, mmd, files):
        error = mmd(*files, "--drop", "loss").error
        assert re.search(r"data.csv .* 'a' has 1, 'b' has 1; in other.csv .* 'a' has 1\. .* line 2", error)

    def test_drop_keeps_losses_with_their_rows(self, certifies, files):
        line = "data.csv other.csv --loss-column loss --missing drop"
        data = certifies(line, [[2, 10], [9, 60]], [[5, 2], [6, 3]], [1, 0.5])
        assert "dropped 2 of 4 rows" in str(data["warnings"])

    def test_the_median_is_the_sources_in_both(self, compares, files):
        x, y = [[1, 20], [2, 10], [2, 20], [9, 60]], [[2, 1], [5, 2], [6, 3]]
        compares(*files, x, y, "--missing", "median", "--drop", "loss")

    def test_an_unused_column_may_have_gaps(self, refusal, reads):
        assert "no value to take a median of; pass --drop b" in refusal("a,b\n1,?\n2,?\n", "--missing", "median")
        assert "fewer than 2" in refusal("a,b\n1,?\n2,?\n", "--missing", "drop")
        reads("data.csv", [1, 2], "--drop", "b")

    def test_a_loss_is_never_filled_in(self, cli, write, certifies):
        write("a,loss\n1,0\n2,\n4,1\n")
        line = "data.csv data.csv --loss-column loss --missing"
        assert "lacks 1 value, the first on line 3" in cli(f"certify {line} median").error
        certifies(f"{line} drop", [1, 4], [1, 2, 4], [0, 1])

    def test_gaps_in_a_later_chunk_of_a_memory_map(self, cli):
        values = np.ones((5000, 300), np.float32)
        values[4999, 7] = np.nan
        np.save("x.npy", values)
        line = "mmd x.npy x.npy --estimator linear --sigma 0.01 --json"
        assert "'7' has 1. The first is on row 4999" in cli(line).error
        assert cli(line, "--missing", "median").data["mmd2"] == 0
        assert np.isnan(np.load("x.npy")[4999, 7])


class TestLosses:
    @pytest.mark.parametrize(
        "target", ["a,b\n1.5,2\n3,6\n", "LOSS,b,a\nx,2,1.5\n?,6,3\n", "1.5,2\n3,6\n", "1.5,9,2\n3,9,6\n"]
    )
    def test_a_loss_column_is_no_feature_whether_the_target_has_it_or_not(self, write, certifies, target):
        write("a,loss,b\n1.5,0,2\n3,1,5\n"), write(target, "other.csv")
        certifies("data.csv other.csv --loss-column loss", [[1.5, 2], [3, 5]], [[1.5, 2], [3, 6]], [0, 1])

    def test_nor_can_it_be_asked_for(self, cli, write):
        write("a,loss\n1,0\n3,1\n")
        assert "--columns includes 'loss'" in cli("certify data.csv data.csv --loss-column loss --columns a,loss").error

    def test_a_copy_of_the_loss_file_among_the_features(self, write, certifies):
        write("a,loss\n1,0\n3,1\n"), write("Loss\n0\n1\n", "named.csv"), write("0\n1\n", "bare.csv")
        assert certifies("data.csv data.csv --losses named.csv", [1, 3], [1, 3], [0, 1])["columns"] == ["a"]
        rows = [[1, 0], [3, 1]]
        assert "--drop loss" in str(certifies("data.csv data.csv --losses bare.csv", rows, rows, [0, 1])["warnings"])

    @pytest.mark.parametrize(
        "content", ["0\n1\n1\n0\n", "error\nFalse\nTrue\nTRUE\nfalse\n", ",0\n0,0\n1,1\n2,1\n3,0\n", "0,1,1,0\n"]
    )
    def test_a_file_of_losses(self, write, certifies, content):
        write(CLEAN), write(content, "l.csv")
        certifies("data.csv data.csv --losses l.csv", VALUES, VALUES, [0, 1, 1, 0])

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("0\n1\n1\n", "has 3 values, but data.csv has 4 rows"),
            ("1\n0\n1\n1\n0\n", "--header yes"),
            (CLEAN, "one col"),
        ],
    )
    def test_a_file_that_does_not_fit(self, cli, write, content, message):
        assert message in cli("certify", write(CLEAN), "data.csv", "--losses", write(content, "l.csv")).error

    def test_losses_in_another_order(self, cli, write):
        write(",a\n5,1.5\n2,2.5\n9,0\n"), write(",loss\n2,0\n5,1\n9,0\n", "l.csv")
        assert "in another order" in cli("certify data.csv data.csv --losses l.csv").error

    def test_draws_of_a_posterior(self, cli, write):
        write(CLEAN.replace("99", "?")), write(CLEAN.replace("99,2.75,45000\n", ""), "whole.csv")
        np.save("draws.npy", [[1, 0, 1, 0], [0, 0.5, 1, 0]]), np.save("kept.npy", [[1, 0, 0], [0, 0.5, 0]])
        flags = "--kl 1 --sigma 9 --rkhs-norm 0.1 --json"
        found = cli(f"certify data.csv whole.csv --losses draws.npy --missing drop {flags}").data
        assert found["source_risk"] == cli(f"certify whole.csv whole.csv --losses kept.npy {flags}").data["source_risk"]
