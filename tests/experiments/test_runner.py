import gymnasium
import numpy as np
import pytest

from lazyctl import (
    NARX,
    PID,
    OptimalController,
    make_plant,
    multisine,
    prbs,
    random_steps,
    record,
    run_loop,
)


class Scripted:
    """Plays back inputs, and keeps what it was told."""

    def __init__(self, inputs):
        self.inputs = inputs

    def reset(self, u):
        self.start, self.calls = u, []

    def step(self, y, setpoint, **extras):
        self.calls.append({"y": y.copy(), "setpoint": setpoint.copy(), **extras})
        y[:] = setpoint[:] = np.nan  # must not reach the record
        return self.inputs[len(self.calls) - 1]


def ph_pid():
    return PID(kp=3, ki=1.6, u_min=8, u_max=24)


def test_a_log_pairs_each_output_with_the_input_applied_after_it():
    u, y, d = record(make_plant("cubic", noise=0), [1.0, -0.5, 9.0, 0.0])
    assert u.tolist() == [1.0, -0.5, 1.5, 0.0]
    np.testing.assert_allclose(y[1:], y[:-1] / (1 + y[:-1] ** 2) + u[:-1] ** 3)
    assert d is None


def test_the_default_log_covers_the_range_and_outlasts_an_episode():
    u, y, d = record("transformer")
    assert (u.shape, y.shape, d.shape) == ((1500, 1), (1500, 1), (1500, 2))
    assert np.ptp(u) > 0.95 * 1.3
    assert not np.array_equal(d[:700], d[768 : 768 + 700])


def test_equals_a_loop_written_by_hand():
    env, pid = make_plant("ph", load=0.1), ph_pid()
    run = run_loop(env, pid, steps=90, seed=4)
    observation, info = env.reset(seed=4)
    pid.reset(u=info["applied"], y=info["y"])
    for t in range(90):
        assert (run.y[t], run.setpoint[t]) == (observation["y"], observation["setpoint"])
        observation, *_, info = env.step(pid.step(observation["y"], observation["setpoint"]))
        assert (run.u[t], run.response[t]) == (info["applied"], info["y"])
    assert (run.step_times > 0).all()


def test_the_controller_hears_of_limited_inputs_and_measured_loads():
    controller = Scripted([16.0, 99.0, 20.0, 20.0])
    run = run_loop(make_plant("ph", load=0.1, measure_load=True), controller, steps=4)
    assert controller.start == 15.6
    assert [call.get("applied") for call in controller.calls] == [None, None, 24.0, None]
    np.testing.assert_array_equal([call["disturbance"] for call in controller.calls], run.d)
    assert (run.command[1], run.u[1]) == (99.0, 24.0)
    assert np.isfinite([run.y, run.setpoint]).all()


def test_a_model_of_another_sample_time_is_refused():
    controller = Scripted([16.0])
    controller.model = NARX(dt=1)
    with pytest.raises(ValueError, match="sample time is 1 but the plant's is 15"):
        run_loop("ph", controller)


def test_a_model_fitted_without_disturbances_gets_none():
    u, y, d = record("transformer", steps=50)
    for log, expected in (((u, y), False), ((u, y, d), True)):
        controller = Scripted([0.0])
        controller.model = NARX(degree=1).fit(*log)
        run_loop("transformer", controller, steps=1)
        assert ("disturbance" in controller.calls[0]) == expected


def test_scores_in_closed_form():
    plant, setpoint = make_plant("drum", hold=4), [0.8] * 4 + [0.56] * 4
    run = run_loop(plant, Scripted([0.5] * 7 + [1.0]), setpoint=setpoint)
    assert run.scores == pytest.approx((0.3 + 0.05 * 0.5 / 7, 0.3, 0.3, 0.5 / 7))


def test_settled_error_is_taken_at_the_end_of_each_hold_under_a_constant_set_point():
    run = run_loop(make_plant("ph", load=0.1, regulate=True), ph_pid(), steps=120)
    assert run.scores.settled == pytest.approx(run.errors.reshape(3, 40)[:, -10:].mean())


