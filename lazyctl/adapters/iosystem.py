"""Models and controllers as python-control systems."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.arguments import positive_number
from lazyctl.controllers.base import Controller
from lazyctl.experiments.pid import PID
from lazyctl.models.narx import NARX

if TYPE_CHECKING:
    from control import NonlinearIOSystem

Names = str | Sequence[str] | None


def to_iosystem(
    system: NARX | Controller | PID,
    *,
    inputs: Names = None,
    outputs: Names = None,
    dt: float | None = None,
    name: str | None = None,
    applied: bool = False,
) -> "NonlinearIOSystem":
    """A copy of a model or a controller as a discrete `control.NonlinearIOSystem`.

    A model's inputs are u, then d, and its states are their recent values and those of y.

    A controller's inputs are the measurements, then the set-points (a `Planner` has none), then
    any measured disturbances. Its one state counts the samples: a simulation that starts it at 0
    starts from the controller as it is now. `block.controller` is what a simulation made of it.

    Parameters
    ----------
    inputs, outputs
        Signal names. By default they are the model's, with "_setpoint" after the set-points'.
    dt
        The sample time, which must agree with the model's if that has one.
    applied
        Give a controller further inputs, last, for the u that acted during the previous sample.
    """
    from lazyctl.adapters.blocks import ControllerBlock, ModelBlock  # loads python-control

    if not isinstance(system, NARX | Controller | PID):
        raise TypeError(f"expected a NARX or a lazyctl controller; got {type(system).__name__}")
    period = _sample_time(system.model.dt if isinstance(system, Controller) else system.dt, dt)
    given = [None if n is None else np.atleast_1d(n).tolist() for n in (inputs, outputs)]
    if not isinstance(system, NARX):
        return ControllerBlock(system, *given, applied=applied, dt=period, name=name)
    if applied:
        raise ValueError("applied= is for a controller: a model's inputs are the applied ones")
    return ModelBlock(system, *given, dt=period, name=name)


def _sample_time(own: float | None, dt: Any) -> Any:
    if dt is None or dt is True:
        return own or True  # python-control's "discrete, with no stated period"
    positive_number(dt, "dt", "sample time, as the block is discrete")
    if own and not np.isclose(own, float(dt), rtol=1e-3, atol=0):
        raise ValueError(
            f"dt={dt} differs from the sample time that this was made for, {own:g}: omit dt, and "
            f"sample the plant at {own:g}"
        )
    return dt
