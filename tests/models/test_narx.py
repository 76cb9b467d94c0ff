"""NARX on plants whose equations are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from lazyctl import NARX, load


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def lag(u, delay=1):
    """y[t] = 0.5 y[t-1] + u[t-delay]"""
    return lfilter([0] * delay + [1], [1, -0.5], u, axis=0)


def bent(u):
    y = np.zeros(len(u))
    for t in range(1, len(u)):
        y[t] = y[t - 1] / (1 + y[t - 1] ** 2) + u[t - 1] ** 3
    return y


def exact(**options):
    return NARX(**{"y_lags": 1, "u_lags": 1, "degree": 1, "ridge": 0} | options)


U, FRESH = noise(300), noise(60, seed=1)


@pytest.mark.parametrize("kernel", ["rectangular", "smooth"])
def test_a_nonlinear_plant_is_learned_well_enough_to_run_free(kernel):
    u = noise(1500)
    model, y = NARX(y_lags=1, u_lags=1, kernel=kernel).fit(u, bent(u)), bent(FRESH)
    assert np.nanstd(model.predict(FRESH, y) - y) < 0.01
    assert np.std(model.simulate(FRESH, y[:1]) - y) < 0.02


@pytest.mark.parametrize("delay", [0, 1, 2, 5])
def test_an_impulse_appears_after_the_delay(delay):
    y, impulse = lfilter([0] * delay + [1], 1, U), np.eye(20)[6]
    model = exact(y_lags=0, delay=delay).fit(U, y)
    assert model.delay == delay
    assert_allclose(model.simulate(impulse, np.zeros(5)), np.eye(20)[6 + delay], atol=1e-9)
    assert_allclose(model.predict(U, y)[delay:], y[delay:], atol=1e-9)


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 1200])
def test_a_free_run_needs_no_future_outputs(steps):
    model = exact().fit(U, lag(U))
    assert_allclose(
        model.simulate(np.zeros(1 + steps), [1]), 0.5 ** np.arange(1 + steps), atol=1e-9
    )


def test_a_prediction_uses_only_the_rows_before_it():
    model, u, y = NARX().fit(U, bent(U)), FRESH.copy(), bent(FRESH)
    before, std = model.predict(u, y, return_std=True)
    u[30:] = y[30:] = 0.3
    assert_array_equal(model.predict(u, y)[:31], before[:31])
    assert np.flatnonzero(np.isnan(before) | np.isnan(std)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 2), (3, 2), (1, 3)])
def test_several_channels_with_their_own_delays_and_a_disturbance(inputs, outputs):
    a, b = 0.3 * noise(outputs, outputs), noise(outputs, inputs, seed=2)

    def respond(u, d):
        y = np.zeros((len(u), outputs))
        for t in range(3, len(u)):
            y[t] = a @ y[t - 1] + b @ [u[t - 1 - i, i] for i in range(inputs)] + d[t - 2]
        return y

    u, d = noise(300, inputs, seed=3), noise(300, seed=4)
    model = exact(delay=range(1, 1 + inputs), d_delay=2).fit(u[3:], respond(u, d)[3:], d[3:])
    u, y = noise(60, inputs, seed=5), respond(noise(60, inputs, seed=5), FRESH)
    assert_allclose(model.simulate(u, y[:3], FRESH), y, atol=1e-7)
    assert_allclose(model.predict(u, y, FRESH)[3:], y[3:], atol=1e-7)


@pytest.mark.parametrize("way", ["groups", "gap", "reset", "index", "clock", "overflow"])
def test_lags_never_cross_a_break(way):
    u = np.r_[U[:40], 100 + U[40:70]]
    y, model = np.r_[lag(u[:40]), lag(u[40:])], exact(y_lags=2)
    skipping = np.r_[0:40, 41:71]
    if way == "groups":
        model.fit(u, y, groups=["a"] * 40 + ["b"] * 30)
    elif way == "gap":
        model.fit(np.insert(u, 40, 0), np.insert(y, 40, np.nan))
    elif way == "overflow":  # as some loggers mark a bad reading
        model.partial_fit(np.insert(u, 40, 0), np.insert(y, 40, 1.7e308))
    elif way == "reset":
        model.fit(u[:40], y[:40]).reset()
        model.partial_fit(u[40:], y[40:])
    else:
        index = skipping if way == "index" else pd.to_datetime(2 * skipping, unit="us")
        model.fit(pd.Series(u, index), pd.Series(y, index))
    assert model.n_samples == (40 - 2) + (30 - 2)
    assert_allclose(model.simulate(FRESH, lag(FRESH)[:2]), lag(FRESH), atol=1e-6)


@pytest.mark.parametrize("delay", [0, 1, 4])
def test_streaming_equals_fitting_at_once(delay):
    y = bent(U)
    y[100] = np.nan
    whole, single, parts = (NARX(y_lags=2, u_lags=2, delay=delay) for _ in range(3))
    whole.fit(U, y)
    for row in zip(U, y, strict=True):
        single.learn(*row)
    for rows in np.split(np.arange(300), [1, 3, 3, 101, 102, 200]):
        parts.partial_fit(U[rows], y[rows])
    for model in (single, parts):
        assert model.n_samples == whole.n_samples
        assert_allclose(model.predict(U, y), whole.predict(U, y), atol=1e-8)


@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize("u_lags", [1, 2])
def test_the_inverse_gives_the_input_that_was_applied(delay, u_lags):
    def respond(u):
        return lfilter([0] * delay + [1, 0.4][:u_lags], [1, -0.5], u)

    model, y = exact(delay=delay, u_lags=u_lags).fit(U, respond(U)), respond(FRESH)
    u = np.r_[FRESH[:20], np.nan]
    assert_allclose(model.inverse(y[20 + delay], u, y[:21]), FRESH[20:21], atol=1e-7)


def test_the_inverse_of_a_coupled_plant_follows_new_samples():
    u, mixing = noise(300, 2), np.array([[1, 0.5], [-0.3, 2]])
    model, rest = exact().fit(u, lag(u @ mixing)), np.zeros((2, 2))
    assert_allclose(model.inverse([0.2, 0.1], rest, rest) @ mixing, [0.2, 0.1], atol=1e-7)
    model.reset()
    y = 100 + lag(u)  # another operating point, with other gains
    model.partial_fit(u, y)
    assert_allclose(model.inverse(y[9], u[:9], y[:9]), u[8], atol=1e-7)


@pytest.mark.parametrize("jitter", [0, 1e-15])
def test_a_disturbance_that_finally_moves_does_not_wreck_the_model(jitter):
    u = noise(520)
    d = np.r_[20 + jitter * noise(500, seed=1), np.full(20, 25)]
    y, model = lag(u + 0.02 * (d - 20)) + 0.01 * noise(520, seed=2), NARX()
    model.fit(u[:500], y[:500], d[:500])
    assert model.form.learner.answers(np.r_[[0.0] * 6, 25, 20, 20][None])[0, 0, 3] > 2  # novelty
    for t in range(500, 520):
        rows = slice(t - 3, t + 1)
        assert abs(model.predict(u[rows], y[rows], d[rows])[-1] - y[t]) < 0.3
        model.learn(u[t], y[t], d[t])


def test_a_diverging_run_stays_finite_and_names_the_step():
    model = exact().fit(U[:30], lfilter([0, 1], [1, -1.2], U[:30]))
    with pytest.warns(RuntimeWarning, match=r"diverged at step \d\d;"):
        assert np.isfinite(model.simulate(np.zeros(5000), [1])).all()


@pytest.mark.parametrize("progress", [None, True])
def test_progress_shows_when_asked(progress, capsys):
    exact().fit(U, lag(U)).simulate(np.zeros(2000), [1], progress=progress)
    assert ("Simulating" in capsys.readouterr().err) == bool(progress)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.int16, np.float32, pd.Series, pd.DataFrame, lambda a: a[:, None]],
)
def test_every_form_of_the_same_numbers_agrees(convert):
    u, y = (20 * U).round(), (20 * bent(U)).round()
    plain, model = NARX().fit(u, y), NARX().fit(convert(u), convert(y))
    run = model.simulate(convert(u), convert(y[:3]))
    assert run.shape == np.shape(convert(y)) == model.predict(convert(u), convert(y)).shape
    assert_array_equal(run.ravel(), plain.simulate(u, y[:3]))


def test_names_and_sample_time_come_from_pandas():
    times = pd.date_range("2024-03-30", periods=300, freq="10min", tz="Europe/Paris")
    log = pd.DataFrame({"fuel": U, "air": noise(300, seed=1), "heat": lag(U)}, times)
    model = exact().fit(log[["fuel", "air"]], log.heat)
    assert (model.u_names, model.y_names, model.dt) == (("fuel", "air"), ("heat",), 600)
    assert model.n_samples == 299  # the clocks change, but no sample is missing
    assert_allclose(model.simulate(log[["air", "fuel"]], log.heat[:1]), log.heat, atol=1e-7)
    with pytest.raises(ValueError, match="resample"):
        model.predict(log[::2], log[::2])


def test_no_array_is_shared_and_asking_changes_nothing():
    u, y = U.copy(), bent(U)
    model = NARX().fit(u, y)
    before = pickle.dumps(model)
    results = [model.predict(u, y), model.simulate(u, y[:3]), model.inverse(0.1, u, y)]
    assert_array_equal([u, y], [U, bent(U)])
    for array in (u, y, *results):
        array[:] = 7
    assert pickle.dumps(model) == before


def test_unshrunk_models_follow_a_bend_beyond_the_data_also_when_loaded(tmp_path):
    u, new = np.repeat(noise(500), 3), np.full(60, 6.0)
    y = lag(u + 0.3 * u**2) + 0.001 * noise(1500, seed=1)
    errors = {}
    for shrink in (True, False):
        options = {"y_lags": 1, "u_lags": 1, "degree": 2, "ridge": 1e-9}
        NARX(shrink=shrink, **options).fit(u, y).save(tmp_path / "model")
        truth = lag(new + 0.3 * new**2)
        errors[shrink] = abs(load(tmp_path / "model").predict(new, truth) - truth)[-1]
    assert errors[False] < 0.5 * errors[True]


def test_filtered_lags_may_go_unshrunk_too():
    u = np.repeat(noise(500), 3)
    y, new = lag(u + 0.3 * u**2) + 0.001 * noise(1500, seed=1), np.full(60, 3.0)
    models = (NARX(y_lags=1, u_lags=1, period=3, shrink=s).fit(u, y) for s in (True, False))
    shrunk, unshrunk = (model.predict(new, lag(new))[-1] for model in models)
    assert abs(shrunk - unshrunk) > 0.01
