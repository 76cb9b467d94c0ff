import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import lazyctl
from lazyctl import Forecaster
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.tapes.structure import Structure

STRATEGIES = ["auto", "iterated", "direct", "mimo", "combined"]


def seasonal(n, noise=0.1, seed=0):
    return np.sin(np.arange(n) * 2 * np.pi / 12) + noise * np.random.default_rng(seed).normal(
        size=n
    )


def iterates(step, first, n):
    values = list(first)
    while len(values) < n:
        values.append(step(values))
    return np.array(values)


def logistic(n):
    return iterates(lambda s: 3.9 * s[-1] * (1 - s[-1]), [0.3], n)


def quick(**options):
    return Forecaster(**{"lags": 4, "strategy": "iterated", "k": (8, 16)} | options)


@pytest.fixture(scope="module")
def fitted():
    return Forecaster(lags=6).fit(seasonal(200))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_predicts_chaos_a_few_steps(strategy):
    series = logistic(520)
    model = Forecaster(lags=1, strategy=strategy).fit(series[:500])
    np.testing.assert_allclose(model.forecast(4), series[500:504], atol=0.02)
    np.testing.assert_allclose(model.forecast(4, history=series[:510]), series[510:514], atol=0.02)


def test_a_decay_is_forecast_as_its_powers():
    series = 8 * 0.5 ** np.arange(25)
    forecast = Forecaster(lags=1).fit(series).forecast(10, history=[3.0])
    np.testing.assert_allclose(forecast, 3 * 0.5 ** np.arange(1, 11), rtol=1e-6)


def test_a_trend_is_followed_beyond_the_data():
    series = 0.05 * np.arange(324) + seasonal(324)
    forecast = Forecaster().fit(series[:300]).forecast(24)
    np.testing.assert_allclose(forecast, series[300:], atol=0.4)


def test_one_channel_helps_to_predict_another():
    leader = np.random.default_rng(0).normal(size=303)
    series = np.c_[leader[3:], 100 + 10 * leader[:-3]]
    forecast = Forecaster(lags=3).fit(series).forecast(3)
    np.testing.assert_allclose(forecast[:, 1], 100 + 10 * leader[-3:], atol=1.5)
    assert forecast.interval()[0].shape == (3, 2)


def test_interpolated_rows_are_the_signal_between_its_samples():
    def signal(t):
        return np.sin(0.9 * t) + np.cos(0.37 * t)

    tape = signal(np.arange(90.0))[:, None]
    tape[40] = np.nan
    data = Trajectories.from_tape(Structure(((1, 2),), (), ()), tape, np.zeros(90, bool))
    rows, times = data.interpolated(4)
    times = times + np.where(times < 38, 2, 5)  # rows lost to the lags and the gap
    assert len(rows) > 3 * len(data)
    np.testing.assert_allclose(np.c_[rows.y, rows.x], signal(times[:, None] - [0, 1, 2]), atol=0.01)
    np.testing.assert_array_equal(rows.follows[1:], np.diff(times) == 1)


def test_a_forecast_works_as_a_plain_array(fitted):
    forecast, truth = fitted.forecast(7), seasonal(207, noise=0)[200:]
    assert len(forecast) == 7 and np.asarray(forecast).shape == (7,)
    assert type(forecast - truth) is type(truth - forecast) is type(forecast[:3]) is np.ndarray
    assert isinstance(forecast.mean(), float) and np.abs(forecast - truth).max() < 0.25
    assert forecast.index is forecast.diverged_at is forecast.left_data_at is None
    assert sum(forecast.weights.values()) == pytest.approx(1)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(forecast)).interval(), forecast.interval()
    )


def test_short_forecasts_begin_long_ones_and_change_nothing(fitted):
    before, longest = pickle.dumps(fitted), fitted.forecast(250)
    for steps in (1, 2, 7):
        np.testing.assert_allclose(fitted.forecast(steps), longest[:steps], atol=1e-9)
    assert pickle.dumps(fitted) == before


