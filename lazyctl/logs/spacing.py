"""The period of a clock that may jitter, skip samples and be rounded."""

import numpy as np
from numpy.typing import NDArray


def period(seconds: NDArray[np.float64]) -> float | None:
    """The roundest period that the times allow; None if they never advance."""
    steps = np.diff(seconds)
    forward = steps[steps > 0]
    if not len(forward):
        return None
    dt = np.percentile(forward, 50, method="lower")
    for _ in range(2):  # the median of rounded stamps is itself rounded
        usual = abs(steps / dt - 1) < 0.7
        dt = steps[usual].mean()
    # Jitter cancels within an unbroken run of steps, so only the ends of the runs add error.
    runs = np.count_nonzero(np.diff(usual, prepend=False) & usual)
    error = steps[usual].std() * max(3 * np.sqrt(runs) / usual.sum(), min(usual.sum() ** -0.5, 1))
    error = 3 * error + 1e-9 * dt + 2 * np.spacing(abs(seconds).max()) * runs / usual.sum()
    rounded = (float(f"{dt:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if abs(value - dt) <= min(error, 0.05 * dt))


def is_even(seconds: NDArray[np.float64], dt: float) -> bool:
    """Whether the steps are one period, but for jitter, lost samples and a few strays."""
    steps = np.diff(seconds) / dt
    steps = steps[steps > 0]
    near_one = abs(steps - 1) <= 0.5
    lost = (steps > 1.5) & (abs(steps - steps.round()) < 0.1)
    return bool(
        near_one.mean() >= 0.85 or (near_one.mean() >= 0.6 and (near_one | lost).mean() > 0.95)
    )


def same_period(a: float, b: float) -> bool:
    return abs(a - b) <= 0.01 * b
