"""Which columns and rows of two files are compared."""

import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from credal_fast._tables import encoding
from tests.io.helpers import BODY, CLEAN, VALUES, as_bytes, piped, saved, workbook
from tests.io.test_pipes import FORMS, LEVELS, table
from tests.memory import with_peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")

SIGMA = 50
SMALL = [[1, 2], [3, 5]]
REVERSED = "count,Größe,price\n" + "".join(f"{c},{b},{a}\n" for a, b, c in VALUES + 9)


def write(content, name="data.csv"):
    Path(name).write_bytes(as_bytes(content))
    return name


@pytest.fixture
def pipe(monkeypatch):
    def pipe(content, step=10**6):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped(content, step)))
        return "-"

    return pipe


@pytest.fixture
def mmd(cli):
    return lambda *words: cli(f"mmd --json --estimator biased --no-standardize --sigma {SIGMA}", *words)


@pytest.fixture
def compares(mmd):
    """Asserts, by a direct sum, that two files are read as these arrays. Returns the columns and the warnings."""

    def mean(a, b):
        return np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / (2 * SIGMA**2)).mean()

    def compares(source, target, x, y, *flags):
        outcome, (x, y) = mmd(source, target, *flags), (np.array(v, float).reshape(len(v), -1) for v in (x, y))
        assert outcome.status == 0, outcome.err
        assert outcome.data["mmd2"] == pytest.approx(mean(x, x) + mean(y, y) - 2 * mean(x, y), abs=1e-11)
        return outcome.data["columns"], "\n".join(outcome.data["warnings"])

    return compares


@pytest.mark.parametrize(
    "form",
    [
        *FORMS.values(),
        lambda frame: frame[["pay", "job", "age"]].rename(columns=str.upper).to_csv(sep="\t").encode("utf-16"),
        lambda frame: workbook(data=[["Staff"], [], list(frame.columns), *frame.to_numpy().tolist()]),
        lambda frame: saved(frame.astype({"job": "category"}).set_axis(pd.Index(frame.pay * 3, name="k")).to_parquet),
    ],
    ids=[*FORMS, "reordered", "xlsx", "parquet"],
)
def test_the_command_gives_what_python_does(cli, form):
    x, y = (table(seed, 160).assign(id=np.arange(160) + 160 * seed, day="2024-01-31") for seed in (0, 1))
    x.to_csv("x.csv", index=False)
    data, expected = cli("test --json x.csv", write(form(table(1, 160)))).data, cf.mmd_test(x, y, seed=0)
    assert (data["statistic"], data["pvalue"]) == pytest.approx((expected.statistic, expected.pvalue), abs=1e-12)
    assert data["columns"] == ["job", "age", "pay"]


