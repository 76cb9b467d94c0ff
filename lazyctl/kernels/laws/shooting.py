"""Roll many candidate plans through one cache of local models."""

import math

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Cube, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip, fill
from lazyctl.kernels.step.limits import first_limits, has_levels, move_limits, nearest_level
from lazyctl.kernels.step.state import Loop, blocks, controlled, in_use, roll

_FAMILIAR = 1.5  # the novelty up to which a prediction is trusted in full


class Batch(Struct):
    """Plans, and what is expected to follow from each."""

    u: Cube  # (plan, step, input)
    y: Cube  # (plan, step, output): y[:, j] follows u[:, j]
    doubts: Vector  # per plan: 0 within the data, rising to 1 for a plan far outside throughout
    breaches: Vector  # per plan: summed excursions beyond the output limits, in shares of y_scale
    budget: int  # of fits in a step


@kernel
def correlate(noise: Cube, correlations: Vector) -> None:
    """Give each plan's white noise its own lag-one correlation, keeping the variance."""
    for plan in range(len(noise)):
        kept, rows = correlations[plan], noise[plan]
        fresh = math.sqrt(1 - kept * kept)
        for step in range(1, noise.shape[1]):
            for i in range(noise.shape[2]):
                rows[step, i] = kept * rows[step - 1, i] + fresh * rows[step, i]


@kernel
def roll_batch(loop: Loop, batch: Batch, count: int, share: float) -> None:
    """Bring the first `count` plans within the input limits, and predict their outputs.

    The step's fits stop at a `share` of its budget. The last plan stays on the tape.
    """
    _ration(loop, int(share * batch.budget))
    for plan in range(count):
        _lay(loop, batch.u[plan])
        roll(loop, loop.horizon)
        batch.doubts[plan], batch.breaches[plan] = _read_tape(loop, batch.y[plan])


@kernel
def _ration(loop: Loop, fits: int) -> None:
    for b in range(blocks(loop)):
        caches = in_use(loop, b).block.caches
        if len(caches):
            caches[0].allowed, caches[0].capped = fits, False


@kernel
def _lay(loop: Loop, plan: Matrix) -> None:
    for i in range(plan.shape[1]):
        previous, dwelt = loop.u_last[i], loop.dwelt[i]
        for step in range(len(plan)):
            low, high = move_limits(loop, i, previous, 1) if step else first_limits(loop, i)
            u = plan[step, i] if dwelt >= loop.min_dwell[i] else previous
            u = nearest_level(loop, i, u, previous) if has_levels(loop, i) else clip(u, low, high)
            dwelt = dwelt + 1 if u == previous else 1
            previous = plan[step, i] = loop.tape.drivers[i, loop.tape.now + step] = u
        fill(loop.tape.drivers[i, loop.tape.now + len(plan) :], previous)


@kernel
def _read_tape(loop: Loop, y: Matrix) -> tuple[float, float]:
    """Copy the predictions to `y`, and return their doubt and their breach."""
    doubt = breach = 0.0
    for step in range(1, loop.horizon + 1):
        open_to_choice, novelty = step >= loop.delay, _FAMILIAR
        for output in range(len(loop.y)):
            value = y[step - 1, output] = loop.tape.expected[step, output]
            beyond = abs(value - clip(value, loop.y_min[output], loop.y_max[output]))
            breach += (open_to_choice and controlled(loop, output)) * beyond / loop.y_scale[output]
        for b in range(blocks(loop)):
            novelty = max(novelty, in_use(loop, b).block.novelties[step])
        doubt += open_to_choice * (1 - _FAMILIAR / novelty)
    return doubt / loop.horizon, breach
