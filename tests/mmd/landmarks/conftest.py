import pytest

from credal_fast._mmd.landmarks import estimate


@pytest.fixture
def eager(monkeypatch):
    """Landmarks are used even on samples so small that an oracle can sum all their pairs."""
    monkeypatch.setattr(estimate, "COUNTS", (64,))
    monkeypatch.setattr(estimate, "PILOT_BUDGET", 1e4)
    monkeypatch.setattr(estimate, "BUDGET", 1e3)
    monkeypatch.setattr(estimate, "_BATCH_NANOSECONDS", 0)
