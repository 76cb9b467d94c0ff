"""What the filter expects not to know: sensor noise, disturbances, and the model's own error.

The model's error is told from a disturbance by its timing. It grows in proportion to the movement
that the drivers cause, around the dead time and not just at it. So a loop that begins to cycle
lowers its own estimator's gain. Rates are per *beat*, which makes them follow the plant's pace.
"""

import math

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH
from lazyctl.kernels.compiler.struct import Vector
from lazyctl.kernels.estimation.jumps import forget_jumps, retire, suppose
from lazyctl.kernels.estimation.kalman import Filter
from lazyctl.kernels.linalg.algebra import clip, copy, fill
from lazyctl.kernels.prediction.curves import KNOTS
from lazyctl.kernels.prediction.dynamics import (
    Tape,
    advance,
    begin,
    delay_of,
    driver_at,
    reading_of,
    take_drives,
)

_LOAD_ODDS, _OFFSET_ODDS = 0.006, 0.0008  # of a jump, per beat
_LOAD_JUMP, _OFFSET_JUMP = 0.07, 0.15  # deviations, in spans and y_scales
_KICK_ODDS, _KICK = 8e-05, 5.0  # likewise, of a brief load: its size is in spans for a beat
_OFFSET_FADING = 0.005  # the share of the model's error that the offsets may take
_INNER, _INNER_WANDER = 0.09, 0.6  # likewise the states; and their drift, over the loads'
_ONSETS, _CALM = 0.7, 5.0  # beats between a load's onsets; how much rarer jumps are in motion
_FIRST_LOAD = 0.026  # its deviation at a start, in spans
_LEAST_WANDER, _MOST_WANDER, _WANDER_RATE = 4.5e-05, 0.025, 0.18
_CHANCE = 0.027  # the correlation of the innovations at which the wander stays
_WAVE_WANDER = 1.0  # over the loads'
_DEAD_TIME_DOUBT = 0.23  # as a share
_FULL_MOTION = 0.07  # of y_scale in a beat
_AFTERGLOW = 0.65  # the share of a movement that still counts a beat later
_FIRST_DISTRUST, _LEAST_DISTRUST = 0.06, 0.02
_PASSING, _LINGERING, _LASTING = 1.5, 0.027, 0.027  # the model's error in y, the bias and the loads
_TAILS, _ASTRAY, _ASTRAY_LOAD = 0.2, 0.8, 9.0  # shares of a wild error
_MISFIT_RATE = 0.34
_HAZE = 10.0  # caution makes readings count for less, by this much of the model's error
_FAMILIAR, _STRANGEST = 1.5, 5.0  # the novelty up to which errors are usual; the most they grow
_RUN = 0.35  # a trend, in deviations. More samples in a beat bring more chance runs
_DISTRUST_RATE = 0.03
_CHANGE_RATE = 0.5  # of `Filter.change`, per beat of full motion and unit of squared distrust
_FIRST_CHANGE = 0.013
_LEAST_GAIN, _MOST_SPEED = 0.35, 0.5  # shares of the commissioned model's


@kernel
def motion(kalman: Filter, y_scale: Vector) -> float:
    """From 0 at rest to 1."""
    most = 0.0
    for o in range(len(kalman.activity)):
        most = max(most, kalman.activity[o] / y_scale[kalman.block.outputs[o]])
    return min(most / _FULL_MOTION, 1.0) ** 2


@shared_kernel
def restart(kalman: Filter, tape: Tape, y: Vector) -> None:
    """Believe that the plant rests at the readings `y`, under the last loads known."""
    block, covariance, outputs = kalman.block, kalman.covariance, len(kalman.noise)
    estimate, known = block.estimate, block.known
    fill(estimate[block.biases : block.loads], 0.0)
    begin(block)
    take_drives(block, tape, 0)
    for o in range(outputs):
        estimate[block.states + o] = y[block.outputs[o]]
        estimate[block.states + o] += y[block.outputs[o]] - reading_of(block, estimate, o)[0]
        known[block.states + o] = estimate[block.states + o]
    for j in range(block.states):
        estimate[j] = kalman.rest[j, -1]
        for k in range(len(known) - block.states):
            estimate[j] += kalman.rest[j, k] * known[block.states + k]
    if len(block.sensors):  # the states give the outputs, and the offsets make up the rest
        begin(block)
        advance(block, tape, 0, 0)
        for o in range(outputs):
            estimate[block.states + o] = block.rolling[block.states + o]
            estimate[block.offsets + o] = y[block.outputs[o]] - tape.expected[0, block.outputs[o]]
    copy(estimate[block.states : block.biases], kalman.lately)
    _doubt_changes(kalman)
    for j in range(block.biases):
        covariance[j, j] = kalman.noise[j - block.states] if j >= block.states else 0.0
    for j in range(block.waves, block.offsets):
        covariance[j, j] = _LOAD_JUMP**2
    for j in range(block.loads, block.gains):
        covariance[j, j] = _FIRST_LOAD**2
    forget_jumps(kalman.jumps)
    fill(kalman.activity, 0.0)
    fill(kalman.trend, 0.0)
    fill(kalman.misfit, 0.0)
    fill(kalman.distrust, _FIRST_DISTRUST)
    kalman.clock, kalman.wander, kalman.stale = 0, _LEAST_WANDER, False


