import numpy as np
import pytest

from credal_fast._chunked import graphs, lazy, storage


@pytest.fixture
def small_chunks(monkeypatch):
    """Samples of a few hundred rows are then large, and take several chunks."""
    monkeypatch.setattr(lazy, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(lazy, "FEWEST_ROWS", 37)
    monkeypatch.setattr(storage, "COPY_BYTES", 1000)
    monkeypatch.setattr(graphs, "FEWEST_ROWS", 70)


@pytest.fixture
def mapped(tmp_path):
    def save(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return save


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, (211, 6)), rng.normal(1, 3, (200, 6))
