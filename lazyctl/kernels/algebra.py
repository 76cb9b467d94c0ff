"""Small dense linear algebra on lanes. Rows must have the length that `padded` gives."""

import math

from lazyctl.kernels.jit import kernel, shared_kernel
from lazyctl.kernels.lanes import WIDTH, Lanes, load, spread, store, total
from lazyctl.kernels.struct import Matrix, Vector

Four = tuple[Lanes, Lanes, Lanes, Lanes]


@kernel
def _add_scaled(sums: Four, scale: Lanes, terms: Four) -> Four:
    return (
        sums[0] + scale * terms[0],
        sums[1] + scale * terms[1],
        sums[2] + scale * terms[2],
        sums[3] + scale * terms[3],
    )


@kernel
def _along(matrix: Matrix, row: int, column: int) -> Four:
    return (
        load(matrix, (row, column)),
        load(matrix, (row, column + WIDTH)),
        load(matrix, (row, column + 2 * WIDTH)),
        load(matrix, (row, column + 3 * WIDTH)),
    )


@shared_kernel
def gram(rows: Matrix, weights: Vector, count: int, length: int, out: Matrix) -> None:
    """The upper triangle of rows · diag(weights) · rows', for `count` rows of `length` numbers.

    Weights must be zero from `length` to the end of its lanes. Both matrices need 3 spare rows.
    """
    zero = spread(0.0)
    for i in range(0, count, 4):
        for j in range(i, count, 4):
            a = b = c = d = (zero, zero, zero, zero)
            for t in range(0, length, WIDTH):
                weight = load(weights, (t,))
                others = (
                    load(rows, (j, t)),
                    load(rows, (j + 1, t)),
                    load(rows, (j + 2, t)),
                    load(rows, (j + 3, t)),
                )
                a = _add_scaled(a, weight * load(rows, (i, t)), others)
                b = _add_scaled(b, weight * load(rows, (i + 1, t)), others)
                c = _add_scaled(c, weight * load(rows, (i + 2, t)), others)
                d = _add_scaled(d, weight * load(rows, (i + 3, t)), others)
            for row, sums in enumerate((a, b, c, d)):
                out[i + row, j], out[i + row, j + 1] = total(sums[0]), total(sums[1])
                out[i + row, j + 2], out[i + row, j + 3] = total(sums[2]), total(sums[3])


@kernel
def _eliminate(
    factor: Matrix, i: int, source: Matrix, out: Matrix, start: int, stop: int, scale: float
) -> None:
    """out[i] = scale * (source[i] - Σ factor[l, i] out[l] over l < i), on columns start to stop."""
    for column in range(start, stop, 4 * WIDTH):
        sums = _along(source, i, column)
        for earlier in range(i):
            sums = _add_scaled(sums, spread(-factor[earlier, i]), _along(out, earlier, column))
        for part, lanes in enumerate(sums):
            store(out, (i, column + part * WIDTH), lanes * spread(scale))


@shared_kernel
def cholesky(matrix: Matrix, size: int, columns: int) -> None:
    """Turn the upper triangle A into U with U'U = A, and further columns b into U'⁻¹ b, in place.

    A pivot lost to rounding drops its unknown, which `back_substitute` then sets to zero.
    """
    for i in range(size):
        start, diagonal = i // WIDTH * WIDTH, matrix[i, i]
        for j in range(start, i):
            matrix[i, j] = 0.0
        store_end = start + (columns - start + 4 * WIDTH - 1) // (4 * WIDTH) * 4 * WIDTH
        for j in range(columns, store_end):  # left-overs would decay into slow denormals
            matrix[i, j] = 0.0
        _eliminate(matrix, i, matrix, matrix, start, columns, 1.0)
        pivot = matrix[i, i]
        scale = 1 / math.sqrt(pivot) if pivot > 1e-14 * diagonal else 0.0
        for j in range(start, columns, WIDTH):
            store(matrix, (i, j), load(matrix, (i, j)) * spread(scale))
        for j in range(start, i):
            matrix[i, j] = 0.0


@shared_kernel
def whiten(factor: Matrix, size: int, columns: Matrix, count: int, out: Matrix) -> None:
    """out = U'⁻¹ columns, for the first `count` columns."""
    for i in range(size):
        _eliminate(factor, i, columns, out, 0, count, 1 / factor[i, i] if factor[i, i] else 0.0)


@kernel
def back_substitute(factor: Matrix, size: int, vector: Vector) -> None:
    """Replace the vector's first `size` numbers v by U⁻¹ v."""
    for i in range(size - 1, -1, -1):
        rest = vector[i]
        for j in range(size - 1, i, -1):
            rest -= factor[i, j] * vector[j]
        vector[i] = rest / factor[i, i] if factor[i, i] else 0.0


@kernel
def solve_factored(factor: Matrix, size: int, column: int, out: Vector) -> None:
    """Solve A x = b, where `cholesky` has already passed over b in the given column."""
    for i in range(size):
        out[i] = factor[i, column]
    back_substitute(factor, size, out)


@kernel
def copy(source: Vector, target: Vector) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def fill(target: Vector, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def clip(value: float, low: float, high: float) -> float:
    """The nearest value within the limits; `low` for NaN."""
    return min(value, high) if value > low else low
