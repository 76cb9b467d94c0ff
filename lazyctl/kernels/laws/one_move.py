"""Laws that choose a single move, from the local linear model at the end of the dead time.

The model is written in increments, which gives integral action. Its state is the tracking errors,
then the latest changes of the lagged signals, all scaled. Minimum variance prices the errors
and their trend; the LQ design prices the whole state by the Riccati equation.
"""

import math

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip, copy, fill
from lazyctl.kernels.linalg.qp import QP, solve
from lazyctl.kernels.linalg.riccati import Riccati, double
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.step.state import LAW_FAILED, Loop, first_limits, limit_plan

_ROUNDS, _DOUBLINGS = 3, 6
_WARINESS = 0.02  # converts it from a cost in absolute errors to one in squared errors
_RESTRAINT, _LEAD = 0.15, 0.2
_DISCOUNT = math.sqrt(0.995)  # keeps the cost finite when an error cannot be removed


class OneMove(Struct):
    looks_ahead: bool  # LQ; otherwise minimum variance
    move_weight: float
    pole: float  # of the reference model
    # State outputs + s is the change of columns[s] at lags[s], seen from the step after the delay
    columns: Indices
    lags: Indices
    states: Indices  # per regressor: its state, or -1 if it is the move itself
    # Scratch
    riccati: Riccati
    qp: QP
    effect: Matrix  # B': (input, state)
    state: Vector
    trial: Matrix


@kernel
def target(loop: Loop, output: int, pole: float) -> float:
    """What the output should be once this step's input has reached it."""
    wanted = loop.setpoints[min(loop.delay, len(loop.setpoints)) - 1, output]
    wanted = clip(wanted, loop.y_min[output], loop.y_max[output])
    return wanted + pole * (loop.rollout.tape[loop.rollout.now + loop.delay - 1, output] - wanted)


@kernel
def hold(loop: Loop) -> None:
    """Plan to keep the input, and predict through the dead time."""
    copy(loop.u_last, loop.plan[0])
    limit_plan(loop, loop.plan[:1])
    roll(loop.rollout, loop.plan[:1], 1, loop.delay)


@kernel
def _price(loop: Loop, law: OneMove) -> float:
    """Of a squared move."""
    if not law.looks_ahead:
        return law.move_weight**2
    # A design that asks for much more than the rate limit gives would oscillate.
    error = slowness = 0.0
    for output in range(len(loop.y)):
        gap = loop.rollout.tape[loop.rollout.now, output] - target(loop, output, 0.0)
        error = max(error, min(abs(gap) / loop.y_scale[output], 1.0))
    for i in range(len(loop.u)):
        slowness = max(slowness, loop.u_span[i] / loop.du_max[i])
    return law.move_weight**2 + _WARINESS * loop.wariness + (_RESTRAINT * error * slowness) ** 2


@kernel
def _scale(loop: Loop, column: int) -> float:
    if column < len(loop.y):
        return loop.y_scale[column]
    return loop.u_span[column - len(loop.y)] if column < len(loop.y) + len(loop.u) else 1.0


@shared_kernel
def design(loop: Loop, law: OneMove) -> None:
    """Set `law.effect`, and the price of the state in `law.riccati.h`."""
    r, effect, outputs = law.riccati, law.effect, len(loop.y)
    columns = loop.rollout.regressors.columns
    for s in range(len(r.a)):
        fill(r.a[s], 0.0)
        fill(r.h[s], 0.0)
    for i in range(len(effect)):
        fill(effect[i], 0.0)
    for s in range(len(law.columns)):
        column, row = law.columns[s], outputs + s
        if s and law.columns[s - 1] == column:
            r.a[row, row - 1] = 1.0
        elif column < outputs:
            for j in range(len(columns)):
                slope = loop.rollout.slopes[loop.delay, column, j]
                slope *= _scale(loop, columns[j]) / loop.y_scale[column]
                if law.states[j] < 0:
                    effect[columns[j] - outputs, row] = effect[columns[j] - outputs, column] = slope
                else:
                    r.a[row, law.states[j]] = r.a[column, law.states[j]] = slope
            r.a[column, column] = r.h[column, column] = 1.0
        elif column < outputs + len(effect):
            effect[column - outputs, row] = 1.0
    if law.looks_ahead:
        price = _price(loop, law)
        for s in range(len(r.a)):
            for other in range(len(r.a)):
                r.a[s, other] *= _DISCOUNT
                r.g[s, other] = 0.0
                for i in range(len(effect)):
                    r.g[s, other] += effect[i, s] * effect[i, other] / price
        double(r, _DOUBLINGS)
    else:
        _add_lead(loop, law)


