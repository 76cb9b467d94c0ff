"""Both solvers and the blend, against least squares refitted for every neighbour left out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import naive
from lazyctl.kernels.regression.fit import fit_candidates, fit_local, outer_misfit
from lazyctl.kernels.regression.polynomials import evaluate, new_models, term_count
from lazyctl.kernels.regression.query import GRADIENT, STD, VALUE, K, leave_out
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule

kernels = pytest.mark.parametrize("kernel", ["rectangular", "smooth"])
RIDGE = (1e-4, 1e-2)


def learner_of(rows, inputs, **options):
    random = np.random.default_rng(inputs)
    x = random.normal(size=(rows, inputs)) * np.arange(1, inputs + 1)
    y = np.column_stack([np.sin(x[:, 0]) + x[:, -1], x[:, 0] * x[:, -1]])
    y += 0.1 * random.normal(size=y.shape)
    return Learner.fit(Rule(ridge=RIDGE, **options), x, y), x, y


def twins(learner, x, y, query):
    """The naive candidates, in the solver's order."""
    rule, tree = learner.rule, learner.memory.tree
    smooth = rule.kernel == "smooth"
    options = {"degrees": rule.degrees(x.shape[1]), "ks": learner.ks, "ridge": RIDGE}
    found = naive.candidates(
        x, y, query, tree.metric, smooth=smooth, manhattan=tree.manhattan, **options
    )
    keys = sorted(found, key=lambda key: key[::-1] if smooth else key)
    return [k for _, k in keys], *zip(*(found[key] for key in keys), strict=True)


@kernels
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    ("rows", "inputs", "degree", "k"),
    [
        (200, 1, 0, (2, 17)),
        (200, 3, (0, 1, 2), (14, 25)),
        (200, 9, 1, (30, 41)),
        (200, 5, (0, 2), (38, 42)),
        (200, 4, 2, (6, 9)),  # fewer neighbours than coefficients
        (12, 2, (0, 1), (8, 30)),  # the samples run out within the range of k
        (6, 2, 1, (8, 30)),  # and before it
    ],
)
def test_press_equals_brute_force_leave_one_out(kernel, metric, rows, inputs, degree, k):
    learner, x, y = learner_of(rows, inputs, kernel=kernel, metric=metric, degree=degree, k=k)
    problem = learner.fitter.problem
    for query in (x[0] + 0.3, x[1]):  # the second meets the first one's scratch
        fit_candidates(learner.fitter, query, -1)
        ks, coefficients, press, leverages = twins(learner, x, y, query)
        used = slice(problem.candidates)
        assert problem.candidate_ks[used].tolist() == ks
        values = problem.values[used] + learner.fitter.reference
        assert_allclose(values, [c[0] for c in coefficients], atol=1e-7)
        assert_allclose(problem.press[used], press, rtol=1e-5)
        assert_allclose(problem.leverages[used], leverages, rtol=1e-6)


@kernels
@pytest.mark.parametrize("combine", [None, 1, 4, 1000])
def test_the_answer_blends_the_candidates_by_press(kernel, combine):
    learner, x, y = learner_of(200, 3, kernel=kernel, degree=(1, 2), k=(15, 24), combine=combine)
    query, metric = x[0] + 0.2, learner.memory.tree.metric
    ks, coefficients, press, leverages = twins(learner, x, y, query)
    for output, answer in enumerate(learner.answers(query[None])[0]):
        errors = np.array(press)[:, output]
        shares = naive.shares(errors, combine)
        blend = shares @ [c[:4, output] for c in coefficients]
        assert_allclose(answer[VALUE], blend[0], atol=1e-8)
        assert_allclose(answer[GRADIENT:], blend[1:] * metric, atol=1e-7)
        assert_allclose(answer[STD] ** 2, shares @ (errors * (1 + np.array(leverages))), rtol=1e-6)
        assert answer[K] == ks[np.argmin(errors)]


@kernels
def test_leaving_a_slot_out_equals_a_memory_without_it(kernel):
    learner, x, y = learner_of(60, 2, kernel=kernel, degree=(0, 1), k=(6, 10))
    slots = np.array([0, 31, 59])
    errors = np.zeros((3, *learner.fitter.problem.values.shape))
    leave_out(learner.fitter, slots, np.zeros(4), errors)
    for slot, error in zip(slots, errors, strict=True):
        others = np.arange(60) != slot
        coefficients = twins(learner, x[others], y[others], x[slot])[1]
        assert_allclose(error, [y[slot] - c[0] for c in coefficients], atol=1e-8)


@kernels
def test_a_quadratic_model_holds_away_from_its_centre(kernel):
    def surface(x):
        return 1 + 2 * x[..., 0] - x[..., 0] * x[..., 1] + 0.01 * x[..., 1] ** 2

    x = np.random.default_rng(0).normal(size=(300, 2)) * [1, 20]
    learner = Learner.fit(Rule(kernel=kernel, degree=2, ridge=0), x, surface(x)[:, None])
    (fitter, models), gradient, away = learner.workspace(3), np.zeros(2), np.array([2.0, -30])
    fit_local(fitter, np.array([0.1, 5]), models, 2)
    assert evaluate(models, 2, away, 0, gradient) == pytest.approx(surface(away))
    assert_allclose(gradient, [32, -2.6], rtol=1e-6)


@kernels
@pytest.mark.parametrize("most", [15, 16, 37])
def test_the_outer_misfit_is_the_error_on_all_neighbours_over_press(kernel, most):
    learner, x, y = learner_of(200, 3, kernel=kernel, degree=(1, 2), k=(12, most))
    (fitter, models), query = learner.workspace(1), x[0] + 0.2
    fit_local(fitter, query, models, 0)
    near = np.argsort(np.linalg.norm((x - query) * learner.memory.tree.metric, axis=1))[:most]
    errors = y[near] - naive.terms(x[near] - query, 2) @ models.coefficients[0].T
    expected = np.max(np.mean(errors**2, axis=0) / models.press[0])
    assert outer_misfit(fitter, models, 0) == pytest.approx(expected)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("inputs", [1, 4])
def test_evaluate_gives_the_polynomial_and_its_slopes(degree, inputs):
    random, gradient = np.random.default_rng(0), np.ones(inputs)
    models = new_models(2, inputs, 2, term_count(inputs, degree))
    models.coefficients[:] = random.normal(size=models.coefficients.shape)
    models.centres[:, 1], x = random.normal(size=(2, inputs))

    def polynomial(points):
        return naive.terms(points - models.centres[:, 1], degree) @ models.coefficients[1, 1]

    assert_allclose(evaluate(models, 1, x, 1, gradient), polynomial(x[None])[0])
    steps = np.eye(inputs)  # central differences are exact for a quadratic
    assert_allclose(gradient, (polynomial(x + steps) - polynomial(x - steps)) / 2, atol=1e-12)
