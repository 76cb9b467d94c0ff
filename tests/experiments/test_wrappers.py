import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict

from lazyctl import PID, make_plant, record, run_loop

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class Counter(gymnasium.Env):
    """Adds up its actions. With a `length`, it truncates there and starts again by itself."""

    observation_space = Dict({"y": Box(-np.inf, np.inf, (1,), float)})

    def __init__(self, dtype=float, length=None):
        self.action_space, self.length = Box(-3, 3, (1,), dtype), length

    def reset(self, *, seed=None, options=None):
        self.y, self.steps = np.zeros(1), 0
        return {"y": self.y}, {}

    def step(self, action):
        if self.steps == self.length:
            self.reset()
        self.y, self.steps = self.y + np.clip(action, -3, 3), self.steps + 1
        return {"y": self.y}, 0.0, False, self.steps == self.length, {}


@pytest.mark.parametrize("rate", [None, 0.02])
def test_a_rescaled_plant_gives_the_same_loop_in_its_own_units(rate):
    plain = run_loop(make_plant("ph", rate=rate), PID(kp=3, ki=1.6, u_min=8, u_max=24), steps=90)
    env = wrappers.RescaleAction(make_plant("ph", rate=rate), -1.0, 1.0)
    scaled = run_loop(env, PID(kp=3 / 8, ki=1.6 / 8, u_min=-1, u_max=1), steps=90)
    np.testing.assert_allclose(16 + 8 * scaled.u, plain.u, atol=1e-6)
    assert scaled.scores == pytest.approx(plain.scores, rel=1e-5)
    assert (scaled.u == scaled.command).all() == (rate is None)
    assert rate is None or scaled.plant.du_max == pytest.approx(2 * rate)
    assert "base_flow" not in scaled.plant.units


def test_behind_an_unknown_change_of_action_the_log_holds_what_was_sent():
    env = wrappers.TransformAction(make_plant("ph"), np.exp, Box(2.1, 3.1, (1,), float))
    assert record(env, [2.5, 3.0, 4.0]).u.tolist() == [2.5, 3.0, 3.1]


def test_a_clipping_wrapper_keeps_the_report_of_what_was_applied():
    assert record(wrappers.ClipAction(make_plant("ph")), [10, 99]).u.tolist() == [10, 24]


def test_converted_outputs_are_scored_as_they_are_seen():
    plant = make_plant("ph", noise=0)
    env = wrappers.TransformObservation(
        plant, lambda seen: {key: 10 * value for key, value in seen.items()}, None
    )
    run = run_loop(env, PID(kp=0.3, ki=0.16, u_min=8, u_max=24), steps=30)
    np.testing.assert_array_equal(run.response[:-1], run.y[1:])


def test_a_hidden_disturbance_is_not_logged():
    assert record(wrappers.FilterObservation(make_plant("transformer"), ["y"]), steps=3).d is None


@pytest.mark.parametrize(("dtype", "sent"), [(np.int64, [2, -1, 3, 0]), (float, [1.7, -0.8, 3, 0])])
def test_the_log_holds_the_action_that_was_sent(dtype, sent):
    u, y, _ = record(Counter(dtype), [1.7, -0.8, 9, 0])
    assert u.tolist() == sent
    np.testing.assert_allclose(np.diff(y), u[:-1])


@pytest.mark.parametrize(
    "env",
    [
        Counter(length=20),
        wrappers.TimeLimit(Counter(length=20), 50),
        wrappers.Autoreset(wrappers.TimeLimit(Counter(), 20)),
    ],
)
def test_episodes_are_never_joined(env):
    assert len(record(env).y) == len(record(env, steps=20).y) == 20
    with pytest.raises(RuntimeError, match="episode ended at step 20"):
        record(env, steps=21)
    with pytest.raises(RuntimeError, match="episode ended at step 20"):
        run_loop(env, PID(kp=0.5, u_min=-3, u_max=3), setpoint=1, steps=30)


def test_a_time_limit_alone_does_not_stop_the_plant():
    assert record(wrappers.TimeLimit(Counter(), 5), np.ones(9)).y.tolist() == list(range(9))
