"""Whatever the sensor says, the input stays bounded and the status is true."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyctl
from bench import Tank, controller, drive, every_law, logged, main_laws, settled, tour
from lazyctl import NARX, Flag


def stored(made):
    return made.model._state()["learner"]["memory"]["rows"]


@every_law
@pytest.mark.parametrize("reading", [np.nan, np.inf, -1e6, 1e300])
@pytest.mark.parametrize(("before", "length"), [(0, 1), (30, 1), (30, 20)])
def test_bad_readings_are_reported_and_never_stored(law, reading, before, length):
    made, plant = controller(law, du_max=0.1), Tank()
    drive(made, plant, 0.9, before)
    memory = stored(made)
    trace = drive(made, plant, 0.9, length, lambda y: reading)
    assert trace.showed(Flag.SENSOR_FAULT).all()
    assert np.all((trace.u >= 0.45) & (trace.u <= 0.65))
    np.testing.assert_array_equal(stored(made), memory)
    assert drive(made, plant, 1.3, 40).y[-1] == pytest.approx(1.3, abs=0.01)
    assert made.status.message == "ok" and np.abs(stored(made)).max() < 3


@main_laws
@pytest.mark.parametrize(("size", "length"), [(0.3, 1), (-0.7, 1), (3.0, 2)])
def test_a_spike_does_not_move_the_valve(law, size, length):
    made, plant = settled(law)
    spike = drive(made, plant, 0.75, length, lambda y: y + size)
    assert spike.showed(Flag.SENSOR_FAULT).all()
    assert np.abs(np.append(spike.u, drive(made, plant, 0.75, 10).u) - 0.5).max() < 0.02


@main_laws
def test_a_real_jump_is_believed_when_it_lasts(law):
    made, plant = settled(law)
    trace = drive(made, plant, 0.75, 60, lambda y: y + 0.4)
    assert not trace.showed(Flag.SENSOR_FAULT)[1:].any()
    assert trace.y[-10:].mean() == pytest.approx(0.35, abs=0.01)


@main_laws
def test_a_loose_wire_is_a_fault_and_leaves_no_trace(law):
    (made, plant), junk = settled(law), np.random.default_rng(0)
    trace = drive(made, plant, 0.75, 100, lambda y: junk.uniform(0, 2))
    assert trace.showed(Flag.SENSOR_FAULT)[20:].mean() > 0.95
    drive(made, plant, 0.75, 40)
    assert made.status.message == "ok"
    assert tour(made, plant) < 1.2 * tour(*settled(law))


@main_laws
def test_it_rides_on_its_prediction_then_ramps_to_safety(law):
    made, plant = settled(law, ride_through=15, u_safe=0.1, du_max=0.05)
    trace = drive(made, plant, 1.0, 40, lambda y: np.nan)
    assert trace.y[14] == pytest.approx(1.0, abs=0.02)
    assert list(trace.showed(Flag.FELL_BACK)) == [False] * 15 + [True] * 25
    assert np.abs(np.diff(trace.u)).max() <= 0.05 + 1e-12 and trace.u[-1] == pytest.approx(0.1)


@main_laws
def test_with_no_safe_value_it_holds_but_never_a_bound(law):
    made, plant = settled(law, ride_through=2)
    assert np.ptp(drive(made, plant, 0.8, 10, lambda y: np.nan).u[1:]) == 0
    made, plant = settled(law, ride_through=2)
    u = drive(made, plant, 1.7, 10, lambda y: np.nan).u
    assert u[1] == 1 and u[2:] == pytest.approx(0.5, abs=0.01)


@main_laws
@pytest.mark.parametrize("noise", [0.0, 0.002])
def test_a_broken_wire_leaves_the_input_at_its_last_rest(law, noise):
    made, plant = controller(law), Tank(noise=noise)
    drive(made, plant, 0.75, 200)
    assert drive(made, plant, 0.75, 60, lambda y: 0.0).u[-1] == pytest.approx(0.5, abs=0.01)
    assert Flag.SENSOR_FAULT in made.status.flags


@main_laws
def test_a_reading_at_the_end_of_its_range_does_not_trap_the_loop(law):
    made, plant = settled(law)
    for setpoint in (0.2, 1.0):
        trace = drive(made, plant, setpoint, 150, lambda y: max(y, 0.5))
    assert trace.y[-1] == pytest.approx(1.0, abs=0.01)


@pytest.mark.parametrize("bad", [np.nan, 1e4])
def test_a_bad_disturbance_is_reported_and_never_stored(bad):
    u, y = logged(Tank())
    model = NARX(y_lags=2, u_lags=2).fit(u, y, np.random.default_rng(0).normal(size=len(u)))
    made, plant = controller("optimal", model), Tank()
    for _ in range(30):
        plant.apply(made.step(plant.read(), 1.2, disturbance=bad))
        assert Flag.SENSOR_FAULT in made.status.flags
    assert plant.y == pytest.approx(1.2, abs=0.01) and np.abs(stored(made)).max() < 10


@main_laws
@pytest.mark.parametrize(
    ("answer", "expected"), [(0.3, 0.3), (7.0, 1.0), (np.nan, 0.2), ("x", 0.2)]
)
def test_the_fallback_acts_within_limits_or_else_the_safe_value(law, answer, expected):
    made, plant = settled(law, fallback=lambda y, setpoint: answer, u_safe=0.2)
    assert drive(made, plant, 0.75, 30, lambda y: np.nan).u[-1] == pytest.approx(expected)
    assert Flag.FELL_BACK in made.status.flags
    assert (Flag.FALLBACK_FAILED in made.status.flags) == (expected == 0.2)


@main_laws
def test_a_frozen_sensor_is_noticed_once_the_plant_should_move(law):
    made, plant = settled(law)
    last, memory = plant.read(), stored(made)
    trace = drive(made, plant, 1.2, 40, lambda y: last)
    assert trace.showed(Flag.SENSOR_FAULT)[5:].all() and Flag.FELL_BACK in made.status.flags
    assert trace.y.max() < 1.6  # believing it would open the valve fully, for an output of 2
    assert len(stored(made)) <= len(memory) + 1
    assert drive(made, plant, 1.2, 40).y[-1] == pytest.approx(1.2, abs=0.01)


@main_laws
@pytest.mark.parametrize("sensor", [lambda y: y, lambda y: np.round(y / 0.02) * 0.02])
def test_a_quiet_or_coarse_sensor_is_not_a_frozen_one(law, sensor):
    made, plant = controller(law), Tank(noise=0.0)
    for setpoint in (0.75, 1.2, 1.21, 0.3, 3.0, 0.5):
        assert not drive(made, plant, setpoint, 300, sensor).showed(Flag.SENSOR_FAULT).any()
    assert plant.y == pytest.approx(0.5, abs=0.02)


@main_laws
def test_a_bad_setpoint_leaves_the_last_good_one(law):
    made, plant = settled(law, 1.1)
    trace = drive(made, plant, np.nan, 20)
    assert trace.showed(Flag.BAD_SETPOINT).all() and np.abs(trace.y - 1.1).max() < 0.01


def test_impossible_output_limits_are_reported_and_leave_no_trace():
    made, plant = settled("optimal", y_min=3.0)
    for _ in range(4):
        assert drive(made, plant, 0.75, 1).u == 1
        assert Flag.OUTPUT_LIMIT in made.status.flags
    made.y_min = None
    drive(made, plant, 0.75, 40)
    assert made.status.message == "ok" and plant.y == pytest.approx(0.75, abs=0.01)


wild = st.floats() | st.floats(-1, 3)


@every_law
@pytest.mark.parametrize("empty", [False, True])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(wild, wild, st.none() | wild), min_size=5, max_size=40))
def test_no_signal_takes_the_input_past_its_limits(law, empty, signals):
    made = controller(law, NARX(y_lags=2, u_lags=2) if empty else None)
    for y, setpoint, applied in signals * 8:
        assert 0 <= made.step(y, setpoint, applied=applied)[0] <= 1
    assert np.isfinite(stored(made)).all()


@main_laws
def test_it_falls_back_to_a_pid_without_a_bump(law):
    pid = lazyctl.PID(kp=0.5, ki=0.1, u_min=0, u_max=1)
    made, plant = settled(law, 1.3, fallback=pid, ride_through=0)
    before = drive(made, plant, 1.3, 1).u
    assert drive(made, plant, 1.3, 5, lambda y: np.nan).u == pytest.approx(float(before), abs=0.01)
