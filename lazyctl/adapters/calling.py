"""How a controller is called."""

import inspect
from typing import Any


def needs_setpoint(controller: Any) -> bool:
    """False for a planner, whose cost says what to do."""
    setpoint = inspect.signature(controller.step).parameters["setpoint"]
    return setpoint.default is setpoint.empty
