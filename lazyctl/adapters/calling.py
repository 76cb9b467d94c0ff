"""How a controller is called."""

import inspect
from typing import Any

from lazyctl.controllers.base import Controller
from lazyctl.controllers.planner import Planner


def needs_setpoint(controller: Any) -> bool:
    """False for a planner, whose cost says what to do."""
    if isinstance(controller, Controller):
        return not isinstance(controller, Planner)
    setpoint = inspect.signature(controller.step).parameters["setpoint"]
    return setpoint.default is setpoint.empty