def test_codes_are_categories_when_asked(cli):
    x, y = (
        table(seed, 160).assign(job=lambda f: f.job.map(lambda job: "0" * LEVELS.index(job) + "7")) for seed in (0, 1)
    )
    expected = cf.mmd_test(*(frame.astype({"job": "category"}) for frame in (x, y)), seed=0).statistic
    for name in ("JOB", "0"):
        data = cli(f"test --json --categorical {name}", write(x.to_csv(index=False), "x.csv"), write(y.to_csv())).data
        assert data["statistic"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("missing", ["indicator", "drop", "median"])
@pytest.mark.parametrize("step", [None, 90])
def test_a_stream_gives_what_python_does(cli, pipe, missing, step):
    x, y = table(0, 300), table(1, 60, [*LEVELS, "new"]).assign(pay=lambda f: f.pay.mask(f.age < 30))
    stream = pipe(y.to_csv(), step) if step else write(y.to_csv())
    last = json.loads(cli(f"monitor --missing {missing}", write(x.to_csv(), "x.csv"), stream).out.splitlines()[-1])
    y = {"indicator": y, "drop": y.dropna(), "median": y.fillna(x.pay.median())}[missing]
    expected = cf.Monitor(x, missing="indicator" if missing == "indicator" else "error").update(y)
    assert (last["rows"], last["mmd"]) == (len(y), pytest.approx(expected.mmd, abs=1e-9))


@pytest.mark.parametrize(
    ("line", "cause"), [("bob,,", "is missing"), ("bob,1,oops", "'oops'"), ("bob,inf,1", "infinite")]
)
def test_a_pipes_bad_cell_is_named_once_the_rows_above_are_counted(cli, pipe, line, cause):
    reference = write("user,x,y\n" + "".join(f"u{i},{i % 7}.5,{i % 5}.5\n" for i in range(50)), "x.csv")
    outcome = cli("monitor --drop user", reference, pipe(f"user,x,y\nann,1,2\n{line}\ncy,3,4\n"))
    assert (outcome.status, outcome.data["rows"]) == (2, 1)
    assert "line 3 of standard input" in outcome.err
    assert cause in outcome.err


def test_a_readers_arguments_are_worded_as_flags(mmd):
    assert "pass --header yes or --header no" in mmd(write("oops,1.5,2\n" + BODY), "data.csv").error
    assert "needs --decimal . or --decimal ," in mmd(write("a;b\n1.234;5\n"), "data.csv").error
    assert "--max-columns raises" in mmd(write(CLEAN), "data.csv", "--max-columns", "2").error


def test_empty_rows_count_only_for_one_who_asks_to_compare_gaps(mmd):
    files = write(CLEAN, "x.csv"), write(CLEAN + ",,\n")
    assert [mmd(*files, *flags).data["target"]["rows"] for flags in ([], ["--missing", "indicator"])] == [4, 5]


@pytest.mark.parametrize("drop", ["", "--drop -1", "--drop 5"])
def test_npy_stays_memory_mapped(cli, drop):
    np.save("small.npy", np.ones((50, 1024), np.float32))
    size = np.lib.format.open_memmap("x.npy", "w+", np.float32, (40_000, 2, 512)).nbytes
    flags = f"small.npy --estimator linear --sigma 1 --json {drop}"
    assert cli(f"mmd small.npy {flags}").status == 0  # so that imports are not measured
    data, peak = with_peak_bytes(lambda: cli(f"mmd x.npy {flags}").data)
    assert len(data["columns"]) == 1024 - bool(drop)
    assert peak < size / 2


def test_names_match_in_any_order_case_and_spacing(compares):
    other = write(REVERSED.replace("count,Größe,price", "COUNT , GRÖSSE,Price"), "other.csv")
    assert "other.csv" not in compares(write(CLEAN), other, VALUES, VALUES + 9)[1]


@pytest.mark.parametrize(("first", "other"), [("x,X", "X,x"), ("a b,c", "c,A_B")])
def test_exact_names_come_first_and_underscores_match_spaces(compares, first, other):
    compares(write(f"{first}\n1,2\n3,5\n"), write(f"{other}\n2,1\n5,3\n", "other.csv"), SMALL, SMALL)


def test_dropping_one_spelling_spares_the_other(compares):
    files = write("x,X\n1,2\n3,5\n"), write("X\n2\n6\n", "other.csv")
    assert compares(*files, [2, 5], [2, 6], "--drop", "x")[0] == ["X"]


def test_a_column_is_dropped_in_both_spellings(compares):
    files = write("X,y\n1,2\n3,5\n"), write("x,y\n1,2\n3,6\n", "other.csv")
    assert compares(*files, [2, 5], [2, 6], "--drop", "x")[0] == ["y"]


def test_a_file_without_names_is_matched_by_position_aloud(compares):
    names, notes = compares(write(BODY, "bare.csv"), write(CLEAN), VALUES[:, 1:], VALUES[:, 1:], "--drop", "price")
    assert len(names) == 2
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
def test_choosing_columns(compares, flags, kept):
    compares(write(CLEAN), write(REVERSED, "other.csv"), VALUES[:, kept], VALUES[:, kept] + 9, *shlex.split(flags))


@pytest.mark.parametrize(
    ("other", "flags", "message"),
    [
        (CLEAN, "--drop cost", "no column 'cost'; data.csv has 'price', 'Größe', 'count'"),
        (CLEAN, "--drop 3", "are 0 to 2"),
        (CLEAN, "--columns ''", "no column ''"),
        (CLEAN, "--drop 0-2", "no column of data.csv is left"),
        (CLEAN.replace("count", "n"), "", "the target lacks ['count'] and adds ['n']"),
        (CLEAN.replace("count", "n"), "--columns count", "the target lacks ['count']"),
        (CLEAN.replace("count", "price"), "", "adds ['price (2)']"),
        ("1.5,2\n3,4\n", "", "must have the same columns"),
        (CLEAN.replace("99", "-inf"), "--missing drop", "line 4 of other.csv, column 'price' is infinite"),
    ],
)
def test_errors(mmd, other, flags, message):
    assert message in mmd(write(CLEAN), write(other, "other.csv"), *shlex.split(flags)).error


def test_a_column_like_an_identifier_is_compared_if_named(compares):
    rows = [[number, number % 3] for number in range(40)]
    name = write("id,x\n" + "".join(f"{a},{b}\n" for a, b in rows))
    np.save("other.npy", np.array(rows) + 1)
    assert compares(name, "other.npy", rows, np.array(rows) + 1, "--columns", "id,x")[0] == ["id", "x"]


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
    def files(self, cli):
        return write("a,b,loss\n1,?,0\n2,10,1\n,20,0\n9,60,0.5\n"), write("a,b\nNA,1\n5,2\n6,3\n", "other.csv")

    def test_counted_by_column(self, mmd, files):
        error = mmd(*files, "--drop", "loss").error
        assert (
            "line 2 of data.csv, column 'b' is missing (in all, column 'a' lacks 1, column 'b' lacks 1); pass" in error
        )

    def test_drop_keeps_losses_with_their_rows(self, certifies, files):
        line = "data.csv other.csv --loss-column loss --missing drop"
        data = certifies(line, [[2, 10], [9, 60]], [[5, 2], [6, 3]], [1, 0.5])
        assert "dropped 2 of 4 rows" in str(data["warnings"])

    def test_the_median_is_the_sources_in_both(self, compares, files):
        x, y = [[1, 20], [2, 10], [2, 20], [9, 60]], [[2, 1], [5, 2], [6, 3]]
        compares(*files, x, y, "--missing", "median", "--drop", "loss")

    def test_an_unused_column_may_have_gaps(self, mmd, compares):
        files = write("a,b\n1,\n2,\n"), "data.csv"
        assert "no value to take a median of" in mmd(*files, "--missing", "median").error
        assert "fewer than 2" in mmd(*files, "--missing", "drop").error
        compares(*files, [1, 2], [1, 2], "--drop", "b")

    def test_a_loss_is_never_filled_in(self, cli, certifies):
        write("a,loss\n1,0\n2,\n4,1\n")
        line = "data.csv data.csv --loss-column loss --missing"
        assert "lacks 1 value, the first for line 3" in cli(f"certify {line} median").error
        certifies(f"{line} drop", [1, 4], [1, 2, 4], [0, 1])

    def test_gaps_in_a_later_chunk_of_a_memory_map(self, cli):
        values = np.ones((5000, 300), np.float32)
        values[4999, 7] = np.nan
        np.save("x.npy", values)
        line = "mmd x.npy x.npy --estimator linear --sigma 0.01 --json"
        assert "4999" in cli(line).error
        assert cli(line, "--missing", "median").data["mmd2"] == 0
        assert np.isnan(np.load("x.npy")[4999, 7])


class TestLosses:
    @pytest.mark.parametrize(
        "target", ["a,b\n1.5,2\n3,6\n", "LOSS,b,a\nx,2,1.5\n?,6,3\n", "1.5,2\n3,6\n", "1.5,9,2\n3,9,6\n"]
    )
    def test_a_loss_column_is_no_feature_whether_the_target_has_it_or_not(self, certifies, target):
        write("a,loss,b\n1.5,0,2\n3,1,5\n"), write(target, "other.csv")
        certifies("data.csv other.csv --loss-column loss", [[1.5, 2], [3, 5]], [[1.5, 2], [3, 6]], [0, 1])

    def test_nor_can_it_be_asked_for(self, cli):
        write("a,loss\n1,0\n3,1\n")
        assert "--columns includes 'loss'" in cli("certify data.csv data.csv --loss-column loss --columns a,loss").error

    def test_a_copy_of_the_loss_file_among_the_features(self, certifies):
        write("a,loss\n1,0\n3,1\n"), write("Loss\n0\n1\n", "named.csv")
        assert certifies("data.csv data.csv --losses named.csv", [1, 3], [1, 3], [0, 1])["columns"] == ["a"]

    @pytest.mark.parametrize(
        "content",
        [
            "0\n1\n1\n0\n",
            "error\nFalse\nTrue\nTRUE\nfalse\n",
            ",0\n0,0\n1,1\n2,1\n3,0\n",
            "0,1,1,0\n",
            "0\n0.0\n1.0\n1.0\n0.0\n",
        ],
    )
    def test_a_file_of_losses(self, certifies, content):
        write(CLEAN), write(content, "l.csv")
        certifies("data.csv data.csv --losses l.csv", VALUES, VALUES, [0, 1, 1, 0])

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("0\n1\n1\n", "has 3 values, but data.csv has 4 rows"),
            ("1\n0\n1\n1\n0\n", "a header in words"),
            (CLEAN, "one col"),
        ],
    )
    def test_a_file_that_does_not_fit(self, cli, content, message):
        assert message in cli("certify", write(CLEAN), "data.csv", "--losses", write(content, "l.csv")).error

    def test_losses_in_another_order(self, cli):
        write(",a\n5,1.5\n2,2.5\n9,0\n"), write(",loss\n2,0\n5,1\n9,0\n", "l.csv")
        assert "in another order" in cli("certify data.csv data.csv --losses l.csv").error

    def test_draws_of_a_posterior(self, cli):
        write(CLEAN.replace("99", "?")), write(CLEAN.replace("99,2.75,45000\n", ""), "whole.csv")
        np.save("draws.npy", [[1, 0, 1, 0], [0, 0.5, 1, 0]]), np.save("kept.npy", [[1, 0, 0], [0, 0.5, 0]])
        flags = "--kl 1 --sigma 9 --rkhs-norm 0.1 --json"
        found = cli(f"certify data.csv whole.csv --losses draws.npy --missing drop {flags}").data
        assert found["source_risk"] == cli(f"certify whole.csv whole.csv --losses kept.npy {flags}").data["source_risk"]


