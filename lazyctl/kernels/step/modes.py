"""Decide who chooses a step's input, and propose one if that is not the law."""

import math

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.linalg.algebra import clip, copy
from lazyctl.kernels.prediction.gains import fit_globally
from lazyctl.kernels.prediction.regressors import gather
from lazyctl.kernels.step.probe import explore
from lazyctl.kernels.step.state import (
    BY_FALLBACK,
    BY_HAND,
    BY_LAW,
    BY_PROBE,
    CHANGE_ALARM,
    FELL_BACK,
    LAW_FAILED,
    MANUAL,
    POORLY_EXCITED,
    PROBING,
    Loop,
    at_bound,
)
from lazyctl.kernels.step.update import AT_REST

_SAFE_RAMP = 0.05  # of the span per step, where there is no rate limit
_LARGE_ERROR = 0.03  # of y_scale
_PATIENCE = 20  # steps, beyond the dead time


@shared_kernel
def choose_source(loop: Loop) -> int:
    copy(loop.u_last, loop.u)
    _note_rest(loop)
    if not loop.ready:
        loop.flags |= POORLY_EXCITED
    if loop.unsuited:
        loop.flags |= LAW_FAILED
    if loop.ready and loop.age and not (loop.manual or loop.unsuited):
        return BY_HAND if loop.tracks and _leave_wrong_bound(loop) else BY_LAW
    copy(loop.u_last, loop.plan[0])
    if loop.manual:
        loop.flags |= MANUAL
        return BY_HAND
    if 0 < loop.blind <= loop.ride_through:
        return BY_HAND
    probes = False
    for amplitude in loop.probe.amplitude:
        probes |= amplitude > 0
    if probes and loop.learn and not (loop.ready or loop.blind or loop.unsuited):
        _explore(loop)
        return BY_PROBE
    loop.flags |= FELL_BACK
    _retreat(loop)
    return BY_FALLBACK


@kernel
def _note_rest(loop: Loop) -> None:
    """Remember the last input at which the plant was seen to rest at its set-point."""
    resting = loop.ready and loop.age > 1 and loop.estimator.motion < AT_REST and not loop.blind
    for output in range(len(loop.y)):
        resting &= abs(loop.sensors.missed[output]) < 0.01 * loop.y_scale[output]
        resting &= abs(_error(loop, output)) < _LARGE_ERROR or not loop.tracks
    if (resting and not loop.unsuited) or loop.manual or math.isnan(loop.u_rest[0]):
        copy(loop.u_last, loop.u_rest)


@kernel
def _retreat(loop: Loop) -> None:
    """Ramp to u_safe, or else hold.

    An input caught at a bound, in probing, or chasing a frozen reading is not fit to be held: it
    returns to its last rest. Not so if the reading is pegged, which that would prolong.
    """
    misled, pegged = (loop.unsuited or not loop.ready) and loop.probe.steps > 0, False
    for output in range(len(loop.y)):
        misled |= loop.sensors.frozen[output] > 0
        pegged |= loop.sensors.frozen[output] > 0 and loop.sensors.pegged[output] != 0
    for i in range(len(loop.u)):
        goal, u = loop.u_safe[i], loop.u_last[i]
        if not math.isnan(goal):
            ramp = loop.du_max[i] if loop.du_max[i] < math.inf else _SAFE_RAMP * loop.u_span[i]
            loop.plan[0, i] = clip(goal, u - ramp, u + ramp)
        elif not pegged and (misled or loop.retreating or at_bound(loop, i, u)):
            loop.plan[0, i], loop.retreating = loop.u_rest[i], True


@kernel
def _explore(loop: Loop) -> None:
    probe, history, cache = loop.probe, loop.history, loop.rollout.cache
    loop.flags |= PROBING
    if math.isnan(probe.centre[0]):
        copy(loop.u_last, probe.centre)
    fit_globally(cache.gains, cache.fitter)
    tape, last = loop.rollout.tape, _predict_globally(loop)
    for output in range(len(loop.y)):
        by_trend = (
            loop.y[output] + (history[-1, output] - history[-3, output]) * (loop.delay + 2) / 2
        )
        by_model = tape[last, output] + 2 * (tape[last, output] - tape[last - 1, output])
        loop.excess[output] = 0.0
        for heading in (loop.y[output], by_trend, by_model):
            excess = heading - clip(heading, loop.y_min[output], loop.y_max[output])
            if abs(excess) > abs(loop.excess[output]):
                loop.excess[output] = excess
    explore(probe, loop.u_min, loop.u_max, loop.excess, cache.gains.overall)
    for i in range(len(loop.u)):
        centre = clip(probe.centre[i], loop.u_min[i], loop.u_max[i])
        loop.plan[0, i] = centre + probe.offset[i]


@kernel
def _predict_globally(loop: Loop) -> int:
    """Hold the inputs through the dead time on the global linear model. Returns the tape's row."""
    rollout, memory = loop.rollout, loop.rollout.cache.fitter.memory
    tape, x, last = rollout.tape, rollout.regressors.x, rollout.now + loop.delay
    for row in range(last + 1):
        copy(loop.history[min(row + 1, len(loop.history) - 1)], tape[row])
    for row in range(rollout.now + 1, last + 1 if memory.count > 2 * len(x) else 0):
        gather(rollout.regressors, tape, row)
        for output in range(len(loop.y)):
            tape[row, output] = memory.mean[len(x) + output]
            for j in range(len(x)):
                tape[row, output] += rollout.cache.gains.slopes[output, j] * (x[j] - memory.mean[j])
    return last


@kernel
def _leave_wrong_bound(loop: Loop) -> bool:
    """Overrule a law that sits at a bound against the global gains, for there it learns nothing.

    The inputs go to the middle of the data for a while. Each try doubles the wait for the next.
    """
    wait, largest = loop.delay + _PATIENCE, 0.0
    for output in range(len(loop.y)):
        largest = max(largest, abs(_error(loop, output)))
    if largest < _LARGE_ERROR and loop.stalled >= 0:
        loop.rescues = 0
    if loop.stalled >= 0:
        loop.stalled = loop.stalled + 1 if largest > _LARGE_ERROR and _at_wrong_bound(loop) else 0
    if loop.stalled > wait << min(loop.rescues, 20):
        loop.stalled, loop.alarm, loop.changed = -wait, 2 * CHANGE_ALARM, wait
        loop.rescues += 1
    if loop.stalled >= 0:
        return False
    loop.stalled += 1
    loop.flags |= LAW_FAILED
    for i in range(len(loop.u)):
        j = loop.newest[i]
        loop.plan[0, i] = loop.rollout.cache.fitter.memory.mean[j] if j >= 0 else loop.u_last[i]
    return True


@kernel
def _error(loop: Loop, output: int) -> float:
    wanted = clip(loop.setpoints[0, output], loop.y_min[output], loop.y_max[output])
    return (wanted - loop.y[output]) / loop.y_scale[output]


@kernel
def _at_wrong_bound(loop: Loop) -> bool:
    """Whether leaving some input's bound would, by the global gains, help every output."""
    cache = loop.rollout.cache
    for i in range(len(loop.u)):
        side = at_bound(loop, i, loop.u_last[i])
        wrong = side != 0
        if wrong:
            fit_globally(cache.gains, cache.fitter)
        for output in range(len(loop.y)):
            wrong &= side * cache.gains.overall[output, i] * _error(loop, output) < 0
        if wrong:
            return True
    return False
