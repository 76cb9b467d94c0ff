"""Estimate the true outputs, the loads on the inputs, and the model's local error.

Loads come as rare jumps, so one Kalman filter would be either slow or noisy. This is a small bank
of them on the same local linear model: one believes that nothing has jumped, and each of the
others that a load, or an offset on the outputs, jumped a given number of steps ago. The estimate
is their average, weighted by likelihood. Model error is told from load by its timing: it changes
only while the regressors move.
"""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH, load, spread, store, total
from lazyctl.kernels.compiler.struct import Cube, Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip, copy, fill

LOAD_FILTERS, OFFSET_FILTERS = 6, 2
FILTERS = 1 + LOAD_FILTERS + OFFSET_FILTERS
BLEND = FILTERS  # one more entry holds the bank's average

_LOAD_ODDS, _OFFSET_ODDS = 0.01, 0.001  # of a jump, per step
_FIRST_LOAD, _LOAD_JUMP, _OFFSET_JUMP = 0.02, 0.12, 0.09  # deviations, in spans and y_scales
_LEAST_WANDER, _MOST_WANDER = 1e-4, 0.02
_PASSING_ERROR, _LASTING_ERROR = 1.8, 0.08  # variances, as multiples of the model's error
_OUTPUT_DRIFT, _BIAS_DRIFT = 1e-3, 7e-5  # variances, as multiples of the sensor's noise
_FORGETTING = 0.17  # of the bias, per step of full motion


class Estimator(Struct):
    """The states are each output's lags, each load's lags, then a bias per output."""

    heads: Indices  # per output, then per input: its newest state. The last: the first bias
    sources: Indices  # per state: the state whose value it takes at the next step
    clock: int = 0
    means: Matrix  # (filter, state)
    covariances: Cube  # (filter, state, state)
    beliefs: Vector  # per filter; they sum to 1
    noise: Vector  # per output: the sensor's variance
    distrust: Vector  # per output: the model's error variance, over what PRESS expects
    trend: Vector  # per output: the recent mean of the innovations, in deviations
    wander: float = _LEAST_WANDER  # each load's drift per step, as a share of the span
    motion: float = 0.0  # how far the regressors have lately moved per step, from 0 to 1
    # Set before each `advance`
    slopes: Matrix  # (output, state)
    predicted: Vector  # per output, at the blended state and with its bias
    model_error: Vector  # per output: the variance that this step's motion adds
    # Scratch
    product: Matrix
    vector: Vector


@kernel
def _mix(estimator: Estimator, target: int, other: int, share: float) -> None:
    """Move a filter a share of the way to another, keeping the pair's mean and covariance."""
    means, covariances, gap = estimator.means, estimator.covariances, estimator.vector
    states = len(estimator.sources)
    for j in range(0, states, WIDTH):
        difference = load(means, (other, j)) - load(means, (target, j))
        store(gap, (j,), difference)
        store(means, (target, j), load(means, (target, j)) + spread(share) * difference)
    for i in range(states):
        for j in range(0, states, WIDTH):
            mixed = spread(1 - share) * load(covariances, (target, i, j))
            mixed += spread(share) * load(covariances, (other, i, j))
            mixed += spread(share * (1 - share) * gap[i]) * load(gap, (j,))
            store(covariances, (target, i, j), mixed)


@shared_kernel
def blend(estimator: Estimator) -> None:
    _mix(estimator, BLEND, 0, 1.0)
    gathered = estimator.beliefs[0]
    for f in range(1, FILTERS):
        gathered += estimator.beliefs[f]
        _mix(estimator, BLEND, f, estimator.beliefs[f] / gathered)


@shared_kernel
def restart(estimator: Estimator, y: Vector, u_span: Vector) -> None:
    """Believe that the plant rests at y, under the last load known."""
    heads, outputs = estimator.heads, len(y)
    mean, covariance = estimator.means[BLEND], estimator.covariances[BLEND]
    for i in range(len(covariance)):
        fill(covariance[i], 0.0)
    for output in range(outputs):
        for state in range(heads[output], heads[output + 1]):
            mean[state], covariance[state, state] = y[output], estimator.noise[output]
        bias = heads[-1] + output
        mean[bias], covariance[bias, bias] = 0.0, estimator.noise[output]
    for i in range(len(u_span)):
        for state in range(heads[outputs + i], heads[outputs + i + 1]):
            for other in range(heads[outputs + i], heads[outputs + i + 1]):
                covariance[state, other] = (_FIRST_LOAD * u_span[i]) ** 2
    for f in range(FILTERS):
        copy(mean, estimator.means[f])
        for i in range(len(covariance)):
            copy(covariance[i], estimator.covariances[f, i])
        estimator.beliefs[f] = 1.0 if f == 0 else 0.0
    estimator.motion = 0.0


