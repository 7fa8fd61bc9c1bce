"""Conformal prediction sets and regression intervals whose level tightens with the radius of a shift."""

from credal_fast._risk.conformal import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
