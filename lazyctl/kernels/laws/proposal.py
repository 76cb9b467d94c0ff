"""The inverse law: ask a model of the inputs for the outputs wanted."""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Indices, Struct, Vector, carried
from lazyctl.kernels.laws.mpc import MPC, improve, resume_plan
from lazyctl.kernels.laws.programme import cost_of, lay_plan, linearise, try_plan
from lazyctl.kernels.linalg.algebra import clip, copy
from lazyctl.kernels.prediction.cache import Cache, model_at
from lazyctl.kernels.regression.polynomials import evaluate
from lazyctl.kernels.step.state import Loop, in_use, roll

_NEAR = 1e-3  # a cost from which refining needs no proposal


class Inverse(Struct):
    cache: Cache = carried()  # over the commissioned samples, with outputs and inputs swapped
    order: Indices  # from a forward sample to an inverse one
    forward: MPC
    refines: bool
    # Scratch
    forward_sample: Vector
    sample: Vector
    gradient: Vector
    held: Vector


@kernel
def _propose(loop: Loop, law: Inverse) -> None:
    """The inverse model's input for the aim, less its error on the predicted result of holding.

    That error holds the disturbances, so the proposal is offset-free.
    """
    block, programme, step = in_use(loop, 0).block, law.forward.programme, loop.delay
    roll(loop, step)
    copy(block.x, law.forward_sample)
    for sign in (-1.0, 1.0):
        for output in range(len(loop.y)):
            row, scale = programme.sensitivity.marks[output, loop.horizon], loop.y_scale[output]
            reach = 0.0  # beyond what the inputs can do in a step, the inverse has seen nothing
            for i in range(len(loop.u)):
                reach += abs(programme.sensitivity.slopes[row, i]) * scale
            wanted = programme.aims[row] - loop.tape.expected[loop.horizon, output]
            wanted = clip(wanted / block.remap_slopes[step, output], -reach, reach)
            y = block.rolling[block.states + output]
            law.forward_sample[len(block.x) + output] = y + (wanted if sign > 0 else 0.0)
        for j in range(len(law.order)):
            law.sample[j] = law.forward_sample[law.order[j]]
        slot = model_at(law.cache, law.sample[: len(law.gradient)])
        for i in range(len(loop.u)):
            answer = evaluate(law.cache.models, slot, law.sample, i, law.gradient)
            programme.knots[i, 0] += sign * answer


@kernel
def invert(loop: Loop, law: Inverse) -> None:
    programme = law.forward.programme
    resume_plan(loop, programme)
    linearise(loop, programme)
    holding = cost_of(loop, programme)
    if holding > _NEAR or not law.refines:
        for i in range(len(loop.u)):
            law.held[i] = programme.knots[i, 0]
        _propose(loop, law)
        if not law.refines:
            lay_plan(loop, programme)
            return
        try_plan(loop, programme)
        if not cost_of(loop, programme) < holding:
            for i in range(len(loop.u)):
                programme.knots[i, 0] = law.held[i]
            try_plan(loop, programme)
        linearise(loop, programme)
    improve(loop, law.forward, law.forward.rounds)
