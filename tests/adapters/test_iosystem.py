import copy

import control
import numpy as np
import pytest

import lazyctl
from lazyctl import NARX, to_iosystem

PLANT = control.nlsys(
    lambda t, x, u, params: [
        0.7 * x[0] + 0.1 * x[1] + 0.2 * np.tanh(u[0]),
        0.5 * x[1] + np.tanh(u[0]),
    ],
    lambda t, x, u, params: x[:1],
    inputs="u",
    outputs="y",
    states=2,
    dt=1,
)
SETPOINTS = np.repeat([0.5, -0.4, 0.9, 0.1], 15)
LAWS = [lazyctl.OptimalController, lazyctl.SelfTuningController, lazyctl.InverseController]
LIMITS = {"u_min": -2, "u_max": 2}


@pytest.fixture(scope="module")
def log():
    return lazyctl.record(lazyctl.make_plant(PLANT, **LIMITS), steps=300)[:2]


@pytest.fixture(scope="module")
def model(log):
    return NARX(y_lags=2, u_lags=2).fit(*log)


def by_hand(controller, setpoints):
    x, rows = np.zeros(2), []
    for setpoint in setpoints:
        u = controller.step(x[:1], setpoint)
        rows.append((x[0], u[0]))
        x = PLANT.dynamics(0, x, u)
    return np.array(rows).T


def closed(controller):
    block = to_iosystem(controller, inputs=["y", "r"], outputs=["u"], dt=1)
    return block, control.interconnect([PLANT, block], inputs="r", outputs=["y", "u"])


def simulate(system, inputs, **options):
    return control.input_output_response(system, np.arange(inputs.shape[-1]), inputs, **options)


@pytest.mark.parametrize("start", ["fitted", "empty", "with a fallback"])
@pytest.mark.parametrize("law", LAWS)
def test_a_block_equals_the_hand_written_loop_twice_and_learns_once_a_sample(law, start, model):
    fallback = lazyctl.PID(kp=0.3, ki=0.1, **LIMITS) if start == "with a fallback" else None
    known = NARX(y_lags=2, u_lags=2) if start == "empty" else model
    setpoints = np.tile(SETPOINTS, 4 if start == "empty" else 1)  # past the end of probing
    controller = law(known, du_max=1, fallback=fallback, **LIMITS)
    controller.reset(u=0)
    stored = controller.model.n_samples
    block, loop = closed(controller)
    first, second = simulate(loop, setpoints).outputs, simulate(loop, setpoints).outputs
    assert controller.model.n_samples == stored

    expected = by_hand(controller, setpoints)
    assert np.array_equal(first, expected) and np.array_equal(second, expected)
    assert expected[0, -1] == pytest.approx(0.1, abs=0.05)
    learned = block.controller
    assert learned.model.n_samples == controller.model.n_samples > stored
    assert np.array_equal(by_hand(learned, SETPOINTS), by_hand(controller, SETPOINTS))


def test_a_pid_is_a_block_too():
    pid = lazyctl.PID(kp=0.5, ki=0.2, kd=0.1, **LIMITS)
    _, loop = closed(pid)
    assert np.array_equal(simulate(loop, SETPOINTS).outputs, by_hand(pid, SETPOINTS))


def test_stepping_one_sample_at_a_time_equals_one_simulation(model):
    _, loop = closed(lazyctl.OptimalController(model, **LIMITS))
    whole, state = simulate(loop, SETPOINTS).outputs, 0
    for t in range(25):
        pair = simulate(loop, SETPOINTS[t : t + 2], initial_state=state)
        assert np.array_equal(pair.outputs, whole[:, t : t + 2])
        state = pair.states[:, -1]


def test_disturbances_and_the_applied_input_reach_the_controller():
    u, d = np.random.default_rng(0).uniform(-1, 1, (2, 300))
    model = NARX(y_lags=1, u_lags=1, y_names="level", u_names="FV.OP", d_names="draw", dt=2)
    controller = lazyctl.OptimalController(model.fit(u, np.roll(u - d, 1), d), du_max=0.2, **LIMITS)
    controller.reset(u=0.5)
    block = to_iosystem(controller, applied=True)
    assert block.input_labels == ["level", "level_setpoint", "draw", "FV_OP_applied"]
    assert (block.output_labels, block.dt) == (["FV_OP"], 2)
    signals = np.random.default_rng(1).uniform(-0.3, 0.3, (4, 20))
    outputs = control.input_output_response(block, 2 * np.arange(20), signals).outputs
    signals[3, 0] = 0.5
    expected = [controller.step(y, r, disturbance=d, applied=a) for y, r, d, a in signals.T]
    assert np.array_equal(np.ravel(outputs), np.ravel(expected))


def test_an_empty_model_takes_its_size_from_the_names():
    controller = lazyctl.OptimalController(NARX(), u_min=[0, 0], u_max=1)
    block = to_iosystem(controller, inputs=["a", "b", "c", "ra", "rb", "rc"], outputs=["p", "q"])
    simulate(block, np.random.default_rng(0).normal(size=(6, 10)))
    assert len(block.controller.model.y_names) == 3


