"""Pole placement with integral action, for one input and one output."""

from lazyctl.kernels.algebra import cholesky, fill, gram, solve_factored
from lazyctl.kernels.jit import kernel
from lazyctl.kernels.loop import Loop, limit_plan
from lazyctl.kernels.one_move import hold, target
from lazyctl.kernels.rollout import roll
from lazyctl.kernels.struct import Matrix, Struct, Vector

_RIDGE = 1e-5  # spare lags give A and B a common factor, which no controller can move
_LARGEST_MOVE = 0.3  # of the span: the design holds only near its operating point


class Poles(Struct):
    """Solves (1 − q⁻¹) A R + B S = (1 − pole q⁻¹)², with the dead time predicted away."""

    pole: float
    y_order: int
    u_order: int
    # Scratch
    rows: Matrix  # a row per unknown of R and S, then the right-hand side; a column per power
    ones: Vector
    normal: Matrix
    solution: Vector


@kernel
def _solve_diophantine(loop: Loop, law: Poles) -> None:
    """R's coefficients after its leading 1, then S's, into `law.solution`."""
    regressors, slopes = loop.rollout.regressors, loop.rollout.slopes[loop.delay, 0]
    rows, first_s, size = law.rows, law.u_order - 1, law.y_order + law.u_order
    for row in range(size + 1):
        fill(rows[row], 0.0)
    # Row `size` first holds (1 − q⁻¹) A, whose shifts multiply R.
    rows[size, 0], rows[size, 1] = 1.0, -1.0
    for j in range(len(slopes)):
        lag = regressors.lags[j]
        if regressors.columns[j] == 0:
            rows[size, lag] -= slopes[j]
            rows[size, lag + 1] += slopes[j]
        elif regressors.columns[j] == 1:
            for s in range(law.y_order + 1):
                power = lag - loop.delay + 1 + s
                rows[first_s + s, power] = slopes[j] * loop.u_span[0] / loop.y_scale[0]
    for r in range(first_s):
        for power in range(law.y_order + 2):
            rows[r, power + r + 1] = rows[size, power]
    for power in range(size + 1):
        rows[size, power] = -rows[size, power]
    rows[size, 0] += 1.0
    rows[size, 1] -= 2 * law.pole
    rows[size, 2] += law.pole**2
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
