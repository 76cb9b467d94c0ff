import control
import numpy as np
import pandas as pd
import pytest

import lazyctl
from lazyctl import NARX
from lazyctl_envs.plants import PLANTS

STEPS = np.ravel(lazyctl.random_steps(1500, u_min=-1, u_max=1, hold=(1, 20), seed=0))
WHITE = np.random.default_rng(0).uniform(-1, 1, (800, 2))
LAGS = {
    "first order": [5, 1],
    "oscillating": [9, 2, 1],
    "slow": [1000, 110, 1],
    "third order": [150, 95, 18, 1],
}


def response(system, u):
    return control.forced_response(system, inputs=u.T).outputs.T


@pytest.mark.parametrize("spare_lags", [0, 1])
@pytest.mark.parametrize("name", LAGS)
def test_a_linear_plants_poles_and_gain_are_recovered_within_a_percent(name, spare_lags):
    plant = control.tf(2, LAGS[name]).sample(1)
    lags = len(plant.poles()) + spare_lags
    model = NARX(y_lags=lags, u_lags=lags).fit(50 + 10 * STEPS, 400 + response(plant, STEPS))
    linear = model.linearize(u=50)
    for pole in plant.poles():
        assert np.abs(linear.poles() - pole).min() < 0.01 * abs(pole)
    assert np.abs(linear.poles()).max() < 1
    assert linear.dcgain() == pytest.approx(0.2, rel=0.01)


def test_the_reactors_gain_at_three_points_is_within_a_tenth():
    def rest(flow):
        x = np.array(PLANTS["Reactor"].x0)
        for _ in range(2000):
            x = PLANTS["Reactor"].advance(x, np.array([flow]), False)
        return x[0]

    model = NARX(y_lags=4, u_lags=4).fit(*lazyctl.record("reactor"))
    for flow in (94.0, 100.0, 106.0):
        gain = (rest(flow + 0.01) - rest(flow - 0.01)) / 0.02
        assert model.linearize(u=flow).dcgain() == pytest.approx(gain, rel=0.1)
        assert model.equilibrium(u=flow).y == pytest.approx(rest(flow), rel=0.005)
        assert model.equilibrium(y=rest(flow)).u == pytest.approx(flow, abs=0.1)


@pytest.mark.parametrize("delay", [0, 1, 2, 5])
def test_an_impulse_appears_after_the_delay_in_both_exports(delay):
    u = WHITE[:, 0]
    model = NARX(y_lags=1, u_lags=1, delay=delay).fit(u, np.roll(u, delay))
    impulse = 0.5 * np.eye(8)[0]
    block = lazyctl.to_iosystem(model)
    nonlinear = np.ravel(control.input_output_response(block, np.arange(8), impulse).outputs)
    for y in (response(model.linearize(u=0), impulse), nonlinear):
        np.testing.assert_allclose(y, 0.5 * np.eye(8)[delay], atol=1e-3)


def test_a_coupled_plant_keeps_its_names_units_and_sample_time():
    plant = control.ss([[0.8, 0.1], [0, 0.5]], [[1, 2], [300, 0]], np.eye(2), 0, 2.5)
    times = pd.date_range("2024-01-01", periods=800, freq="2500ms")
    log = pd.DataFrame(np.c_[WHITE, response(plant, WHITE)], times, ["FV.OP", "wind", "a", "b"])
    model = NARX(y_lags=1, u_lags=1).fit(log[["FV.OP"]], log[["a", "b"]], log[["wind"]])
    linear = model.linearize(u=0.1, d=-0.2)
    assert (linear.input_labels, linear.output_labels) == (["FV_OP", "wind"], ["a", "b"])
    assert (linear.dt, linear.state_labels) == (2.5, ["a_lag0", "b_lag0"])
    np.testing.assert_allclose(np.c_[linear.A, linear.B], np.c_[plant.A, plant.B], atol=1e-3)
    rest = model.equilibrium(u=0.1, d=-0.2)
    np.testing.assert_allclose(rest.y, plant.dcgain() @ [0.1, -0.2], rtol=0.01)


def test_the_result_serves_margin_and_dlqr():
    plant = control.tf(2, [30, 13, 1]).sample(1) * control.tf(1, [1, 0, 0], 1)
    model = NARX(y_lags=2, u_lags=2, delay=3, dt=1).fit(STEPS, response(plant, STEPS))
    linear = model.linearize()
    frequencies = np.geomspace(0.01, 3, 300)
    ours, true = (control.margin(control.frd(g, frequencies)) for g in (linear, plant))
    np.testing.assert_allclose(ours, true, rtol=0.01)
    _, _, poles = control.dlqr(linear, linear.C.T @ linear.C, 0.01)
    assert np.abs(poles).max() < 0.9 * np.abs(plant.poles()).max()


@pytest.mark.parametrize("kernel", ["smooth", "rectangular"])
def test_slopes_and_rest_points_follow_a_curved_plant(kernel):
    u, y = 1 + WHITE[:, 0], np.zeros(800)
    for t in range(799):
        y[t + 1] = 0.5 * y[t] + u[t] ** 2
    model = NARX(y_lags=1, u_lags=1, kernel=kernel).fit(u, y)
    assert model.equilibrium(u=1.2).y == pytest.approx(2.88, rel=0.01)
    assert model.equilibrium(y=2).u == pytest.approx(1, rel=0.01)
    away_from_rest = model.linearize(u=0.5, y=3)
    assert [away_from_rest.A[0, 0], away_from_rest.B[0, 0]] == pytest.approx([0.5, 1], rel=0.01)


def test_an_integrator_rests_at_any_level_under_one_input():
    u = WHITE[:, 0]
    model = NARX(y_lags=1, u_lags=1).fit(3 + u, np.r_[0, np.cumsum(u)[:-1]])
    assert model.equilibrium(y=5).u == pytest.approx(3, abs=1e-3)
    assert model.linearize(y=5).poles() == pytest.approx(1, abs=1e-4)
    with pytest.raises(ValueError, match=r"no equilibrium .* u=3\.5.*integrates, give y"):
        model.equilibrium(u=3.5)


def test_mistakes_and_extrapolation_are_named():
    model = NARX(y_lags=1, u_lags=1).fit(STEPS, response(control.tf(1, [1, -0.5], 1), STEPS))
    with pytest.warns(RuntimeWarning, match="outside the data"):
        model.linearize(u=30, y=60)
    for mistake, message in [
        (lambda: NARX().linearize(), "no samples"),
        (lambda: model.linearize(u=np.nan), "finite"),
        (lambda: model.linearize(u=[0, 0]), "expected 1 value"),
        (lambda: model.linearize(d=1), "d has shape"),
        (lambda: model.equilibrium(u=0, y=0), "not both"),
        (lambda: model.equilibrium(y=1000), "no equilibrium"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