def test_a_copied_block_runs_on_its_own(model):
    block, loop = closed(lazyctl.OptimalController(model, **LIMITS))
    twin, stored = copy.deepcopy(block), block.controller.model.n_samples
    simulate(loop, SETPOINTS)
    assert twin.controller.model.n_samples == stored < block.controller.model.n_samples


@pytest.mark.parametrize(
    "lags",
    [
        {"y_lags": 2, "u_lags": 2},
        {"y_lags": [[1, 3]], "u_lags": [[2, 7]]},
        {"y_lags": 2, "u_lags": 3, "delay": 0},
        {"y_lags": 0, "u_lags": 4},
    ],
)
def test_a_models_block_equals_its_simulation(lags, log):
    model = NARX(**lags).fit(*log)
    rest = model.equilibrium(u=0.3)
    u = np.r_[np.full(8, 0.3), log[0][:40, 0]]
    outputs = simulate(to_iosystem(model), u, initial_state=rest.state).outputs
    np.testing.assert_allclose(np.ravel(outputs), model.simulate(u, rest.y.repeat(8)), atol=1e-6)


def test_python_controls_own_tools_trim_and_linearise_a_model(model):
    block, rest = to_iosystem(model), model.equilibrium(u=0.3)
    point = control.find_operating_point(block, rest.state + 0.05, [0.3])
    np.testing.assert_allclose(point.states, rest.state, atol=1e-5)
    ours = model.linearize(u=0.3)
    for theirs in (control.linearize(block, point), block.linearize(list(rest.state), 0.3)):
        np.testing.assert_allclose(np.c_[theirs.A, theirs.B], np.c_[ours.A, ours.B], atol=1e-4)


def test_a_models_block_is_a_plant_for_the_runner(model):
    run = lazyctl.run_loop(
        to_iosystem(model, dt=1), lazyctl.PID(kp=0.5, ki=0.2, **LIMITS), setpoint=0.5, steps=80
    )
    assert run.u[-1] == pytest.approx(np.arctanh(0.5 * 0.3 * 0.5 / 0.2), rel=0.05)


def test_mistakes_are_named(model, log):
    controller = lazyctl.OptimalController(model, **LIMITS)
    timed = NARX(dt=2).fit(*log)
    _, loop = closed(controller)
    for mistake, message in [
        (lambda: to_iosystem(NARX()), "no samples"),
        (lambda: to_iosystem(timed, dt=1), "differs"),
        (lambda: to_iosystem(lazyctl.OptimalController(timed, **LIMITS), dt=1), "differs"),
        (lambda: to_iosystem(model, dt=0), "discrete"),
        (lambda: to_iosystem(model, applied=True), "for a controller"),
        (lambda: to_iosystem(controller, inputs="e"), r"2 different name\(s\), for y, y_setpoint"),
        (lambda: to_iosystem(controller, inputs=["y", "y"]), "different"),
        (lambda: to_iosystem(lazyctl.OptimalController(model, du_max=1, **LIMITS)), r"reset\(u="),
        (
            lambda: to_iosystem(lazyctl.OptimalController(NARX(), **LIMITS), outputs=["a", "b"]),
            "u_max per input",
        ),
        (lambda: loop.linearize(0, 0), "cannot be linearised"),
        (lambda: simulate(loop, SETPOINTS, initial_state=5), "start it at 0"),
        (lambda: simulate(to_iosystem(model), np.full(5, np.nan)), "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(TypeError, match="NARX or a lazyctl controller"):
        to_iosystem(PLANT)


def test_a_planners_block_has_no_setpoint_and_equals_the_hand_written_loop(model):
    def cost(y, u):
        return (y[..., 0] - 0.5) ** 2 + 1e-3 * u[..., 0] ** 2

    planner = lazyctl.Planner(model, cost, horizon=6, plans=30, **LIMITS)
    block = to_iosystem(planner, dt=1)
    assert block.input_labels == ["y"]
    loop = control.interconnect([PLANT, block], inputs=0, outputs=["y", "u"])
    first, second = (control.input_output_response(loop, np.arange(25)).outputs for _ in range(2))
    expected = by_hand(planner, [None] * 25)
    assert np.array_equal(first, expected) and np.array_equal(second, expected)
    assert block.controller.model.n_samples == planner.model.n_samples
    assert expected[0, -1] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", ["TT101.PV", "Level (m)", "T [°C]", "flow-rate", "3+4"])
def test_names_from_a_log_connect_by_themselves(name, log):
    model = NARX(y_lags=2, u_lags=2, y_names=name, u_names=f"{name} valve").fit(*log)
    plant, block = to_iosystem(model), to_iosystem(lazyctl.OptimalController(model, **LIMITS))
    loop = control.interconnect(
        [plant, block], inputs=block.input_labels[1], outputs=plant.output_labels
    )
    assert np.ravel(simulate(loop, SETPOINTS[:15]).outputs)[-1] == pytest.approx(0.5, abs=0.02)
    assert model.linearize().output_labels == plant.output_labels
