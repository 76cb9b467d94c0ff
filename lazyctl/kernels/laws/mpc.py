"""Receding-horizon control: Gauss-Newton rounds on a rollout, with a line search.

The cost is nearly absolute, √(e² + s²), in errors (shares of y_scale) and in moves (shares of the
input span), plus the loop's wariness of large moves. Each round minimises it on the linearised
rollout by reweighted QPs.
"""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.simd import WIDTH, load, spread, store, total
from lazyctl.kernels.compiler.struct import Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import copy, fill, gram
from lazyctl.kernels.linalg.qp import QP, solve
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.step.state import (
    LAW_FAILED,
    OUTPUT_LIMIT,
    WORK_CAPPED,
    Loop,
    first_limits,
    limit_plan,
)

_MOVE_PRICE, _LATE_PRICE = 0.115, 100.0
_SMALL_ERROR, _SMALL_MOVE = 0.025, 0.005  # s, below which the cost is quadratic
_WORTHWHILE = 0.01  # the share of the cost that a round must save for another to follow
_REWEIGHTINGS = 3
_STIFFNESS = 3e3  # of the soft output limits, against a tracking cost of slope 1


class Optimal(Struct):
    """Unknown step * inputs + i changes the plan; error step * outputs + o is at that step + 1."""

    qp: QP
    y_weights: Vector
    move_weights: Vector
    rounds: int
    # Scratch
    trial: Matrix
    sensitivity: Matrix  # (error, unknown)
    rows: Matrix  # its transpose, then the errors
    weights: Vector  # per error


@kernel
def optimise(loop: Loop, law: Optimal) -> None:
    """Improve `loop.plan`, and leave its trajectory on the rollout's tape."""
    plan = loop.plan[: loop.horizon - loop.delay + 1]
    trial, first = law.trial[: len(plan)], loop.delay
    roll(loop.rollout, plan, 1, loop.horizon)
    cost = _cost(loop, law, plan)
    for done in range(law.rounds):
        _linearise(loop, law, plan)
        if not _solve_reweighted(loop, law, plan):
            loop.flags |= LAW_FAILED
            break
        before, moved = cost, False
        for length in (1.0, 0.4, 0.12):
            for step in range(len(plan)):
                for i in range(plan.shape[1]):
                    change = law.qp.x[step * plan.shape[1] + i] * loop.u_span[i]
                    trial[step, i] = plan[step, i] + length * change
            limit_plan(loop, trial)
            roll(loop.rollout, trial, first, loop.horizon)
            tried = _cost(loop, law, trial)
            # An unstable model magnifies every flaw of a step, and would hold the input for ever.
            if tried < cost or (length == 0.12 and done == 0 and _far_off(loop)):
                cost, moved = tried, True
                for step in range(len(plan)):
                    copy(trial[step], plan[step])
                break
        if not moved:
            roll(loop.rollout, plan, first, loop.horizon)
        if not before - cost > _WORTHWHILE * (cost + _SMALL_ERROR):
            break
        if done == law.rounds - 1 and law.rounds < 4:
            loop.flags |= WORK_CAPPED
    for step in range(len(plan), len(loop.plan)):
        copy(plan[-1], loop.plan[step])
    for step in range(1, loop.horizon + 1):
        for output in range(len(loop.y)):
            if _overshoot(loop, step, output) > 0:
                loop.flags |= OUTPUT_LIMIT


@kernel
def _error(loop: Loop, step: int, output: int) -> float:
    target = loop.setpoints[min(step, len(loop.setpoints)) - 1, output]
    return (loop.rollout.tape[loop.rollout.now + step, output] - target) / loop.y_scale[output]


@kernel
def _far_off(loop: Loop) -> bool:
    far = False
    for output in range(len(loop.y)):
        far |= abs(_error(loop, loop.delay, output)) > 2 * _SMALL_ERROR
    return far


@kernel
def _overshoot(loop: Loop, step: int, output: int) -> float:
    y = loop.rollout.tape[loop.rollout.now + step, output]
    return max(y - loop.y_max[output], loop.y_min[output] - y, 0.0) / loop.y_scale[output]


@kernel
def _move(loop: Loop, plan: Matrix, step: int, i: int) -> float:
    return (plan[step, i] - (plan[step - 1, i] if step else loop.u_last[i])) / loop.u_span[i]


@kernel
def _wariness(loop: Loop, plan: Matrix, step: int) -> float:
    """Late moves cost more. They would exploit an inverse response, and pay beyond the horizon."""
    return loop.wariness + _LATE_PRICE * max(2 * step / len(plan) - 1, 0.0) ** 2


@kernel
def _cost(loop: Loop, law: Optimal, plan: Matrix) -> float:
    cost = 0.0
    for step in range(loop.delay, loop.horizon + 1):
        for output in range(len(loop.y)):
            error = math.sqrt(_error(loop, step, output) ** 2 + _SMALL_ERROR**2) - _SMALL_ERROR
            cost += law.y_weights[output] * error
            cost += 0.5 * _STIFFNESS * _overshoot(loop, step, output) ** 2
    for step in range(len(plan)):
        for i in range(plan.shape[1]):
            cost += 0.5 * _wariness(loop, plan, step) * _move(loop, plan, step, i) ** 2
            move = _MOVE_PRICE * law.move_weights[i] * _move(loop, plan, step, i)
            cost += math.sqrt(move**2 + _SMALL_MOVE**2) - _SMALL_MOVE
    return cost


