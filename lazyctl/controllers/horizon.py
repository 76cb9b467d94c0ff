"""A planned trajectory, with error bars."""

import dataclasses

import numpy as np

from lazyctl.kernels.step.state import FELL_BACK, MANUAL, POORLY_EXCITED, Loop
from lazyctl.tapes.structure import Structure


@dataclasses.dataclass(frozen=True)
class Plan:
    """Row j holds the input u[t+j], the output y[t+j+1] expected after it, and its deviation."""

    u: np.ndarray
    y: np.ndarray
    std: np.ndarray


def last_plan(loop: Loop, structure: Structure) -> Plan | None:
    if loop.flags & (MANUAL | FELL_BACK | POORLY_EXCITED) or not loop.age:
        return None
    y = loop.rollout.tape[loop.rollout.now + 1 :][: loop.horizon, : len(loop.y)]
    return Plan(loop.plan[: loop.horizon].copy(), y.copy(), _error_bars(loop, structure))


def _error_bars(loop: Loop, s: Structure) -> np.ndarray:
    """Independent one-step errors, carried along the plan by its local slopes."""
    rollout, horizon, outputs = loop.rollout, loop.horizon, len(loop.y)
    effects = np.zeros((s.depth + horizon, s.width, horizon, outputs))
    for step in range(horizon):
        past = effects[s.depth + step - s.lags, s.columns]
        effects[s.depth + step, :outputs] = np.tensordot(rollout.slopes[step + 1], past, 1)
        effects[s.depth + step, :outputs, step] = np.diag(np.sqrt(rollout.variances[step + 1]))
    return np.sqrt(np.sum(effects[s.depth :, :outputs] ** 2, axis=(2, 3)))
