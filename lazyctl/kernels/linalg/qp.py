"""A dense quadratic programme with hard and soft two-sided constraints.

    minimise  ½ x'Hx + g'x + Σ ½ violation² / softness   with   lower <= A x <= upper

A dual active-set method on the problem whitened by H's Cholesky factor, as in DAQP (Arnström,
Bemporad and Axehill, 2022). Hard constraints get a trace of softness too, so that dependent or
contradictory ones need no special case.
"""

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH, aligned, load, padded, spread, store
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import back_substitute, cholesky, gram, solve_factored, whiten

_TRACE = 1e-10
_TOLERANCE = 1e-8


class QP(Struct):
    size: int  # unknowns
    count: int = 0  # constraints
    hessian: Matrix  # the upper triangle of H, then g in column `size`; `solve` overwrites it
    normals: Matrix  # A': (unknown, constraint)
    lower: Vector
    upper: Vector
    softness: Vector  # 0 for a hard constraint
    sides: Vector  # 1 at the upper limit, -1 at the lower, else 0: the guess, then the answer
    x: Vector
    # Scratch
    whitened: Matrix
    values: Vector  # A x
    free_values: Vector  # A x with no constraint active
    active: Indices
    rows: Matrix
    ones: Vector
    system: Matrix
    multipliers: Vector  # per constraint
    wanted: Vector


def new_qp(size: int, count: int) -> QP:
    return QP(
        size=size,
        hessian=aligned(size + 4, padded(size + 1)),
        normals=aligned(size, padded(count)),
        lower=np.zeros(count),
        upper=np.zeros(count),
        softness=np.zeros(count),
        sides=np.zeros(count),
        x=aligned(padded(size)),
        whitened=aligned(size, padded(count)),
        values=aligned(padded(count)),
        free_values=aligned(padded(count)),
        active=np.zeros(count, np.int64),
        rows=aligned(count + 3, -(-size // WIDTH) * WIDTH),
        ones=aligned(padded(size)),
        system=aligned(count + 3, padded(count + 1)),
        multipliers=np.zeros(count),
        wanted=np.zeros(count),
    )


@shared_kernel
def solve(qp: QP) -> bool:
    """Solve from the guess in `sides`. False if the iterations ran out first."""
    size, solved = qp.size, False
    cholesky(qp.hessian, size, size + 1)
    whiten(qp.hessian, size, qp.normals, qp.count, qp.whitened)
    for i in range(size):
        qp.x[i], qp.ones[i] = -qp.hessian[i, size], 1.0
    store(qp.ones, (size,), spread(0.0))
    _apply(qp, qp.free_values)
    for c in range(qp.count):
        qp.multipliers[c] = 0.0
    for _ in range(10 + 5 * qp.count):
        if _step_multipliers(qp) and not _add_most_violated(qp):
            solved = True
            break
    back_substitute(qp.hessian, size, qp.x)
    return solved


@kernel
def _apply(qp: QP, out: Vector) -> None:
    for c in range(0, qp.count, WIDTH):
        value = spread(0.0)
        for i in range(qp.size):
            value += load(qp.whitened, (i, c)) * spread(qp.x[i])
        store(out, (c,), value)


@kernel
def _step_multipliers(qp: QP) -> bool:
    """Move towards the multipliers that hold the active set. False if one reached zero first."""
    count = 0
    for c in range(qp.count):
        if qp.sides[c]:
            qp.active[count] = c
            for i in range(qp.size):
                qp.rows[count, i] = qp.sides[c] * qp.whitened[i, c]
            count += 1
    gram(qp.rows, qp.ones, count, qp.size, qp.system)
    for a in range(count):
        c = qp.active[a]
        qp.system[a, a] += _TRACE * qp.system[a, a] + qp.softness[c]
        limit = qp.upper[c] if qp.sides[c] > 0 else qp.lower[c]
        qp.system[a, count] = qp.sides[c] * (qp.free_values[c] - limit)
    cholesky(qp.system, count, count + 1)
    solve_factored(qp.system, count, count, qp.wanted)
    share, blocking = 1.0, -1
    for a in range(count):
        held = qp.multipliers[qp.active[a]]
        if qp.wanted[a] < 0 and held / (held - qp.wanted[a]) < share:
            share, blocking = held / (held - qp.wanted[a]), qp.active[a]
    for i in range(qp.size):
        qp.x[i] = -qp.hessian[i, qp.size]
    for a in range(count):
        c = qp.active[a]
        qp.multipliers[c] += share * (qp.wanted[a] - qp.multipliers[c])
        if c == blocking or (share == 0 and qp.wanted[a] < 0 and qp.multipliers[c] == 0):
            qp.sides[c] = qp.multipliers[c] = 0.0
        for i in range(qp.size):
            qp.x[i] -= qp.multipliers[c] * qp.rows[a, i]
    return blocking < 0


@kernel
def _add_most_violated(qp: QP) -> bool:
    _apply(qp, qp.values)
    worst, largest = -1, _TOLERANCE
    for c in range(qp.count):
        violation = max(qp.values[c] - qp.upper[c], qp.lower[c] - qp.values[c])
        if violation > largest and not qp.sides[c]:
            worst, largest = c, violation
    if worst >= 0:
        qp.sides[worst] = 1.0 if qp.values[worst] > qp.upper[worst] else -1.0
    return worst >= 0
