"""Iterate cached local models along a tape, from the estimated present."""

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Cube, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.prediction.cache import Cache, model_at
from lazyctl.kernels.prediction.regressors import Regressors, gather
from lazyctl.kernels.regression.polynomials import evaluate


class Rollout(Struct):
    """The tape's inputs include the estimated load: they are what the plant feels."""

    cache: Cache
    regressors: Regressors
    tape: Matrix
    now: int  # the tape's row for the present
    bias: Vector  # per output: added to each one-step prediction
    load: Vector  # per input: added to each planned input
    margin: float  # predictions stay within this many ranges of the data and the present
    # Entry h describes the prediction of row now + h
    slopes: Cube  # (step, output, regressor)
    variances: Matrix  # (step, output)
    novelties: Vector


@shared_kernel
def predict(rollout: Rollout, step: int) -> None:
    """Fill the outputs of row now + step from the rows before it."""
    cache, x, row = rollout.cache, rollout.regressors.x, rollout.now + step
    memory, models = cache.fitter.memory, cache.models
    gather(rollout.regressors, rollout.tape, row)
    slot = model_at(cache, x)
    for output in range(memory.outputs):
        value = evaluate(models, slot, x, output, rollout.slopes[step, output])
        low, high = memory.low[len(x) + output], memory.high[len(x) + output]
        present = rollout.tape[rollout.now, output]
        low, high = min(low, present), max(high, present)
        room = rollout.margin * (high - low)
        rollout.tape[row, output] = clip(value, low - room, high + room) + rollout.bias[output]
        rollout.variances[step, output] = models.variances[slot, output]
    rollout.novelties[step] = models.novelties[slot]


@kernel
def roll(rollout: Rollout, plan: Matrix, first: int, last: int) -> None:
    """Predict steps `first` to `last` under a (steps, inputs) plan whose last row is held."""
    outputs = len(rollout.bias)
    for step in range(1, last + 1):
        for i in range(plan.shape[1]):
            planned = plan[min(step, len(plan)) - 1, i]
            rollout.tape[rollout.now + step - 1, outputs + i] = planned + rollout.load[i]
        if step >= first:
            predict(rollout, step)
