"""Check and convert what users pass in, once, to fresh contiguous float64."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A float64 copy. Masked values, and the missing values of pandas, become NaN."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported: pass {name}.toarray()")
    try:
        if hasattr(values, "isna"):
            values = values.to_numpy(na_value=np.nan) if values.isna().any(axis=None) else values
        elif isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values.data)
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype.kind in "mM":
            raise ValueError("it holds times")
        return np.array(array, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be an array of real numbers: {error}") from None


def names_of(values: Any) -> tuple[str, ...] | None:
    """The channel names of a pandas frame or named series, if they are text."""
    labels = getattr(values, "columns", None)
    if labels is None:
        labels = [getattr(values, "name", None)]
    return tuple(labels) if all(isinstance(label, str) for label in labels) else None


def default_names(signal: str, channels: int) -> list[str]:
    """For channels that have no names: "y" alone, or "y1", "y2" and so on."""
    return [signal] if channels == 1 else [f"{signal}{i + 1}" for i in range(channels)]


def as_record(
    values: Any, name: str, *, channels: int | None = None, names: Sequence[str] | None = None
) -> np.ndarray:
    """A (samples, channels) array. A frame with named columns is matched to `names`."""
    given = names_of(values) if hasattr(values, "columns") else None
    if names and given and given != tuple(names):
        if missing := [label for label in names if label not in given]:
            raise ValueError(f"{name} lacks the columns {missing}; it has {list(given)}")
        values = values[list(names)]
    record = as_numbers(values, name)
    shape = record.shape
    if record.ndim == 1:
        record = record[:, None]
    if record.ndim != 2 or record.shape[1] != (channels or record.shape[1]) or not record.shape[1]:
        transposed = len(shape) == 2 and shape[0] == channels
        raise ValueError(
            f"{name} has shape {shape}; expected (samples, {channels or 'channels'}), time first"
            + (f": pass {name}.T" if transposed else "")
        )
    return record


def finite_record(values: Any, name: str, names: Sequence[str] = ()) -> np.ndarray:
    """A schedule with no gaps, (steps, channels). A frame that has all the names is matched."""
    named = set(names) <= set(names_of(values) or ())
    record = as_record(values, name, channels=len(names) or None, names=names if named else None)
    if not len(record):
        raise ValueError(f"{name} is empty; it needs at least one step")
    if not np.isfinite(record).all():
        row = np.argwhere(~np.isfinite(record))[0, 0]
        raise ValueError(f"{name} must be finite; row {row} is {record[row]}")
    return record


def as_sample(
    values: Any, name: str, *, channels: int | None = None, names: Sequence[str] | None = None
) -> np.ndarray:
    """One value per channel. A pandas row labelled with `names` is matched to them."""
    if names and hasattr(values, "loc") and set(names) & set(values.index):
        if missing := [label for label in names if label not in values.index]:
            raise ValueError(f"{name} lacks the labels {missing}; it has {list(values.index)}")
        values = values.loc[list(names)]
    sample = np.atleast_1d(as_numbers(values, name))
    if sample.ndim != 1 or len(sample) != (len(sample) if channels is None else channels):
        count = "one value" if channels is None else f"{channels} value(s), one"
        raise ValueError(f"{name} has shape {np.shape(values)}; expected {count} per channel")
    return sample


def per_channel(values: ArrayLike, name: str, channels: int) -> np.ndarray:
    """A limit or scale given as one number, or as one per channel. NaN is refused."""
    array = as_numbers(values, name)
    if array.shape not in ((), (1,), (channels,)) or np.isnan(array).any():
        raise ValueError(
            f"{name} must be one number, or one per channel ({channels}); got {values!r}"
        )
    return np.array(np.broadcast_to(array, channels))


def input_limits(
    u_min: ArrayLike, u_max: ArrayLike, du_max: ArrayLike | None, channels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower bound, upper bound and largest move, each (channels,)."""
    low, high = per_channel(u_min, "u_min", channels), per_channel(u_max, "u_max", channels)
    largest_move = per_channel(np.inf if du_max is None else du_max, "du_max", channels)
    if (low >= high).any():
        raise ValueError(f"u_min must be below u_max; got u_min={low} and u_max={high}")
    if (largest_move <= 0).any():
        raise ValueError(f"du_max must be positive, or None for no limit; got {largest_move}")
    return low, high, largest_move


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}; got {value!r}")
    return int(value)


def positive_number(value: Any, name: str, meaning: str) -> float:
    """`meaning` follows "a positive" in the message, as in "number of seconds"."""
    if not (isinstance(value, numbers.Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a positive {meaning}; got {value!r}")
    return float(value)


def one_of(value: Any, name: str, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}")


def plain(value: Any) -> Any:
    """Nested sequences and numpy numbers as fresh lists and Python numbers."""
    if np.iterable(value) and not isinstance(value, str):
        return [plain(entry) for entry in value]
    return value.item() if isinstance(value, np.generic) else value
