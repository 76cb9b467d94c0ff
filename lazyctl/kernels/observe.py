"""The first stage of a step: check the signals, update the estimate, and see who should act."""

import math

import numpy as np

from lazyctl.kernels.algebra import clip, copy, fill
from lazyctl.kernels.estimator import BLEND, advance, blend, correct, expectation, restart
from lazyctl.kernels.jit import kernel
from lazyctl.kernels.loop import (
    BAD_SETPOINT,
    BY_FALLBACK,
    BY_HAND,
    BY_LAW,
    BY_PROBE,
    FELL_BACK,
    LAW_FAILED,
    MANUAL,
    OUTPUT_LIMIT,
    OUTSIDE_DATA,
    PLANT_CHANGED,
    POORLY_EXCITED,
    PROBING,
    SENSOR_FAULT,
    Loop,
    limit_plan,
)
from lazyctl.kernels.probe import explore
from lazyctl.kernels.query import LARGEST, usable
from lazyctl.kernels.rollout import predict
from lazyctl.kernels.sensor import credible, note, plausible, quantum
from lazyctl.kernels.struct import Matrix

_SAFE_RAMP = 0.05  # of the span per step, where there is no rate limit


@kernel
def observe(loop: Loop) -> int:
    """Return who should act. Unless that is the law, the plan's first row holds a proposal."""
    loop.flags = 0
    loop.changed = max(loop.changed - 1, 0)
    loop.clean += 1
    _shift_up(loop.history)
    _shift_up(loop.plan)
    _take_inputs(loop)
    _take_outputs(loop)
    _update_scale(loop)
    _take_disturbances(loop)
    outputs = len(loop.y)
    if loop.ready and loop.age:
        _estimate(loop)
    elif usable(loop.y):
        _start(loop)
    if loop.changed:
        loop.flags |= PLANT_CHANGED
    copy(loop.y, loop.history[-1])
    loop.blind = 0 if usable(loop.y) else loop.blind + 1
    if loop.blind:
        loop.flags |= SENSOR_FAULT
    if loop.flags & SENSOR_FAULT:
        loop.clean = 0
    if loop.blind > loop.ride_through:
        loop.age = 0  # the prediction is too old to resume from
    for output in range(outputs):
        if loop.y[output] < loop.y_min[output] or loop.y[output] > loop.y_max[output]:
            loop.flags |= OUTPUT_LIMIT
    _take_setpoints(loop)
    source = _choose_source(loop)
    if source == BY_LAW:
        _lay_tape(loop, 0)
        limit_plan(loop, loop.plan)
    return source


@kernel
def _shift_up(rows: Matrix) -> None:
    for i in range(len(rows) - 1):
        copy(rows[i + 1], rows[i])


@kernel
def _take_inputs(loop: Loop) -> None:
    outputs = len(loop.y)
    for i in range(len(loop.u)):
        applied, span = loop.applied[i], loop.u_span[i]
        if not (applied == loop.u[i] or loop.u_min[i] - span <= applied <= loop.u_max[i] + span):
            applied = loop.u[i]
            loop.flags |= SENSOR_FAULT
        loop.u_last[i] = loop.history[-2, outputs + i] = loop.history[-1, outputs + i] = applied


@kernel
def _take_outputs(loop: Loop) -> None:
    """Replace the readings that cannot be true by NaN."""
    memory = loop.rollout.cache.fitter.memory
    for output in range(len(loop.y)):
        low, high = memory.low[memory.inputs + output], memory.high[memory.inputs + output]
        # Until the plant has been explored, its range says little about what is possible.
        known = loop.ready or (loop.fixed_scale and memory.count > 0)
        if not known:
            low, high = np.inf, -np.inf
        if plausible(loop.y[output], low, high, loop.y_scale[output]):
            note(loop.sensors, output, loop.y[output])
            if loop.sensors.frozen[output]:
                loop.y[output] = np.nan
        else:
            loop.y[output] = np.nan


