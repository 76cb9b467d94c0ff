"""Ranked least squares: wishes are met in turn, none at the expense of an earlier one.

Signals are linear in the unknowns, which are the first signals themselves. Each turn solves

    minimise  Σ weight · distance(signal, [wish_low, wish_high])²   with   low <= signal <= high

by a primal active-set method, and then narrows `low` and `high` to keep what it reached. The
slopes are uncertain, and one that its doubt cannot tell from zero counts as zero. Rounding is
just a trace of doubt, so dependent and contradictory wishes need no special case.
"""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip

CONFIDENCE = 2.0  # standard deviations that set a slope apart from zero
ROUNDING = 1e-9  # for signals and slopes of the order of 1
_ORTHOGONAL = 1e-14
_MAX_SWEEPS = 30


class Ranked(Struct):
    slopes: Matrix  # (direction, signal): at first along each unknown, then rotated
    variances: Matrix  # (unknown, signal): of the slopes as they were at first
    values: Vector  # within `low` and `high` at first
    low: Vector
    high: Vector
    sides: Vector  # 1 if held at `high`, -1 at `low`, else 0; zeros at first
    wish_low: Vector
    wish_high: Vector
    weights: Vector  # 0 for no wish, which is how each turn leaves them
    # Scratch
    blocked: int  # so many directions come first, and would move a held signal
    blockers: Indices  # that signal, for each
    multipliers: Vector  # likewise
    pulls: Vector  # the weight, if the signal is at or beyond an end of its wish
    aims: Vector  # that end
    forces: Vector
    step: Vector


def new_ranked(unknowns: int, signals: int) -> Ranked:
    return Ranked(
        slopes=np.zeros((unknowns, signals)),
        variances=np.zeros((unknowns, signals)),
        values=np.zeros(signals),
        low=np.zeros(signals),
        high=np.zeros(signals),
        sides=np.zeros(signals),
        wish_low=np.zeros(signals),
        wish_high=np.zeros(signals),
        weights=np.zeros(signals),
        blocked=0,
        blockers=np.zeros(unknowns, np.int64),
        multipliers=np.zeros(unknowns),
        pulls=np.zeros(signals),
        aims=np.zeros(signals),
        forces=np.zeros(signals),
        step=np.zeros(signals),
    )


@kernel
def wish(ranked: Ranked, signal: int, low: float, high: float, weight: float) -> None:
    ranked.wish_low[signal], ranked.wish_high[signal], ranked.weights[signal] = low, high, weight


@shared_kernel
def take_turn(ranked: Ranked) -> bool:
    """Meet the wishes as well as can be. False if the iterations ran out first."""
    solved, released = False, -1
    _choose_pulls(ranked)
    for _ in range(10 * len(ranked.values)):
        _set_blocked_apart(ranked)
        _diagonalise(ranked)
        _find_step(ranked)
        stopper = _take_step(ranked)
        if stopper >= 0 and stopper == released:  # only a doubtful direction leads off this limit
            ranked.low[stopper] = ranked.high[stopper] = ranked.values[stopper]
        released = -1
        if stopper < 0 and not _choose_pulls(ranked):
            released = _release(ranked)
            if released < 0:
                solved = True
                break
    _keep(ranked, solved)
    return solved


@kernel
def _choose_pulls(ranked: Ranked) -> bool:
    """True if they changed."""
    changed = False
    for s in range(len(ranked.values)):
        value, low, high = ranked.values[s], ranked.wish_low[s], ranked.wish_high[s]
        pull = 0.0 if low + ROUNDING < value < high - ROUNDING else ranked.weights[s]
        aim = low if value - low < high - value else high
        if pull != ranked.pulls[s] or (pull > 0 and aim != ranked.aims[s]):
            changed = True
        ranked.pulls[s], ranked.aims[s] = pull, aim
    return changed


@kernel
def _rotate(slopes: Matrix, first: int, second: int, along: float, across: float) -> None:
    length = math.sqrt(along * along + across * across)
    cosine, sine = along / length, across / length
    for s in range(slopes.shape[1]):
        one, other = slopes[first, s], slopes[second, s]
        slopes[first, s] = cosine * one + sine * other
        slopes[second, s] = cosine * other - sine * one


@kernel
def _doubt(ranked: Ranked, direction: int, signal: int) -> float:
    """The square of the largest slope that could be mistaken for zero."""
    variance = ROUNDING * ROUNDING
    for i in range(len(ranked.slopes)):
        variance += ranked.variances[i, signal] * ranked.slopes[direction, i] ** 2
    return CONFIDENCE * CONFIDENCE * variance


@kernel
def _set_blocked_apart(ranked: Ranked) -> None:
    """Rotate the directions until those after the first `blocked` move no held signal."""
    slopes, first = ranked.slopes, 0
    for s in range(len(ranked.values)):
        if first < len(slopes) and (ranked.sides[s] != 0 or ranked.low[s] == ranked.high[s]):
            for k in range(first + 1, len(slopes)):
                if abs(slopes[k, s]) > _ORTHOGONAL:
                    _rotate(slopes, first, k, slopes[first, s], slopes[k, s])
                slopes[k, s] = 0.0
            if slopes[first, s] ** 2 > _doubt(ranked, first, s):
                ranked.blockers[first] = s
                first += 1
    ranked.blocked = first


