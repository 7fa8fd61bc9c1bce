"""`credal-fast certify`."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf

pytestmark = pytest.mark.filterwarnings("ignore::credal_fast.FallbackWarning")

NEAR = "certify x.npy near.npy --losses losses.npy"


def assert_same(outcome, certificate):
    assert outcome.status == 0
    expected = json.loads(json.dumps(certificate.to_dict()))
    del expected["columns"]  # the files name theirs
    assert len(outcome.data["warnings"]) >= len(expected.pop("warnings"))
    assert {key: outcome.data[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("", {}),
        ("--method ball --seed 4 --max-risk 0.3", {"method": "ball", "seed": 4, "max_risk": 0.3}),
        ("--estimator block --side upper --delta 0.2", {"estimator": "block", "side": "upper", "delta": 0.2}),
        ("--kl 2 --loss-range -1 3 --slack 0.1", {"kl": 2, "loss_range": (-1, 3), "slack": 0.1}),
        ("--adapted --no-standardize", {"adapted": True, "standardize": False}),
        ("--kernel matern --sigma 2 --rkhs-norm 0.5", {"kernel": cf.Matern(2), "rkhs_norm": 0.5}),
        ("--sigma 2 --standardize --method paper", {"kernel": cf.Gaussian(2), "standardize": True, "method": "paper"}),
    ],
)
def test_flags_reach_the_function(cli, data, flags, arguments):
    assert_same(cli(f"{NEAR} --json {flags}"), cf.certify(data["x"], data["near"], data["losses"], **arguments))


def test_confidence_and_target_losses_as_columns_or_files(cli, data):
    confidence = [1 / (1 + np.exp(-np.abs(data[name][:, 0]))) for name in ("x", "near")]
    labels = np.where(np.arange(260) < 60, np.arange(260) % 7 == 0, np.nan)
    expected = cf.certify(data["x"], data["near"], data["losses"], confidence=confidence, target_losses=labels)
    assert expected.status == "audited"
    pd.DataFrame(data["x"], columns=["a", "b"]).assign(loss=data["losses"], p=confidence[0]).to_csv("x.csv")
    pd.DataFrame(data["near"], columns=["a", "b"]).assign(p=confidence[1], seen=labels).to_parquet("near.parquet")
    columns = "--loss-column loss --confidence-column p --target-loss-column seen"
    assert_same(cli(f"certify x.csv near.parquet {columns} --no-standardize --json"), expected)
    np.savez("p.npz", source=confidence[0], target=confidence[1])
    pd.Series(labels, name="seen").to_csv("labels.csv", index=False)
    assert_same(cli(f"{NEAR} --confidence p.npz:source p.npz:target --target-losses labels.csv --json"), expected)


def test_draws_of_a_posterior(cli, data):
    draws = np.stack([data["losses"], data["losses"][::-1]] * 20)
    np.save("losses.npy", draws)
    assert_same(cli(f"{NEAR} --kl 1 --json"), cf.certify(data["x"], data["near"], draws, kl=1))
    assert "is for a posterior" in cli(NEAR).error


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--max-risk 0.9 --sigma 1 --rkhs-norm 1", ""),
        ("--max-risk 0.9 --allow-estimated", ""),
        ("--max-risk 1 --allow-estimated", "could never be found too high"),
        ("--max-risk 0.9", "--allow-estimated"),
        ("--max-risk 0.12 --sigma 1 --rkhs-norm 1", "either side of 0.12"),
        ("--max-risk 0.12 --allow-estimated", "either side of 0.12"),
        ("--max-risk 0.001 --sigma 1 --rkhs-norm 0.01 --method ball", "is above 0.001"),
        ("--max-risk 0.9 --sigma 1 --rkhs-norm 0.5 --method paper --allow-estimated", "no proof"),
    ],
)
def test_check(cli, data, flags, reason):
    outcome = cli(f"{NEAR} --check {flags}")
    assert outcome.status == (0 if not reason else 3 if "above" in reason else 4)
    assert reason in outcome.err
    assert "Risk" in outcome.out
    assert cli(f"{NEAR} {flags.replace('--allow-estimated', '')}").status == 0


def test_a_norm_that_the_data_refute_does_not_pass(cli, data):
    np.save("losses.npy", data["x"][:, 0] > 0)
    outcome = cli(f"{NEAR} --sigma 1 --rkhs-norm 0.01 --max-risk 0.9 --check --json")
    assert (outcome.data["decision"], outcome.status) == ("undetermined", 4)
    assert any("refute --rkhs-norm 0.01" in warning for warning in outcome.data["warnings"])


def test_the_text_speaks_of_flags_and_claims_no_level_for_a_fitted_norm(cli, data):
    text = cli("certify x.npy far.npy --losses losses.npy").out
    assert "--target-losses" in text
    for absent in ("target_losses", "certified", "95%"):
        assert absent not in text


@pytest.mark.parametrize(("name", "start"), [("plot.PNG", b"\x89PNG"), ("plot.svg", b"<?xml"), ("plot.pdf", b"%PDF")])
def test_plot(cli, data, name, start):
    before = set(os.listdir())
    assert cli(f"{NEAR} --plot {name}").status == 0
    assert Path(name).read_bytes().startswith(start)
    assert set(os.listdir()) == before | {name}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("certify x.npy near.npy", "--losses --loss-column is required"),
        ("certify near.npy x.npy --losses losses.npy", "300 values, but near.npy has 260 rows"),
        ("certify x.npy near.npy --loss-column 0", "must lie in --loss-range"),
        (f"{NEAR} --loss-column 0", "not allowed with"),
        (f"{NEAR} --check", "needs --max-risk"),
        (f"{NEAR} --max-risk 5", "--max-risk must lie in --loss-range"),
        (f"{NEAR} --allow-estimated", "only with --check"),
        (f"{NEAR} --rkhs-norm 1", "needs --sigma"),
        (f"{NEAR} --sigma 1 --confidence-column 0", "leave out --sigma"),
        (f"{NEAR} --kernel energy", "--kernel"),
        (f"{NEAR} --method reweighted --estimator linear", "--method reweighted cannot take --estimator linear"),
        (f"{NEAR} --plot x.npy", ".png, .svg or .pdf"),
        (f"{NEAR} --plot absent/plot.png", "folder does not exist"),
    ],
)
def test_bad_input(cli, data, line, message):
    assert message in cli(line).error