@kernel
def _take_disturbances(loop: Loop) -> None:
    first = len(loop.y) + len(loop.u)
    for j in range(loop.disturbances.shape[1]):
        good = loop.history[-2, first + j]
        for step in range(len(loop.disturbances)):
            if abs(loop.disturbances[step, j]) < LARGEST:
                good = loop.disturbances[step, j]
            else:
                loop.flags |= SENSOR_FAULT
            loop.disturbances[step, j] = good
        loop.history[-1, first + j] = loop.disturbances[0, j]


@kernel
def _take_setpoints(loop: Loop) -> None:
    for output in range(len(loop.y)):
        last = loop.last_setpoint[output]
        good = last if abs(last) < LARGEST else loop.y[output]
        for step in range(len(loop.setpoints)):
            if abs(loop.setpoints[step, output]) < LARGEST:
                good = loop.setpoints[step, output]
            else:
                loop.flags |= BAD_SETPOINT
            loop.setpoints[step, output] = good
        now = loop.last_setpoint[output] = loop.setpoints[0, output]
        low, high = loop.setpoint_range[0, output], loop.setpoint_range[1, output]
        if now != last and abs(now) < LARGEST:
            loop.setpoint_changes += 1
            loop.setpoint_range[0, output] = min(low, now)
            loop.setpoint_range[1, output] = max(high, now)


@kernel
def _update_scale(loop: Loop) -> None:
    """Without a given y_scale: the range of the set-points seen, within reason for the data."""
    memory = loop.rollout.cache.fitter.memory
    for output in range(0 if loop.fixed_scale else len(loop.y)):
        deviation = memory.deviation[memory.inputs + output]
        scale = loop.setpoint_range[1, output] - loop.setpoint_range[0, output]
        if loop.setpoint_changes < 3 * len(loop.y) or not scale > 0:
            scale = 3 * deviation
        loop.y_scale[output] = clip(scale, 0.3 * deviation, 6 * deviation) if deviation else 1.0


@kernel
def _start(loop: Loop) -> None:
    """Start the estimator, as if the plant rested at this reading."""
    if loop.ready and usable(loop.history[-1, len(loop.y) :]):
        for row in range(len(loop.history) - 2, -1, -1):
            for column in range(len(loop.y), loop.history.shape[1]):
                if not abs(loop.history[row, column]) < LARGEST:
                    loop.history[row, column] = loop.history[row + 1, column]
        restart(loop.estimator, loop.y, loop.y_scale, loop.u_span)
        fill(loop.last_x, np.nan)
        loop.age = 1


@kernel
def _lay_tape(loop: Loop, back: int) -> None:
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
    rollout, estimator, t = loop.rollout, loop.estimator, loop.tuning
    _lay_tape(loop, 1)
    predict(rollout, 1)
    x, metric, moved = rollout.regressors.x, rollout.cache.fitter.memory.tree.metric, 0.0
    for j in range(len(x)):
        moved += ((x[j] - loop.last_x[j]) * metric[j] / t.motion_length) ** 2
    moved = clip(moved / max(rollout.novelties[1], 1.0) ** 2, 0.0, t.motion_cap)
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
        error = max(variance - noise, t.floor * variance) * estimator.distrust[output]
        estimator.model_error[output] = error * moved
        estimator.predicted[output] = rollout.tape[rollout.now + 1, output]
    return min(moved, 1.0)


