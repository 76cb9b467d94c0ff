"""select_lags, on series and plants whose lags are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyctl
from lazyctl import NARX, select_lags


def plant(rows=400, seed=0):
    random = np.random.default_rng(seed)
    u, y = random.uniform(-2, 2, rows), np.zeros(rows)
    for t in range(3, rows):
        y[t] = 0.7 * y[t - 1] + np.sin(u[t - 3]) + 0.02 * random.normal()
    return u, y


def henon(rows=500):
    y = np.zeros(rows)
    for t in range(2, rows):
        y[t] = 1 - 1.4 * y[t - 1] ** 2 + 0.3 * y[t - 2]
    return y


U, Y = plant()
OFFERED = {"y_lags": 2, "u_lags": 4, "jobs": 1}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"search": "pruned"},
        {"search": "racsam"},
        {"estimator": "blocked"},
        {"estimator": "blocked", "global_k": True, "horizon": 5, "blocks": 3},
        {"estimator": "blocked", "search": "exhaustive", "race": True, "horizon": 8},
    ],
    ids=str,
)
def test_a_plants_lags_and_dead_time_are_found(options):
    selection = select_lags(Y, u=U, **OFFERED, **options)
    assert selection.inputs == ("y[t-1]", "u[t-3]")
    assert selection.lags == {"y": ((1,),), "u": ((3,),), "d": ()}
    u, y = plant(60, seed=1)
    model, selection.average = selection.to_model(), False
    run = selection.forecast(50, history=y[:10], u=u)
    assert np.std(run - y[10:]) < 0.1
    assert np.std(run - model.simulate(u, y[:10])[10:]) < 0.03  # the model shrinks at the edges
    assert model.delay == 3


@pytest.mark.parametrize("global_inputs", [True, False])
def test_a_series_is_predicted_and_forecast(global_inputs):
    series = henon()
    selection = select_lags(series[:450], y_lags=3, degree=2, global_inputs=global_inputs)
    assert {1, 2} <= set(selection.lags["y"][0])
    predicted = selection.predict(series[440:])
    assert np.isnan(predicted[:3]).all()
    assert_allclose(predicted[3:], series[443:], atol=0.03)
    assert_allclose(selection.forecast(3, history=series[:450]), series[450:453], atol=0.05)


def test_blocked_validation_equals_simulating_each_block():
    lags, squares = {"y_lags": 1, "u_lags": 3, "kernel": "smooth", "degree": 1, "ridge": 1e-4}, []
    u, y = U[:123], Y[:123]
    for first in range(3, 123, 40):
        times = np.arange(123)
        kept = times[(times < first - 3) | (times >= first + 40)]  # the gap comes from the lags
        model = NARX(relevance=False, shrink=False, **lags)
        model.fit(u[kept], y[kept], groups=kept >= first)
        for start in range(first, first + 40, 10):
            run = model.simulate(u[: start + 10], y[:start])
            squares += list((run - y[: start + 10])[start:] ** 2)
    selection = select_lags(y, u=u, search=None, estimator="blocked", blocks=3, horizon=10, **lags)
    assert selection.error == pytest.approx(np.mean(squares), rel=1e-6)


@pytest.mark.parametrize("estimator", ["leave-one-out", "blocked"])
def test_lags_cross_no_gap_and_no_edge(estimator):
    steps = np.arange(60)
    y = np.r_[100 * 0.9**steps, -80 * 0.9**steps, 90 * 0.9**steps]
    y[30] = np.nan
    options = {"groups": np.repeat([0, 1, 2], 60), "y_lags": 2, "ridge": 1e-12}
    assert select_lags(y, estimator=estimator, **options).error < 1e-6


def test_names_disturbances_and_feedthrough_reach_the_model_and_a_file(tmp_path):
    load = np.random.default_rng(5).normal(size=len(U))
    log = pd.DataFrame(
        {"valve": U, "load": load, "level": U + np.roll(load, 2), "idle": load[::-1]}
    )
    log.index = pd.date_range("2024-01-01", periods=len(log), freq="5s")
    signals = {"u": log[["valve", "idle"]], "d": log.load}
    lags = {"y_lags": 0, "u_lags": 1, "delay": 0, "d_lags": 2}
    selection = select_lags(log.level, search="forward", degree=0, **signals, **lags)
    assert selection.inputs == ("valve[t]", "load[t-2]")
    model = selection.to_model()
    assert (model.dt, model.u_names, model.lags) == (5, ("valve", "idle"), selection.lags)
    selection.save(tmp_path / "saved")
    expected = selection.predict(log.level, **signals)
    assert_allclose(model.predict(log, log.level, log.load), expected)
    for twin in (lazyctl.load(tmp_path / "saved"), pickle.loads(pickle.dumps(selection))):
        assert repr(twin) == repr(selection)
        assert_array_equal(twin.predict(log.level, u=log, d=log.load), expected)


def test_mistakes_are_named():
    series, driven = select_lags(Y, y_lags=2), select_lags(Y, u=U, **OFFERED)
    for message, mistake in {
        "needs estimator='blocked'": lambda: select_lags(Y, horizon=5),
        "too little data": lambda: select_lags(Y[:6]),
        "d is given without u": lambda: select_lags(Y, d=U),
        "limit of 500": lambda: select_lags(Y, y_lags=1000),
        "transpose": lambda: select_lags(np.array([Y, U])),
        "omit u": lambda: series.predict(Y, u=U),
        "pass them as u": lambda: driven.predict(Y),
        "use Forecaster": series.to_model,
        "last 2 rows of history": lambda: series.forecast(3, history=[1.0]),
        "no gap": lambda: series.forecast(3, history=[1.0, np.nan]),
        "have no gap": lambda: series.forecast(3, history=pd.Series(Y[:5], [0, 1, 2, 3, 9])),
        "history's 10 and 5 more": lambda: driven.forecast(5, history=Y[:10], u=U[:5]),
    }.items():
        with pytest.raises(ValueError, match=message):
            mistake()


def test_pruning_finds_sorjamaas_laser_model(data_folder):
    laser = np.loadtxt(data_folder / "series" / "santafe_a.csv", skiprows=1)
    selection = select_lags(laser[:1000], y_lags=12, search="pruned", scale=False, ridge=1e-6)
    assert (selection.lags["y"], selection.k) == (((1, 2, 3, 11),), 59)
    assert selection.error == pytest.approx(19.42, rel=0.02)
