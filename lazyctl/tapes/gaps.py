"""Gaps in a tape: hold over the short ones, and split at the rest."""

import numpy as np


def bridged(values: np.ndarray, starts: np.ndarray, longest: int) -> np.ndarray:
    """(rows, channels) with each value held over up to `longest` NaN, but not over a start."""
    if not np.isnan(values).any():
        return values
    rows = np.arange(len(values))[:, None]
    last = np.maximum.accumulate(np.where(np.isfinite(values) | starts[:, None], rows, 0))
    return np.where(rows - last <= longest, np.take_along_axis(values, last, axis=0), np.nan)


def stretches(present: np.ndarray, starts: np.ndarray) -> list[slice]:
    """The runs of `present` rows, split at each of the `starts`."""
    follows = present & np.r_[False, present[:-1]] & ~starts
    firsts = np.flatnonzero(present & ~follows)
    lasts = np.flatnonzero(present & ~np.r_[follows[1:], False])
    return [slice(int(first), int(last) + 1) for first, last in zip(firsts, lasts, strict=True)]
