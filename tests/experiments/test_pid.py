import numpy as np
import pytest

from lazyctl import PID


def started(u=0.0, **settings):
    pid = PID(**{"kp": 1.0, "ki": 0.3, "kd": 0.2, "u_min": -5, "u_max": 5} | settings)
    pid.reset(u=u)
    return pid


def close_loop(pid, setpoints, readings=None):
    """Outputs and inputs of a first-order lag; `readings` replaces the sensor at some steps."""
    y, rows = 0.0, []
    for t, setpoint in enumerate(setpoints):
        u = pid.step((readings or {}).get(t, y), setpoint)[0]
        y = 0.8 * y + 0.2 * u
        rows.append((y, u))
    return np.transpose(rows)


def test_equals_the_position_form():
    y, setpoint = np.random.default_rng(0).normal(size=(2, 50))
    pid = PID(kp=2, ki=0.5, kd=0.3, dt=0.1, u_min=-np.inf, u_max=np.inf)
    pid.reset(u=7, y=0)
    error = setpoint - y
    expected = 7 + 2 * error + 0.5 * 0.1 * np.cumsum(error) - 0.3 / 0.1 * np.diff(y, prepend=0)
    np.testing.assert_allclose(np.concatenate(list(map(pid.step, y, setpoint))), expected)


def test_starts_without_a_bump():
    assert started(u=2.0).step(1.0, 1.0) == 2.0
    assert started(u=2.0).step(1.0, 2.0) == pytest.approx(2.3)


def test_takes_over_from_the_applied_input_after_shadowing():
    pid = started()
    for _ in range(100):
        proposal = pid.step(1.0, 1.1, applied=-3.0)
    assert proposal == pytest.approx(-3.0 + 0.3 * 0.1)


def test_does_not_wind_up():
    short, long = (close_loop(started(), [9] * n + [1] * 30)[0][-30:] for n in (100, 2000))
    np.testing.assert_allclose(short, long, atol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None])
@pytest.mark.parametrize("steps", [[0], [10], range(10, 30)])
def test_holds_through_bad_readings_and_recovers(bad, steps):
    y, u = close_loop(started(), [1] * 120, dict.fromkeys(steps, bad))
    assert not np.diff(u, prepend=0)[list(steps)].any()
    assert y[-1] == pytest.approx(1, abs=1e-4)


def test_a_reading_that_overflows_gives_bounded_inputs():
    y, u = close_loop(started(), [1] * 120, {10: 1.7e308, 11: -1.7e308})
    assert np.abs(u).max() <= 5
    assert y[-1] == pytest.approx(1, abs=1e-4)


def test_one_bad_sensor_leaves_the_other_loop_running():
    np.testing.assert_allclose(started(kp=[1, 1]).step([np.nan, 0], [1, 1]), [0, 0.3])


@pytest.mark.parametrize("u", [1.0, [1.0, 1.0]])
def test_single_numbers_serve_every_loop(u):
    np.testing.assert_allclose(started(u=u).step([0, 0], [1, 2]), [1.3, 1.6])


def test_an_unreadable_applied_input_is_taken_as_the_last_command():
    assert started(u=2.0).step(1.0, 1.0, applied=np.nan) == 2.0


def test_limits_hold_also_when_changed_while_running():
    pid = started(du_max=0.1)
    u = close_loop(pid, [4] * 20)[1]
    assert np.abs(np.diff(u, prepend=0)).max() == pytest.approx(0.1)
    pid.u_max = 1.0
    assert pid.step(0, 4) == 1.0


def test_mixing_sends_a_loop_to_several_inputs():
    pid = started(mixing=[[1.0], [-2.0]])
    np.testing.assert_allclose(pid.step(0, [[1.0], [9.0]]), [0.3, -0.6])


def test_arrays_are_never_shared():
    pid, twin = started(), started()
    for value in (0.1, 0.4, 0.2):
        y = np.array([value])
        u = pid.step(y, 1.0)
        assert u == twin.step(value, 1.0)
        y[:] = u[:] = 99


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="reset"):
        PID(kp=1, u_min=0, u_max=1, du_max=0.1).step(0, 1)
    with pytest.raises(ValueError, match="y must hold 1"):
        started(kp=[1]).step([0, 0], 1)
    with pytest.raises(ValueError, match="finite"):
        started(kp=np.inf)
    with pytest.raises(ValueError, match="dt"):
        started(dt=0)
