"""Pickles of a `ShiftedRows` in format 1 name a class of this module."""

from credal_fast._mmd.shifted_rows import _Table as _Table