@kernel
def _diagonalise(ranked: Ranked) -> None:
    """Make the free directions the singular vectors of the pulled signals, by Jacobi's method."""
    slopes = ranked.slopes
    for _ in range(_MAX_SWEEPS):
        settled = True
        for j in range(ranked.blocked, len(slopes)):
            for k in range(j + 1, len(slopes)):
                one = other = cross = 0.0
                for s in range(len(ranked.values)):
                    if ranked.pulls[s] > 0:
                        one += ranked.pulls[s] * slopes[j, s] ** 2
                        other += ranked.pulls[s] * slopes[k, s] ** 2
                        cross += ranked.pulls[s] * slopes[j, s] * slopes[k, s]
                if abs(cross) > _ORTHOGONAL * (one + other + _ORTHOGONAL):
                    gap = (one - other) / 2
                    radius = math.sqrt(gap * gap + cross * cross)
                    _rotate(slopes, j, k, gap + radius if gap > 0 else gap - radius, cross)
                    settled = False
        if settled:
            break


@kernel
def _sure_slope(ranked: Ranked, direction: int) -> float:
    """The slope of Σ force · signal, or zero if it is in doubt."""
    slope = doubt = 0.0
    for s in range(len(ranked.values)):
        if ranked.forces[s] != 0:
            slope += ranked.forces[s] * ranked.slopes[direction, s]
            doubt += ranked.forces[s] ** 2 * _doubt(ranked, direction, s)
    return slope if slope * slope > doubt else 0.0


@kernel
def _balance(ranked: Ranked) -> None:
    """Add the forces with which the held signals resist, which bring in their own doubt."""
    for k in range(ranked.blocked - 1, -1, -1):
        s = ranked.blockers[k]
        ranked.multipliers[k] = -_sure_slope(ranked, k) / ranked.slopes[k, s]
        net = ranked.forces[s] + ranked.multipliers[k]  # a limit may cancel its own signal's wish
        ranked.forces[s] = net if abs(net) > ROUNDING * abs(ranked.forces[s]) else 0.0


@kernel
def _find_step(ranked: Ranked) -> None:
    """Least squares along each free direction whose singular value is not in doubt."""
    slopes, signals = ranked.slopes, len(ranked.values)
    for s in range(signals):
        ranked.step[s] = 0.0
    for k in range(ranked.blocked, len(slopes)):
        descent = curvature = 0.0
        for s in range(signals):
            ranked.forces[s] = ranked.pulls[s] * slopes[k, s]
            if ranked.pulls[s] > 0:
                descent += ranked.forces[s] * (ranked.aims[s] - ranked.values[s] - ranked.step[s])
                curvature += ranked.forces[s] * slopes[k, s]
        _balance(ranked)
        if _sure_slope(ranked, k) != 0:
            for s in range(signals):
                ranked.step[s] += descent / curvature * slopes[k, s]


@kernel
def _take_step(ranked: Ranked) -> int:
    """Go as far as the first limit or end of a wish. Return its signal, or -1 for none."""
    share, stopper, stop = 1.0, -1, 0.0
    for s in range(len(ranked.values)):
        step, low, high = ranked.step[s], ranked.low[s], ranked.high[s]
        if ranked.sides[s] == 0 and low < high and abs(step) > _ORTHOGONAL:
            if ranked.weights[s] > ranked.pulls[s]:
                low, high = max(low, ranked.wish_low[s]), min(high, ranked.wish_high[s])
            end = high if step > 0 else low
            room = max((end - ranked.values[s]) / step, 0.0)
            if room < share:
                share, stopper, stop = room, s, end
    for s in range(len(ranked.values)):
        ranked.values[s] += share * ranked.step[s]
    if stopper >= 0:
        if ranked.low[stopper] < stop < ranked.high[stopper]:
            ranked.pulls[stopper], ranked.aims[stopper] = ranked.weights[stopper], stop
        else:
            ranked.sides[stopper] = 1.0 if ranked.step[stopper] > 0 else -1.0
    return stopper


@kernel
def _release(ranked: Ranked) -> int:
    """Let go of the signal that is pulled hardest away from its limit. Return it, or -1."""
    for s in range(len(ranked.values)):
        miss = ranked.values[s] - ranked.aims[s] if ranked.pulls[s] > 0 else 0.0
        ranked.forces[s] = ranked.pulls[s] * miss if abs(miss) > ROUNDING else 0.0
    _balance(ranked)
    released, least = -1, 0.0
    for k in range(ranked.blocked):
        s = ranked.blockers[k]
        if ranked.low[s] < ranked.high[s] and ranked.sides[s] * ranked.multipliers[k] < least:
            released, least = s, ranked.sides[s] * ranked.multipliers[k]
    if released >= 0:
        ranked.sides[released] = 0.0
    return released


@kernel
def _keep(ranked: Ranked, solved: bool) -> None:
    """A wish that was met becomes a limit. One that was missed stays put, as does what held it."""
    for k in range(ranked.blocked):
        if solved and ranked.multipliers[k] != 0:
            s = ranked.blockers[k]
            ranked.low[s] = ranked.high[s] = ranked.values[s]
    for s in range(len(ranked.values)):
        if ranked.weights[s] > 0:
            value, low, high = ranked.values[s], ranked.wish_low[s], ranked.wish_high[s]
            if low == high or abs(value - clip(value, low, high)) > ROUNDING:
                ranked.low[s] = ranked.high[s] = value
            else:
                ranked.low[s], ranked.high[s] = max(ranked.low[s], low), min(ranked.high[s], high)
            ranked.weights[s] = 0.0
