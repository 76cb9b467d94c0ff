"""What a controller expects: its planned trajectory, and the disturbances behind it."""

import dataclasses

import numpy as np

from lazyctl.controllers.timing import Timing
from lazyctl.kernels.estimation.kalman import Filter
from lazyctl.kernels.step.state import BY_LAW, Loop


@dataclasses.dataclass(frozen=True)
class Plan:
    """Row j holds the input u[t+j], the output y[t+j+1] expected after it, and its deviation."""

    u: np.ndarray
    y: np.ndarray
    std: np.ndarray


@dataclasses.dataclass(frozen=True)
class Loads:
    """The estimated disturbances: what is added to each input, and to each output."""

    u: np.ndarray
    y: np.ndarray


def filters_in_use(loop: Loop) -> tuple[Filter, ...]:
    blocks = len(loop.filters) // 2
    return loop.filters[loop.race.winner * blocks :][:blocks]


def last_plan(loop: Loop) -> Plan | None:
    if loop.mode != BY_LAW:
        return None
    tape, horizon = loop.tape, loop.horizon
    std = np.zeros((horizon, len(loop.y)))
    for kalman in filters_in_use(loop):
        std[:, kalman.block.outputs] = _error_bars(kalman, horizon)
    u = tape.drivers[: len(loop.u), tape.now :][:, :horizon].T
    return Plan(u.copy(), tape.expected[1 : horizon + 1].copy(), std)


def _error_bars(kalman: Filter, horizon: int) -> np.ndarray:
    """Of the readings: the estimate's errors and the local models', carried by today's slopes."""
    block, size = kalman.block, kalman.block.gains
    step, covariance = np.eye(size), kalman.covariance[:size, :size].copy()
    step[: block.offsets] = kalman.jacobian[:, :size]
    ys = block.states + np.arange(len(block.outputs))
    reading = np.eye(size)[ys] + np.eye(size)[ys - block.states + block.offsets]
    variances = []
    for ahead in range(1, horizon + 1):
        covariance = np.clip(step @ covariance @ step.T, -1e100, 1e100)
        for cache in block.caches:
            covariance[ys, ys] += cache.models.variances[block.hints[ahead]]
        variances.append(np.sum(reading @ covariance * reading, axis=1) + kalman.noise)
    return np.sqrt(np.abs(variances))


def _load_effects(loop: Loop, timing: Timing) -> list[tuple[Filter, np.ndarray]]:
    """Each filter, with the (output, load) steady effects of its loads."""
    found, gains = [], timing.gains
    for kalman in loop.filters:
        block = kalman.block
        steered = block.drivers < len(loop.u)
        entering = np.zeros((len(loop.u), block.gains - block.loads))
        entering[block.drivers[steered], block.load_of[steered]] = block.shares[steered]
        found.append((kalman, gains[block.outputs] @ entering if len(block.sensors) else entering))
    return found


def estimated_loads(loop: Loop, timing: Timing) -> Loads:
    """A backbone's loads are seen at its outputs, so they are given as the least at the inputs."""
    u, y, effects = np.zeros(len(loop.u)), np.zeros(len(loop.y)), np.zeros(len(loop.y))
    for kalman, effect in _load_effects(loop, timing):
        block = kalman.block
        if any(kalman is other for other in filters_in_use(loop)):
            y[block.outputs] = block.estimate[block.offsets : block.loads]
            total = effect @ block.estimate[block.loads : block.gains]
            if len(block.sensors):
                effects[block.outputs] = total
            else:
                u = total
    if effects.any():
        scaled = timing.gains * loop.u_span / loop.y_scale[:, None]
        u = loop.u_span * np.linalg.lstsq(scaled, effects / loop.y_scale, rcond=1e-3)[0]
    return Loads(u, y)


def assume_loads(loop: Loop, timing: Timing, u: np.ndarray) -> None:
    """Start the filters from these loads at the inputs."""
    for kalman, effect in _load_effects(loop, timing):
        block = kalman.block
        wanted = timing.gains[block.outputs] @ u if len(block.sensors) else u
        block.estimate[block.loads : block.gains] = np.linalg.lstsq(effect, wanted)[0]
