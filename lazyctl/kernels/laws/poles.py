"""Pole placement with integral action, for one input and one output."""

import cmath

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Matrix, Struct, Vector
from lazyctl.kernels.laws.one_move import hold, target
from lazyctl.kernels.linalg.algebra import cholesky, copy, fill, gram, solve_factored
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.step.state import Loop, limit_plan

_RIDGE = 1e-6
_ROOT_ROUNDS = 40
_RINGING = 0.9  # a root with a negative real part is left alone up to this radius
_LARGEST_MOVE = 0.3  # of the span: the design holds only near its operating point


class Poles(Struct):
    """Solves (1 − q⁻¹) A R + B S = P, with the dead time predicted away.

    P has a root at `pole`, and A's roots, the slow ones drawn in to that radius. Spare lags give A
    and B common fast roots, which no controller could move.
    """

    pole: float
    y_order: int
    u_order: int
    # Scratch
    rows: Matrix  # a row per unknown of R and S, then the right-hand side; a column per power
    wanted: Vector  # A, then P
    roots: Matrix  # (root, real and imaginary)
    ones: Vector
    normal: Matrix
    solution: Vector


@kernel
def find_roots(coefficients: Vector, roots: Matrix) -> None:
    """Of a polynomial whose first coefficient is 1, by the Durand-Kerner iteration."""
    for i in range(len(roots)):
        start = cmath.rect(0.7, 0.4 + 2 * cmath.pi * i / len(roots))
        roots[i, 0], roots[i, 1] = start.real, start.imag
    for _ in range(_ROOT_ROUNDS):
        largest = 0.0
        for i in range(len(roots)):
            root, value, apart = complex(roots[i, 0], roots[i, 1]), 1 + 0j, 1 + 0j
            for j in range(len(roots)):
                value = value * root + coefficients[j + 1]
                apart *= root - complex(roots[j, 0], roots[j, 1]) if j != i else 1.0
            step = value * apart.conjugate() * (1 / (abs(apart) ** 2 + 1e-300))
            roots[i, 0], roots[i, 1] = root.real - step.real, root.imag - step.imag
            largest = max(largest, abs(step))
        if largest < 1e-9:
            break


@kernel
def _multiply(polynomial: Vector, first: float, second: float) -> None:
    """By 1 + first q⁻¹ + second q⁻²."""
    for power in range(len(polynomial) - 1, 0, -1):
        polynomial[power] += first * polynomial[power - 1]
        polynomial[power] += second * polynomial[power - 2] if power > 1 else 0.0


@kernel
def _choose_poles(law: Poles) -> None:
    """Turn `law.wanted` from A into P."""
    find_roots(law.wanted, law.roots)
    fill(law.wanted[1:], 0.0)
    _multiply(law.wanted, -law.pole, 0.0)
    for i in range(len(law.roots)):
        root = complex(law.roots[i, 0], law.roots[i, 1])
        limit = law.pole if root.real > 0 else _RINGING
        drawn = root * min(limit / (abs(root) + 1e-300), 1.0)
        if abs(root.imag) < 1e-6:
            _multiply(law.wanted, -drawn.real, 0.0)
        elif root.imag > 0:
            _multiply(law.wanted, -2 * drawn.real, abs(drawn) ** 2)


@kernel
def _solve_diophantine(loop: Loop, law: Poles) -> None:
    """R's coefficients after its leading 1, then S's, into `law.solution`."""
    regressors, slopes = loop.rollout.regressors, loop.rollout.slopes[loop.delay, 0]
    rows, first_s, size = law.rows, law.u_order - 1, law.y_order + law.u_order
    for row in range(size + 1):
        fill(rows[row], 0.0)
    fill(law.wanted, 0.0)
    law.wanted[0] = 1.0
    for j in range(len(slopes)):
        lag = regressors.lags[j]
        if regressors.columns[j] == 0:
            law.wanted[lag] = -slopes[j]
        elif regressors.columns[j] == 1:
            for s in range(law.y_order + 1):
                power = lag - loop.delay + 1 + s
                rows[first_s + s, power] = slopes[j] * loop.u_span[0] / loop.y_scale[0]
    copy(law.wanted, rows[size])
    _multiply(rows[size], -1.0, 0.0)
    for r in range(first_s):
        for power in range(law.y_order + 2):
            rows[r, power + r + 1] = rows[size, power]
    _choose_poles(law)
    for power in range(len(law.wanted)):
        rows[size, power] = law.wanted[power] - rows[size, power]
    gram(rows, law.ones, size + 1, len(law.ones), law.normal)
    for i in range(size):
        law.normal[i, i] += _RIDGE * law.normal[i, i] + 1e-12
    cholesky(law.normal, size, size + 1)
    solve_factored(law.normal, size, size, law.solution)


@kernel
def place_poles(loop: Loop, law: Poles) -> None:
    """R Δu = −S (y − r), designed again at the proposed input."""
    hold(loop)
    tape, now, plan = loop.rollout.tape, loop.rollout.now, loop.plan[:1]
    for share in (1.0, 0.5, 0.25):
        _solve_diophantine(loop, law)
        move = 0.0
        for r in range(law.u_order - 1):
            move -= law.solution[r] * (tape[now - r - 1, 1] - tape[now - r - 2, 1]) / loop.u_span[0]
        for s in range(law.y_order + 1):
            error = tape[now + loop.delay - 1 - s, 0] - target(loop, 0, 0.0)
            move -= law.solution[law.u_order - 1 + s] * error / loop.y_scale[0]
        move = min(max(move, -_LARGEST_MOVE), _LARGEST_MOVE)
        change = loop.u_last[0] + move * loop.u_span[0] - plan[0, 0]
        plan[0, 0] += share * change
        limit_plan(loop, plan)
        if abs(change) < 0.01 * loop.u_span[0]:
            break
        roll(loop.rollout, plan, loop.delay, loop.delay)
