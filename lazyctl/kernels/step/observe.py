"""The first stage of a step: check the signals, update the estimate, and see who should act."""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.estimation.sensors import awaited, credible_unaided, flickers, note, within
from lazyctl.kernels.linalg.algebra import copy, fill
from lazyctl.kernels.regression.query import LARGEST
from lazyctl.kernels.step.modes import choose_mode
from lazyctl.kernels.step.state import (
    AWAITED,
    BAD_SETPOINT,
    COASTING,
    COMMISSIONED,
    DWELLING,
    FREE,
    HELD,
    HOLDING,
    LOST,
    OUTPUT_LIMIT,
    POORLY_EXCITED,
    SENSOR_FAULT,
    SOUND,
    UNREAD,
    UNTRAINED,
    Loop,
)
from lazyctl.kernels.step.update import estimate

_OUTPUT_RANGES, _DISTURBANCE_RANGES = 10.0, 100.0  # how far beyond the data a reading may be
_UNSEEN = 3.2  # set-points that count as much as the data
_LEAST_SCALE = 0.1  # the data's least share
_NEW_SETPOINT = 0.01  # of y_scale


@shared_kernel
def reset(loop: Loop) -> None:
    """Forget the recent past. Set `loop.u` to the input acting now, or to NaN if it is unknown."""
    loop.steps = loop.steady = loop.race.clean = loop.race.changed = 0
    loop.watch.handed_over = loop.watch.stuck = loop.watch.retries = 0
    loop.mode, loop.flags = HOLDING, 0 if loop.stage == COMMISSIONED else POORLY_EXCITED
    for f in range(len(loop.filters)):
        loop.filters[f].stale = True
    for output in range(len(loop.y)):
        loop.last_setpoint[output] = loop.sensors.last[output] = np.nan
        loop.recent[0, output] = loop.recent[1, output] = np.nan
        loop.sensors.frozen[output] = loop.sensors.waited[output] = loop.errors[output] = 0.0
        loop.sensors.flicker[output], loop.missing[output] = 0.0, 0
    for i in range(len(loop.u)):
        loop.u_rest[i] = loop.probe.centre[i] = np.nan
        loop.probe.offset[i] = loop.probe.holds[i] = 0.0
        loop.dwelt[i] = int(loop.min_dwell[i])


@shared_kernel
def observe(loop: Loop) -> int:
    """Return the mode. Unless that is the law's, the tape holds a proposal for the input."""
    loop.flags = 0
    loop.steady += 1
    for driver in loop.tape.drivers:
        for t in range(len(driver) - 1):
            driver[t] = driver[t + 1]
    _take_inputs(loop)
    _take_disturbances(loop)
    _take_outputs(loop)
    _update_scale(loop)
    _take_setpoints(loop)
    if loop.stage == COMMISSIONED:
        estimate(loop)
    _grade_outputs(loop)
    choose_mode(loop)
    loop.steps += 1
    return loop.mode


@kernel
def _take_inputs(loop: Loop) -> None:
    drivers, now = loop.tape.drivers, loop.tape.now
    for i in range(len(loop.u)):
        applied, span, signal = loop.applied[i], loop.u_span[i], len(loop.y) + i
        if math.isnan(loop.u[i]):
            loop.u[i] = applied if abs(applied) < LARGEST else (loop.u_min[i] + loop.u_max[i]) / 2
            applied, loop.race.clean = loop.u[i], -1
        if not (applied == loop.u[i] or loop.u_min[i] - span <= applied <= loop.u_max[i] + span):
            applied = loop.u[i]
            loop.flags |= SENSOR_FAULT
        if loop.steps == 0:
            fill(drivers[i], applied)
        loop.u_last[i] = drivers[i, now - 1] = applied
        loop.low[signal] = min(loop.low[signal], applied)
        loop.high[signal] = max(loop.high[signal], applied)
        moved = abs(applied - drivers[i, now - 2]) > 1e-6 * span
        loop.dwelt[i] = 1 if moved else loop.dwelt[i] + 1
        dwelling = loop.dwelt[i] < loop.min_dwell[i]
        loop.u_conditions[i] = HELD if not loop.u_active[i] else DWELLING if dwelling else FREE


