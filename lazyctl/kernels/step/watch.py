"""Watch the loop's own results, and act on an error or a cycle that lasts.

The remedies come in order: the commissioned model, a calmer tuning, the fallback.
"""

import math

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.step.state import (
    BY_LAW,
    OFF_TARGET,
    OSCILLATING,
    SATURATED,
    Loop,
    blocks,
    controlled,
    in_use,
)

_NOTABLE, _NOISY = 0.01, 3.5  # an error exceeds this share of y_scale, and deviations of noise
_LASTING_SWINGS, _DYING = 3, 0.7  # half-cycles; the share of a peak that a dying cycle stays under
_UNFORESEEN = 0.2  # of a swing: a ringing plant follows the model, and a cycling loop does not
_CALMER, _CALMEST = 1.5, 16.0
_RECOVERY = 60  # the most settling times in which a detuning fades, or the fallback's turn ends
_FIRST_RECOVERY, _RELAPSE = 1.0, 2.0  # each detuning multiplies them, and they shrink again


@kernel
def error_of(loop: Loop, output: int, y: float) -> float:
    """An output less its set-point or, for a zone, less the limit that it passes."""
    wanted = loop.last_setpoint[output] if loop.tracks and loop.y_weights[output] else y
    return y - clip(wanted, loop.y_min[output], loop.y_max[output])


@kernel
def judge(loop: Loop) -> None:
    watch = loop.watch
    watch.detuning += (1 - watch.detuning) / (max(watch.recovery, 1.0) * watch.patience)
    watch.recovery -= watch.recovery / (_RECOVERY * watch.patience)
    for b in range(blocks(loop)):
        kalman = in_use(loop, b)
        for o in range(len(kalman.noise)):
            output = kalman.block.outputs[o]
            if loop.mode == BY_LAW and controlled(loop, output):
                share = min(2 * loop.sensors.periods[output] / kalman.beat, 1.0)
                if not math.isnan(loop.y[output]):
                    error = error_of(loop, output, loop.y[output])
                    watch.errors[output] += share * (error - watch.errors[output])
                noise = math.sqrt(kalman.noise[o] * share / (2 - share))
                notable = max(_NOTABLE * loop.y_scale[output], _NOISY * noise)
                _watch_error(loop, output, notable)
                _watch_cycle(loop, output, notable)
                _watch_limits(loop, output, notable)
            else:
                watch.off[output] = watch.swings[output] = watch.fleeing[output] = 0.0


@kernel
def _doubt_learning(loop: Loop) -> bool:
    """Go back to the commissioned model. False if it is in use already."""
    if not loop.race.winner:
        return False
    loop.race.winner, loop.race.lead = 0, 0.0
    return True


@kernel
def _hand_over(loop: Loop) -> None:
    loop.watch.handed_over = _RECOVERY * loop.watch.patience * loop.has_fallback


@kernel
def _watch_error(loop: Loop, output: int, notable: float) -> None:
    watch = loop.watch
    off = abs(watch.errors[output]) > 2 * notable
    watch.off[output] = (
        watch.off[output] + 1 if off else min(watch.off[output], watch.patience + 4.0) - 4
    )
    watch.off[output] = max(watch.off[output], 0.0)
    if watch.off[output] > watch.patience:
        loop.flags |= OFF_TARGET
    # No other model or controller can help inputs that are spent, or too few.
    wanted = 0.0
    for other in range(len(loop.y)):
        wanted += loop.y_weights[other] > 0 and controlled(loop, other)
    for active in loop.u_active:
        wanted -= active
    due = watch.off[output] % (4 * watch.patience) == 4 * watch.patience - 1
    if due and wanted <= 0 and not loop.flags & SATURATED and not _doubt_learning(loop):
        _hand_over(loop)


@kernel
def _watch_cycle(loop: Loop, output: int, notable: float) -> None:
    """A swing runs from one turning point of the error to the next."""
    watch, error = loop.watch, loop.watch.errors[output]
    peak, earlier = watch.peak[output], watch.earlier
    swing = peak - watch.turn[output]
    watch.lull[output] += 1
    watch.astray[output] += abs(error) > 0.5 * notable
    if watch.lull[output] > 2 * watch.patience:
        watch.swings[output] = earlier[0, output] = earlier[1, output] = 0.0
    if (error - peak) * swing >= 0:
        watch.peak[output] = error
    elif abs(error - peak) > 2 * notable:
        # Separate upsets leave the output at rest between them.
        unbroken = watch.astray[output] > 0.5 * watch.lull[output]
        lasting = unbroken and abs(swing) > _DYING * earlier[1, output] > 0
        watch.swings[output] = clip(watch.swings[output] + (1 if lasting else -0.3), 0.0, 6.0)
        unforeseen = abs(watch.corrected[output]) > _UNFORESEEN * abs(swing)
        if lasting and unforeseen and watch.swings[output] >= _LASTING_SWINGS:
            if watch.detuning > 0.9 * _CALMEST:
                _hand_over(loop)
            if watch.detuning < _CALMER:
                _doubt_learning(loop)
            watch.detuning = min(_CALMER * watch.detuning, _CALMEST)
            watch.recovery = clip(_RELAPSE * watch.recovery, _FIRST_RECOVERY, float(_RECOVERY))
        earlier[0, output], earlier[1, output] = abs(swing), earlier[0, output]
        watch.lull[output] = watch.astray[output] = watch.corrected[output] = 0.0
        watch.turn[output], watch.peak[output] = peak, error
    rippling = False  # inputs with levels cannot but leave a cycle
    for i in range(len(loop.u)):
        rippling |= not math.isnan(loop.u_levels[i, 0])
    if watch.swings[output] >= _LASTING_SWINGS - 1 and (watch.detuning > _CALMER or not rippling):
        loop.flags |= OSCILLATING


@kernel
def _watch_limits(loop: Loop, output: int, notable: float) -> None:
    """An output that goes on leaving its limit, long after the law could have turned it."""
    y, watch = loop.tape.expected[0, output], loop.watch
    beyond = y - clip(y, loop.y_min[output], loop.y_max[output])
    leaving = (
        abs(beyond) > notable and beyond * (loop.recent[0, output] - loop.recent[2, output]) > 0
    )
    watch.fleeing[output] = max(watch.fleeing[output] + (1 if leaving else -1), 0.0)
    if watch.fleeing[output] > loop.delay + 0.25 * watch.patience:
        _hand_over(loop)