@kernel
def drop_loads(estimator: Estimator) -> None:
    """Move the loads' effect into the biases, which fade: it was no load, but a changed plant."""
    heads, outputs = estimator.heads, len(estimator.slopes)
    for mean in estimator.means:
        for state in range(heads[outputs], heads[-1]):
            for output in range(outputs):
                mean[heads[-1] + output] += estimator.slopes[output, state] * mean[state]
            mean[state] = 0.0


@kernel
def _spawn(estimator: Estimator, f: int, odds: float) -> None:
    """Retire a filter into the first, and start it again from the bank's average."""
    beliefs = estimator.beliefs
    beliefs[0] += beliefs[f]
    _mix(estimator, 0, f, beliefs[f] / beliefs[0])
    _mix(estimator, f, BLEND, 1.0)
    beliefs[f] = odds


@kernel
def _calm(estimator: Estimator) -> float:
    return 1 / (1 + 10 * estimator.motion)


@kernel
def _suppose_jumps(estimator: Estimator, y_scale: Vector, u_span: Vector) -> None:
    heads, outputs = estimator.heads, len(y_scale)
    estimator.clock += 1
    # In motion, errors are more likely the model's: jumps are taken to be rarer and smaller.
    odds, shrink = _LOAD_ODDS * _calm(estimator) ** 2, 1 / (1 + 3 * estimator.motion)
    f = 1 + estimator.clock % LOAD_FILTERS
    _spawn(estimator, f, odds)
    for i in range(len(u_span)):
        head = heads[outputs + i]
        estimator.covariances[f, head, head] += (_LOAD_JUMP * u_span[i] * shrink) ** 2
    f = 1 + LOAD_FILTERS + estimator.clock % OFFSET_FILTERS
    _spawn(estimator, f, _OFFSET_ODDS)
    shift, covariance = estimator.vector, estimator.covariances[f]
    for output in range(outputs):
        # An offset moves every lag of an output, and the bias that keeps it there.
        size = _OFFSET_JUMP * y_scale[output] * shrink
        fill(shift, 0.0)
        shift[heads[-1] + output] = size
        for state in range(heads[output], heads[output + 1]):
            shift[state] = size
            for other in range(outputs):
                shift[heads[-1] + other] -= size * estimator.slopes[other, state]
        for i in range(len(estimator.sources)):
            for j in range(0, len(estimator.sources), WIDTH):
                part = spread(shift[i]) * load(shift, (j,))
                store(covariance, (i, j), load(covariance, (i, j)) + part)


@kernel
def _propagate(estimator: Estimator, f: int) -> None:
    """One filter's mean and covariance, a step later."""
    heads, sources, slopes = estimator.heads, estimator.sources, estimator.slopes
    mean, covariance, product = estimator.means[f], estimator.covariances[f], estimator.product
    states, outputs, ahead = len(sources), len(slopes), estimator.vector
    for output in range(outputs):
        change = spread(0.0)
        for j in range(0, states, WIDTH):
            deviation = load(mean, (j,)) - load(estimator.means, (BLEND, j))
            change += load(slopes, (output, j)) * deviation
            row = spread(0.0)
            for i in range(states):
                row += spread(slopes[output, i]) * load(covariance, (i, j))
            store(product, (output, j), row)
        ahead[output] = estimator.predicted[output] + total(change)
    for i in range(states - 1, -1, -1):  # a source never comes after its state
        mean[i] = mean[sources[i]]
        for j in range(states - 1, -1, -1):
            covariance[i, j] = covariance[sources[i], sources[j]]
    for output in range(outputs):
        head = heads[output]
        mean[head] = ahead[output]
        for j in range(states):
            covariance[head, j] = covariance[j, head] = product[output, sources[j]]
    for output in range(outputs):
        for other in range(output + 1):
            shared = spread(0.0)
            for j in range(0, states, WIDTH):
                shared += load(product, (output, j)) * load(slopes, (other, j))
            a, b = heads[output], heads[other]
            covariance[a, b] = covariance[b, a] = total(shared)


