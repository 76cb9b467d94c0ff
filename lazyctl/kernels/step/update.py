"""Run the estimator on the loop's signals, and judge from its errors how far to trust the model."""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.estimation.filter_bank import (
    BLEND,
    advance,
    blend,
    correct,
    expectation,
    restart,
)
from lazyctl.kernels.estimation.sensors import credible, quantum
from lazyctl.kernels.linalg.algebra import clip, copy, fill
from lazyctl.kernels.prediction.rollout import predict
from lazyctl.kernels.regression.query import LARGEST, usable
from lazyctl.kernels.step.state import CHANGE_ALARM, OUTSIDE_DATA, Loop

_MOTION = 0.2  # a scaled distance over which the model's error changes completely
AT_REST = 0.2  # of full motion
_LEAST_ERROR = 0.07  # the share of PRESS that is blamed on the model, however noisy the sensor
_UNUSUAL, _WILD, _SLACK = 9.0, 16.0, 2.2  # squared errors, over their usual size
_USUAL_TRAVEL = 0.02  # of the span per step
_FOREIGN = 3.0  # the novelty that counts as outside the data
_LEAST_WARINESS, _WARINESS_PER_MISFIT, _WARINESS_PER_NOVELTY = 0.06, 60.0, 0.3


@kernel
def start(loop: Loop) -> None:
    """Start the estimator, as if the plant rested at this reading."""
    if loop.ready and usable(loop.history[-1, len(loop.y) :]):
        for row in range(len(loop.history) - 2, -1, -1):
            for column in range(len(loop.y), loop.history.shape[1]):
                if not abs(loop.history[row, column]) < LARGEST:
                    loop.history[row, column] = loop.history[row + 1, column]
        restart(loop.estimator, loop.y, loop.u_span)
        fill(loop.last_x, np.nan)
        loop.age = 1


@shared_kernel
def lay_tape(loop: Loop, back: int) -> None:
    """Write the estimate onto the rollout's tape, whose present is `back` steps ago."""
    rollout, heads, mean = loop.rollout, loop.estimator.heads, loop.estimator.means[BLEND]
    tape, now, outputs, inputs = rollout.tape, rollout.now, len(loop.y), len(loop.u)
    for row in range(now + 1):
        copy(loop.history[len(loop.history) - 1 - back - now + row], tape[row])
    for output in range(outputs):
        rollout.bias[output] = mean[heads[-1] + output]
        for lag in range(heads[output + 1] - heads[output]):
            tape[now - lag, output] = mean[heads[output] + lag]
        for row in range(now - 1, -1, -1):
            if math.isnan(tape[row, output]):
                tape[row, output] = tape[row + 1, output]
    for i in range(inputs):
        newest, oldest = heads[outputs + i], heads[outputs + i + 1] - 1
        rollout.load[i] = mean[newest]
        for row in range(now + 1):
            state = newest + now + 1 - row - loop.first_lags[i]
            tape[row, outputs + i] += mean[min(max(state, newest), oldest)]
    for j in range(loop.disturbances.shape[1]):
        for step in range(1, len(tape) - now):
            ahead = min(step - back, len(loop.disturbances) - 1)
            tape[now + step, outputs + inputs + j] = loop.disturbances[ahead, j]


@kernel
def _linearise(loop: Loop) -> float:
    """Give the estimator the local model of the step just ended; return how far it moved."""
    rollout, estimator = loop.rollout, loop.estimator
    lay_tape(loop, 1)
    predict(rollout, 1)
    x, metric, moved = rollout.regressors.x, rollout.cache.fitter.memory.tree.metric, 0.0
    for j in range(len(x)):
        moved += ((x[j] - loop.last_x[j]) * metric[j] / _MOTION) ** 2
    # Far from the data, the model's error changes over longer distances.
    moved = clip(moved / max(rollout.novelties[1], 1.0) ** 2, 0.0, 1.0)
    copy(x, loop.last_x)
    for output in range(len(loop.y)):
        slopes, noise = estimator.slopes[output], estimator.noise[output]
        fill(slopes, 0.0)
        slopes[estimator.heads[-1] + output] = 1.0
        for j in range(len(x)):
            slope, column = rollout.slopes[1, output, j], rollout.regressors.columns[j]
            if loop.states[j] >= 0:
                slopes[loop.states[j]] = slope
            if column < len(loop.y):
                noise += slope * slope * estimator.noise[column]
        # PRESS holds the sensor's noise too, in the target and in the lagged outputs.
        variance = rollout.variances[1, output]
        error = max(variance - noise, _LEAST_ERROR * variance) * estimator.distrust[output]
        estimator.model_error[output] = error * moved
        estimator.predicted[output] = rollout.tape[rollout.now + 1, output]
    return moved


