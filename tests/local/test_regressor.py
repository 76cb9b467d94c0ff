"""What LazyRegressor answers, on ordinary and on degenerate data."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lazyctl import LazyRegressor


@pytest.fixture(params=["rectangular", "smooth"])
def kernel(request):
    return request.param


def surface(rows=400, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (rows, 2))
    return x, np.sin(x[:, 0]) + x[:, 1] ** 2 / 4 + noise * random.normal(size=rows)


X, Y = surface()
QUERIES, TRUTH = surface(200, noise=0, seed=1)


@pytest.mark.skipif("LAZYCTL_DATA" not in os.environ, reason="LAZYCTL_DATA names no data folder")
def test_agrees_with_the_r_package_lazy():
    folder = Path(os.environ["LAZYCTL_DATA"], "reference")
    train = pd.read_csv(folder / "r_lazy_train.csv")
    cases = pd.read_csv(folder / "r_lazy_predictions.csv")
    assert len(cases) == 240
    for (degree, metric, combine), case in cases.groupby(["degree", "distance", "combined"]):
        regressor = LazyRegressor(
            degree=degree, k=(15, 50), combine=combine, metric=metric, scale=False, ridge=1e-6
        ).fit(train.drop(columns="y"), train.y)
        assert_allclose(regressor.predict(case), case.prediction, atol=1e-5, rtol=0)


@pytest.mark.parametrize("degree", [1, 2, (0, 1, 2)])
def test_values_slopes_and_error_bars_are_right(kernel, degree):
    regressor = LazyRegressor(kernel=kernel, degree=degree).fit(X, Y)
    values, std = regressor.predict(QUERIES, return_std=True)
    assert np.std(values - TRUTH) < 0.04
    assert 0.04 < np.median(std) < 0.08
    local = regressor.query([0.5, 1.0])
    assert_allclose(local.gradient, [np.cos(0.5), 0.5], atol=0.1)
    assert local.value == regressor.predict([[0.5, 1.0]])[0]


def test_novelty_tells_data_from_holes_and_from_the_outside(kernel):
    ring = np.hypot(*X.T) > 1.5
    regressor = LazyRegressor(kernel=kernel).fit(X, Y)
    assert np.median([regressor.query(x).novelty for x in QUERIES]) < 1
    assert regressor.query([4, 0]).novelty > 2
    assert regressor.fit(X[ring], Y[ring]).query([0.5, 0.5]).novelty > 1


def test_outputs_share_a_search_but_are_fitted_apart(kernel):
    both = LazyRegressor(kernel=kernel).fit(X, np.c_[Y, 1e6 * Y**2])
    for output, y in enumerate([Y, 1e6 * Y**2]):
        alone = LazyRegressor(kernel=kernel).fit(X, y).predict(QUERIES)
        assert_allclose(both.predict(QUERIES)[:, output], alone, rtol=1e-8)
    local = both.query(X[0])
    assert (local.value.shape, local.k.shape, local.gradient.shape) == ((2,), (2,), (2, 2))


@pytest.mark.parametrize("relevance", [False, True])
@pytest.mark.parametrize("unit", [1e-30, 1e-3, 1e30])
def test_units_and_offsets_change_nothing(kernel, relevance, unit):
    regressor = LazyRegressor(kernel=kernel, degree=(1, 2), relevance=relevance)
    expected = regressor.fit(X, Y).predict(QUERIES)
    regressor.fit(X * [unit, 1] + [0, 1e5], (Y + 1e5) * unit)
    values = regressor.predict(QUERIES * [unit, 1] + [0, 1e5])
    assert_allclose(values / unit - 1e5, expected, atol=1e-7)


def test_a_weight_of_zero_ignores_an_input(kernel):
    weighted = LazyRegressor(kernel=kernel, weights=[1, 0]).fit(X, Y)
    alone = LazyRegressor(kernel=kernel).fit(X[:, :1], Y)
    assert_allclose(weighted.predict(QUERIES), alone.predict(QUERIES[:, :1]), atol=1e-9)


def test_a_global_k_has_the_least_leave_one_out_error():
    x, y = surface(100, noise=0.3)
    order = np.argsort(np.linalg.norm(x[:, None] - x, axis=2), axis=1)
    errors = [np.mean((y - y[order[:, 1 : k + 1]].mean(axis=1)) ** 2) for k in range(1, 31)]
    regressor = LazyRegressor(degree=0, k=(1, 30), global_k=True, scale=False).fit(x, y)
    assert {int(regressor.query(point).k) for point in QUERIES} == {1 + np.argmin(errors)}


def test_streaming_equals_fitting_at_once(kernel):
    whole, single, parts = (LazyRegressor(kernel=kernel, relevance=True) for _ in range(3))
    for x, y in zip(X, Y, strict=True):
        single.learn(x, y)
    parts.partial_fit(X[:7], Y[:7]).partial_fit(X[7:], Y[7:])
    expected = whole.fit(X, Y).predict(QUERIES)
    assert_allclose(single.predict(QUERIES), expected, atol=1e-9)
    assert_allclose(parts.predict(QUERIES), expected, atol=1e-9)


def test_threads_do_not_change_the_answers(kernel):
    learner = LazyRegressor(kernel=kernel, degree=(1, 2)).fit(X, Y)._learner
    assert_array_equal(learner.answers(X, threads=3), learner.answers(X, threads=1))


def test_a_small_capacity_still_covers_the_inputs(kernel):
    x, y = surface(3000)
    order = np.argsort(x[:, 0])
    regressor = LazyRegressor(kernel=kernel, capacity=300).fit(x[order], y[order])
    assert np.std(regressor.predict(QUERIES) - TRUTH) < 0.06


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("scale", [True, False])
def test_identical_rows_give_their_mean(kernel, degree, scale):
    regressor = LazyRegressor(kernel=kernel, degree=degree, scale=scale, k=(20, 30))
    local = regressor.fit(np.full((20, 2), 0.1), Y[:20]).query([0.1, 0.1])
    assert local.value == pytest.approx(Y[:20].mean())
    assert local.std == pytest.approx(Y[:20].std(), rel=0.15)
    assert_array_equal(local.gradient, 0)


@pytest.mark.parametrize("constant", [0, 0.1, 1e9 + 0.1])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("relevance", [False, True])
def test_a_constant_input_changes_nothing(kernel, constant, degree, relevance):
    regressor = LazyRegressor(kernel=kernel, degree=degree, relevance=relevance)
    expected = regressor.fit(X, Y).predict(QUERIES)
    regressor.fit(np.insert(X, 1, constant, axis=1), Y)
    assert_allclose(regressor.predict(np.insert(QUERIES, 1, constant, axis=1)), expected, atol=1e-8)


@pytest.mark.parametrize("ridge", [0, 1e-6, (1e-4, 1e-2)])
@pytest.mark.parametrize("degree", [1, 2])
def test_duplicate_and_collinear_inputs_do_no_harm(kernel, ridge, degree):
    mixing = np.array([[1, 1, 0, 2], [0, 0, 1, -1]])
    regressor = LazyRegressor(kernel=kernel, degree=degree, ridge=ridge).fit(X @ mixing, Y)
    assert np.std(regressor.predict(QUERIES @ mixing) - TRUTH) < 0.07


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
@pytest.mark.parametrize("ridge", [0, (1e-4, 1e-2)])
def test_fewer_samples_than_coefficients(kernel, rows, ridge):
    regressor = LazyRegressor(kernel=kernel, degree=2, ridge=ridge).fit(X[:rows], Y[:rows])
    assert np.isfinite(regressor.predict(QUERIES, return_std=True)).all()
    assert_allclose(regressor.predict(X[:rows]), Y[:rows], atol=0.05)


@pytest.mark.parametrize("far", [1e3, 1e30, 9e99])
def test_a_far_query_is_finite_and_flagged(kernel, far):
    local = LazyRegressor(kernel=kernel, degree=(1, 2)).fit(X, Y).query([far, 0])
    assert np.isfinite([local.value, local.std, *local.gradient]).all()
    assert local.novelty > 100


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.int32, np.float32, pd.DataFrame, np.asfortranarray]
)
def test_every_form_of_the_same_numbers_agrees(convert):
    x, y = (10 * X).round(), (10 * Y).round()[:, None]
    expected = LazyRegressor().fit(x, y).predict(x)
    assert_array_equal(LazyRegressor().fit(convert(x), convert(y)).predict(convert(x)), expected)


def test_a_column_target_equals_a_flat_one():
    flat, column = LazyRegressor().fit(X, Y), LazyRegressor().fit(X, Y[:, None])
    assert_array_equal(flat.predict(X)[:, None], column.predict(X))
    assert flat.predict(X).ndim == 1
    assert flat.score(X, Y[:, None]) == column.score(X, Y) == flat.score(X, Y) > 0.99


def test_frames_and_rows_match_by_name():
    frame = pd.DataFrame(X, columns=["flow", "heat"])
    regressor, shuffled = LazyRegressor().fit(frame, Y), frame[["heat", "flow"]].assign(note="x")
    assert_array_equal(regressor.predict(shuffled), regressor.predict(X))
    assert regressor.query(shuffled.iloc[3]).value == regressor.query(X[3]).value
    with pytest.raises(ValueError, match=r"lacks the columns \['flow'\]"):
        regressor.predict(frame.rename(columns={"flow": "Flow"}))
    with pytest.raises(ValueError, match="flow"):
        regressor.query(pd.Series({"heat": 1.0, "Flow": 0.0}))


def test_no_array_is_shared_and_asking_changes_nothing():
    x, y, weights = X.copy(), Y.copy(), np.ones(2)
    regressor = LazyRegressor(weights=weights).fit(x, y)
    before, first = pickle.dumps(regressor), regressor.query(X[0])
    expected, value = regressor.predict(QUERIES), first.value
    regressor.query(X[1]).gradient[:] = regressor.predict(QUERIES)[:] = x[:] = y[:] = 0
    assert pickle.dumps(regressor) == before
    weights[:] = 0
    assert first.value == value
    assert_array_equal(regressor.predict(QUERIES), expected)