@kernel
def _take_outputs(loop: Loop) -> None:
    """Replace by NaN the readings that are not new, or that cannot be true."""
    sensors, trained = loop.sensors, loop.stage != UNTRAINED
    for output in range(len(loop.y)):
        low, high, reading = loop.low[output], loop.high[output], loop.y[output]
        loop.y_conditions[output], loop.y[output] = SOUND, np.nan
        if not loop.y_active[output]:
            loop.y_conditions[output] = UNREAD
        elif awaited(sensors, output, reading):
            loop.y_conditions[output] = AWAITED
        else:
            # Until the plant has been explored, its range says little about what is possible.
            scale = loop.y_scale[output]
            room = _OUTPUT_RANGES * max(high - low, scale)
            if within(reading, low, high, room if trained or loop.fixed_scale else np.inf):
                loose = flickers(sensors, output, reading, loop.errors[output], scale)
                note(sensors, output, reading, low, high)
                probing = loop.probe.steps > 0 and not loop.manual
                sound = not loose and (
                    trained or credible_unaided(sensors, output, low, high, probing)
                )
                loop.y[output] = reading if sound and not sensors.frozen[output] else np.nan


@kernel
def _grade_outputs(loop: Loop) -> None:
    """Each output's condition, now that the estimator has judged the readings."""
    copy(loop.recent[1], loop.recent[2])
    copy(loop.recent[0], loop.recent[1])
    for output in range(len(loop.y)):
        y = loop.y[output]
        if not math.isnan(y):
            loop.missing[output], loop.recent[0, output] = 0, y
            loop.low[output], loop.high[output] = (
                min(loop.low[output], y),
                max(loop.high[output], y),
            )
            if y < loop.y_min[output] or y > loop.y_max[output]:
                loop.flags |= OUTPUT_LIMIT
        elif loop.y_conditions[output] == UNREAD:
            loop.missing[output] = loop.ride_through + 1
        else:
            if loop.y_conditions[output] == SOUND:
                loop.missing[output] += 1
                loop.flags |= SENSOR_FAULT
            if loop.missing[output] > loop.ride_through:
                loop.y_conditions[output] = LOST if loop.y_conditions[output] == SOUND else UNREAD
            elif loop.y_conditions[output] == SOUND:
                loop.y_conditions[output] = COASTING


@kernel
def _take_disturbances(loop: Loop) -> None:
    """A bad value is replaced by the last good one, or else by the data's mean."""
    now, preview = loop.tape.now, loop.disturbances
    for j in range(preview.shape[1]):
        driver, signal = loop.tape.drivers[len(loop.u) + j], len(loop.y) + len(loop.u) + j
        good, low, high = driver[now - 1] if loop.steps else loop.mean[signal], np.inf, -np.inf
        if loop.stage != UNTRAINED and loop.deviation[signal]:
            low, high = loop.low[signal], loop.high[signal]
        for step in range(len(driver) - now):
            if step < len(preview):
                if within(preview[step, j], low, high, _DISTURBANCE_RANGES * (high - low)):
                    good = preview[step, j]
                else:
                    loop.flags |= SENSOR_FAULT
            driver[now + step] = good
        if loop.steps == 0:
            fill(driver[:now], driver[now])


@kernel
def _take_setpoints(loop: Loop) -> None:
    for output in range(len(loop.y)):
        last = loop.last_setpoint[output]
        good = last if abs(last) < LARGEST else loop.y[output]
        for step in range(len(loop.setpoints)):
            if abs(loop.setpoints[step, output]) < LARGEST:
                good = loop.setpoints[step, output]
            elif loop.tracks and loop.y_weights[output] and loop.y_active[output]:
                loop.flags |= BAD_SETPOINT
            loop.setpoints[step, output] = good
        now = loop.last_setpoint[output] = loop.setpoints[0, output]
        if abs(now - last) * loop.beat > _NEW_SETPOINT * loop.y_scale[output]:
            loop.steady = 0
        if (
            abs(now - last)
            > 0.5 * abs(loop.tape.expected[0, output] - last) + _NEW_SETPOINT * loop.y_scale[output]
        ):
            watch = loop.watch  # the error that follows is no fault of the loop's
            watch.off[output] = watch.earlier[0, output] = watch.earlier[1, output] = 0.0
            watch.swings[output] *= 0.5
        if now != last and abs(now) < LARGEST:
            loop.setpoint_changes += 1
            loop.setpoint_range[0, output] = min(loop.setpoint_range[0, output], now)
            loop.setpoint_range[1, output] = max(loop.setpoint_range[1, output], now)


@kernel
def _update_scale(loop: Loop) -> None:
    """Without a given y_scale: the range of the set-points, and the data's while they are few."""
    for output in range(0 if loop.fixed_scale else len(loop.y)):
        deviation, seen = loop.deviation[output], loop.setpoint_changes / len(loop.y)
        scale = max(loop.setpoint_range[1, output] - loop.setpoint_range[0, output], 0.0)
        scale += 3 * deviation * max(_UNSEEN / (_UNSEEN + max(seen - 1, 0.0)), _LEAST_SCALE)
        loop.y_scale[output] = min(scale, 6 * deviation) if deviation else 1.0