@shared_kernel
def start_from(kalman: Filter, commissioned: Filter) -> None:
    """Make a learned model's filter the commissioned one's, with no change of the plant."""
    size = commissioned.block.size
    copy(commissioned.block.estimate, kalman.block.estimate)
    _doubt_changes(kalman)
    for i in range(size):
        copy(commissioned.covariance[i, :size], kalman.covariance[i])
    forget_jumps(kalman.jumps)
    copy(commissioned.noise, kalman.noise)
    copy(commissioned.activity, kalman.activity)
    copy(commissioned.lately, kalman.lately)
    copy(commissioned.distrust, kalman.distrust)
    kalman.wander, kalman.stale = commissioned.wander, commissioned.stale


@kernel
def _doubt_changes(kalman: Filter) -> None:
    """Clear the covariance, but for a first doubt that the plant has changed."""
    first = kalman.block.gains
    for i in range(len(kalman.covariance)):
        fill(kalman.covariance[i], 0.0)
        for j in range(len(kalman.change) * (i >= first)):
            kalman.covariance[i, first + j] = _FIRST_CHANGE * kalman.change[i - first, j]


@kernel
def _follow_activity(kalman: Filter, tape: Tape, caution: float) -> None:
    block, beat = kalman.block, kalman.beat
    afterglow = 1 - (1 - _AFTERGLOW) / beat
    for o in range(len(kalman.activity)):
        pushed = latest = 0.0
        for link in range(len(block.drivers)):
            delay, driver = delay_of(block, link), block.drivers[link]
            slack = min(_DEAD_TIME_DOUBT * caution, 1.0) * delay
            moved = driver_at(tape, driver, delay + 1 - slack)
            moved -= driver_at(tape, driver, delay + 1 + slack + beat)
            pushed += abs(moved * kalman.effects[o, link] * block.valve_slopes[0, link])
            latest = max(latest, slack if kalman.effects[o, link] else 0.0)
        kalman.lately[o] += (block.known[block.states + o] - kalman.lately[o]) / beat
        change = abs(block.estimate[block.states + o] - kalman.lately[o]) * (1 + latest / beat)
        kalman.activity[o] = max(pushed + change, afterglow * kalman.activity[o])


@kernel
def strangeness(kalman: Filter) -> float:
    """1 within the data, and more outside them if local models are all that the block has."""
    novelty = kalman.block.novelties[0] * (not len(kalman.block.sensors))
    return clip(novelty / _FAMILIAR, 1.0, _STRANGEST)


@kernel
def _model_error(kalman: Filter, o: int) -> float:
    return (kalman.distrust[o] * kalman.activity[o] * strangeness(kalman)) ** 2


