import numpy as np
import pytest

from lazyctl.kernels.neighbours.memory import store_samples
from lazyctl.kernels.regression.query import GRADIENT, VALUE
from lazyctl.local.learner import Learner
from lazyctl.local.rule import CorrectionRule, PlantRule, Rule

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (400, 2)) * [1, 100]
Y = np.c_[np.sin(2 * X[:, 0]) + 0.01 * X[:, 1], X[:, 0] ** 2] + RANDOM.normal(0, 0.05, (400, 2))
LINEAR = np.linalg.lstsq(np.c_[np.ones(400), X], Y)[0]
KERNELS = pytest.mark.parametrize("kernel", ["smooth", "rectangular"])


def test_the_memory_keeps_the_least_squares_slopes():
    memory = Learner.fit(PlantRule(relevance=False), X[:50], Y[:50]).memory
    store_samples(memory, X[50:], Y[50:])
    np.testing.assert_allclose(memory.slopes, LINEAR[1:].T, rtol=1e-3)
    left = Y - np.c_[np.ones(400), X] @ LINEAR
    np.testing.assert_allclose(memory.unexplained, left.var(axis=0), rtol=1e-3)


@KERNELS
@pytest.mark.parametrize("rule", [PlantRule, CorrectionRule])
def test_among_the_data_the_prior_gives_way(rule, kernel):
    answer = Learner.fit(rule(kernel=kernel), X, Y).answers(np.array([[0.5, 0.0]]))[0]
    np.testing.assert_allclose(answer[:, VALUE], [np.sin(1), 0.25], atol=0.04)
    plain = Learner.fit(Rule(kernel=kernel), X, Y).answers(np.array([[0.5, 0.0]]))[0]
    np.testing.assert_allclose(answer[:, GRADIENT], plain[:, GRADIENT], rtol=0.01)


@KERNELS
@pytest.mark.parametrize(("rule", "prior"), [(PlantRule, LINEAR), (CorrectionRule, 0 * LINEAR)])
def test_far_from_the_data_the_prior_is_left(rule, prior, kernel):
    answer = Learner.fit(rule(kernel=kernel), X, Y).answers(np.array([[30.0, 0.0]]))[0]
    np.testing.assert_allclose(answer[:, VALUE], [1, 30, 0] @ prior, atol=0.05)
    np.testing.assert_allclose(answer[:, GRADIENT], prior[1], atol=0.01)


def test_at_a_rest_an_input_keeps_its_global_slope():
    x = np.r_[X, np.c_[RANDOM.normal(3, 0.01, 500), np.zeros(500)]]
    y = x @ [[1.0], [0.01]] + RANDOM.normal(0, 0.01, (900, 1))
    answer = Learner.fit(PlantRule(), x, y).answers(np.array([[3.0, 0.0]]))
    assert answer[0, 0, GRADIENT + 1] == pytest.approx(0.01, rel=0.01)


def test_an_input_of_weight_zero_stays_ignored():
    answers = Learner.fit(PlantRule(weights=[1, 0]), X, Y).answers(np.array([[0, 0], [0, 90.0]]))
    np.testing.assert_array_equal(answers[0], answers[1])
