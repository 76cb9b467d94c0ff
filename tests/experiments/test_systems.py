import control
import numpy as np
import pytest

from lazyctl import PID, make_plant, record, run_loop

U = np.random.default_rng(0).normal(size=(40, 2))
LAG = control.tf(2, [5, 1])


def batch(system, u):
    return control.forced_response(system, inputs=u).outputs


@pytest.mark.parametrize("numerator", [[0.5], [0.3, 0.5]], ids=["proper", "feedthrough"])
def test_a_delayed_plant_stepped_singly_equals_the_shifted_batch_response(numerator):
    system = control.tf(numerator, [1, -0.8], 1)
    y = record(make_plant(system, delay=7), U[:, 0]).y
    np.testing.assert_allclose(y, np.r_[np.zeros(7), batch(system, U[:, 0])[:-7]], atol=1e-12)


def test_a_continuous_plant_is_sampled_exactly():
    y = record(make_plant(LAG, dt=0.5), np.ones(30)).y
    np.testing.assert_allclose(y, 2 * (1 - np.exp(-0.5 * np.arange(30) / 5)), atol=1e-12)


def test_a_transfer_matrix_with_a_delay_per_input():
    matrix = control.tf([[[1], [2]], [[0], [1, 3]]], [[[1, 1], [3, 1]], [[1], [1, 2, 2]]])
    y = record(make_plant(matrix, dt=0.2, delay=[0, 3]), U).y
    late = np.r_[np.zeros(3), U[:-3, 1]]
    first = batch(matrix[0, 0].sample(0.2), U[:, 0]) + batch(matrix[0, 1].sample(0.2), late)
    np.testing.assert_allclose(y[:, 0], first, atol=1e-9)
    np.testing.assert_allclose(y[:, 1], batch(matrix[1, 1].sample(0.2), late), atol=1e-9)


def test_a_nonlinear_continuous_plant_follows_its_solution():
    logistic = control.nlsys(
        lambda t, x, u, p: p["rate"] * u * x * (1 - x), inputs=1, states=1, params={"rate": 0.5}
    )
    y = record(make_plant(logistic, dt=0.3, x0=0.1), np.full(20, 2.0)).y
    np.testing.assert_allclose(y, 1 / (1 + 9 * np.exp(-0.3 * np.arange(20))), rtol=1e-6)


def test_a_time_varying_discrete_plant_matches_python_control():
    system = control.nlsys(lambda t, x, u, p: np.sin(x + t) + u, inputs=1, states=1, dt=0.1)
    expected = control.input_output_response(system, 0.1 * np.arange(40), U[:, 0]).outputs
    np.testing.assert_allclose(record(system, U[:, 0]).y, np.ravel(expected), atol=1e-9)


@pytest.mark.parametrize("output", [None, lambda t, x, u, p: x[:1] + x[1:]])
@pytest.mark.parametrize("stated", [{}, {"inputs": 1}, {"inputs": 1, "states": 2}])
def test_sizes_that_a_system_leaves_out_come_from_its_start(output, stated):
    system = control.nlsys(lambda t, x, u, p: 0.5 * x + u, output, dt=1, **stated)
    y = record(make_plant(system, x0=[4, 8], u0=0), np.zeros((3, 1))).y
    assert y.tolist() == ([[12], [6], [3]] if output else [[4, 8], [2, 4], [1, 2]])


def test_an_interconnected_plant():
    valve = control.nlsys(None, lambda t, x, u, p: np.tanh(u), inputs="u", outputs="flow")
    tank = control.ss(LAG, inputs="flow", outputs="level")
    plant = make_plant(control.interconnect([valve, tank], inputs="u", outputs="level"), dt=1)
    expected = batch(LAG.sample(1), np.tanh(U[:, 0]))
    np.testing.assert_allclose(record(plant, U[:, 0]).y, expected, atol=1e-6)
    assert plant.metadata["outputs"] == ["level"]


def test_a_static_gain_is_read_before_the_next_input_acts():
    assert record(make_plant(control.tf(3, 1), dt=1), [1.0, 2.0, 0.0]).y.tolist() == [0, 3, 6]


def test_a_bare_continuous_system_takes_the_controllers_sample_time():
    run = run_loop(LAG, PID(kp=2, ki=0.5, dt=0.5, u_min=-5, u_max=5), setpoint=3, steps=100)
    assert run.time[1] == 0.5
    assert run.u[-1] == pytest.approx(1.5, abs=1e-3)
    assert (run.y_scale, run.u_scale) == (3, 10)


def test_the_last_inputs_can_be_disturbances():
    system = control.ss(0.5, [[1, 1]], 1, 0, 1, inputs=["heat", "wind"])
    plant = make_plant(system, disturbance=[0, 0, 1], measure_load=True, u_min=-2, u_max=2)
    run = run_loop(plant, PID(kp=0.2, ki=0.2, u_min=-2, u_max=2), setpoint=0, steps=60)
    assert run.to_pandas()["wind"].tolist()[:4] == [0, 0, 1, 1]
    assert run.response[:3, 0].tolist() == [0, 0, 1]
    assert run.u[-1] == pytest.approx(-1, abs=1e-4)


def test_noise_is_seeded_and_in_the_outputs_units():
    plant = make_plant(LAG, dt=1, noise=0.3)
    first, again = (record(plant, np.zeros(500), seed=3).y for _ in range(2))
    assert np.array_equal(first, again)
    assert first.std() == pytest.approx(0.3, rel=0.1)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "system",
    [
        control.tf(1, [1, -1e30], 1),
        control.nlsys(lambda t, x, u, p: x**2 + u, inputs=1, states=1),
    ],
)
def test_divergence_names_its_step(system):
    with pytest.raises(RuntimeError, match=r"diverged.* at step \d+"):
        record(make_plant(system, dt=1), np.ones(50))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make_plant(LAG), "needs a sample time"),
        (lambda: make_plant(LAG.sample(1), dt=2), "differs"),
        (lambda: make_plant(LAG, dt=1, delay=1.5), "delay"),
        (lambda: make_plant(LAG, dt=1, noise=-1), "noise"),
        (lambda: make_plant(LAG, dt=1, disturbance=[1, 2]), "to control"),
        (lambda: make_plant(control.frd(LAG, [1, 2])), "time response"),
        (lambda: make_plant(control.nlsys(lambda *_: 0, inputs=1, dt=1)), "states=.*x0="),
        (lambda: make_plant(control.nlsys(lambda *_: 0, states=1, dt=1)), "inputs=.*u0="),
        (lambda: record(LAG.sample(1)), "input range"),
        (lambda: run_loop(LAG, PID(kp=1, u_min=0, u_max=1)), "pass setpoint"),
        (lambda: run_loop(LAG, PID(kp=1, u_min=0, u_max=1), setpoint=1), "pass steps"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