def test_set_point_forms():
    pid = PID(kp=[1, 1], ki=0.7, u_min=0.5, u_max=6)
    per_channel = run_loop("four_tanks", pid, setpoint=[11, 14], steps=120)
    np.testing.assert_allclose(per_channel.response[-1], [11, 14], atol=0.05)
    held = run_loop("four_tanks", pid, setpoint=[[12, 12], [11, 14]], steps=4)
    assert held.setpoint.tolist() == [[12, 12]] + [[11, 14]] * 3
    assert len(run_loop("cubic", PID(kp=0.1, u_min=-1, u_max=1), setpoint=1).u) == 320


def test_to_pandas_names_the_signals():
    run = run_loop(make_plant("ph", load=0.1, measure_load=True), ph_pid(), steps=3)
    frame = run.to_pandas()
    assert list(frame) == [
        "pH",
        "pH_setpoint",
        "base_flow",
        "base_flow_load",
        "step_time",
        "status",
    ]
    assert frame.index.tolist() == [0, 15, 30]
    np.testing.assert_array_equal(frame["base_flow"], run.u[:, 0])


@pytest.mark.parametrize("name", ["four_tanks", "Four-Tanks", "lazyctl_envs:lazyctl/FourTanks-v0"])
def test_plants_answer_to_names_and_ids(name):
    assert make_plant(name).spec.id == "lazyctl/FourTanks-v0"


def test_an_outside_environment_needs_no_metadata():
    speed = gymnasium.spaces.Dict({"y": gymnasium.spaces.Box(-8, 8, (1,))})
    env = gymnasium.wrappers.TransformObservation(
        gymnasium.make("Pendulum-v1", g=0), lambda seen: {"y": seen[2:]}, speed
    )
    run = run_loop(env, PID(kp=2, ki=0.3, u_min=-2, u_max=2), setpoint=3)
    assert len(run.u) == 200
    assert run.response[-1] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make_plant("boiler"), "four_tanks"),
        (lambda: make_plant("Pendulum-v1"), "observe a Dict"),
        (lambda: make_plant(make_plant("ph"), noise=0), "noise cannot be set"),
        (lambda: record("four_tanks", np.ones((2, 9))), r"expected \(samples, 2\)"),
        (lambda: record("ph", [15, np.nan]), "row 1"),
        (lambda: record("ph", [15, 16], steps=2), "not both"),
        (lambda: run_loop("ph", ph_pid(), steps=0), "steps"),
        (lambda: run_loop("ph", ph_pid(), setpoint=np.ones((1, 9))), "time first"),
        (lambda: run_loop("four_tanks", Scripted([1.0])), "takes 2 input"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_lazy_controller_brings_both_areas_back_on_schedule():
    plant = make_plant("two_area", steps=240)
    u, y, _ = record(make_plant("two_area", load=0))
    limits = {"u_min": -0.02, "u_max": 0.02, "du_max": plant.metadata["du_max"]}
    lazy = OptimalController(NARX(y_lags=4).fit(u, y), y_scale=0.02, **limits)
    controlled, alone = (run_loop(plant, each) for each in (lazy, PID(kp=0, **limits)))
    assert controlled.scores.settled < 0.2 * alone.scores.settled


@pytest.mark.parametrize(
    "call",
    [
        lambda steps: record("cubic", steps=steps),
        lambda steps: run_loop("cubic", PID(kp=1, u_min=-1, u_max=1), steps=steps),
        lambda steps: make_plant("cubic", steps=steps),
        lambda steps: random_steps(steps, u_min=0, u_max=1),
        lambda steps: prbs(steps, u_min=0, u_max=1),
        lambda steps: multisine(steps, u_min=0, u_max=1),
    ],
)
def test_absurd_lengths_are_refused_before_any_allocation(call):
    with pytest.raises(ValueError, match=r"steps must be .*10,000,000"):
        call(10**12)