def test_the_type_of_the_numbers_does_not_matter():
    whole = np.round(50 * seasonal(100)).astype(int)
    expected = quick().fit(whole.astype(float)).forecast(7)
    for form in (whole, whole.astype(np.float32), whole.tolist(), whole[:, None]):
        np.testing.assert_array_equal(np.ravel(quick().fit(form).forecast(7)), expected)
    assert np.any(expected != np.round(expected))


def test_units_do_not_matter(fitted):
    scaled = Forecaster(lags=6).fit(1e5 + 1e-2 * seasonal(200)).forecast(10)
    np.testing.assert_allclose((scaled - 1e5) / 1e-2, fitted.forecast(10), atol=1e-4)


@pytest.mark.parametrize("capacity", [None, 64])
def test_streaming_equals_fitting_at_once(capacity):
    series, streamed = seasonal(110), Forecaster(lags=3, capacity=capacity)
    streamed.partial_fit(series[:100])
    for value in series[100:]:
        streamed.forecast(2)
        streamed.learn(value)
    whole = Forecaster(lags=3, capacity=capacity).fit(series)
    np.testing.assert_array_equal(streamed.forecast(5), whole.forecast(5))
    assert streamed.n_samples <= (capacity or 110)


def test_lags_cross_no_gap_group_or_reset():
    first, second = 5 * 0.8 ** np.arange(20), -3 * 0.8 ** np.arange(20)
    resumed = Forecaster(lags=1).fit(first)
    resumed.reset()
    with pytest.raises(ValueError, match="history="):
        resumed.forecast(1)
    for model in (
        Forecaster(lags=1).fit(np.r_[first, np.nan, second]),
        Forecaster(lags=1).fit(np.r_[first, second], groups=np.repeat([0, 1], 20)),
        Forecaster(lags=1).fit(pd.Series(np.r_[first, second], np.r_[0:20, 30:50])),
        Forecaster(lags=1).fit(pd.Series(first)).partial_fit(pd.Series(second, np.r_[30:50])),
        resumed.partial_fit(second),
    ):
        np.testing.assert_allclose(model.forecast(2, history=[1]), [0.8, 0.64], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"strategy": "iterated", "k": (4, 8)}])
def test_divergence_is_named_and_stays_finite(options):
    model = Forecaster(lags=1, **options).fit(1.05 ** np.arange(60))
    with pytest.warns(RuntimeWarning, match="diverged at step") as caught:
        forecast = model.forecast(5000, history=[1.0])
    assert len(caught) == 1 and f"step {forecast.diverged_at};" in str(caught[0].message)
    assert 58 <= forecast.diverged_at <= 85 and np.isfinite(forecast).all()
    np.testing.assert_allclose(forecast[:50], 1.05 ** np.arange(1, 51), rtol=0.06)


def test_a_start_outside_the_data_is_reported(fitted):
    assert fitted.forecast(3, history=[1.5] * 6).left_data_at == 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_constant_and_tiny_series(strategy):
    model = Forecaster(lags=2, strategy=strategy)
    np.testing.assert_allclose(model.fit(np.full(40, 0.1)).forecast(3), 0.1)
    np.testing.assert_allclose(model.forecast(3).interval(), 0.1)
    assert np.isfinite(model.fit([1, 2, 1, 2]).forecast(1)).all()


def test_intervals_cover_and_match_the_closed_form():
    noise = np.random.default_rng(1).normal(size=2400)
    series = iterates(lambda s: 0.8 * s[-1] + noise[len(s)], [0.0], 2400)
    model = Forecaster(lags=1, strategy="iterated", k=80, criterion=1)
    lower, upper = model.fit(series).forecast(6).interval(0.9)
    deviations = np.sqrt(np.cumsum(0.64 ** np.arange(6)))
    np.testing.assert_allclose((upper - lower) / 2, 1.645 * deviations, rtol=0.2)
    coverage = model.backtest(series, 6, stride=1, learn=False).coverage(0.9)
    assert np.all((coverage > 0.85) & (coverage < 0.95))


def test_intervals_keep_widening_past_the_held_out_data():
    lower, upper = quick().fit(seasonal(80)).forecast(100).interval()
    assert np.all(np.diff(upper - lower)[40:] > 0)


