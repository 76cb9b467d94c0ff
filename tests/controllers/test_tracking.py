"""Every law tracks, within its limits, whatever the plant's units and shape."""

import time

import numpy as np
import pytest

import lazyctl
from bench import (
    LAWS,
    Linear,
    Tank,
    controller,
    drive,
    every_law,
    logged,
    main_laws,
    settled,
    tank_model,
    tour,
)
from lazyctl import NARX, Flag


@every_law
@pytest.mark.parametrize("delay", [1, 5])
@pytest.mark.parametrize("kernel", ["smooth", "rectangular"])
def test_it_settles_on_each_new_setpoint(law, delay, kernel):
    made, plant = controller(law, tank_model(delay, kernel=kernel)), Tank(delay=delay)
    for setpoint in (1.4, 0.3, 0.9):
        assert np.abs(drive(made, plant, setpoint, 60).y[-15:] - setpoint).mean() < 0.01
    assert made.status.message == "ok"


@every_law
def test_an_unmeasured_load_leaves_no_offset(law):
    made, plant = settled(law)
    plant.load = 0.15
    trace = drive(made, plant, 0.75, 60)
    assert np.abs(trace.y - 0.75).max() < 0.15  # left alone, it would move by 0.32
    assert np.abs(trace.y[-20:] - 0.75).mean() < 0.005
    assert not trace.showed(Flag.PLANT_CHANGED).any()


@main_laws
def test_units_do_not_matter(law):
    u, y = logged(Tank())
    model = NARX(y_lags=2, u_lags=2).fit(u * 1e-3, y * 50 + 1e5)
    scaled = LAWS[law](model, u_min=0, u_max=1e-3, y_scale=50)
    scaled.reset(u=0.5e-3)
    plain, plant = controller(law), Tank()
    for setpoint in np.repeat([1.2, 0.4], 20):
        reading = plant.read()
        u = plain.step(reading, setpoint)
        assert scaled.step(reading * 50 + 1e5, setpoint * 50 + 1e5) * 1e3 == pytest.approx(
            u, abs=1e-5
        )
        plant.apply(u)


@pytest.mark.parametrize("law", ["optimal", "lq", "minimum_variance", "inverse"])
@pytest.mark.parametrize("b", [[[0.3, 0.2], [-0.15, 0.3]], [[0.1, 0.3], [0.3, 0.1]]])
def test_a_coupled_plant(law, b):
    def plant():
        return Linear([[0.7, 0.1], [0.0, 0.8]], b, np.eye(2))

    model = NARX(y_lags=1, u_lags=1).fit(*logged(plant(), low=[-1, -1], high=[1, 1]))
    trace = drive(controller(law, model, u_min=-1), plant(), [0.4, 0.2], 50)
    assert np.abs(trace.y[-10:] - [0.4, 0.2]).mean() < 0.005


@pytest.mark.parametrize("law", ["optimal", "lq"])
def test_plants_that_are_not_square(law):
    wide = ([[0.8]], [[0.2, 0.1]], [[1.0]])
    model = NARX(y_lags=1, u_lags=1).fit(*logged(Linear(*wide), low=[0, 0], high=[1, 1]))
    assert drive(controller(law, model), Linear(*wide), 1.3, 60).y[-1] == pytest.approx(
        1.3, abs=0.01
    )
    tall = (np.diag([0.8, 0.6]), [[0.2], [0.2]], np.eye(2))
    model = NARX(y_lags=1, u_lags=1).fit(*logged(Linear(*tall)))
    last = drive(controller(law, model), Linear(*tall), [0.8, 0.4], 60).y[-1]
    assert last == pytest.approx([0.8, 0.4], abs=0.01)


@every_law
def test_every_move_is_limited_and_limits_may_change(law):
    made, plant = controller(law, du_max=0.03), Tank()
    first = drive(made, plant, 1.8, 30)
    assert np.abs(np.diff(first.u, prepend=0.5)).max() <= 0.03 + 1e-12
    assert first.showed(Flag.SATURATED)[:5].all()
    made.u_max, made.du_max = 0.7, 0.01
    second = drive(made, plant, 1.8, 5)
    assert second.u == pytest.approx(0.7)  # bounds prevail over the rate limit
    assert np.abs(np.diff(drive(made, plant, 0.2, 20).u, prepend=0.7)).max() <= 0.01 + 1e-12


@every_law
def test_an_unreachable_setpoint_winds_nothing_up(law):
    def recovery(steps):
        made, plant = settled(law)
        assert drive(made, plant, 5.0, steps).showed(Flag.SATURATED)[-20:].all()
        return np.argmax(np.abs(drive(made, plant, 1.0, 40).y - 1.0) < 0.05)

    assert 0 < recovery(50) == pytest.approx(recovery(5000), abs=2)


@main_laws
def test_a_long_rest_harms_nothing_and_stores_little(law):
    made, plant = settled(law)
    before = tour(made, plant, (1.2, 0.75))
    stored = made.model.n_samples
    assert not drive(made, plant, 0.75, 20_000).showed(Flag.PLANT_CHANGED).any()
    assert made.model.n_samples < stored + 20
    assert tour(made, plant, (1.2, 0.75)) < 1.2 * before


