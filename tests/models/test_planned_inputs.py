import pickle

import numpy as np
import pandas as pd
import pytest

from lazyctl import NARX


def plant_log(n, noise=0.0, seed=0, curve=np.tanh):
    rng = np.random.default_rng(seed)
    u, y = rng.uniform(-2, 2, n), np.zeros(n)
    for t in range(2, n):
        y[t] = 0.7 * y[t - 1] + curve(u[t - 2]) + noise * rng.normal()
    return u, y


def new_model():
    return NARX(y_lags=1, u_lags=1, delay=2)


@pytest.fixture(scope="module")
def model():
    return new_model().fit(*plant_log(400))


def test_forecasts_need_only_the_past_and_the_planned_inputs(model):
    (u, y), before = plant_log(40, seed=1), pickle.dumps(model)
    for steps in (1, 2, 7, 30):
        forecast = model.forecast(u[: 10 + steps], y[:10])
        np.testing.assert_allclose(forecast, y[10 : 10 + steps], atol=0.05)
    assert forecast.diverged_at is forecast.left_data_at is None and pickle.dumps(model) == before


@pytest.mark.parametrize("strategy", ["auto", "iterated", "direct", "mimo", "combined"])
def test_every_strategy_follows_the_plan_of_a_linear_plant(strategy):
    u, y = plant_log(330, curve=lambda u: u)
    forecast = new_model().fit(u[:300], y[:300]).forecast(u[300:], y[300:322], strategy=strategy)
    np.testing.assert_allclose(forecast, y[322:], atol=0.05)


@pytest.mark.parametrize("strategy", ["iterated", "direct"])
def test_later_inputs_change_no_earlier_step(model, strategy):
    u, y = plant_log(20, seed=1)
    first, second = (
        model.forecast(plan, y[:10], strategy=strategy) for plan in (u, np.r_[u[:14], -u[14:]])
    )
    np.testing.assert_array_equal(first[:6], second[:6])
    assert abs(first[6] - second[6]) > 0.1


def test_a_free_decay_halves_at_every_step():
    u = np.random.default_rng(0).normal(size=100)
    y = np.r_[0, np.convolve(u, 0.5 ** np.arange(100))[:99]]
    forecast = NARX(y_lags=1, u_lags=1).fit(u, y).forecast(np.zeros(9), [2.0])
    np.testing.assert_allclose(forecast, 2 * 0.5 ** np.arange(1, 9), atol=1e-6)


def test_streaming_equals_fitting_at_once(model):
    (u, y), streamed = plant_log(400), new_model()
    streamed.partial_fit(u[:390], y[:390]).forecast(u[:12], y[:4])
    for row in zip(u[390:], y[390:], strict=True):
        streamed.learn(*row)
    np.testing.assert_allclose(streamed.forecast(u[:12], y[:4]), model.forecast(u[:12], y[:4]))


def test_a_memory_that_has_evicted_samples_still_forecasts():
    u, y = plant_log(700)
    model = NARX(y_lags=1, u_lags=1, delay=2, capacity=200).fit(u, y)
    forecast = model.forecast(u[:20], y[:5])
    np.testing.assert_allclose(forecast, y[5:20], atol=0.1)
    assert np.isfinite(forecast.interval()).all()


def test_an_unstable_plant_says_where_it_leaves_the_data_and_diverges():
    u, y = np.random.default_rng(0).normal(size=40), np.ones(40)
    for t in range(1, 40):
        y[t] = 1.1 * y[t - 1] + 0.01 * u[t - 1]
    with pytest.warns(RuntimeWarning, match="diverged at step") as caught:
        forecast = NARX(y_lags=1, u_lags=1).fit(u, y).forecast(np.zeros(5001), [1.0])
    assert len(caught) == 1 and np.isfinite(forecast).all()
    assert 35 <= forecast.left_data_at < forecast.diverged_at <= 52


def test_backtests_score_each_step_and_intervals_cover():
    # The second half leaves the first one's range, where the default ridge lets curvature run.
    model = NARX(y_lags=1, u_lags=1, delay=2)
    result = model.backtest(*plant_log(1600, noise=0.1), horizon=5, stride=1, learn=False)
    np.testing.assert_allclose(result.rmse, 0.1 * np.cumsum(0.49 ** np.arange(5)) ** 0.5, rtol=0.15)
    assert np.all(np.abs(result.coverage(0.9) - 0.9) < 0.05)


def test_frames_with_a_disturbance_keep_names_and_times():
    (u, a), (d, b) = plant_log(210), plant_log(210, seed=1)
    times = pd.date_range("2024-01-01", periods=210, freq="min")
    log = pd.DataFrame({"valve": u, "load": d, "a": a, "b": b}, times)
    past, outputs = log.iloc[:200], ["a", "b"]
    model = NARX(y_lags=1, u_lags=1, delay=2, d_delay=2).fit(past.valve, past[outputs], past.load)
    frame = model.forecast(log.valve, past[outputs], log.load).to_pandas()
    pd.testing.assert_frame_equal(frame, log[outputs].iloc[200:], atol=0.3)


def test_a_missing_plan_is_named(model):
    with pytest.raises(ValueError, match="extend u by the inputs planned"):
        model.forecast(*plant_log(10))