def test_a_backtest_knows_only_the_past():
    series = seasonal(150)
    result = quick().backtest(series, 5, start=100, stride=9)
    np.testing.assert_array_equal(result.origins, np.arange(100, 146, 9))
    for origin, forecast, actual in zip(
        result.origins, result.forecasts, result.actual, strict=True
    ):
        np.testing.assert_allclose(forecast, quick().fit(series[:origin]).forecast(5))
        np.testing.assert_array_equal(actual, series[origin : origin + 5])
    assert np.all(result.rmse < result.persistence_rmse) and "6 origins" in repr(result)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=66, freq="MS", name="month"),
        pd.DatetimeIndex(pd.date_range("2020-01-31", periods=66, freq="ME").tolist()),
        pd.date_range("2024-03-28 12:00", periods=66, freq="h", tz="Europe/Berlin"),
        pd.DatetimeIndex(pd.bdate_range("2024-01-01", periods=66).tolist()),
        pd.period_range("2000Q1", periods=66, freq="Q"),
        pd.timedelta_range(0, periods=66, freq="250ms"),
        pd.Index(0.5 * np.arange(66)),
        pd.RangeIndex(1900, 1966),
    ],
    ids=lambda index: str(index.dtype),
)
def test_a_pandas_index_is_continued(index, tmp_path):
    series = pd.Series(seasonal(66), index, name="level")
    model = quick().fit(series.iloc[:58]).partial_fit(series.iloc[58:59])
    model.learn(series.iloc[59])
    model.save(tmp_path / "model")
    expected = quick().fit(series.to_numpy()[:60]).forecast(6)
    for forecast in (
        model.forecast(6),
        model.forecast(6, history=series.iloc[56:60]),
        lazyctl.load(tmp_path / "model").forecast(6),
    ):
        assert list(forecast.index) == list(index[60:]) and forecast.index.name == index.name
        np.testing.assert_array_equal(forecast.to_pandas(), expected)
    assert list(forecast.to_pandas(level=0.9)) == ["level", "level_lower", "level_upper"]


def test_frames_match_by_name():
    frame = pd.DataFrame({"a": seasonal(80), "b": 10 + seasonal(80, seed=1)})
    model = quick().fit(frame)
    swapped = model.forecast(3, history=frame[["b", "a"]]).to_pandas()
    pd.testing.assert_frame_equal(swapped, model.forecast(3).to_pandas())


def test_copies_forecast_alike(fitted):
    for clone in (copy.deepcopy(fitted), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(clone.forecast(5), fitted.forecast(5))
    assert copy.deepcopy(Forecaster()).n_samples == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Forecaster(lags=0), "lags must be"),
        (lambda: Forecaster(strategy="recursive"), "strategy must be one of"),
        (lambda: Forecaster(strategy="direct", criterion=3), "no effect"),
        (lambda: Forecaster(k=(9, 3)), "in order"),
        (lambda: Forecaster(k=10**6), "between 2 and"),
        (lambda: Forecaster().forecast(3), "call fit"),
        (lambda: Forecaster().fit(np.ones(10)), "too little data"),
        (lambda: Forecaster().fit(np.ones((2, 500))), "time is the first axis"),
        (lambda: quick().fit(seasonal(50)).forecast(0), "horizon must be"),
        (lambda: quick().fit(seasonal(50)).forecast(10**9), "at most"),
        (lambda: quick().fit(seasonal(50)).forecast(2, history=[1, 2]), "last 4 samples"),
        (lambda: quick().fit([*seasonal(50), np.nan]).forecast(2), "no NaN"),
        (lambda: quick().fit(seasonal(50)).forecast(2).interval(90), "between 0 and 1"),
        (lambda: quick(strategy="mimo").fit(seasonal(50)).forecast(60), "reaches 43 steps"),
        (lambda: quick().backtest(seasonal(50), 40), "shorten the horizon"),
        (lambda: quick().fit(pd.Series(seasonal(50))[::-1]), "oldest row first"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
