"""Decide whether a memory shows how the plant answers its inputs."""

import numpy as np

from lazyctl.dynamics.response import Survey
from lazyctl.dynamics.structure import Structure
from lazyctl.kernels.learn import SAME_PLACE
from lazyctl.kernels.memory import Memory
from lazyctl.local.learner import Learner
from lazyctl.local.memory import distinct_samples, refilled_memory

_LEAST_SIGNAL = 4.0  # each output's deviation over its noise
_LEAST_OWN_MOVEMENT = 0.05  # of the input span: see `_own_movement`
_LEAST_COVERAGE = 0.03  # each output's deviation over y_scale


def enough_samples(memory: Memory) -> bool:
    return memory.count >= min(10 + 3 * memory.inputs, memory.capacity)


def outputs_moved(survey: Survey) -> bool:
    return bool(np.all(survey.deviation > _LEAST_SIGNAL * survey.noise()))


def well_excited(
    memory: Memory, survey: Survey, u_span: np.ndarray, y_scale: np.ndarray | None
) -> bool:
    """For samples of unknown origin, which may be feedback holding one operating point."""
    covered = y_scale is None or np.all(survey.deviation > _LEAST_COVERAGE * y_scale)
    moved = np.all(_own_movement(memory, survey.structure) > _LEAST_OWN_MOVEMENT * u_span)
    return bool(covered and moved and outputs_moved(survey))


def without_rests(learner: Learner) -> Learner | None:
    """A thinned memory, if copies of rests crowd it: they would fill every neighbourhood."""
    memory, rows = learner.memory, distinct_samples(learner.memory, SAME_PLACE, 2)
    if not min(learner.ks[0], 50) <= len(rows) < 0.75 * memory.count:
        return None
    return Learner(learner.rule, refilled_memory(learner.rule, memory, rows), learner.ks)


def _own_movement(memory: Memory, structure: Structure) -> np.ndarray:
    """Per input: the root sum of squares of what the other regressors do not explain of it.

    Under feedback alone that is nothing, and a fit returns the controller's gain, not the plant's.
    """
    n, outputs = memory.inputs, len(structure.y)
    sizes = np.sqrt(np.diag(memory.scatter)[:n]) * (memory.deviation[:n] > 0)
    inverse = np.divide(1, sizes, out=np.zeros(n), where=sizes > 0)
    correlation = memory.scatter[:n, :n] * np.outer(inverse, inverse)
    unexplained = sizes / np.sqrt(np.diag(np.linalg.inv(correlation + 1e-10 * np.eye(n))))
    return np.array(
        [
            unexplained[structure.columns == outputs + i].max() if lags else np.inf
            for i, lags in enumerate(structure.u)
        ]
    )
