"""Where a loop leaves the actuators when it ends."""

from collections.abc import Iterator

import numpy as np

from lazyctl.arguments import one_of
from lazyctl.controllers.base import Controller


def check_exit(controller: Controller, on_exit: str) -> None:
    one_of(on_exit, "on_exit", ("safe", "ramp", "hold"))
    if on_exit == "hold":
        return
    safe = controller.u_safe
    if safe is None or np.any(np.less(safe, controller.u_min) | np.greater(safe, controller.u_max)):
        raise ValueError(
            "state where to leave the actuator: give the controller a u_safe between "
            f"u_min={controller.u_min} and u_max={controller.u_max}; it has {safe}"
        )
    if on_exit == "ramp" and (controller.du_max is None or np.isinf(controller.du_max).all()):
        raise ValueError('on_exit="ramp" moves by du_max each period: give the controller one')


def ramp(start: np.ndarray, end: np.ndarray, du_max: np.ndarray) -> Iterator[np.ndarray]:
    """The commands on the way, `end` included. An input whose start is NaN goes in one move."""
    u = np.where(np.isnan(start), end, start)
    while True:
        u = np.clip(end, u - du_max, u + du_max)
        yield u
        if np.array_equal(u, end):
            return
