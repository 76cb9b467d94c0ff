"""Estimate the true outputs, the loads on the inputs, and the model's local error.

Loads come as rare jumps, so one Kalman filter would be either slow or noisy. This is a small bank
of them on the same local linear model: one believes that nothing has jumped, and each of the
others that a load, or an offset on the outputs, jumped a given number of steps ago. The estimate
is their average, weighted by likelihood. Model error is told from load by its timing: it changes
only while the regressors move.
"""

import math

import numpy as np

from lazyctl.kernels.algebra import clip, copy, fill
from lazyctl.kernels.jit import kernel, shared_kernel
from lazyctl.kernels.lanes import WIDTH, load, spread, store, total
from lazyctl.kernels.struct import Cube, Indices, Matrix, Struct, Vector
from lazyctl.kernels.tuning import Tuning

LOAD_FILTERS, OFFSET_FILTERS = 6, 2
FILTERS = 1 + LOAD_FILTERS + OFFSET_FILTERS
BLEND = FILTERS  # one more entry holds the bank's average


class Estimator(Struct):
    """The states are each output's lags, each load's lags, then a bias per output."""

    tuning: Tuning
    heads: Indices  # per output, then per input: its newest state. The last: the first bias
    sources: Indices  # per state: the state whose value it takes at the next step
    clock: int = 0
    means: Matrix  # (filter, state)
    covariances: Cube  # (filter, state, state)
    beliefs: Vector  # per filter; they sum to 1
    noise: Vector  # per output: the sensor's variance
    distrust: Vector  # per output: the model's error variance, over what PRESS expects
    trend: Vector  # per output: the recent mean of the innovations, in deviations
    wander: float = 0.0  # each load's drift per step, as a share of the span
    shyness: float = 1.0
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


@kernel
def blend(estimator: Estimator) -> None:
    _mix(estimator, BLEND, 0, 1.0)
    gathered = estimator.beliefs[0]
    for f in range(1, FILTERS):
        gathered += estimator.beliefs[f]
        _mix(estimator, BLEND, f, estimator.beliefs[f] / gathered)


@kernel
def restart(estimator: Estimator, y: Vector, y_scale: Vector, u_span: Vector) -> None:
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
                covariance[state, other] = (estimator.tuning.start * u_span[i]) ** 2
    for f in range(FILTERS):
        copy(mean, estimator.means[f])
        for i in range(len(covariance)):
            copy(covariance[i], estimator.covariances[f, i])
        estimator.beliefs[f] = 1.0 if f == 0 else 0.0
    estimator.motion = 0.0


@kernel
def _spawn(estimator: Estimator, f: int, odds: float) -> None:
    """Retire a filter into the first, and start it again from the bank's average."""
    beliefs = estimator.beliefs
    beliefs[0] += beliefs[f]
    _mix(estimator, 0, f, beliefs[f] / beliefs[0])
    _mix(estimator, f, BLEND, 1.0)
    beliefs[f] = odds


@kernel
def _suppose_jumps(estimator: Estimator, y_scale: Vector, u_span: Vector) -> None:
    heads, outputs, t = estimator.heads, len(y_scale), estimator.tuning
    estimator.clock += 1
    calm = 1 / (1 + t.calm * estimator.motion) ** 2
    f = 1 + estimator.clock % LOAD_FILTERS
    _spawn(estimator, f, t.load_odds * calm * estimator.shyness)
    for i in range(len(u_span)):
        head = heads[outputs + i]
        estimator.covariances[f, head, head] += (t.load_jump * u_span[i] / (1 + t.a * estimator.motion)) ** 2
    f = 1 + LOAD_FILTERS + estimator.clock % OFFSET_FILTERS
    _spawn(estimator, f, t.offset_odds)
    shift, covariance = estimator.vector, estimator.covariances[f]
    for output in range(outputs):
        # An offset moves every lag of an output, and the bias that keeps it there.
        size = t.offset_jump * y_scale[output] / (1 + t.b * estimator.motion)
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
    heads, outputs, t = estimator.heads, len(y_scale), estimator.tuning
    estimator.motion = max(moved, 0.7 * estimator.motion)
    _suppose_jumps(estimator, y_scale, u_span)
    keep = 1 - t.forget * moved  # the error here says less and less about the error there
    for f in range(FILTERS):
        mean, covariance = estimator.means[f], estimator.covariances[f]
        for output in range(outputs):
            bias = heads[-1] + output
            mean[bias] *= keep
            for j in range(len(estimator.sources)):
                covariance[bias, j] *= keep
                covariance[j, bias] *= keep
            covariance[bias, bias] += t.biased * estimator.model_error[output]
            covariance[bias, bias] += t.bias_walk * estimator.noise[output]
        for i in range(len(u_span)):
            head = heads[outputs + i]
            if covariance[head, head] < u_span[i] ** 2:  # a load with no effect cannot be seen
                covariance[head, head] += (estimator.wander * u_span[i]) ** 2
        _propagate(estimator, f)
        for output in range(outputs):
            unforeseen = t.white * estimator.model_error[output]
            unforeseen += t.state_walk * estimator.noise[output]
            covariance[heads[output], heads[output]] += unforeseen


@kernel
def expectation(estimator: Estimator, f: int, output: int) -> tuple[float, float]:
    """The mean and variance of a reading, by one filter after `advance`."""
    head = estimator.heads[output]
    variance = max(estimator.covariances[f, head, head], 0.0) + estimator.noise[output]
    return estimator.means[f, head], variance


@shared_kernel
def correct(estimator: Estimator, output: int, reading: float, least_noise: float) -> None:
    """Take in one reading, and learn from it how noisy the sensor and how wrong the model are."""
    head, states, gain = estimator.heads[output], len(estimator.sources), estimator.vector
    beliefs, t = estimator.beliefs, estimator.tuning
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
    noise, model_error = estimator.noise[output], estimator.model_error[output]
    blame = model_error / (model_error + noise)
    distrust = estimator.distrust[output] * (
        1 + t.trust_rate * max(blame, estimator.motion) * (surprise - 1)
    )
    estimator.distrust[output] = clip(distrust, 0.3, 1e4)
    rest = (1 - blame) * max(1 - t.rest * estimator.motion, 0.0)
    lagging = innovation * estimator.trend[output] - t.leak
    estimator.trend[output] += (1 - t.smooth) * (innovation - estimator.trend[output])
    wander = estimator.wander * math.exp(t.wander * lagging / (1 + t.calm * estimator.motion))
    estimator.wander = clip(wander, t.load_walk, 0.02)
    estimator.noise[output] = max(noise * (1 + max(t.noise_rate, t.young / (estimator.clock + 10 * t.young + 1)) * rest * (surprise - 1)), least_noise)
