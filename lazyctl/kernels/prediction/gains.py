"""Keep a local model from reversing an input's effect on weak evidence.

At the edge of the data a parabola bends back where the plant merely levels off, and at a bound the
samples say nothing about the input. A controller that believed such a slope would push the wrong
way, and stay there. A reversal that the samples do show, as beyond an optimum, stands.
"""

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import cholesky, fill, solve_factored
from lazyctl.kernels.regression.fit import Fitter, blend_candidates
from lazyctl.kernels.regression.polynomials import Models

_SIGNIFICANT = 5.0  # standard errors, which the widest neighbourhood understates


class Gains(Struct):
    """A gain is the sum of the slopes on an input's lags."""

    steering: Indices  # per regressor: the input that it is a lag of, or -1
    slopes: Matrix  # (output, regressor), of the global linear model
    overall: Matrix  # (output, input): its gains
    direction: Vector  # scratch, per term


@shared_kernel
def fit_globally(gains: Gains, fitter: Fitter) -> None:
    memory = fitter.memory
    n, outputs, normal = memory.inputs, memory.outputs, memory.normal
    for i in range(n):
        for j in range(i, n + outputs):
            normal[i, j] = (
                memory.scatter[i, j] if memory.deviation[i] and memory.deviation[j] else 0.0
            )
        normal[i, i] *= 1 + 1e-6 + 1 / (1 + memory.seen) ** 2
    cholesky(normal, n, n + outputs)
    for output in range(outputs):
        solve_factored(normal, n, n + output, gains.slopes[output])
        fill(gains.overall[output], 0.0)
        for j in range(n):
            if gains.steering[j] >= 0:
                gains.overall[output, gains.steering[j]] += gains.slopes[output, j]


@kernel
def guard(gains: Gains, fitter: Fitter, models: Models, slot: int) -> None:
    """Check the model just fitted. If need be flatten it, and then lend it the global slopes."""
    n, sizes = len(gains.steering), fitter.problem.sizes
    terms = sizes[-1]
    if terms == 1:
        return
    fit_globally(gains, fitter)
    for i in range(gains.overall.shape[1]):
        output = _most_affected(gains, fitter, i)
        doubtful = _doubtful(gains, fitter, models, slot, terms, output, i)
        if doubtful and terms > 1 + n and len(sizes) > 1 and sizes[-2] == 1 + n:
            terms = 1 + n
            blend_candidates(fitter, terms, models, slot)
            doubtful = _doubtful(gains, fitter, models, slot, terms, output, i)
        for j in range(n if doubtful else 0):
            if gains.steering[j] == i:
                models.coefficients[slot, output, 1 + j] = 0.5 * gains.slopes[output, j]


@kernel
def _most_affected(gains: Gains, fitter: Fitter, i: int) -> int:
    best, largest = 0, 0.0
    for output in range(len(gains.overall)):
        deviation = fitter.memory.deviation[len(gains.steering) + output]
        if abs(gains.overall[output, i]) > largest * deviation:
            best, largest = output, abs(gains.overall[output, i]) / deviation
    return best


@kernel
def _doubtful(
    gains: Gains, fitter: Fitter, models: Models, slot: int, terms: int, output: int, i: int
) -> bool:
    """Whether a local gain opposes the global one without being significant."""
    factor, direction, gain = fitter.problem.factor, gains.direction, 0.0
    fill(direction, 0.0)
    for j in range(len(gains.steering)):
        if gains.steering[j] == i:
            gain += models.coefficients[slot, output, 1 + j]
            direction[1 + j] = fitter.memory.tree.metric[j]
    if gain * gains.overall[output, i] >= 0:
        return False
    variance = 0.0
    for term in range(terms):
        for earlier in range(term):
            direction[term] -= factor[earlier, term] * direction[earlier]
        direction[term] /= factor[term, term] + 1e-100
        variance += direction[term] ** 2 * models.press[slot, output]
    return not gain * gain > _SIGNIFICANT**2 * variance
