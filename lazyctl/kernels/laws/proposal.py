"""The inverse law: ask a model of the inputs for the outputs wanted."""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Indices, Struct, Vector
from lazyctl.kernels.laws.one_move import OneMove, cost, design, hold, improves, refine, target
from lazyctl.kernels.linalg.algebra import clip, copy
from lazyctl.kernels.neighbours.memory import store_sample
from lazyctl.kernels.neighbours.tree import read_sample
from lazyctl.kernels.prediction.cache import Cache, close_step, model_at, wear_out
from lazyctl.kernels.prediction.regressors import gather
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.regression.polynomials import evaluate
from lazyctl.kernels.step.state import Loop

_NEAR = 0.05  # of y_scale: from this close to the target, refining needs no proposal


class Inverse(Struct):
    cache: Cache  # over the inverse memory, which mirrors the forward one slot for slot
    order: Indices  # from a forward sample to an inverse one
    forward: OneMove
    refines: bool
    # Scratch
    forward_sample: Vector
    sample: Vector
    gradient: Vector


@kernel
def _ask(loop: Loop, law: Inverse) -> int:
    """Reorder the forward sample, and return the slot of the inverse model at it."""
    for j in range(len(law.order)):
        law.sample[j] = law.forward_sample[law.order[j]]
    return model_at(law.cache, law.sample[: len(law.gradient)])


@kernel
def _authority(loop: Loop, output: int) -> float:
    """How far the inputs' whole spans move an output in one step."""
    total = 0.0
    for i in range(len(loop.u)):
        total += abs(loop.rollout.slopes[loop.delay, output, loop.newest[i]]) * loop.u_span[i]
    return total


@kernel
def _propose(loop: Loop, law: Inverse) -> None:
    """The inverse model's input for the target, less its error on the predicted result of holding.

    That error holds the loads and biases, so the proposal is offset-free.
    """
    rollout, n, trial = loop.rollout, len(loop.rollout.regressors.x), law.forward.trial
    gather(rollout.regressors, rollout.tape, rollout.now + loop.delay)
    copy(rollout.regressors.x, law.forward_sample)
    copy(loop.plan[0], trial[0])
    for sign in (-1.0, 1.0):
        for output in range(len(loop.y)):
            held = rollout.tape[rollout.now + loop.delay, output]
            reach = _authority(loop, output)  # beyond it, the inverse model has seen nothing
            wanted = clip(target(loop, output, law.forward.pole), held - reach, held + reach)
            law.forward_sample[n + output] = wanted if sign > 0 else held
        slot = _ask(loop, law)
        for i in range(len(loop.u)):
            trial[0, i] += sign * evaluate(law.cache.models, slot, law.sample, i, law.gradient)


@kernel
def invert(loop: Loop, law: Inverse) -> None:
    hold(loop)
    if not law.refines:
        _propose(loop, law)
        copy(law.forward.trial[0], loop.plan[0])
        return
    design(loop, law.forward)
    holding = cost(loop, law.forward, loop.plan)
    if holding > _NEAR**2:
        _propose(loop, law)
        if not improves(loop, law.forward, holding):
            roll(loop.rollout, loop.plan[:1], loop.delay, loop.delay)
    refine(loop, law.forward)


@kernel
def mirror(loop: Loop, law: Inverse, slot: int) -> None:
    """End a step in which the forward memory stored into `slot`, if that is not negative."""
    if slot >= 0:
        forward, memory = loop.rollout.cache.fitter.memory, law.cache.fitter.memory
        read_sample(forward.tree, slot, law.forward_sample)
        for j in range(len(law.order)):
            law.sample[j] = law.forward_sample[law.order[j]]
        x, u = law.sample[: memory.inputs], law.sample[memory.inputs :]
        memory.era = forward.era
        store_sample(memory, x, u, slot)
        wear_out(law.cache, x, 1.0)
    close_step(law.cache)
