import numpy as np
import pytest

import lazyctl
from backbones import LAGS, NOISE, answer, linear_model, noisy, response, steps
from lazyctl.models.narx import model_on_backbone
from small_plants import first_order

U = steps(600, hold=12)[:, 0]
Y = first_order(U, 3, bend=0.3, noise=0.01)


def physics(u, y):
    return 0.7 * y[-1] + 0.8 * u[-3]


MODELS = {
    "local": lambda: lazyctl.NARX(y_lags=1, u_lags=1, delay=3).fit(U, Y),
    "paced": lambda: lazyctl.NARX(y_lags=1, u_lags=2, delay=3, period=2).fit(U, Y),
    "physics": lambda: lazyctl.SemiPhysical(physics, delay=3).fit(U, Y),
    "backbone": linear_model,
    "corrected": lambda: linear_model(corrected=True),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_plant_starts_at_rest_and_follows_the_models_own_free_run(kind):
    model, u = MODELS[kind](), np.r_[np.full(30, 0.2), 0.8 * steps(150, 3, hold=15)[:, 0]]
    y = lazyctl.record(lazyctl.make_plant(model, noise=0, u0=0.2), u).y
    np.testing.assert_allclose(y[:30], y[0], atol=1e-4)
    np.testing.assert_allclose(y, model.simulate(u, y[:20]), atol=2e-3)


def test_gains_and_dead_times_are_off_by_the_stated_shares():
    plant = lazyctl.make_plant(linear_model(), noise=0, u0=0, gain_error=0.5, delay_error=3 / 7)
    u = 0.9 * steps(300, 2)
    truth = answer(response((0, 3.0, [200, 30, 1], 10.0)), u)
    np.testing.assert_allclose(lazyctl.record(plant, u[:, 0]).y, truth, atol=1e-6)


def test_the_plant_has_the_models_noise_and_a_seed_repeats_it():
    plant = lazyctl.make_plant(linear_model(), u0=0)
    first, again, other = (lazyctl.record(plant, np.zeros(1000), seed=s).y for s in (1, 1, 2))
    assert first.std() == pytest.approx(NOISE, rel=0.1)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_an_integrator_rests_at_any_level_with_its_disturbance_balanced():
    level = response((0, 0.02, [4, 1], 2.0), (1, -0.01, [1], 0.0), pole=0.0)
    drivers = steps(900, inputs=2, hold=20)
    u, d = drivers.T
    model = model_on_backbone((level,), u, noisy(answer(level, drivers)), d, corrected=[False])
    plant = lazyctl.make_plant(model, noise=0, y0=5.5, disturbance=[0.4] * 20 + [0.6])
    assert plant.reset()[1]["applied"] == pytest.approx(0.2)
    _, y, d = lazyctl.record(plant, np.full(31, 0.2))
    np.testing.assert_allclose(y, 5.5 - 0.002 * (np.arange(31) - 20).clip(0), atol=1e-6)
    assert (d[19], d[20], d[-1]) == (0.4, 0.6, 0.6)


def test_a_saved_model_draws_set_points_that_its_controller_reaches(tmp_path):
    model = linear_model(dt=2.0)
    model.save(tmp_path / "tank.lazy")
    plant = lazyctl.make_plant(str(tmp_path / "tank.lazy"), gain_error=0.2, steps=1000)
    run = lazyctl.run_loop(plant, lazyctl.OptimalController(model, u_min=-1, u_max=1))
    assert run.time[1] == 2 and np.ptp(run.setpoint) > 0.5
    assert run.scores.settled < 0.02


def test_physics_alone_serves_from_a_stated_start():
    plant = lazyctl.make_plant(lazyctl.SemiPhysical(physics, delay=3), u0=0, y0=0)
    np.testing.assert_allclose(lazyctl.record(plant, U).y, first_order(0.8 * U, 3), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gain_error": 30}, "gain_error is a share"),
        ({"delay_error": -2}, "delay_error is a share"),
        ({"noise": -1}, "standard deviation"),
        ({"disturbance": [1.0]}, "no measured disturbance"),
        ({"y0": 1e6}, "no rest near its data"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        lazyctl.make_plant(
            model_on_backbone((LAGS,), U, answer(LAGS, U[:, None]), corrected=[False]), **options
        )


def test_an_empty_model_is_no_plant():
    with pytest.raises(ValueError, match="fit it"):
        lazyctl.make_plant(lazyctl.NARX())
