"""The period in which a change began."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array

# A period counts toward a change by how far its normal score exceeds the first. Starts within the second are plausible.
_FAINT, _PLAUSIBLE = 1.5, 2.5


def find_onset(flags: Array, strength: Array, *, lone_flags_count: bool) -> tuple[int, int, int]:
    """The likeliest period, and the first and last that are plausible. Some period must be flagged.

    It goes back from the first flag for as long as the evidence adds up. A change may always have begun late in the
    period before, too faintly to show.
    """
    pairs = flags[:-1] & flags[1:]
    anchor = int((flags if lone_flags_count or not pairs.any() else pairs).argmax())
    gains = np.append(0, np.cumsum(np.clip(strength[:anchor][::-1], -2, 4) - _FAINT))
    likeliest, earliest = (
        anchor - int(gains.argmax()),
        anchor - int(np.flatnonzero(gains >= gains.max() - _PLAUSIBLE)[-1]),
    )
    return likeliest, max(min(earliest, likeliest - 1), 0), anchor
