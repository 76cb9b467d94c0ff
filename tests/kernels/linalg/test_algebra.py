import numpy as np
import pytest
from numpy.testing import assert_allclose

from lazyctl.kernels.compiler.simd import aligned, padded
from lazyctl.kernels.linalg import algebra

sizes = pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 9, 31, 33, 70])


def roomy(matrix):
    out = aligned(len(matrix) + 3, padded(matrix.shape[1]))
    out[: len(matrix), : matrix.shape[1]] = matrix
    return out


def factored(matrix, sides):
    factor = roomy(np.hstack([matrix, sides]))
    algebra.cholesky(factor, len(matrix), len(matrix) + sides.shape[1])
    return factor


@sizes
@pytest.mark.parametrize("length", [1, 8, 45])
def test_gram(size, length):
    random = np.random.default_rng(size)
    rows, weights = random.normal(size=(size, length)), random.random((1, length))
    out = roomy(np.ones((size, size)))
    algebra.gram(roomy(rows), roomy(weights)[0], size, length, out)
    assert_allclose(np.triu(out[:size, :size]), np.triu(rows * weights @ rows.T), atol=1e-12)


@sizes
def test_cholesky_whitens_and_solves(size):
    random = np.random.default_rng(size)
    z, sides = random.normal(size=(size, 2 * size + 5)), random.normal(size=(size, 2))
    matrix = z @ z.T
    factor, lower = factored(matrix, sides), np.linalg.cholesky(matrix)
    assert_allclose(np.triu(factor[:size, :size]), lower.T, atol=1e-10)

    whitened, solution = roomy(0 * z), np.zeros(size)
    algebra.whiten(factor, size, roomy(z), z.shape[1], whitened)
    assert_allclose(whitened[:size, : z.shape[1]], np.linalg.solve(lower, z), atol=1e-10)
    for part in (size, (size + 1) // 2):  # leading rows solve the leading system
        algebra.solve_factored(factor, part, size + 1, solution)
        assert_allclose(matrix[:part, :part] @ solution[:part], sides[:part, 1], atol=1e-10)


def test_a_singular_system_drops_its_dependent_unknowns():
    z = np.array([[1.0, 2, 3], [2, 4, 6], [0, 0, 0], [1, 0, 0]])
    side, solution = z @ z.T @ np.ones((4, 1)), np.zeros(4)
    algebra.solve_factored(factored(z @ z.T, side), 4, 4, solution)
    assert_allclose(solution, [3, 0, 0, 1], atol=1e-12)


@pytest.mark.parametrize(("value", "clipped"), [(0.5, 0.5), (-9.0, -1), (np.inf, 2), (np.nan, -1)])
def test_clip(value, clipped):
    assert algebra.clip(value, -1.0, 2.0) == clipped
