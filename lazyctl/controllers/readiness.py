"""Decide whether a memory shows how the plant answers its inputs."""

import numpy as np

from lazyctl.kernels.neighbours.memory import Memory
from lazyctl.models.response import Survey
from lazyctl.tapes.structure import Structure

_LEAST_SIGNAL = 4.0  # each output's deviation over its noise
_LEAST_OWN_MOVEMENT, _LEAST_OWN_SHARE = 0.05, 0.15  # of the span, and of all its movement
_SIGNIFICANT = 8.0  # standard errors
_LEAST_COVERAGE = 0.03  # each output's deviation over y_scale


def enough_samples(memory: Memory) -> bool:
    return memory.count >= min(10 + 3 * memory.inputs, memory.capacity)


def answered(memory: Memory, survey: Survey) -> bool:
    """For samples from probing: each output has moved clearly, or measurably with some input."""
    n, outputs = memory.inputs, len(survey.deviation)
    if not survey.deviation.all():
        return False
    precision, sizes = _precision(memory)
    correlations = memory.scatter[:n, n:] / np.outer(sizes, np.sqrt(np.diag(memory.scatter)[n:]))
    slopes = precision @ correlations
    unexplained = np.maximum(1 - np.sum(slopes * correlations, axis=0), 1e-12) / memory.seen
    inputs = outputs + np.arange(len(survey.structure.u))
    sums = (survey.structure.columns == inputs[:, None]) / sizes
    errors = np.outer(np.sum(sums @ precision * sums, axis=1), unexplained)
    significant = (sums @ slopes) ** 2 > _SIGNIFICANT**2 * errors
    return bool(np.all(_moved(survey) | significant.any(axis=0)))


def _moved(survey: Survey) -> np.ndarray:
    return survey.deviation > _LEAST_SIGNAL * survey.noise()


def well_excited(
    memory: Memory, survey: Survey, u_span: np.ndarray, y_scale: np.ndarray | None
) -> bool:
    """For samples of unknown origin, which may be feedback holding one operating point."""
    covered = y_scale is None or np.all(survey.deviation > _LEAST_COVERAGE * y_scale)
    moved = _moved_freely(memory, survey.structure, u_span)
    return bool(covered and moved and _moved(survey).all())


def _moved_freely(memory: Memory, structure: Structure, u_span: np.ndarray) -> bool:
    """Whether each input has moved in ways that the other regressors do not explain.

    Under feedback alone it has not, and a fit returns the controller's gain, not the plant's.
    """
    precision, sizes = _precision(memory)
    shares = 1 / np.sqrt(np.diag(precision)) * (memory.deviation[: memory.inputs] > 0)
    for i, span in enumerate(u_span):
        own = structure.columns == len(structure.y) + i
        free = (shares * sizes > _LEAST_OWN_MOVEMENT * span) | (shares > _LEAST_OWN_SHARE)
        if own.any() and not free[own].any():
            return False
    return True


def _precision(memory: Memory) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of the regressors' correlation matrix, and their root sums of squares."""
    n = memory.inputs
    sizes = np.where(memory.deviation[:n] > 0, np.sqrt(np.diag(memory.scatter)[:n]), 1e100)
    correlation = memory.scatter[:n, :n] / np.outer(sizes, sizes)
    return np.linalg.inv(correlation + 1e-10 * np.eye(n)), sizes
