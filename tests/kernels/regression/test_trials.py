import numpy as np
import pytest
from numpy.testing import assert_allclose

import naive
from lazyctl.kernels.regression.trials import predict_apart, predict_blended, predict_means
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule

X, Y = np.random.default_rng(0).normal(size=(2, 40, 2))
LEFT_OUT = np.array([0, -1, 2])
RIDGE = (1e-4, 1e-2)


@pytest.mark.parametrize(
    ("predict", "kernel", "degree"),
    [
        (predict_means, "rectangular", 0),
        (predict_apart, "rectangular", 1),
        (predict_apart, "smooth", 1),
        (predict_blended, "rectangular", 1),
        (predict_blended, "smooth", 0),
    ],
)
def test_predictions_equal_those_of_a_memory_without_the_slot(predict, kernel, degree):
    learner = Learner.fit(Rule(degree=degree, k=(6, 12), kernel=kernel, ridge=RIDGE), X, Y)
    values = np.zeros((3, len(learner.ks), 2))
    predict(learner.fitter, X[:3], LEFT_OUT, values)
    options = {"degrees": [degree], "ks": learner.ks, "smooth": kernel == "smooth", "ridge": RIDGE}
    for query, slot, value in zip(X, LEFT_OUT, values, strict=False):
        kept = np.arange(len(X)) != slot
        twins = naive.candidates(X[kept], Y[kept], query, learner.memory.tree.metric, **options)
        expected = np.array([coefficients[0] for coefficients, _, _ in twins.values()])
        if predict is predict_blended:
            press = np.array([press for _, press, _ in twins.values()])
            shares = np.column_stack([naive.shares(column, 0) for column in press.T])
            value, expected = value[0], np.sum(shares * expected, axis=0)
        assert_allclose(value, expected, atol=1e-8)
