"""The steady-state target: the inputs at which the unit should come to rest.

On the map y_ss = y + gains (u_ss - u), and within the inputs' bounds, it settles in this order:

1. the rates of integrating outputs, at zero
2. the outputs' limits, by rank; those of one rank share a miss by least squares
3. the set-points, by rank; those of one rank share it by `y_weights` times its square
4. the resting values
5. the prices, so that their currency does not matter
6. the least move from `u`, which makes the answer unique

Inputs are in spans, and outputs in `y_scale`. A gain, or a combination of gains, within two
`gain_doubt` of zero is not acted on.
"""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.linalg.ranked import CONFIDENCE, Ranked, new_ranked, take_turn, wish

_PASSED = 1e-6  # a limit missed by less is met


class Target(Struct):
    gains: Matrix  # (output, input)
    gain_doubt: Matrix  # their standard deviations; zeros if unknown
    u: Vector
    y: Vector  # NaN leaves the output out
    integrating: Indices  # 1 if the output's `gains`, `y` and `y_best` are rates
    u_min: Vector  # finite, and equal to `u_max` for an input that is held
    u_max: Vector
    y_min: Vector
    y_max: Vector
    setpoints: Vector
    y_weights: Vector  # 0 for no set-point
    y_rank: Vector  # smaller first
    u_target: Vector  # NaN for none
    u_cost: Vector
    # The answer
    u_best: Vector
    y_best: Vector  # by the gains that are not in doubt
    given_up: Indices  # -1 for the lower limit, 1 for the upper, else 0
    # Scratch
    places: Indices  # how many outputs rank before each
    ranked: Ranked  # its signals are the inputs, the outputs and the price


def new_target(outputs: int, inputs: int) -> Target:
    """With inputs from 0 to 1, set-points of one rank and weight, and nothing else asked."""
    return Target(
        gains=np.zeros((outputs, inputs)),
        gain_doubt=np.zeros((outputs, inputs)),
        u=np.zeros(inputs),
        y=np.zeros(outputs),
        integrating=np.zeros(outputs, np.int64),
        u_min=np.zeros(inputs),
        u_max=np.ones(inputs),
        y_min=np.full(outputs, -np.inf),
        y_max=np.full(outputs, np.inf),
        setpoints=np.zeros(outputs),
        y_weights=np.ones(outputs),
        y_rank=np.ones(outputs),
        u_target=np.full(inputs, np.nan),
        u_cost=np.zeros(inputs),
        u_best=np.zeros(inputs),
        y_best=np.zeros(outputs),
        given_up=np.zeros(outputs, np.int64),
        places=np.zeros(outputs, np.int64),
        ranked=new_ranked(inputs, inputs + outputs + 1),
    )


@shared_kernel
def solve_target(target: Target) -> bool:
    """False if a gain is not finite or the iterations ran out. `u_best` is in bounds even then."""
    ranked, inputs, outputs = target.ranked, len(target.u), len(target.y)
    solved = _start(target)
    for turn in range(2 * outputs + 4):
        if _pose(target, turn) and not take_turn(ranked):
            solved = False
    for i in range(inputs):
        target.u_best[i] = clip(ranked.values[i], target.u_min[i], target.u_max[i])
    for o in range(outputs):
        y = target.y_best[o] = ranked.values[inputs + o]
        side = int(y > target.y_max[o] + _PASSED) - int(y < target.y_min[o] - _PASSED)
        target.given_up[o] = 0 if target.integrating[o] else side
    return solved


@kernel
def _start(target: Target) -> bool:
    """Set out from the nearest inputs within the bounds. False if a gain is not finite."""
    ranked, inputs, outputs = target.ranked, len(target.u), len(target.y)
    finite, dearest = True, 0.0
    for s in range(len(ranked.values)):
        ranked.values[s] = ranked.sides[s] = 0.0
        ranked.low[s], ranked.high[s] = -math.inf, math.inf
    for o in range(outputs):
        ranked.values[inputs + o], target.places[o] = target.y[o], 0
        for other in range(outputs):
            target.places[o] += int(target.y_rank[other] < target.y_rank[o])
    for i in range(inputs):
        dearest = max(dearest, abs(target.u_cost[i]))
    for i in range(inputs):
        ranked.low[i], ranked.high[i] = target.u_min[i], target.u_max[i]
        ranked.values[i] = clip(target.u[i], target.u_min[i], target.u_max[i])
        for j in range(inputs):
            ranked.slopes[i, j] = 1.0 if i == j else 0.0
        for o in range(outputs):
            gain, doubt = target.gains[o, i], target.gain_doubt[o, i]
            if not math.isfinite(gain + doubt):
                finite, gain, doubt = False, 0.0, 0.0
            ranked.slopes[i, inputs + o] = gain if abs(gain) > CONFIDENCE * doubt else 0.0
            ranked.variances[i, inputs + o] = doubt * doubt
            ranked.values[inputs + o] += gain * (ranked.values[i] - target.u[i])
        ranked.slopes[i, inputs + outputs] = target.u_cost[i] / dearest if dearest > 0 else 0.0
    return finite


@kernel
def _pose(target: Target, turn: int) -> bool:
    """Make the wishes of one turn. False if it has none."""
    ranked, inputs, outputs = target.ranked, len(target.u), len(target.y)
    for o in range(outputs):
        s, setpoint = inputs + o, target.setpoints[o]
        if not math.isfinite(ranked.values[s]):
            continue
        if target.integrating[o]:
            if turn == 0:
                wish(ranked, s, 0.0, 0.0, 1.0)
        elif turn == 1 + target.places[o]:
            if target.y_min[o] > -math.inf or target.y_max[o] < math.inf:
                wish(ranked, s, target.y_min[o], target.y_max[o], 1.0)
        elif turn == 1 + outputs + target.places[o] and math.isfinite(setpoint):
            wish(ranked, s, setpoint, setpoint, target.y_weights[o])
    reach = 0.0
    for i in range(inputs):
        if turn == 2 * outputs + 1 and math.isfinite(target.u_target[i]):
            wish(ranked, i, target.u_target[i], target.u_target[i], 1.0)
        elif turn == 2 * outputs + 2 and target.u_cost[i] != 0:
            reach += 1 + target.u_max[i] - target.u_min[i]
        elif turn == 2 * outputs + 3 and math.isfinite(target.u[i]):
            wish(ranked, i, target.u[i], target.u[i], 1.0)
    if reach > 0:  # the nearest to a price that is out of reach is the lowest
        wish(ranked, inputs + outputs, -reach, -reach, 1.0)
    heaviest = 0.0
    for s in range(len(ranked.weights)):
        heaviest = max(heaviest, ranked.weights[s])
    return heaviest > 0
