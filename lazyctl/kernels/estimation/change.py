"""Carry a change of the plant over to the samples from before it.

Old and new samples that disagree would bend every local fit. So a linear correction is estimated
from the new ones, by recursive least squares, and added to the targets of the old: they keep the
plant's shape, and a change of gain seen at one operating point reaches all the others.
"""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Cube, Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import copy, fill
from lazyctl.kernels.neighbours.memory import Memory
from lazyctl.kernels.prediction.gains import Gains

_GAIN_DOUBT, _LAG_DOUBT = 0.5, 0.1  # deviations, as shares of an input's slopes: together, and each
_POLE_DOUBT, _LEVEL_DOUBT = 0.03, 0.1  # deviations, in standardised units
_SHARED_ERRORS = 3.0  # samples in a row err alike, so each counts for less
_CURVATURE = 0.2  # the share of an error that no linear correction is expected to explain
_LEAST_GAIN = 0.15
_NEGLIGIBLE = 0.05  # the correction's variance, over a sample's


class Revision(Struct):
    """The correction's terms are the regressors' offsets from an origin, then a constant."""

    covariances: Cube  # (output, term, term)
    origin: Vector
    added: Matrix  # (output, input): to the gains, by all revisions
    # Scratch
    terms: Vector
    step: Vector


@kernel
def reopen(revision: Revision, memory: Memory, gains: Gains, columns: Indices) -> None:
    """Doubt the model, by the size of its global slopes: most of all, each input's gain."""
    n = memory.inputs
    copy(memory.mean[:n], revision.origin)
    for output in range(memory.outputs):
        covariance, slopes = revision.covariances[output], gains.slopes[output]
        size = memory.deviation[n + output]
        for i in range(n + 1):
            fill(covariance[i], 0.0)
        covariance[n, n] = (_LEVEL_DOUBT * size) ** 2
        for i in range(n):
            if columns[i] < memory.outputs and memory.deviation[i]:
                covariance[i, i] = (_POLE_DOUBT * size / memory.deviation[i]) ** 2
            for j in range(n if columns[i] >= memory.outputs else 0):
                if columns[j] == columns[i]:
                    covariance[i, j] += _GAIN_DOUBT**2 * slopes[i] * slopes[j]
                    covariance[i, i] += (_LAG_DOUBT * slopes[j]) ** 2
                    covariance[n, n] += slopes[i] * slopes[j] * memory.deviation[i] ** 2


@kernel
def _keep_signs(revision: Revision, gains: Gains, output: int) -> None:
    """Shorten the step, so that no gain falls below a share of its global value."""
    step, added, share = revision.step, revision.added[output], 1.0
    for i in range(len(added)):
        overall, change = gains.overall[output, i], _gain(gains, step, i)
        if change * overall < 0:
            share = min(share, max((added[i] + (1 - _LEAST_GAIN) * overall) / -change, 0.0))
    for j in range(len(gains.steering)):
        step[j] *= share if gains.steering[j] >= 0 else 1.0
    for i in range(len(added)):
        added[i] += _gain(gains, step, i)


@kernel
def _gain(gains: Gains, slopes: Vector, i: int) -> float:
    gain = 0.0
    for j in range(len(gains.steering)):
        gain += slopes[j] if gains.steering[j] == i else 0.0
    return gain


@kernel
def revise(
    revision: Revision,
    memory: Memory,
    gains: Gains,
    x: Vector,
    output: int,
    error: float,
    variance: float,
) -> bool:
    """Correct the older eras by the model's error on a new sample, unless it tells too little."""
    covariance, terms, step, n = revision.covariances[output], revision.terms, revision.step, len(x)
    for j in range(n):
        terms[j] = x[j] - revision.origin[j]
    terms[n], doubt = 1.0, 0.0
    variance = _SHARED_ERRORS * variance + (_CURVATURE * error) ** 2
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
    _keep_signs(revision, gains, output)
    leaves = memory.tree.leaves
    for leaf in range(len(leaves)):
        for i in range(memory.tree.sizes[leaf]):
            change = step[n]
            for j in range(n):
                change += step[j] * (leaves[leaf, j, i] - revision.origin[j])
            leaves[leaf, n + output, i] += change * (leaves[leaf, -1, i] < memory.era)
    return True
