import daqp
import numpy as np
import pytest

from lazyctl.kernels.linalg.qp import new_qp, solve


def problem(seed):
    """Bounds, rate limits and some general rows, feasible at zero."""
    random = np.random.default_rng(seed)
    size = random.integers(1, 20)
    root = random.normal(size=(size, size))
    normals = np.vstack(
        [np.eye(size), np.diff(np.eye(size), axis=0), random.normal(size=(3, size))]
    )
    lower, upper = random.uniform(0, 1, (2, len(normals))) * [[-1], [1]]
    return root @ root.T + 0.1 * np.eye(size), random.normal(0, 10, size), normals, lower, upper


def solved(hessian, gradient, normals, lower, upper, softness=0.0, guess=0.0):
    count, size = normals.shape
    qp = new_qp(size, count)
    qp.count, qp.hessian[:size, : size + 1] = count, np.c_[hessian, gradient]
    qp.normals[:, :count], qp.lower[:], qp.upper[:] = normals.T, lower, upper
    qp.softness[:], qp.sides[:] = softness, guess
    assert solve(qp)
    return qp.x[:size]


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_daqp_from_any_guess(seed):
    hessian, gradient, normals, lower, upper = parts = problem(seed)
    expected = daqp.solve(hessian, gradient, normals, upper, lower, primal_tol=1e-10)[0]
    for guess in (0.0, np.random.default_rng(seed).integers(-1, 2, len(lower))):
        assert solved(*parts, guess=guess) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_soft_rows_equal_priced_slack_variables(seed):
    hessian, gradient, normals, lower, upper = problem(seed)
    lower[-3:] += 20  # out of reach
    upper[-3:] += 20
    size, softness = len(gradient), np.r_[np.zeros(len(lower) - 3), np.full(3, 0.01)]
    wider = np.diag(np.full(size + 3, 100.0))
    wider[:size, :size] = hessian
    rows = np.c_[normals, np.eye(len(lower))[:, -3:]]
    expected = daqp.solve(wider, np.r_[gradient, 0, 0, 0], rows, upper, lower, primal_tol=1e-10)[0]
    found = solved(hessian, gradient, normals, lower, upper, softness)
    assert found == pytest.approx(expected[:size], abs=1e-4)
