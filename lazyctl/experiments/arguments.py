"""Conversion of the arguments that several experiments share."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

Array = np.ndarray


def per_channel(name: str, value: ArrayLike, channels: int) -> Array:
    """A new (channels,) array from one number, or from one per channel."""
    array = np.array(value, dtype=float)
    if array.ndim > 1 or array.size not in (1, channels) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number, or one per channel ({channels}); got {value}")
    return np.full(channels, array)


def input_limits(
    u_min: ArrayLike, u_max: ArrayLike, du_max: ArrayLike | None, channels: int
) -> tuple[Array, Array, Array]:
    """Lower bound, upper bound and largest move, each (channels,)."""
    low, high = per_channel("u_min", u_min, channels), per_channel("u_max", u_max, channels)
    largest_move = per_channel("du_max", np.inf if du_max is None else du_max, channels)
    if (low >= high).any():
        raise ValueError(f"u_min must be below u_max; got u_min={u_min} and u_max={u_max}")
    if (largest_move <= 0).any():
        raise ValueError(f"du_max must be positive, or None for no limit; got {du_max}")
    return low, high, largest_move


def whole_number(name: str, value: object, least: int = 1) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value}")
    return int(value)


def signal(name: str, values: ArrayLike, channels: int | None = None) -> Array:
    """A new, finite (steps, channels) array. One channel may be given flat."""
    array = np.array(values, dtype=float)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size or channels not in (None, array.shape[1]):
        raise ValueError(
            f"{name} must have shape (steps, {channels or 'channels'}), with time first; "
            f"got {np.shape(values)}"
        )
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{name} must be finite; row {row} is {array[row]}")
    return array
