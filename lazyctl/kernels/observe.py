"""The first stage of a step: check the signals, update the estimate, and see who should act."""

import math

import numpy as np

from lazyctl.kernels.algebra import clip, copy
from lazyctl.kernels.estimate import estimate, lay_tape, start
from lazyctl.kernels.gains import fit_globally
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
    PLANT_CHANGED,
    POORLY_EXCITED,
    PROBING,
    SENSOR_FAULT,
    Loop,
    limit_plan,
)
from lazyctl.kernels.probe import explore
from lazyctl.kernels.query import LARGEST, usable
from lazyctl.kernels.sensor import note, plausible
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
        estimate(loop)
    elif usable(loop.y):
        start(loop)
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
        lay_tape(loop, 0)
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
    cache = loop.rollout.cache
    fit_globally(cache.gains, cache.fitter)
    explore(probe, loop.u_min, loop.u_max, loop.excess, cache.gains.overall)
    for i in range(len(loop.u)):
        centre = clip(probe.centre[i], loop.u_min[i], loop.u_max[i])
        loop.plan[0, i] = centre + probe.offset[i]
