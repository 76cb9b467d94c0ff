"""The user's own controller, kept in step so that it can take over at any moment."""

import inspect
from typing import Any

import numpy as np


def check_fallback(fallback: Any) -> None:
    if fallback is not None and not callable(getattr(fallback, "step", fallback)):
        raise TypeError(
            "fallback must be a function (y, setpoint) -> u, or have such a step method; "
            f"got {fallback!r}. For a fixed input, use u_safe"
        )


def tracks_input(fallback: Any) -> bool:
    """Whether the fallback takes `applied=`, which lets it take over without a bump."""
    try:
        return "applied" in inspect.signature(getattr(fallback, "step", fallback)).parameters
    except (TypeError, ValueError):  # None, or compiled code with no signature
        return False


def consult(fallback: Any, y: np.ndarray, setpoint: np.ndarray, **extras: np.ndarray) -> Any:
    """The fallback's input, or None if it fails: its trouble must not stop the loop."""
    try:
        return np.array(getattr(fallback, "step", fallback)(y, setpoint, **extras), float).ravel()
    except Exception:
        return None
