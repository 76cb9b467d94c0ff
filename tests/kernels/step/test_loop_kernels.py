"""The loop's kernels, beside plain numpy forms of the same sums."""

import numpy as np
import pytest

from bench import Tank, controller, logged, settled, tank_model
from lazyctl import NARX
from lazyctl.kernels.estimation import filter_bank as bank
from lazyctl.kernels.estimation.change import revise
from lazyctl.kernels.neighbours.tree import stored_rows
from lazyctl.kernels.prediction.cache import model_at
from lazyctl.kernels.prediction.gains import fit_globally
from lazyctl.kernels.prediction.rollout import roll
from lazyctl.kernels.regression.polynomials import evaluate
from lazyctl.local.storing import distinct_samples


def rows_of(memory):
    return stored_rows(memory.tree, memory.count)


def test_each_filter_predicts_and_corrects_as_a_textbook_kalman_filter():
    e = settled("optimal", model=tank_model(3))[0]._loop.estimator
    n = len(e.sources)
    transition = np.eye(n)[e.sources]
    transition[0] = e.slopes[0, :n]
    mean, covariance = e.means[2, :n].copy(), e.covariances[2, :, :n].copy()
    centre = e.means[bank.BLEND, :n].copy()
    bank._propagate(e, 2)
    expected = transition @ mean
    expected[0] += e.predicted[0] - transition[0] @ centre
    covariance = transition @ covariance @ transition.T
    np.testing.assert_allclose(e.means[2, :n], expected, atol=1e-12)
    np.testing.assert_allclose(e.covariances[2, :, :n], covariance, atol=1e-15)

    variances, errors = e.covariances[:-1, 0, 0] + e.noise[0], 0.752 - e.means[:-1, 0]
    beliefs = e.beliefs * np.exp(-0.5 * errors**2 / variances) / np.sqrt(variances)
    gain = covariance[0] / variances[2]
    bank.correct(e, 0, 0.752, 0.0)
    np.testing.assert_allclose(e.means[2, :n], expected + gain * errors[2], atol=1e-12)
    corrected = covariance - np.outer(gain, covariance[0])
    np.testing.assert_allclose(e.covariances[2, :, :n], corrected, atol=1e-15)
    np.testing.assert_allclose(e.beliefs, beliefs / beliefs.sum(), atol=1e-12)


def test_the_blend_has_the_mixtures_moments():
    e = settled("optimal")[0]._loop.estimator
    e.means[:-1] += np.random.default_rng(0).normal(size=e.means[:-1].shape)
    bank.blend(e)
    n = len(e.sources)
    mean = e.beliefs @ e.means[:-1, :n]
    gaps = e.means[:-1, :n] - mean
    spread = np.tensordot(e.beliefs, e.covariances[:-1, :, :n], 1) + (gaps.T * e.beliefs) @ gaps
    np.testing.assert_allclose(e.means[-1, :n], mean, atol=1e-12)
    np.testing.assert_allclose(e.covariances[-1, :, :n], spread, atol=1e-12)


@pytest.mark.parametrize("first", [1, 3])
def test_a_rollout_with_fresh_fits_equals_the_models_free_run(first):
    made = settled("optimal", model=tank_model(3), horizon=10, max_fits=50)[0]
    rollout, plan = made._loop.rollout, np.linspace(0.3, 0.7, 8)[:, None]
    rollout.cache.reach, rollout.bias[:], rollout.load[:] = 0.0, 0, 0
    roll(rollout, np.zeros((1, 1)), 1, 10)
    roll(rollout, plan, first, 10)
    tape, now = rollout.tape[: rollout.now + 11], rollout.now
    np.testing.assert_array_equal(tape[now : now + 8, 1:], plan)
    expected = made.model.simulate(tape[:, 1], tape[: now + 1, 0])
    np.testing.assert_allclose(tape[:, 0], expected, atol=1e-9)


def test_the_global_slopes_are_least_squares():
    cache = controller("optimal")._loop.rollout.cache
    fit_globally(cache.gains, cache.fitter)
    rows = rows_of(cache.fitter.memory)
    expected = np.linalg.lstsq(np.c_[rows[:, :4], np.ones(len(rows))], rows[:, 4], rcond=None)[0]
    assert cache.gains.slopes[0] == pytest.approx(expected[:4], abs=0.01)
    assert cache.gains.overall[0, 0] == pytest.approx(expected[2:4].sum(), abs=0.005)


@pytest.mark.parametrize(("shape", "sign"), [(np.tanh, 1), (lambda u: u * (4 - u), -1)])
def test_a_gain_reverses_only_where_the_samples_show_it(shape, sign):
    random = np.random.default_rng(3)
    u = random.uniform(-3, 3, 60)
    y = np.r_[0, shape(u[:-1])] + random.normal(0, 0.05, 60)
    model, slope = NARX(y_lags=0, u_lags=1, k=30).fit(u, y), np.zeros(1)
    cache, x = controller("optimal", model, u_min=-3, u_max=3)._loop.rollout.cache, np.array([3.0])
    evaluate(cache.models, model_at(cache, x), x, 0, slope)
    assert np.sign(slope) == sign
    assert model._learner.answers(x[None])[0, 0, -1] < 0  # unguarded, both bend back


def test_revising_adds_a_ridge_regression_to_older_eras_only():
    loop, random = controller("optimal")._loop, np.random.default_rng(0)
    memory, revision = loop.rollout.cache.fitter.memory, loop.revision
    before, gains = rows_of(memory), loop.rollout.cache.gains
    gains.overall[:] = 0  # no sign to keep
    revision.covariances[0] = np.eye(5)
    assert revise(revision, memory, gains, np.ones(4), 0, 1.0, 0.01)
    np.testing.assert_array_equal(rows_of(memory), before)

    memory.era, revision.covariances[0] = 1, np.eye(5)
    x, y = np.c_[random.normal(size=(8, 4)), np.ones(8)], random.normal(size=8)
    old = np.c_[before[:, :4], np.ones(len(before))]
    for terms, target in zip(x, y, strict=True):
        so_far = np.linalg.lstsq(old, rows_of(memory)[:, 4] - before[:, 4], rcond=None)[0]
        error = target - terms @ so_far
        revise(revision, memory, gains, terms[:4].copy(), 0, error, 0.01 - (0.2 * error) ** 2 / 3)
    expected = np.linalg.solve(x.T @ x + 0.03 * np.eye(5), x.T @ y)
    np.testing.assert_allclose(rows_of(memory)[:, 4] - before[:, 4], old @ expected, atol=1e-8)


@pytest.mark.parametrize("most", [1, 2])
def test_distinct_samples_equal_a_greedy_pass(most):
    memory, kept = NARX(y_lags=1, u_lags=1).fit(*logged(Tank()))._learner.memory, []
    for row in rows_of(memory)[::-1]:
        gaps = [np.linalg.norm((row - other)[:2] * memory.tree.metric) for other in kept]
        if sum(gap <= 0.1 for gap in gaps) < most:
            kept.append(row)
    np.testing.assert_array_equal(distinct_samples(memory, 0.1, most), kept[::-1])