def test_a_models_column_by_position_goes_by_its_name_in_the_target(cli):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["y", "said", "x"])
    frame.to_csv("a.csv", index=False)
    frame.drop(columns="y").to_csv("b.csv", index=False)
    by_name, by_position = (cli(f"assess a.csv b.csv --label y --prediction {it} --json").data for it in ("said", 1))
    assert by_position == by_name


def test_a_saved_index_is_named_or_compared(cli):
    frame = pd.DataFrame({"region": ["north", "south"] * 20, "x": np.arange(40) / 7})
    frame.to_csv("a.csv", index=False)
    frame.set_index("region").to_parquet("b.parquet")
    assert cli("test a.csv b.parquet --json").data["columns"] == ["region", "x"]
    assert "'region', the saved index" in cli("test b.parquet b.parquet").err


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_json_that_is_not_rows_names_the_remedy(cli, orient):
    pd.DataFrame(SMALL, columns=["a", "b"]).to_json("a.json", orient=orient)
    assert "orient='records'" in cli("test a.json a.json").error


def test_a_monitor_of_version_0_1_knows_the_spellings_that_its_command_merged(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400).round(3), "c": rng.choice(["true", "1", "a", "b", "c", "d"], 400)})
    with pytest.MonkeyPatch.context() as patch:  # an encoding that lists both "1" and "true"
        patch.setattr("credal_fast._tables.samples.shared_levels", lambda column: list(column))
        patch.setattr(encoding, "fit_categories", lambda *args: encoding.Field("category", 10, ("1", "true")))
        cf.Monitor(frame).save("old.state")
    frame.replace({"true": "TRUE", "1": "1.0"}).to_csv("a.csv", index=False)
    assert cli("monitor a.csv a.csv --state old.state").status == 0


