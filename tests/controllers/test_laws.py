"""What sets each law apart, and the mistakes that they refuse."""

import numpy as np
import pandas as pd
import pytest

from bench import (
    LAWS,
    NOISE,
    Linear,
    Tank,
    controller,
    drive,
    logged,
    main_laws,
    settled,
    tank_model,
)
from lazyctl import NARX, Flag, OptimalController

WRONG_WAY_FIRST = ([[1.3, -0.42], [1.0, 0.0]], [[1.0], [0.0]], [[-0.15, 0.27]])  # a zero at 1.8


def wrong_way_model():
    return NARX(y_lags=3, u_lags=3).fit(*logged(Linear(*WRONG_WAY_FIRST)))


def test_a_preview_moves_the_input_early_and_a_number_equals_a_flat_preview():
    made, plant = settled("optimal", du_max=0.05)
    assert made.decide(0.75, 1.2).u == made.decide(0.75, np.full((30, 1), 1.2)).u
    schedule, inputs = np.repeat([0.75, 1.5], 20)[:, None], []
    for t in range(20):
        inputs.append(made.step(plant.read(), schedule[t:])[0])
        plant.apply(inputs[-1])
    assert inputs[3] == pytest.approx(0.5, abs=0.02) and inputs[-1] > 0.65


def test_a_previewed_disturbance_is_met_in_time():
    def plant():
        return Linear([[0.8, 0.2], [0.0, 0.0]], [[0.0, 0.2], [1.0, 0.0]], [[1.0, 0.0]])

    inputs, y = logged(plant(), low=[-1, -0.5], high=[1, 0.5])
    model = NARX(y_lags=1, u_lags=1, delay=2, d_delay=1).fit(inputs[:, 0], y, inputs[:, 1])
    d, worst = np.repeat([0.0, 0.4], 20)[:, None], []
    for rows in (1, 40):
        made, real, errors = controller("optimal", model, u_min=-1), plant(), []
        made.reset(u=0)
        for t in range(40):
            real.apply([*made.step(real.read(), 0, disturbance=d[t : t + rows]), *d[t]])
            errors.append(abs(real.y[0]))
        worst.append(max(errors))
    assert worst[1] < worst[0] / 2


@main_laws
@pytest.mark.parametrize(("limit", "setpoint"), [({"y_max": 1.2}, 1.8), ({"y_min": 0.4}, 0.0)])
def test_a_soft_limit_is_exceeded_by_under_two_percent_of_the_scale(law, limit, setpoint):
    made, plant = settled(law, **limit)
    y = drive(made, plant, setpoint, 100).y
    assert limit.get("y_min", 0) - 0.02 < y.min() and y.max() < limit.get("y_max", 2) + 0.02
    assert y[-1] == pytest.approx(*limit.values(), abs=0.02)


def test_weights_choose_between_outputs_and_slow_the_input():
    tall = (np.diag([0.8, 0.6]), [[0.2], [0.4]], np.eye(2))
    model = NARX(y_lags=1, u_lags=1).fit(*logged(Linear(*tall)))
    for weights, level in (([1, 0.01], 0.8), ([0.01, 1], 0.3)):
        made = controller("optimal", model, y_weights=weights)
        assert drive(made, Linear(*tall), [0.8, 0.3], 60).y[-1] == pytest.approx(level, abs=0.01)
    moves = [controller("optimal", move_weights=w).step(0.75, 1.0)[0] - 0.5 for w in (1, 30)]
    assert 0 < moves[1] < moves[0] / 2
    made = controller("optimal")
    made.move_weights = 30
    assert made.step(0.75, 1.0)[0] - 0.5 == moves[1]


def test_the_plan_comes_true_within_its_error_bars():
    made, plant = settled("optimal", horizon=10)
    made.step(plant.read(), 1.3)
    plan, outputs = made.plan, []
    for u in plan.u:
        plant.apply(u)
        outputs.append([plant.y])
    assert plan.y.shape == plan.std.shape == (10, 1)
    assert np.all(np.abs(outputs - plan.y) < 3 * plan.std) and plan.std.max() < 0.02
    assert plan.std.min() > NOISE / 2


def test_the_default_horizon_follows_the_step_response():
    def horizon(pole):
        model = NARX(y_lags=1, u_lags=1).fit(*logged(Linear(pole, 1 - pole, 1.0)))
        return controller("optimal", model).horizon

    assert horizon(0.3) < horizon(0.85) == pytest.approx(np.log(0.1) / np.log(0.85), abs=2)


