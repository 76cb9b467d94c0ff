import os
import pickle
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lazyctl_envs.plants import PLANTS

EVERY_FAULT = {
    "wear": (0.01, 0.5),
    "load": 0.1,
    "measure_load": True,
    "stiction": 0.02,
    "rate": 0.1,
    "drift": -0.4,
}


def make(name, **options):
    return gymnasium.make(f"lazyctl/{name}-v0", **options)


def play(env, actions, seed=0):
    """Each observation merged with its info, from the reset on; "true_y" is free of noise."""
    outcomes = [env.reset(seed=seed), *(env.step(np.atleast_1d(u)) for u in actions)]
    rows = [outcome[-1] | {"true_y": outcome[-1]["y"]} | outcome[0] for outcome in outcomes]
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


@pytest.mark.parametrize("options", [{}, EVERY_FAULT], ids=["healthy", "faulty"])
@pytest.mark.parametrize("name", PLANTS)
def test_conforms_to_gymnasium(name, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Advice for reinforcement learning; these spaces are in physical units.
        warnings.filterwarnings("ignore", ".*(symmetric and normalized|value is -?infinity)")
        check_env(make(name, **options).unwrapped)


@pytest.mark.parametrize("name", PLANTS)
def test_extreme_inputs_keep_it_finite_and_seeds_repeat(name):
    env = make(name, wear=0.2)
    low, high = env.action_space.low, env.action_space.high
    actions = np.repeat([low, high, low, high], 50, axis=0)
    first, again, other = (play(env, actions, seed) for seed in (1, 1, 2))
    assert np.isfinite(first["state"]).all()
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["y"], other["y"])


def test_a_plant_that_diverges_terminates():
    env = make("Rational", drift=1, steps=1)  # twice the input for which it is stable
    env.reset(seed=0)
    assert any(env.step(-np.ones(1))[2] for _ in range(5000))


def test_arrays_are_never_shared():
    expected = play(make("PH", **EVERY_FAULT), [16.0] * 5)["y"]
    env = make("PH", **EVERY_FAULT)
    for _ in range(2):
        observation, info = env.reset(seed=0)
        for y in expected:
            assert observation["y"] == y
            for value in (*observation.values(), *info.values()):
                if isinstance(value, np.ndarray):
                    value[:] = np.nan
            action = np.array([16.0])
            observation, *_, info = env.step(action)
            action[:] = np.nan
            assert np.isfinite([observation["setpoint"], observation["disturbance"]]).all()


def test_a_pickled_plant_carries_on_alike():
    env = make("Heater", **EVERY_FAULT)
    play(env, [0.7] * 10)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal(env.step(np.array([0.6])), twin.step(np.array([0.6])))


def test_noise_has_the_stated_size():
    run = play(make("Heater", noise=0.02), [0.5] * 1000)
    assert np.std(run["y"] - run["true_y"]) == pytest.approx(0.02 * 28, rel=0.1)


def test_set_points_last_their_hold_and_the_episode_is_truncated_on_time():
    env = make("Cubic", hold=5, steps=12)
    setpoints = play(env, [0.0] * 10)["setpoint"][:, 0]
    assert np.flatnonzero(np.diff(setpoints)).tolist() == [4, 9]
    assert [env.step(np.zeros(1))[3] for _ in range(3)] == [False, True, True]


def test_reward_is_minus_the_cost_of_the_step():
    env = make("Cubic")
    setpoint = env.reset(seed=0)[0]["setpoint"][0]
    assert env.step(np.ones(1))[1] == pytest.approx(-abs(1 - setpoint) / 4 - 0.05 / 3)


def test_limited_actions_are_reported():
    assert play(make("PH"), [99.0])["applied"][-1] == 24
    slow = play(make("Heater", rate=0.2), [1.0, 1.0, 1.0, 0.0])
    np.testing.assert_allclose(slow["applied"][:, 0], [0.5, 0.7, 0.9, 1.0, 0.8])


def test_a_sticky_valve_ignores_small_moves_without_telling():
    run = play(make("Heater", stiction=0.02), [0.51, 0.519, 0.53, 0.52])
    assert run["valve"][1:, 0].tolist() == [0.5, 0.5, 0.53, 0.53]
    assert run["applied"][1:, 0].tolist() == [0.51, 0.519, 0.53, 0.52]


def test_wear_comes_and_goes():
    worn = play(make("Cubic", wear=(0.25, 0.65), steps=10), [0.0] * 9)["worn"]
    assert np.flatnonzero(worn).tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("name", PLANTS)
def test_wear_changes_every_plant(name):
    high = make(name).action_space.high
    healthy, worn = (play(make(name, wear=wear), [high] * 12)["true_y"] for wear in ((), 0))
    assert not np.allclose(healthy, worn, rtol=1e-3)


def test_a_measured_load_acts_along_with_the_next_input():
    loaded = play(make("PH", load=0.1, measure_load=True, hold=3), [15.0] * 12)
    by_hand = play(make("PH"), 15.0 + loaded["disturbance"][:-1])
    assert np.ptp(loaded["disturbance"]) > 0.5
    np.testing.assert_array_equal(loaded["true_y"], by_hand["true_y"])


def test_drift_changes_the_gain_linearly():
    drifting = play(make("Heater", drift=-0.4, steps=4), [1.0] * 6)
    np.testing.assert_allclose(drifting["state"][1:, 2], [0.95, 0.9, 0.85, 0.8, 0.8, 0.8])


def test_regulation_holds_the_resting_output():
    run = play(make("Generator", regulate=True, hold=2), [1.6] * 8)
    np.testing.assert_allclose(run["setpoint"], run["true_y"], atol=1e-6)


@pytest.mark.parametrize(
    "option",
    [
        {"noise": -1},
        {"wear": 200},
        {"load": np.nan},
        {"rate": 0},
        {"hold": 0.5},
        {"regulate": "no"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        make("PH", **option)


@pytest.mark.parametrize("action", [[np.nan, 1.0], [1.0]])
def test_a_bad_action_is_refused(action):
    with pytest.raises(ValueError, match="pump_1, pump_2"):
        play(make("FourTanks"), [action])


def test_runs_with_nowhere_to_cache():
    script = "import gymnasium; gymnasium.make('lazyctl_envs:lazyctl/Drum-v0').reset()"
    no_locator = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", script], env=no_locator, check=True)
