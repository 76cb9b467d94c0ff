import numpy as np
import pytest
from scipy.integrate import solve_ivp

from lazyctl_envs import equations
from lazyctl_envs.plants import PLANTS


def settle(name, drive, steps=2000, worn=False):
    plant = PLANTS[name]
    x = plant.rest_state()
    for _ in range(steps):
        x = plant.advance(x, np.array(drive, dtype=float), worn)
    return x


@pytest.mark.parametrize(
    ("name", "rate", "seconds_per_unit", "drive"),
    [
        ("Reactor", equations.reactor_rate, 60, [95.0]),
        ("PH", equations.neutraliser_rate, 1, [20.0]),
        ("FourTanks", equations.four_tanks_rate, 1, [5.0, 1.0]),
        ("VanDeVusse", equations.van_de_vusse_rate, 3600, [60.0]),
        ("Generator", equations.generator_rate, 1, [3.0]),
        ("TwoArea", equations.two_area_rate, 1, [0.0, 0.0, 0.01, 0.0]),
        ("Swing", equations.swing_rate, 1, [0.05]),
    ],
)
def test_sampling_matches_an_adaptive_solver_over_the_stated_time(
    name, rate, seconds_per_unit, drive
):
    start, end = PLANTS[name].rest_state(), 10 * PLANTS[name].dt / seconds_per_unit
    exact = solve_ivp(
        lambda _, x: rate(x, np.array(drive), False), (0, end), start, rtol=1e-9, atol=1e-13
    ).y[:, -1]
    # The corners of the ramp limit cost Runge-Kutta its order.
    tolerance = 0.03 if name == "TwoArea" else 5e-3
    np.testing.assert_allclose(settle(name, drive, 10) - start, exact - start, rtol=tolerance)


def test_textbook_operating_points():
    np.testing.assert_allclose(settle("Reactor", [103.41]), [0.1, 438.54], rtol=1e-3)
    assert equations.ph(settle("PH", [15.6]))[0] == pytest.approx(7.0, abs=0.05)
    np.testing.assert_allclose(settle("FourTanks", [3, 3]), [12.4, 12.7, 1.8, 1.4], atol=0.2)
    np.testing.assert_allclose(settle("VanDeVusse", [34.3]), [1.117, 3.0], rtol=1e-3)


def test_the_heater_answers_after_its_stated_delay():
    outlets = np.array([settle("Heater", [1.0], steps)[0] for steps in range(10)])
    moved = np.flatnonzero(np.abs(outlets - outlets[0]) > 1e-9)
    assert moved[0] == PLANTS["Heater"].structure["delay"] == 7


def test_van_de_vusse_answers_the_wrong_way_first():
    rest, soon, late = (settle("VanDeVusse", [50], steps)[0] for steps in (0, 1, 200))
    assert soon < rest < late


def test_governors_rest_inside_their_dead_band():
    x = settle("TwoArea", [0, 0, 3e-4, 0])
    np.testing.assert_allclose(x[:2], -60 * 3e-4 / (0.6 + 0.9), rtol=1e-6)
    assert not x[2:6].any()


def test_droop_shares_a_load_between_the_areas():
    x = settle("TwoArea", [0, 0, 0.01, 0])
    band = 0.018 / 60
    drop = (0.01 + (20 + 16) * band) / (20.6 + 16.9)
    np.testing.assert_allclose(x[:2], -60 * drop, rtol=1e-6)
    assert x[6] == pytest.approx(-(16 * (drop - band) + 0.9 * drop))


def test_an_order_that_meets_the_demand_clears_both_control_errors():
    x = settle("TwoArea", [0.004, -0.002, 0.004, -0.002])
    np.testing.assert_allclose(equations.area_control_errors(x), 0, atol=1e-9)


def test_turbines_ramp_at_a_tenth_of_rating_a_minute():
    early, late = (settle("TwoArea", [0.02, 0.02, 0, 0], steps)[4] for steps in (1, 3))
    assert (late - early) / 2 == pytest.approx(0.1 / 60)


def test_top_oil_reaches_its_rated_rise_with_its_time_constant():
    start = PLANTS["Transformer"].rest_state()[0]
    assert settle("Transformer", [0.3, 0.7, 30])[0] == pytest.approx(30 + 55)
    after_three_hours = settle("Transformer", [0.3, 0.7, 30], 12)[0]
    assert (85 - after_three_hours) / (85 - start) == pytest.approx(np.exp(-1))


@pytest.mark.parametrize("column", range(5))
@pytest.mark.parametrize("minutes", [2, 28, 90])
def test_each_path_of_the_fractionator_is_a_lag_behind_its_dead_time(column, minutes):
    x = settle("Fractionator", np.eye(5)[column], minutes // 2)
    elapsed = np.maximum(minutes - equations.SHELL_DELAYS, 0)
    expected = equations.SHELL_GAINS * (1 - np.exp(-elapsed / equations.SHELL_LAGS))
    np.testing.assert_allclose(equations.fractionator_outputs(x), expected[:, column], atol=1e-12)


def test_the_machine_swings_at_one_hertz_with_one_per_cent_of_damping():
    speeds = np.array([settle("Swing", [0.001], steps)[0] for steps in range(40)])
    recursion = np.linalg.lstsq(np.c_[speeds[1:-1], speeds[:-2]], speeds[2:])[0]
    pole = np.log(np.roots([1, *-recursion])[0]) / PLANTS["Swing"].dt
    assert abs(pole) / (2 * np.pi) == pytest.approx(1, rel=0.02)
    assert -pole.real / abs(pole) == pytest.approx(0.01, rel=0.05)