@shared_kernel
def add_doubts(kalman: Filter, tape: Tape, y_scale: Vector, caution: float, learns: bool) -> None:
    """Add a step's process noise, and suppose new jumps."""
    block, covariance, beat = kalman.block, kalman.covariance, kalman.beat
    _follow_activity(kalman, tape, caution)
    moving, distrust, relative = motion(kalman, y_scale), 0.0, 0.0
    for o in range(len(kalman.noise)):
        error, y, bias = _model_error(kalman, o), block.states + o, block.biases + o
        covariance[y, y] += _PASSING * error * (1 / beat if block.paced[y] else beat)
        kalman.haze[o] = _HAZE * max(caution**2 - 1, 0.0) * error * beat
        covariance[bias, bias] += _LINGERING * error / beat / kalman.bias_effect[o] ** 2
        between = _INNER * error + _INNER_WANDER * (kalman.wander * y_scale[block.outputs[o]]) ** 2
        for j in range(block.states):
            covariance[j, j] += between * kalman.sways[o, j] ** 2 / beat
        offset = block.offsets + o
        covariance[offset, offset] += _OFFSET_FADING * error / beat
        distrust = max(distrust, kalman.distrust[o])
        relative = max(relative, error / y_scale[block.outputs[o]] ** 2)
    drift = (kalman.wander / caution) ** 2 / beat
    for j in range(block.waves, block.offsets):
        covariance[j, j] += _WAVE_WANDER * drift
    for j in range(block.loads, block.gains):
        if covariance[j, j] < 1:  # a load with no effect cannot be seen
            covariance[j, j] += drift + _LASTING * relative / caution**2 / beat
    last = len(kalman.change) - 1
    if (
        learns
        and strangeness(kalman) == 1
        and covariance[block.size - 1, block.size - 1] < kalman.change[last, last]
    ):
        opening = _CHANGE_RATE * (caution * distrust) ** 2 * moving / beat
        for i in range(len(kalman.change)):
            for j in range(len(kalman.change)):
                covariance[block.gains + i, block.gains + j] += opening * kalman.change[i, j]
    calm = 1 / (1 + _CALM * moving) ** 2 / caution**2
    kinds, signatures = block.gains - block.offsets, kalman.jumps.signatures
    for kind in range(len(kalman.jumps.chances) // WIDTH):
        size, odds, stride = _LOAD_JUMP, _LOAD_ODDS, int(_ONSETS * beat + 0.99)
        if kind < len(block.outputs):  # it shows at once, so its onset must be exact
            size, odds, stride = _OFFSET_JUMP * y_scale[block.outputs[kind]], _OFFSET_ODDS, 1
        if kalman.clock % stride == 0:
            h = kind * WIDTH + kalman.clock // stride % WIDTH
            retire(kalman.jumps, h, covariance, block.size)
            suppose(kalman.jumps, h, (odds if kind < kinds else _KICK_ODDS) * calm * stride / beat)
            if kind < kinds:
                signatures[block.offsets + kind, h] = size
            for j in range(block.biases * (kind >= kinds)):  # a load that acted for one step
                signatures[j, h] = _KICK * beat * kalman.jacobian[j, block.loads + kind - kinds]
    kalman.clock += 1


@kernel
def allow_for(kalman: Filter, o: int, excess: float, moving: float) -> bool:
    """Widen the doubts by the excess of a wild error's square. False if there is none.

    A model's errors have long tails, so one in motion is no proof of a jump. And a run of them is
    a disturbance that entered where no jump was supposed.
    """
    if not excess > 0:
        return False
    block, covariance = kalman.block, kalman.covariance
    covariance[block.states + o, block.states + o] += _TAILS * moving * excess
    if abs(kalman.trend[o]) > _RUN * math.sqrt(kalman.beat) and len(block.sensors):
        effect = 1e-100
        for j in range(block.states):
            covariance[j, j] += _ASTRAY * excess * kalman.sways[o, j] ** 2
        for link in range(len(block.drivers)):
            effect += abs(kalman.effects[o, link] * block.shares[link])
        covariance[block.loads, block.loads] += min(
            _ASTRAY_LOAD * excess / effect**2, _LOAD_JUMP**2
        )
    return True


@shared_kernel
def adapt(
    kalman: Filter,
    o: int,
    error: float,
    variance: float,
    moving: float,
    gap: float,
) -> None:
    """Learn from an innovation, `gap` steps after the last.

    Large ones in motion are blamed on the model. A run of one sign means that
    the loads drift faster than was thought.
    """
    deviations, beats = error / math.sqrt(variance), min(gap / kalman.beat, 1.0)
    doubt = _model_error(kalman, o)
    blame = doubt / (doubt + kalman.noise[o])
    missed = max(abs(error) - 2 * math.sqrt(kalman.noise[o]), 0.0) * moving
    kalman.misfit[o] += _MISFIT_RATE * beats * (missed - kalman.misfit[o])
    # Averaged over a beat, the innovations show what noise hides in each.
    bounded = clip(deviations, -3.0, 3.0)
    lagging = bounded * kalman.trend[o]
    kalman.trend[o] += 0.4 * beats * (bounded / math.sqrt(beats) - kalman.trend[o])
    lagging *= math.sqrt(beats)
    excess = (min(deviations * deviations, 9.0) - 1) * beats + lagging
    distrust = kalman.distrust[o] * math.exp(_DISTRUST_RATE * max(blame, moving) * excess)
    kalman.distrust[o] = clip(distrust, _LEAST_DISTRUST, 1.0)
    wander = kalman.wander * math.exp(
        _WANDER_RATE * (lagging - _CHANCE * beats) / (1 + _CALM * moving)
    )
    kalman.wander = clip(wander, _LEAST_WANDER, _MOST_WANDER)


@kernel
def bound_changes(kalman: Filter, tape: Tape) -> None:
    """Keep what is learned within reason. No gain may change its sign."""
    block, estimate = kalman.block, kalman.block.estimate
    for link in range(len(block.drivers)):
        estimate[block.gains + link] = max(estimate[block.gains + link], _LEAST_GAIN - 1)
        delay = clip(delay_of(block, link), 0.0, tape.now - 2.0)
        estimate[block.lateness + link] = delay - block.delays[link]
    estimate[block.speed] = clip(estimate[block.speed], -_MOST_SPEED, _MOST_SPEED)
    for o in range(len(block.outputs)):
        least = (_LEAST_GAIN - 1) * (block.remap[o, 1] - block.remap[o, 0]) / (KNOTS - 2)
        for j in range(block.remaps + o * KNOTS + 1, block.remaps + (o + 1) * KNOTS):
            estimate[j] = max(estimate[j], estimate[j - 1] + least)