@kernel
def _linearise(loop: Loop, law: Optimal, plan: Matrix) -> None:
    """Chain the rollout's slopes into sensitivities, and state the constraints on the change."""
    rollout, sensitivity, qp = loop.rollout, law.sensitivity, law.qp
    columns, lags = rollout.regressors.columns, rollout.regressors.lags
    outputs, inputs = len(loop.y), len(loop.u)
    size = qp.size = plan.size
    for step in range(loop.delay, loop.horizon + 1):
        for output in range(outputs):
            row, slopes = (step - loop.delay) * outputs + output, rollout.slopes[step, output]
            for unknown in range(0, size, WIDTH):
                chained = spread(0.0)
                for j in range(len(columns)):
                    if columns[j] < outputs and step - lags[j] >= loop.delay:
                        earlier = (step - lags[j] - loop.delay) * outputs + columns[j]
                        slope = slopes[j] * loop.y_scale[columns[j]] / loop.y_scale[output]
                        chained += spread(slope) * load(sensitivity, (earlier, unknown))
                store(sensitivity, (row, unknown), chained)
            for j in range(len(columns)):
                i = columns[j] - outputs
                if 0 <= i < inputs and step >= lags[j]:
                    slope = slopes[j] * loop.u_span[i] / loop.y_scale[output]
                    sensitivity[row, (step - lags[j]) * inputs + i] += slope
            for unknown in range(size):
                law.rows[unknown, row] = sensitivity[row, unknown]
            law.rows[size, row] = _error(loop, step, output)
    _constrain(loop, law, plan)


@kernel
def _add_constraint(qp: QP, lower: float, upper: float, softness: float) -> int:
    """Add a constraint with a blank normal. The plan's own active limits are the first guess."""
    c = qp.count
    qp.count += 1
    qp.lower[c], qp.upper[c], qp.softness[c] = lower, upper, softness
    qp.sides[c] = 1.0 if upper < 1e-6 else -1.0 if lower > -1e-6 else 0.0
    for unknown in range(qp.size):
        qp.normals[unknown, c] = 0.0
    return c


@kernel
def _constrain(loop: Loop, law: Optimal, plan: Matrix) -> None:
    qp, inputs, outputs = law.qp, len(loop.u), len(loop.y)
    qp.count = 0
    for step in range(len(plan)):
        for i in range(inputs):
            unknown, u, span = step * inputs + i, plan[step, i], loop.u_span[i]
            low, high = loop.u_min[i], loop.u_max[i]
            if step == 0:
                low, high = first_limits(loop, i)
            qp.normals[unknown, _add_constraint(qp, (low - u) / span, (high - u) / span, 0.0)] = 1.0
            if step and loop.du_max[i] < np.inf:
                room, move = loop.du_max[i] / span, _move(loop, plan, step, i)
                c = _add_constraint(qp, -room - move, room - move, 0.0)
                qp.normals[unknown, c], qp.normals[unknown - inputs, c] = 1.0, -1.0
    for output in range(outputs):
        low, high, scale = loop.y_min[output], loop.y_max[output], loop.y_scale[output]
        for step in range(len(plan) if max(low, -high) > -np.inf else 0):
            y = loop.rollout.tape[loop.rollout.now + loop.delay + step, output]
            c = _add_constraint(qp, (low - y) / scale, (high - y) / scale, 1 / _STIFFNESS)
            for unknown in range(qp.size):
                qp.normals[unknown, c] = law.sensitivity[step * outputs + output, unknown]


@kernel
def _solve_reweighted(loop: Loop, law: Optimal, plan: Matrix) -> bool:
    qp, inputs, outputs = law.qp, len(loop.u), len(loop.y)
    size, errors, x = qp.size, len(plan) * outputs, qp.x
    fill(x, 0.0)
    store(law.weights, (errors,), spread(0.0))
    for _ in range(_REWEIGHTINGS):
        largest = 0.0
        for row in range(errors):
            change = spread(0.0)
            for unknown in range(0, size, WIDTH):
                change += load(law.sensitivity, (row, unknown)) * load(x, (unknown,))
            error = law.rows[size, row] + total(change)
            law.weights[row] = law.y_weights[row % outputs] / math.sqrt(error**2 + _SMALL_ERROR**2)
        gram(law.rows, law.weights, size + 1, errors, qp.hessian)
        for unknown in range(size):
            step, i, previous = unknown // inputs, unknown % inputs, unknown - inputs
            move, price = _move(loop, plan, step, i), _MOVE_PRICE * law.move_weights[i]
            changed = move + x[unknown] - (x[previous] if step else 0.0)
            weight = price**2 / math.sqrt((price * changed) ** 2 + _SMALL_MOVE**2) + _wariness(
                loop, plan, step
            )
            qp.hessian[unknown, unknown] += weight + 1e-9
            qp.hessian[unknown, size] += weight * move
            if step:
                qp.hessian[previous, previous] += weight
                qp.hessian[previous, unknown] -= weight
                qp.hessian[previous, size] -= weight * move
        if not solve(qp):
            return False
        for unknown in range(size):
            largest = max(largest, abs(x[unknown]))
        if largest < 0.02:  # the weights would hardly change
            break
    return True