@kernel
def _add_lead(loop: Loop, law: OneMove) -> None:
    """Price where each error is heading, if a move's first effect is small or caution is due.

    Pricing the move instead would leave this law a slow integrator, which swings.
    """
    h, outputs = law.riccati.h, len(loop.y)
    for s in range(len(law.columns)):
        output, change, effect = law.columns[s], outputs + s, 1e-3
        if output < outputs and law.lags[s] == 1:
            for i in range(len(loop.u)):
                effect = max(effect, abs(law.effect[i, output]))
            lead = clip(4 * law.move_weight / effect - 1, 0.0, 10.0) + _LEAD * min(
                loop.wariness, 10.0
            )
            h[output, change] = h[change, output] = lead
            h[change, change] = lead * lead


@kernel
def cost(loop: Loop, law: OneMove, plan: Matrix) -> float:
    """The price of the move in `plan`, which must be the one last rolled. Sets `law.state`."""
    tape, outputs, state = loop.rollout.tape, len(loop.y), law.state
    row, total = loop.rollout.now + loop.delay, 0.0
    for output in range(outputs):
        state[output] = (tape[row, output] - target(loop, output, law.pole)) / loop.y_scale[output]
    for s in range(len(law.columns)):
        column, then = law.columns[s], row + 1 - law.lags[s]
        state[outputs + s] = (tape[then, column] - tape[then - 1, column]) / _scale(loop, column)
    for s in range(len(state)):
        for other in range(len(state)):
            total += state[s] * law.riccati.h[s, other] * state[other]
    for i in range(len(loop.u)):
        total += _price(loop, law) * ((plan[0, i] - loop.u_last[i]) / loop.u_span[i]) ** 2
    return total


@kernel
def _solve_move(loop: Loop, law: OneMove) -> bool:
    """The best change of the plan on the linear model, within limits, into `law.qp.x`."""
    qp, inputs, weight = law.qp, len(loop.u), _price(loop, law)
    qp.count = inputs
    for i in range(inputs):
        u, span = loop.plan[0, i], loop.u_span[i]
        fill(qp.hessian[i], 0.0)
        qp.hessian[i, i], qp.hessian[i, inputs] = weight, weight * (u - loop.u_last[i]) / span
        for s in range(len(law.state)):
            priced = 0.0
            for other in range(len(law.state)):
                priced += law.effect[i, other] * law.riccati.h[other, s]
            qp.hessian[i, inputs] += priced * law.state[s]
            for j in range(i, inputs):
                qp.hessian[i, j] += priced * law.effect[j, s]
        low, high = first_limits(loop, i)
        qp.lower[i], qp.upper[i] = (low - u) / span, (high - u) / span
        qp.normals[i, i], qp.sides[i] = 1.0, 0.0
    return solve(qp)


@kernel
def improves(loop: Loop, law: OneMove, current: float) -> bool:
    """Roll `law.trial`, and make it the plan if it costs less than `current`."""
    limit_plan(loop, law.trial)
    roll(loop.rollout, law.trial, loop.delay, loop.delay)
    better = cost(loop, law, law.trial) < current
    if better:
        copy(law.trial[0], loop.plan[0])
    return better


@kernel
def refine(loop: Loop, law: OneMove) -> None:
    """Redesign at the planned move, and correct it, a few times. The plan must be rolled."""
    for _ in range(_ROUNDS):
        design(loop, law)
        current, size = cost(loop, law, loop.plan), 0.0
        if not (_solve_move(loop, law) and abs(current) < 1e300):
            loop.flags |= LAW_FAILED
            return
        for length in (1.0, 0.4, 0.12):
            for i in range(len(loop.u)):
                law.trial[0, i] = loop.plan[0, i] + length * law.qp.x[i] * loop.u_span[i]
                size = max(size, abs(law.qp.x[i]))
            if improves(loop, law, current):
                break
        else:
            return
        if size < 0.01:
            return


@kernel
def self_tune(loop: Loop, law: OneMove) -> None:
    hold(loop)
    refine(loop, law)
