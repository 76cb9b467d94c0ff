"""The discrete Riccati equation, by the structure-preserving doubling algorithm."""

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH, aligned, load, spread, store
from lazyctl.kernels.compiler.struct import Matrix, Struct


class Riccati(Struct):
    """Square matrices with padded rows. `double` overwrites them all."""

    a: Matrix  # the transition matrix
    g: Matrix  # B R⁻¹ B'
    h: Matrix  # the state cost Q, which becomes the cost-to-go
    # Scratch
    system: Matrix
    solved_a: Matrix
    solved_g: Matrix
    transposed: Matrix
    product: Matrix


def new_riccati(states: int) -> Riccati:
    shape = (states, -(-states // WIDTH) * WIDTH)
    return Riccati(**{name: aligned(*shape) for name in Riccati._numba_type_.fields})


@kernel
def _multiply(left: Matrix, right: Matrix, out: Matrix, keep: float) -> None:
    """out = keep × out + left · right, where `keep` is 0 or 1."""
    for i in range(len(out)):
        for j in range(0, out.shape[1], WIDTH):
            row = load(out, (i, j)) if keep else spread(0.0)
            for k in range(len(right)):
                row += spread(left[i, k]) * load(right, (k, j))
            store(out, (i, j), row)


@kernel
def _solve_both(system: Matrix, first: Matrix, second: Matrix) -> None:
    """Replace two matrices by system⁻¹ times them: Gauss-Jordan with partial pivoting."""
    for k in range(len(system)):
        pivot = k
        for i in range(k + 1, len(system)):
            pivot = i if abs(system[i, k]) > abs(system[pivot, k]) else pivot
        scale = spread(1 / system[pivot, k])
        for j in range(0, system.shape[1], WIDTH):
            for matrix in (system, first, second):
                row = load(matrix, (pivot, j)) * scale
                store(matrix, (pivot, j), load(matrix, (k, j)))
                store(matrix, (k, j), row)
        for i in range(len(system)):
            factor = spread(system[i, k])
            for j in range(0, system.shape[1] if i != k else 0, WIDTH):
                store(system, (i, j), load(system, (i, j)) - factor * load(system, (k, j)))
                store(first, (i, j), load(first, (i, j)) - factor * load(first, (k, j)))
                store(second, (i, j), load(second, (i, j)) - factor * load(second, (k, j)))


@shared_kernel
def double(r: Riccati, doublings: int) -> None:
    """Make `h` the least cost of 2 ** doublings states."""
    for _ in range(doublings):
        _multiply(r.g, r.h, r.system, 0.0)
        for i in range(len(r.a)):
            r.system[i, i] += 1.0
            for j in range(len(r.a)):
                r.solved_a[i, j], r.solved_g[i, j] = r.a[i, j], r.g[i, j]
                r.transposed[j, i] = r.a[i, j]
        _solve_both(r.system, r.solved_a, r.solved_g)
        _multiply(r.solved_g, r.transposed, r.product, 0.0)
        _multiply(r.a, r.product, r.g, 1.0)
        _multiply(r.h, r.solved_a, r.product, 0.0)
        _multiply(r.transposed, r.product, r.h, 1.0)
        _multiply(r.a, r.solved_a, r.product, 0.0)
        for i in range(len(r.a)):
            for j in range(0, r.a.shape[1], WIDTH):
                store(r.a, (i, j), load(r.product, (i, j)))
