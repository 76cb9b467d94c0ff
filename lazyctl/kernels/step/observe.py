"""The first stage of a step: check the signals, update the estimate, and see who should act."""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Matrix
from lazyctl.kernels.estimation.sensors import credible_unaided, note, within
from lazyctl.kernels.linalg.algebra import clip, copy
from lazyctl.kernels.regression.query import LARGEST, usable
from lazyctl.kernels.step.modes import choose_source
from lazyctl.kernels.step.state import (
    BAD_SETPOINT,
    BY_LAW,
    OUTPUT_LIMIT,
    PLANT_CHANGED,
    SENSOR_FAULT,
    Loop,
    limit_plan,
)
from lazyctl.kernels.step.update import estimate, lay_tape, start

_OUTPUT_RANGES, _DISTURBANCE_RANGES = 10.0, 100.0  # how far beyond the data a reading may be


@kernel
def observe(loop: Loop) -> int:
    """Return who should act. Unless that is the law, the plan's first row holds a proposal."""
    loop.flags = 0
    loop.changed = max(loop.changed - 1, 0)
    loop.clean += 1
    loop.steady += 1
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
    loop.retreating &= loop.blind > 0 or not loop.ready or loop.unsuited
    source = choose_source(loop)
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
    memory, probing = loop.rollout.cache.fitter.memory, loop.probe.steps > 0 and not loop.manual
    for output in range(len(loop.y)):
        low, high = memory.low[memory.inputs + output], memory.high[memory.inputs + output]
        # Until the plant has been explored, its range says little about what is possible.
        known = loop.ready or loop.fixed_scale
        room = _OUTPUT_RANGES * max(high - low, loop.y_scale[output]) if known else np.inf
        sound = within(loop.y[output], low, high, room)
        if sound:
            note(loop.sensors, output, loop.y[output], low, high)
            if not loop.ready:
                sound = credible_unaided(loop.sensors, output, low, high, probing)
        if not sound or loop.sensors.frozen[output]:
            loop.y[output] = np.nan


@kernel
def _take_disturbances(loop: Loop) -> None:
    """A bad value is replaced by the last good one, or else by the data's mean."""
    first, memory = len(loop.y) + len(loop.u), loop.rollout.cache.fitter.memory
    for j in range(loop.disturbances.shape[1]):
        good, k = loop.history[-2, first + j], loop.newest[len(loop.u) + j]
        low, high = np.inf, -np.inf
        if loop.ready and k >= 0 and memory.deviation[k]:
            low, high = memory.low[k], memory.high[k]
        if loop.ready and math.isnan(good):
            good = memory.mean[k] if k >= 0 else 0.0
        for step in range(len(loop.disturbances)):
            if within(loop.disturbances[step, j], low, high, _DISTURBANCE_RANGES * (high - low)):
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
        if abs(now - last) > 0.01 * loop.y_scale[output]:
            loop.steady = 0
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