@shared_kernel
def advance(estimator: Estimator, y_scale: Vector, u_span: Vector, moved: float) -> None:
    """Predict a step ahead. `moved` is this step's motion, from 0 to 1."""
    heads, outputs = estimator.heads, len(y_scale)
    estimator.motion = max(moved, 0.7 * estimator.motion)
    _suppose_jumps(estimator, y_scale, u_span)
    keep = 1 - _FORGETTING * moved  # the error here says less and less about the error there
    for f in range(FILTERS):
        mean, covariance = estimator.means[f], estimator.covariances[f]
        for output in range(outputs):
            bias = heads[-1] + output
            mean[bias] *= keep
            for j in range(len(estimator.sources)):
                covariance[bias, j] *= keep
                covariance[j, bias] *= keep
            covariance[bias, bias] += _LASTING_ERROR * estimator.model_error[output]
            covariance[bias, bias] += _BIAS_DRIFT * estimator.noise[output]
        for i in range(len(u_span)):
            head = heads[outputs + i]
            if covariance[head, head] < u_span[i] ** 2:  # a load with no effect cannot be seen
                covariance[head, head] += (estimator.wander * u_span[i]) ** 2
        _propagate(estimator, f)
        for output in range(outputs):
            unforeseen = _PASSING_ERROR * estimator.model_error[output]
            unforeseen += _OUTPUT_DRIFT * estimator.noise[output]
            covariance[heads[output], heads[output]] += unforeseen


@kernel
def expectation(estimator: Estimator, f: int, output: int) -> tuple[float, float]:
    """The mean and variance of a reading, by one filter after `advance`."""
    head = estimator.heads[output]
    variance = max(estimator.covariances[f, head, head], 0.0) + estimator.noise[output]
    return estimator.means[f, head], variance


@shared_kernel
def correct(estimator: Estimator, output: int, reading: float, least_noise: float) -> None:
    """Take in one reading."""
    head, states, gain = estimator.heads[output], len(estimator.sources), estimator.vector
    beliefs = estimator.beliefs
    best, surprise, innovation = -np.inf, 0.0, 0.0
    for f in range(FILTERS):
        expected, variance = expectation(estimator, f, output)
        error, covariance = reading - expected, estimator.covariances[f]
        copy(covariance[head], gain)
        for j in range(0, states, WIDTH):
            step = load(gain, (j,)) * spread(error / variance)
            store(estimator.means, (f, j), load(estimator.means, (f, j)) + step)
            for i in range(states):
                known = spread(gain[i]) * load(gain, (j,)) * spread(1 / variance)
                store(covariance, (i, j), load(covariance, (i, j)) - known)
        surprise += beliefs[f] * min(error * error / variance, 9.0)
        innovation += beliefs[f] * clip(error / math.sqrt(variance), -2.0, 2.0)
        beliefs[f] = math.log((beliefs[f] + 1e-300) / math.sqrt(variance))
        beliefs[f] -= 0.5 * error * error / variance
        best = max(best, beliefs[f])
    whole = 0.0
    for f in range(FILTERS):
        beliefs[f] = math.exp(max(beliefs[f] - best, -60.0))
        whole += beliefs[f]
    for f in range(FILTERS):
        beliefs[f] /= whole
    _adapt(estimator, output, innovation, surprise, least_noise)


@kernel
def _adapt(
    estimator: Estimator, output: int, innovation: float, surprise: float, least_noise: float
) -> None:
    """Learn from an innovation, in deviations, and its square.

    Large ones are blamed on the model in motion, and on the sensor at rest. A run of one sign means
    that the loads drift faster than was thought.
    """
    noise, model_error, motion = (
        estimator.noise[output],
        estimator.model_error[output],
        estimator.motion,
    )
    blame = model_error / (model_error + noise)
    distrust = estimator.distrust[output] * (1 + 0.04 * max(blame, motion) * (surprise - 1))
    estimator.distrust[output] = clip(distrust, 0.03, 1e4)
    rate = max(0.025, 1.3 / (estimator.clock + 14)) * (1 - blame) * max(1 - 6 * motion, 0.0)
    estimator.noise[output] = max(noise * (1 + rate * (surprise - 1)), least_noise)
    lagging = innovation * estimator.trend[output] - 0.07
    estimator.trend[output] += 0.4 * (innovation - estimator.trend[output])
    wander = estimator.wander * math.exp(0.3 * lagging * _calm(estimator))
    estimator.wander = clip(wander, _LEAST_WANDER, _MOST_WANDER)
