"""A controller's limits as they are now, with one value per input."""

import numpy as np

from lazyctl.controllers.base import Controller


def limit(controller: Controller, name: str, absent: float = np.nan) -> np.ndarray:
    value = getattr(controller, name)
    return np.full(len(controller.model.u_names), absent if value is None else value, float)


def bounds(controller: Controller) -> tuple[np.ndarray, np.ndarray]:
    return limit(controller, "u_min"), limit(controller, "u_max")