def test_capped_work_still_gives_a_good_plan():
    made, plant = controller("optimal", max_fits=1, max_rounds=1), Tank()
    trace = drive(made, plant, 1.5, 40)
    assert trace.showed(Flag.WORK_CAPPED)[0] and trace.y[-1] == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize("law", ["inverse", "pure_inverse", "minimum_variance"])
def test_a_reference_model_sets_the_speed(law):
    made, plant = settled(law, pole=0.8)
    expected = 1.25 - 0.5 * 0.8 ** np.arange(1, 16)
    assert drive(made, plant, 1.25, 15).y == pytest.approx(expected, abs=0.02)


def test_placed_poles_set_the_decay():
    made, plant = settled("pole_placement", pole=0.7)
    errors = 1.25 - drive(made, plant, 1.25, 30).y
    lumped = np.convolve(errors[:20], np.poly([0.7, 0.7]), "valid")
    assert np.abs(lumped).max() < 0.015 and errors[3] > 0.1


@pytest.mark.parametrize("law", ["optimal", "lq", "pole_placement"])
def test_a_plant_that_first_answers_the_wrong_way(law):
    trace = drive(controller(law, wrong_way_model()), Linear(*WRONG_WAY_FIRST), 0.6, 100)
    assert np.abs(trace.y[-20:] - 0.6).mean() < 0.01


@pytest.mark.parametrize("law", ["inverse", "minimum_variance"])
def test_an_unstable_inverse_is_refused_at_set_up_or_after_probing(law):
    with pytest.raises(ValueError, match=r"unstable.*OptimalController"):
        controller(law, wrong_way_model())
    made = controller(law, NARX(y_lags=3, u_lags=3), u_safe=0.2)
    assert drive(made, Linear(*WRONG_WAY_FIRST), 0.6, 300).u[-1] == pytest.approx(0.2)
    assert Flag.LAW_FAILED in made.status.flags and "OptimalController" in made.status.message


@pytest.mark.parametrize("law", ["inverse", "minimum_variance", "pole_placement"])
def test_an_unsupported_shape_is_refused(law):
    log = logged(Linear(0.8, [[0.2, 0.1]], 1.0), low=[0, 0], high=[1, 1])
    with pytest.raises(ValueError, match="OptimalController"):
        controller(law, NARX(y_lags=1, u_lags=1).fit(*log))


@main_laws
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"u_min": 2}, "u_min must be below u_max"),
        ({"u_max": np.inf}, "finite"),
        ({"u_max": [1, 2]}, "u_max"),
        ({"du_max": 0}, "du_max"),
        ({"y_scale": -1}, "y_scale"),
        ({"y_min": 1, "y_max": 0}, "y_min must be below y_max"),
        ({"u_safe": 3}, "u_safe"),
        ({"du_max": np.nan}, "du_max"),
        ({"learn": "no"}, "learn"),
        ({"fallback": 0.5}, "u_safe"),
        ({"fallback": lambda y: 0}, "setpoint"),
        ({"dumax": 1}, "dumax"),
    ],
)
def test_mistaken_options_raise_at_once(law, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        controller(law, **options)


@main_laws
def test_mistaken_calls_raise_and_change_nothing(law):
    with pytest.raises(ValueError, match="delay"):
        controller(law, NARX(delay=0))
    with pytest.raises(ValueError, match="degree"):
        controller(law, NARX(degree=0))
    made = LAWS[law](tank_model(), u_min=0, u_max=1, du_max=0.1, y_scale=1)
    with pytest.raises(ValueError, match="reset"):
        made.step(0.75, 1)
    made.reset(u=0.5)
    for y, setpoint, extras, words in (
        ([1, 2], 1, {}, "y"),
        (1, [1, 2], {}, "setpoint"),
        (1, 1, {"disturbance": 1}, "disturbance"),
        (1, 1, {"applied": [1, 2]}, "applied"),
    ):
        with pytest.raises(ValueError, match=words):
            made.step(y, setpoint, **extras)
    with pytest.raises(ValueError, match="u_min"):
        made.u_max = -1
    assert made.step(0.75, 0.8) == controller(law, du_max=0.1).step(0.75, 0.8)


def test_a_horizon_inside_the_dead_time_is_refused():
    with pytest.raises(ValueError, match="horizon"):
        OptimalController(tank_model(5), u_min=0, u_max=1, horizon=3)


@pytest.mark.parametrize("form", [int, np.float32, lambda x: [x], lambda x: pd.Series([x])])
def test_any_form_of_number_gives_the_same_input(form):
    assert controller("optimal").step(form(1), form(2)) == controller("optimal").step(1.0, 2.0)