TOTALLED = "a,b\n" + "".join(f"{i % 7}.5,{i % 5}.25\n" for i in range(35)) + "122.5,78.75\n"


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_monitor_counts_no_total(cli, pipe, is_piped):
    for _ in range(2):
        outcome = cli("monitor --state s --all-new", write(TOTALLED), pipe(TOTALLED) if is_piped else "data.csv")
        assert outcome.data["batch_rows"] == 35


def test_an_audit_counts_no_total(cli):
    assert cli("audit --state s --json", write(TOTALLED)).data["rows"] == 35
    assert cli("audit --state s --next 99 --json").data["rows"] == 35


def test_losses_saved_with_an_index_and_an_empty_row(certifies):
    write(CLEAN), write("id,loss\n0,0\n1,1\n2,1\n3,0\n,\n", "l.csv")
    certifies("data.csv data.csv --losses l.csv", VALUES, VALUES, [0, 1, 1, 0])


def test_python_has_the_flags(cli):
    files = write("id,a,b,loss\nu,1,?,0\nv,2,10,1\nw,4,20,0\n"), Path(write("B,a,id\n1,NA,x\n2,5,y\n3,6,z\n", "t.csv"))
    source, target = cf.files.Reader(drop=0, missing="median").pair(*files, loss_column="loss")
    assert source.data.to_dict("list") == {"a": [1, 2, 4], "b": [15, 10, 20]}
    assert target.data.to_dict("list") == {"B": [1, 2, 3], "a": [2, 5, 6]}
    source, target = cf.files.Reader(columns=["a", "b"], missing="drop").pair(*files, loss_column=-1)
    assert (source.values["losses"].tolist(), source.dropped, target.rows) == ([1, 0], 1, 2)
    with pytest.raises(ValueError, match=r'line 2 of data\.csv.*pass missing="drop"'):
        cf.files.Reader(drop="id,loss").pair(*files)
    with pytest.raises(TypeError, match="'lable' is unknown"):
        cf.files.Reader().pair(*files, lable="loss")
