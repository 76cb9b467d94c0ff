"""Smooth static curves, for valves and sensors: quadratic B-splines that go on as straight lines.

A curve is a row of numbers: `low`, `high`, then `KNOTS` coefficients. It bends only between `low`
and `high`, and is monotonic if its coefficients are.
"""

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Vector

KNOTS = 8


def knots(low: float, high: float) -> np.ndarray:
    """Where each coefficient acts most. As coefficients, these make the identity."""
    return low + (high - low) * (np.arange(KNOTS) - 0.5) / (KNOTS - 2)


def straight_curve(low: float, high: float, shift: float = 0.0) -> np.ndarray:
    """The curve that adds `shift`."""
    high = high if high > low else low + max(abs(low), 1.0)
    return np.r_[low, high, knots(low, high) + shift]


@kernel
def basis(low: float, high: float, value: float) -> tuple[int, float, float, float]:
    """The first of the three coefficients that act at a value, and their weights."""
    place = (value - low) / (high - low) * (KNOTS - 2)
    inside = min(place, KNOTS - 2.0) if place > 0 else 0.0
    first = min(int(inside), KNOTS - 3)
    t, beyond = inside - first, place - inside
    left, right = (1 - t) * (0.5 * (1 - t) - beyond), t * (0.5 * t + beyond)
    return first, left, 1 - left - right, right


@kernel
def on_curve(curve: Vector, value: float) -> tuple[float, float]:
    """The curve's value and slope."""
    density = (KNOTS - 2) / (curve[1] - curve[0])
    place = (value - curve[0]) * density
    inside = min(place, KNOTS - 2.0) if place > 0 else 0.0
    first = min(int(inside), KNOTS - 3)
    t, middle = inside - first, curve[first + 3]
    before, after = middle - curve[first + 2], curve[first + 4] - middle
    slope = before + t * (after - before)
    height = middle - 0.5 * before + 0.5 * t * (before + slope)
    return height + slope * (place - inside), slope * density