@main_laws
def test_it_learns_from_the_input_really_applied(law):
    made, plant, applied = controller(law, du_max=0.05), Tank(), 0.5
    for _ in range(60):
        command = made.step(plant.read(), 1.8, applied=applied)[0]
        assert command <= applied + 0.05 + 1e-12
        plant.apply(applied := min(command, 0.6))
    assert Flag.PLANT_CHANGED not in made.status.flags
    assert made.model.simulate(np.full(60, 0.65), [1.0, 1.0])[-1] == pytest.approx(1.0725, abs=0.01)


@every_law
def test_manual_mode_hands_back_without_a_bump(law):
    made, plant = controller(law, manual=True), Tank(noise=1e-4)
    plant.load = 0.05
    for _ in range(80):
        assert made.step(plant.read(), 0.0, applied=0.7) == 0.7
        plant.apply(0.7)
    assert Flag.MANUAL in made.status.flags
    made.manual, reading = False, plant.read()
    assert made.step(reading, reading, applied=0.7) == pytest.approx(0.7, abs=0.01)


@main_laws
def test_a_measured_disturbance_is_fed_forward(law):
    u, d = logged(Tank())[0], lazyctl.random_steps(600, u_min=-0.2, u_max=0.2, seed=5)
    model = NARX(y_lags=2, u_lags=1).fit(u, _response(u + d), d)

    def worst_error(made, **measured):
        plant = Tank()
        plant.load = 0.15
        errors = []
        for _ in range(20):
            plant.apply(made.step(plant.read(), 0.75, **measured))
            errors.append(abs(plant.y - 0.75))
        return max(errors)

    assert worst_error(controller(law, model), disturbance=0.15) < worst_error(controller(law)) / 3


def _response(inputs):
    plant, y = Tank(), []
    for u in inputs:
        y.append(plant.read())
        plant.apply(u)
    return np.array(y)


def test_measuring_the_load_on_the_ph_plant_cuts_the_error_by_a_third():
    errors = []
    for measured in (False, True):
        plant = lazyctl.make_plant("ph", load=0.1, hold=10, regulate=True, measure_load=measured)
        model = NARX(y_lags=3, u_lags=3).fit(*lazyctl.record(plant))
        made = lazyctl.OptimalController(model, u_min=8, u_max=24, y_scale=4.5, horizon=15)
        run = lazyctl.run_loop(plant, made, seed=5)
        errors.append(np.abs(run.response - run.setpoint).mean())
    assert errors[1] < errors[0] * 2 / 3


@main_laws
def test_pauses_and_overwritten_arrays_change_nothing(law):
    made, plant, inputs = controller(law), Tank(), []
    for _ in range(20):
        arguments = np.array([plant.read()]), np.array([1.2])
        u = made.step(*arguments)
        inputs.append(u[0])
        plant.apply(u)
        for array in (u, *arguments):
            array[:] = np.nan
        time.sleep(0.001)
    assert inputs == list(drive(controller(law), Tank(), 1.2, 20).u)


@main_laws
def test_it_leaves_the_given_model_alone(law):
    stored = tank_model().n_samples
    made, frozen = controller(law), controller(law, learn=False)
    first = made.model.n_samples
    tour(made, Tank(gain=1.3)), tour(frozen, Tank(gain=1.3))
    assert made.model.n_samples > first == frozen.model.n_samples
    assert tank_model().n_samples == stored


@main_laws
def test_it_is_cautious_outside_its_data(law):
    model = NARX(y_lags=2, u_lags=2).fit(*logged(Tank(), high=0.25))
    made = controller(law, model, learn=False)
    trace = drive(made, Tank(), 1.8, 100)
    assert trace.showed(Flag.OUTSIDE_DATA)[5:].all()
    assert np.diff(trace.u, prepend=0.5).max() <= 0.2 + 1e-12
    assert np.abs(trace.y[-10:] - 1.8).mean() < 0.05


@pytest.mark.parametrize("law", ["optimal", "lq"])
def test_an_integrator_settles_under_a_tight_rate_limit(law):
    model = NARX(y_lags=1, u_lags=1).fit(*logged(Linear(1.0, 0.05, 1.0), low=-1))
    made = controller(law, model, u_min=-1, du_max=0.01)
    made.reset(u=0)
    assert np.abs(drive(made, Linear(1.0, 0.05, 1.0), 0.5, 400).y[-100:] - 0.5).max() < 0.01


def test_plain_lags_keep_the_valve_of_a_slow_plant_quiet(monkeypatch):
    def travel():
        plant = Linear(0.99, 0.01, 1.0)
        u = lazyctl.random_steps(3000, u_min=0, u_max=1, hold=(20, 200), seed=0)
        y = [(plant.read(), plant.apply(level))[0] for level in u]
        made = controller("optimal", NARX(y_lags=5, u_lags=2).fit(u, y))
        trace = drive(made, Linear(0.99, 0.01, 1.0), 0.5, 1000)
        assert trace.y[500:] == pytest.approx(0.5, abs=0.01)
        return np.abs(np.diff(trace.u[500:])).sum()

    paced = travel()
    monkeypatch.setattr("lazyctl.controllers.timing._LOCAL_BEATS", np.inf)
    assert paced < travel() / 2
