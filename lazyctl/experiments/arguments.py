"""Conversion of the arguments that several experiments share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_record, names_of, per_channel

Array = np.ndarray


def input_limits(
    u_min: ArrayLike, u_max: ArrayLike, du_max: ArrayLike | None, channels: int
) -> tuple[Array, Array, Array]:
    """Lower bound, upper bound and largest move, each (channels,)."""
    low, high = per_channel(u_min, "u_min", channels), per_channel(u_max, "u_max", channels)
    largest_move = per_channel(np.inf if du_max is None else du_max, "du_max", channels)
    if (low >= high).any():
        raise ValueError(f"u_min must be below u_max; got u_min={low} and u_max={high}")
    if (largest_move <= 0).any():
        raise ValueError(f"du_max must be positive, or None for no limit; got {largest_move}")
    return low, high, largest_move


def signal(values: ArrayLike, name: str, names: Sequence[str] = ()) -> Array:
    """A finite (steps, channels) array. A frame that has all the channels' names is matched."""
    named = set(names) <= set(names_of(values) or ())
    array = as_record(values, name, channels=len(names) or None, names=names if named else None)
    if not len(array):
        raise ValueError(f"{name} is empty; it needs at least one step")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{name} must be finite; row {row} is {array[row]}")
    return array