@kernel
def _estimate(loop: Loop) -> None:
    estimator, sensors, t = loop.estimator, loop.sensors, loop.tuning
    moved, miss, surprise = _linearise(loop), 0.0, 0.0
    estimator.shyness = 1 / (1 + t.shy * loop.misfit) ** 2
    advance(estimator, loop.y_scale, loop.u_span, moved)
    blend(estimator)
    for output in range(len(loop.y)):
        reading, scale = loop.y[output], loop.y_scale[output]
        expected, variance = expectation(estimator, BLEND, output)
        if loop.age <= loop.rollout.now:  # the past is assumed, not known
            head = estimator.heads[output]
            doubt = (reading - expected) ** 2 - 9 * variance
            for f in range(len(estimator.covariances) if doubt > 0 else 0):
                estimator.covariances[f, head, head] += doubt
        if not math.isnan(reading):
            if credible(sensors, output, reading - expected, variance, scale):
                unexplained = abs(reading - expected) - 2 * math.sqrt(estimator.noise[output])
                miss = max(miss, min(unexplained / scale, 0.3) * moved)
                usual = max(loop.rollout.variances[1, output], 2 * estimator.noise[output]) + (t.c * scale) ** 2
                surprise = max(surprise, (reading - expected) ** 2 / usual)
                least = (1e-4 * scale) ** 2 + quantum(sensors, output, scale) ** 2 / 12
                correct(estimator, output, reading, least)
            else:
                loop.y[output], surprise = np.nan, 10.0
    blend(estimator)
    loop.age += 1
    jumped = estimator.beliefs[0] < 1 - t.steady
    loop.excused = max(loop.excused - 1, 0)
    if loop.age <= loop.rollout.now or (jumped or surprise > 9) and estimator.motion < t.d:
        loop.excused = 2 * loop.rollout.now
    if loop.excused and (jumped or t.skip) and loop.age > 3 * loop.rollout.now:
        loop.clean = 0
    if not loop.excused:
        loop.alarm = max(loop.alarm + min(surprise, t.cap) + t.jumps * (1 - estimator.beliefs[0]) - t.slack, 0.0)
    if loop.alarm > t.change:
        loop.changed = 2 * loop.horizon
    if not _sane(loop):
        fill(estimator.means[BLEND], 0.0)
        loop.age = 0
        if usable(loop.y):
            _start(loop)
    loop.misfit += t.memory * (miss - loop.misfit)
    loop.wariness = t.quad + t.wary * loop.misfit
    novelty = loop.rollout.novelties[1]
    if novelty > t.caution:
        loop.flags |= OUTSIDE_DATA
        loop.wariness += t.novel * min(novelty, 10.0)


@kernel
def _sane(loop: Loop) -> bool:
    mean, heads = loop.estimator.means[BLEND], loop.estimator.heads
    sane = usable(mean)
    for i in range(len(loop.u)):
        sane &= abs(mean[heads[len(loop.y) + i]]) < 2 * loop.u_span[i]
    return sane


@kernel
def _choose_source(loop: Loop) -> int:
    copy(loop.u_last, loop.u)
    if not loop.ready:
        loop.flags |= POORLY_EXCITED
    if loop.unsuited:
        loop.flags |= LAW_FAILED
    if loop.ready and loop.age and not (loop.manual or loop.unsuited):
        return BY_LAW
    copy(loop.u_last, loop.plan[0])
    if loop.manual:
        loop.flags |= MANUAL
        return BY_HAND
    if 0 < loop.blind <= loop.ride_through:
        return BY_HAND
    probes = False
    for amplitude in loop.probe.amplitude:
        probes |= amplitude > 0
    if probes and loop.learn and not (loop.ready or loop.blind):
        _explore(loop)
        return BY_PROBE
    loop.flags |= FELL_BACK
    for i in range(len(loop.u)):
        if not math.isnan(loop.u_safe[i]):
            ramp = loop.du_max[i] if loop.du_max[i] < np.inf else _SAFE_RAMP * loop.u_span[i]
            loop.plan[0, i] = clip(loop.u_safe[i], loop.u_last[i] - ramp, loop.u_last[i] + ramp)
    return BY_FALLBACK


@kernel
def _explore(loop: Loop) -> None:
    probe, history = loop.probe, loop.history
    loop.flags |= PROBING
    if probe.steps == 0:
        copy(loop.u_last, probe.centre)
    for output in range(len(loop.y)):
        trend = (history[-1, output] - history[-3, output]) / 2
        heading = loop.y[output] + (0.0 if math.isnan(trend) else trend * (loop.delay + 2))
        loop.excess[output] = heading - clip(heading, loop.y_min[output], loop.y_max[output])
    explore(probe, loop.u_min, loop.u_max, loop.excess)
    for i in range(len(loop.u)):
        centre = clip(probe.centre[i], loop.u_min[i], loop.u_max[i])
        loop.plan[0, i] = centre + probe.offset[i]
