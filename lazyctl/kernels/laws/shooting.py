"""Roll many candidate plans through one cache of local models."""

import math

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Cube, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.step.state import Loop, limit_plan

_REACH = 0.5  # of cached models: telling plans apart needs less precision than tracking
_FAMILIAR = 1.5  # the novelty up to which a prediction is trusted in full


class Batch(Struct):
    """Plans, and what is expected to follow from each."""

    u: Cube  # (plan, step, input)
    y: Cube  # (plan, step, output): y[:, j] follows u[:, j]
    doubts: Vector  # per plan: 0 within the data, rising to 1 for a plan far outside throughout
    breaches: Vector  # per plan: summed excursions beyond the output limits, in shares of y_scale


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

    The step's fits stop at a `share` of its budget. The last plan's trajectory stays on the tape.
    """
    rollout, cache = loop.rollout, loop.rollout.cache
    usual = cache.reach, cache.budget
    cache.reach, cache.budget, cache.capped = _REACH, int(share * cache.budget), False
    for plan in range(count):
        limit_plan(loop, batch.u[plan])
        roll(rollout, batch.u[plan], 1, loop.horizon)
        batch.doubts[plan], batch.breaches[plan] = _read_tape(loop, batch.y[plan])
    cache.reach, cache.budget = usual


@kernel
def _read_tape(loop: Loop, y: Matrix) -> tuple[float, float]:
    """Copy the predictions to `y`, and return their doubt and their breach."""
    rollout, doubt, breach = loop.rollout, 0.0, 0.0
    for step in range(1, loop.horizon + 1):
        open_to_choice = step >= loop.delay
        for output in range(len(loop.y)):
            value = y[step - 1, output] = rollout.tape[rollout.now + step, output]
            beyond = abs(value - clip(value, loop.y_min[output], loop.y_max[output]))
            breach += open_to_choice * beyond / loop.y_scale[output]
        doubt += open_to_choice * (1 - _FAMILIAR / max(rollout.novelties[step], _FAMILIAR))
    return doubt / loop.horizon, breach
