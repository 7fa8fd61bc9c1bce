"""Conformal prediction sets and regression intervals whose level tightens with the radius of a shift."""

from credal_fast._conformal import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
