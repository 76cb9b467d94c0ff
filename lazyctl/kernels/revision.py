"""Carry a change of the plant over to the samples from before it.

Old and new samples that disagree would bend every local fit. So a linear correction is estimated
from the new ones, by recursive least squares, and added to the targets of the old: they keep the
plant's shape, and a change of gain seen at one operating point reaches all the others.
"""

from lazyctl.kernels.algebra import fill
from lazyctl.kernels.jit import kernel
from lazyctl.kernels.memory import Memory
from lazyctl.kernels.struct import Cube, Indices, Struct, Vector

_GAIN_DOUBT, _LAG_DOUBT = 0.5, 0.1  # deviations, as shares of an input's slopes: together, and each
_POLE_DOUBT, _LEVEL_DOUBT = 0.03, 0.1  # deviations, in standardised units
_SHARED_ERRORS = 3.0  # samples in a row err alike, so each counts for less
_NEGLIGIBLE = 0.05  # the correction's variance, over a sample's


class Revision(Struct):
    """The correction's terms are the regressors' offsets from an origin, then a constant."""

    covariances: Cube  # (output, term, term)
    origin: Vector
    # Scratch
    terms: Vector
    step: Vector


@kernel
def reopen(
    revision: Revision, memory: Memory, x: Vector, output: int, slopes: Vector, columns: Indices
) -> None:
    """Doubt one output's model, whose slopes at x are given: most of all, each input's gain."""
    covariance, n = revision.covariances[output], len(x)
    size = memory.deviation[n + output]
    for i in range(n + 1):
        fill(covariance[i], 0.0)
    for i in range(n):
        revision.origin[i] = x[i]
        if columns[i] < memory.outputs:
            covariance[i, i] = (
                (_POLE_DOUBT * size / memory.deviation[i]) ** 2 if memory.deviation[i] else 0.0
            )
        for j in range(n if columns[i] >= memory.outputs else 0):
            if columns[j] == columns[i]:
                covariance[i, j] += _GAIN_DOUBT**2 * slopes[i] * slopes[j]
                covariance[i, i] += (_LAG_DOUBT * slopes[j]) ** 2
    covariance[n, n] = (_LEVEL_DOUBT * size) ** 2


@kernel
def revise(
    revision: Revision, memory: Memory, x: Vector, output: int, error: float, variance: float
) -> bool:
    """Correct the older eras by the model's error on a new sample, unless it tells too little."""
    covariance, terms, step, n = revision.covariances[output], revision.terms, revision.step, len(x)
    for j in range(n):
        terms[j] = x[j] - revision.origin[j]
    terms[n], doubt = 1.0, 0.0
    variance *= _SHARED_ERRORS
    for i in range(n + 1):
        step[i] = 0.0
        for j in range(n + 1):
            step[i] += covariance[i, j] * terms[j]
        doubt += step[i] * terms[i]
    if not doubt > _NEGLIGIBLE * variance:
        return False
    for i in range(n + 1):
        for j in range(n + 1):
            covariance[i, j] -= step[i] * step[j] / (doubt + variance)
    for i in range(n + 1):
        step[i] *= error / (doubt + variance)
    leaves = memory.tree.leaves
    for leaf in range(len(leaves)):
        for i in range(memory.tree.sizes[leaf]):
            change = step[n]
            for j in range(n):
                change += step[j] * (leaves[leaf, j, i] - revision.origin[j])
            leaves[leaf, n + output, i] += change * (leaves[leaf, -1, i] < memory.era)
    return True
