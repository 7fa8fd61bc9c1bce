"""Saving, resuming, and updates that fail."""

import json
import pickle
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from tests.monitor import naive

RNG = np.random.default_rng(0)
REFERENCE, STREAM = RNG.normal(size=(200, 2)), RNG.normal(0.7, 1, size=(900, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.state"


@pytest.fixture
def saved(path):
    monitor = cf.Monitor(REFERENCE[:40], kernel=cf.Gaussian(1.0), window=12)
    monitor.update(STREAM[:20])
    monitor.save(path)
    return monitor


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["monitor.json"] = json.dumps({**json.loads(members["monitor.json"]), **changes})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"run_length": 1e4, "thin": 3, "window": 5, "precision": "float32"},
        {"losses": REFERENCE[:, 0] > 1, "max_risk": 0.4, "precision": "float64"},
        {"kernel": cf.Mixture([cf.Gaussian(gamma=0.3), cf.Matern(columns=[1], scale=[2])], [1, 2]), "tolerance": 0.1},
    ],
)
def test_a_resumed_monitor_continues_to_the_last_bit(path, options, dtype):
    steady, resumed = (cf.Monitor(REFERENCE.astype(dtype), **options) for _ in range(2))
    for batch in np.split(STREAM.astype(dtype), [1, 2, 40, 500]):
        resumed.save(path)
        resumed = cf.Monitor.load(path)
        assert (resumed.latest, resumed.kernel) == (steady.latest, steady.kernel)
        assert resumed.update(batch) == steady.update(batch)
    assert pickle.dumps(resumed) == pickle.dumps(steady)
    assert pickle.loads(pickle.dumps(steady)).update(STREAM[:9]) == steady.update(STREAM[:9])


@pytest.mark.parametrize("names", [["b", "a"], [3, 1], pd.MultiIndex.from_tuples([("x", 1), ("x", 0)])])
def test_column_names_survive(path, names):
    monitor, batch = cf.Monitor(pd.DataFrame(REFERENCE * [1, 5], columns=names)), pd.DataFrame(STREAM, columns=names)
    monitor.save(path)
    assert cf.Monitor.load(path).update(batch.iloc[:, ::-1]) == monitor.update(batch)


def test_format_1_still_opens():
    """Every later release must read this very file, so it is never made again."""
    reference, stream, kernel = naive.FORMAT_1_REFERENCE, naive.FORMAT_1_STREAM, cf.Gaussian(0.8)
    path = naive.log_evidence(kernel, reference, stream, 16, tolerance=0.01, restarts=True)
    monitor = cf.Monitor.load(Path(__file__).with_name("format_1.state"))
    assert (monitor.kernel, monitor.window, monitor.rkhs_norm, monitor.latest.rows) == (kernel, 16, 0.25, 30)
    assert monitor.latest.log_evidence == pytest.approx(path[29], abs=1e-6)
    result = monitor.update(pd.DataFrame(stream[30:, ::-1], columns=["b", "a"]))
    assert result.log_evidence == pytest.approx(path[-1], abs=1e-6)
    assert result.alarm_row == np.argmax(path >= np.log(500)) > 30
    assert (result.status, result.decision) == ("conditional", "undetermined")


@pytest.mark.usefixtures("saved")
def test_a_file_cut_short_is_refused(path):
    content = path.read_bytes()
    for length in [*range(0, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"monitor\.state .* damaged or cut short"):
            cf.Monitor.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path, saved):
    content, refused = path.read_bytes(), 0
    positions = range(0, len(content), 11)
    for position in positions:
        path.write_bytes(content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :])
        try:
            loaded = cf.Monitor.load(path)
        except ValueError:
            refused += 1
        else:
            assert pickle.dumps(loaded) == pickle.dumps(saved)
    assert refused > 0.75 * len(positions)


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99, "settings": None}, "format 99 by a newer credal_fast"),
        ({"kind": "other"}, "not a saved monitor"),
        ({"rows": 5}, "does not fit"),
        ({"kernel": {"name": "Energy"}}, "incomplete"),
        ({"allowance": -1}, "allowance"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=message):
        cf.Monitor.load(path)


def test_a_pickle_or_a_missing_file_is_refused(path, saved):
    path.write_bytes(pickle.dumps(REFERENCE))
    with pytest.raises(ValueError, match="not a saved monitor"):
        cf.Monitor.load(path)
    with pytest.raises(FileNotFoundError):
        cf.Monitor.load(path.with_name("absent"))


def test_a_failed_save_keeps_the_old_file(path, saved, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    before = path.read_bytes()
    saved.update(STREAM[20:30])
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        saved.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    "batch",
    [np.vstack([STREAM, [0, np.nan]]), [[np.inf, 0]], np.ones((4, 3)), np.ones(3), np.ones((0, 2)), "1,2", None],
)
def test_a_bad_batch_changes_nothing(saved, batch):
    before = pickle.dumps(saved)
    with pytest.raises((ValueError, TypeError), match="batch"):
        saved.update(batch)
    assert pickle.dumps(saved) == before


@pytest.mark.parametrize("when", [0.1, 0.5, 1.0])
def test_an_interrupt_in_mid_update_changes_nothing(path, saved, when):
    armed = [True]

    def interrupt(fraction):
        if fraction >= when and armed and armed.pop():
            raise KeyboardInterrupt

    monitor = cf.Monitor.load(path, progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        monitor.update(STREAM)
    assert monitor.latest == saved.latest
    assert monitor.update(STREAM) == saved.update(STREAM)


def test_a_warning_turned_into_an_error_changes_nothing(saved):
    before = pickle.dumps(saved)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(cf.CredalWarning):
            saved.update(naive.autoregressive(np.random.default_rng(0), 500, 2, 0.9))
    assert pickle.dumps(saved) == before
