"""How a controller is called."""

import inspect
from typing import Any


def takes_setpoint(controller: Any) -> bool:
    """False for a planner, whose cost says what to do."""
    return "setpoint" in inspect.signature(controller.step).parameters