@shared_kernel
def estimate(loop: Loop) -> None:
    """Advance the estimate to this step's readings. Those that are not credible become NaN."""
    estimator, moved = loop.estimator, _linearise(loop)
    advance(estimator, loop.y_scale, loop.u_span, moved)
    blend(estimator)
    miss = surprise = 0.0
    for output in range(len(loop.y)):
        noise, scale = estimator.noise[output], loop.y_scale[output]
        error = _take_reading(loop, output)
        usual = (
            max(
                loop.rollout.variances[1, output] * min(2 * estimator.distrust[output], 1.0),
                2 * noise,
            )
            + (1e-3 * scale) ** 2
        )
        surprise = max(surprise, min(error * error / usual, _WILD))
        if not math.isnan(loop.y[output]):
            miss = max(miss, min((abs(error) - 2 * math.sqrt(noise)) / scale, 0.3) * moved)
    blend(estimator)
    loop.age += 1
    _watch_for_change(loop, surprise)
    _set_wariness(loop, miss)
    if not _sane(loop):
        fill(estimator.means[BLEND], 0.0)
        loop.age = 0
        if usable(loop.y):
            start(loop)


@kernel
def _take_reading(loop: Loop, output: int) -> float:
    """Correct the estimate by one reading, and return its error: 0 if there is none to judge."""
    estimator, reading, scale = loop.estimator, loop.y[output], loop.y_scale[output]
    if math.isnan(reading):
        return 0.0
    expected, variance = expectation(estimator, BLEND, output)
    error, head = reading - expected, estimator.heads[output]
    if loop.age <= loop.rollout.now:  # the past is assumed, not known
        for f in range(len(estimator.covariances)):
            estimator.covariances[f, head, head] += max(error * error - 9 * variance, 0.0)
    moved = 0.0
    for i in range(len(loop.u)):
        moved = max(moved, abs(loop.u_last[i] - loop.u_rest[i]) / loop.u_span[i])
    if credible(loop.sensors, output, error, variance, scale, moved):
        coarse = loop.sensors.repeats[output] > 0  # or its smallest change so far means little
        least_noise = (1e-4 * scale) ** 2 + coarse * quantum(loop.sensors, output, scale) ** 2 / 12
        correct(estimator, output, reading, least_noise)
    else:
        loop.y[output] = np.nan
    return error


@kernel
def _watch_for_change(loop: Loop, surprise: float) -> None:
    """A CUSUM on the errors. One that begins at rest is a load: not evidence, and not a sample."""
    estimator, depth = loop.estimator, loop.rollout.now
    upset = estimator.beliefs[0] < 0.7 or surprise > _UNUSUAL
    loop.excused = max(loop.excused - 1, 0)
    if loop.age <= depth or (upset and estimator.motion < AT_REST):
        loop.excused = 2 * depth
    if loop.excused and loop.age > 3 * depth:
        loop.clean = 0
    if not (loop.excused or loop.blind or not usable(loop.y)):
        loop.alarm = max(loop.alarm + surprise - _SLACK, 0.0)
    if loop.alarm > CHANGE_ALARM:
        loop.changed = max(2 * loop.horizon, 20)


@kernel
def _set_wariness(loop: Loop, miss: float) -> None:
    """Moves cost more while they are predicted badly, or go on at a steady set-point."""
    if loop.steady > max(loop.horizon, 15) and not loop.manual:
        travel = 0.0
        for i in range(len(loop.u)):
            move = loop.u_last[i] - loop.history[-3, len(loop.y) + i]
            travel = max(travel, abs(move) / min(loop.u_span[i], 25 * loop.du_max[i]))
        excess = clip(travel / _USUAL_TRAVEL - 1, -0.5, 10.0)
        loop.restlessness = clip(loop.restlessness + 0.15 * excess, 0.0, 8.0)
    loop.misfit += 0.2 * (miss - loop.misfit)
    loop.wariness = (
        _LEAST_WARINESS * math.exp(loop.restlessness) + _WARINESS_PER_MISFIT * loop.misfit
    )
    novelty = loop.rollout.novelties[1]
    if novelty > _FOREIGN:
        loop.flags |= OUTSIDE_DATA
        loop.wariness += _WARINESS_PER_NOVELTY * min(novelty, 10.0)


@kernel
def _sane(loop: Loop) -> bool:
    mean, heads = loop.estimator.means[BLEND], loop.estimator.heads
    sane = usable(mean)
    for i in range(len(loop.u)):
        sane &= abs(mean[heads[len(loop.y) + i]]) < 2 * loop.u_span[i]
    return sane
