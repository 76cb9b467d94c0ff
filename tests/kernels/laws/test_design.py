"""The kernels of linear design, beside scipy and numpy."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from lazyctl.kernels.laws.poles import find_roots
from lazyctl.kernels.linalg.riccati import double, new_riccati


@pytest.mark.parametrize(("states", "inputs"), [(1, 1), (5, 1), (11, 3)])
def test_doubling_solves_the_riccati_equation(states, inputs):
    random = np.random.default_rng(states)
    a = random.normal(size=(states, states)) / np.sqrt(states)
    b, riccati = random.normal(size=(states, inputs)), new_riccati(states)
    for matrix, values in ((riccati.a, a), (riccati.g, b @ b.T), (riccati.h, np.eye(states))):
        matrix[:, :states] = values
    double(riccati, 10)
    expected = solve_discrete_are(a, b, np.eye(states), np.eye(inputs))
    np.testing.assert_allclose(riccati.h[:, :states], expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_roots_agree_with_numpy(seed):
    coefficients = np.r_[1, np.random.default_rng(seed).normal(0, 0.5, 1 + seed % 6)]
    roots = np.zeros((len(coefficients) - 1, 2))
    find_roots(coefficients, roots)
    gaps = np.abs(np.subtract.outer(np.roots(coefficients), roots @ [1, 1j]))
    assert gaps.min(axis=1).max() < 1e-7
