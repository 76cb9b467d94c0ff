"""Check the shapes of a step's arguments, and copy them to where the kernels read them."""

from typing import Any

import numpy as np

from lazyctl.arguments import as_record, as_sample
from lazyctl.kernels.step.state import Loop
from lazyctl.models.base import Model


def take_signals(
    loop: Loop, model: Model, y: Any, setpoint: Any, applied: Any, disturbance: Any
) -> None:
    readings = loop.y
    readings[...] = y if _is_plain(y, readings) else model.read_sample(y, "y")
    if _is_plain(setpoint, readings) and len(loop.setpoints) == 1:
        loop.setpoints[...] = setpoint
    elif setpoint is None and not (loop.tracks and loop.y_weights.any()):
        loop.setpoints[...] = np.nan
    else:
        loop.setpoints = as_preview(model, setpoint, "setpoint", "y")
    if (disturbance is None) != (loop.disturbances.size == 0):
        raise ValueError(
            f"the model has {loop.disturbances.shape[1]} measured disturbance(s): "
            + ("pass them as disturbance=" if disturbance is None else "omit disturbance=")
        )
    if disturbance is not None:
        loop.disturbances = as_preview(model, disturbance, "disturbance", "d")
    loop.applied[...] = loop.u if applied is None else model.read_sample(applied, "applied", "u")
    unknown = not loop.steps and np.any(np.isnan(loop.applied) & np.isnan(loop.u))
    if unknown and np.isfinite(loop.du_max).any():
        raise ValueError("du_max needs the current input: call reset(u=...) or pass applied=")


def as_preview(model: Model, values: Any, name: str, signal: str) -> np.ndarray:
    """A new (steps, channels) array, from a preview, a value per channel or one for all."""
    channels, names = model.channels[signal], model.given_names[signal]
    if values is None:
        raise TypeError(f"{name} must hold numbers; got None")
    if np.ndim(values) == 2 and len(values):
        return as_record(values, name, channels=channels, names=names)
    if np.size(values) == 1 and np.ndim(values) < 2:
        return np.full((1, channels), as_sample(values, name)[0])
    try:
        return as_sample(values, name, channels=channels, names=names)[None]
    except ValueError as error:
        raise ValueError(f"{error}, or a preview of shape (steps, {channels})") from None


def _is_plain(values: Any, like: np.ndarray) -> bool:
    """Whether the values can be assigned as they are, which saves a step several microseconds."""
    if type(values) is np.ndarray:
        return values.shape == like.shape and values.dtype.kind == "f"
    return isinstance(values, float) and len(like) == 1
