"""The user's own controller, kept in step so that it can take over at any moment."""

import inspect
from typing import Any

import numpy as np

from lazyctl.kernels.step.state import AWAITED, BY_FALLBACK, BY_PROBE, FALLBACK_FAILED, Loop


def check_fallback(fallback: Any) -> None:
    if fallback is not None and not callable(getattr(fallback, "step", fallback)):
        raise TypeError(
            "fallback must be a function (y, setpoint) -> u, or have such a step method; "
            f"got {fallback!r}. For a fixed input, use u_safe"
        )
    if (signature := _signature(fallback)) is not None:
        try:
            signature.bind("y", "setpoint", **({"applied": "u"} if tracks_input(fallback) else {}))
        except TypeError as error:
            raise TypeError(f"fallback must take (y, setpoint); it takes {signature}") from error


def tracks_input(fallback: Any) -> bool:
    """Whether the fallback takes `applied=`, which lets it take over without a bump."""
    return "applied" in getattr(_signature(fallback), "parameters", ())


def _signature(fallback: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(getattr(fallback, "step", fallback))
    except (TypeError, ValueError):  # None, or compiled code that has none
        return None


def consult(fallback: Any, loop: Loop, mode: int, applied: np.ndarray | None) -> None:
    """Step the fallback, and plan its input if its turn has come. Its trouble stops nothing."""
    # NaN would poison an integrator for good, and a stale reading would wind it up.
    y = np.where(loop.y_conditions <= AWAITED, loop.recent[0], np.nan)
    y = np.where(np.isnan(y), loop.setpoints[0], y)
    extras = {} if applied is None else {"applied": applied}
    try:
        answer = getattr(fallback, "step", fallback)(y, loop.setpoints[0].copy(), **extras)
        u = np.array(answer, float).reshape(loop.u.shape)
    except Exception:
        u = np.array(np.nan)
    if mode != BY_PROBE:
        loop.probe.offset[:] = 0
    if not np.isfinite(u).all():
        loop.flags |= FALLBACK_FAILED
    elif mode in (BY_FALLBACK, BY_PROBE):
        loop.tape.drivers[: len(u), loop.tape.now] = u + loop.probe.offset
