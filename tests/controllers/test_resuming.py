"""Deciding without committing, copying, and saving mid-run."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lazyctl
from bench import LAWS, Tank, controller, drive, every_law, main_laws, tour
from lazyctl import NARX


def mid_run(law, steps):
    """Cold: unopened at 0 steps, probing at 100, and in control of a changed plant at 300."""
    made, plant = controller(law, NARX(y_lags=2, u_lags=2), du_max=0.3, y_scale=None), Tank()
    for t in range(steps):
        plant.gain = 1 + 0.6 * (t > 200)
        plant.apply(made.step(plant.read(), 0.5 + t // 20 % 3 / 3))
    return made, plant


def carry_on(made, plant):
    return np.concatenate([drive(made, plant, r, 25).u for r in (0.4, 1.3, 0.8, 1.0)])


@every_law
@pytest.mark.parametrize("steps", [0, 100, 300])
def test_copies_carry_on_bit_for_bit(law, steps):
    made, plant = mid_run(law, steps)
    copies = [copy.deepcopy(made), pickle.loads(pickle.dumps(made))]
    assert all(twin.status == made.status for twin in copies)
    expected = carry_on(made, copy.deepcopy(plant))
    for twin in copies:
        np.testing.assert_array_equal(carry_on(twin, copy.deepcopy(plant)), expected)


def test_a_new_process_carries_on_bit_for_bit(tmp_path):
    expected = {}
    for law in LAWS:
        for steps in (100, 300):
            made, plant = mid_run(law, steps)
            made.save(path := tmp_path / f"{law}{steps}.lazy")
            path.with_suffix(".plant").write_bytes(pickle.dumps(plant))
            expected[path] = carry_on(made, plant)
    script = f"""
import pathlib, pickle, sys, numpy, lazyctl
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1])]}
from test_resuming import carry_on
for path in pathlib.Path({str(tmp_path)!r}).glob("*.lazy"):
    plant = pickle.loads(path.with_suffix(".plant").read_bytes())
    numpy.save(path.with_suffix(".npy"), carry_on(lazyctl.load(path), plant))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for path, inputs in expected.items():
        np.testing.assert_array_equal(np.load(path.with_suffix(".npy")), inputs)


def test_settings_per_channel_and_the_fallback_survive(tmp_path):
    made = lazyctl.OptimalController(
        NARX(), u_min=[0, 2], u_max=[1, 5], u_safe=[0.5, 3], y_weights=[1, 2], fallback=max
    )
    made.step([0, 0], [1, 1])
    made.u_max, made.learn = [0.8, 4], False
    made.save(tmp_path / "a")
    with pytest.raises(ValueError, match="fallback="):
        lazyctl.load(tmp_path / "a")
    loaded = lazyctl.load(tmp_path / "a", fallback=min)
    assert (loaded.u_max, loaded.learn, loaded.fallback) == ((0.8, 4), False, min)


@every_law
@pytest.mark.parametrize("fallback", [False, True])
def test_deciding_changes_nothing_and_committing_equals_a_step(law, fallback):
    def make():
        pid = lazyctl.PID(kp=0.3, ki=0.05, u_min=0, u_max=1) if fallback else None
        return controller(law, NARX(y_lags=2, u_lags=2), fallback=pid)

    halves, whole, plant = make(), make(), Tank()
    for t in range(220):
        y, setpoint, status = plant.read(), 0.5 + t // 20 % 3 / 3, halves.status
        halves.decide(0.0, 0.0)
        decision = halves.decide(y, setpoint)
        if t % 2:
            halves.decide(np.nan, 2.0)
        assert halves.status == status
        u = whole.step(y, setpoint)
        assert halves.commit(decision) == decision.u == u
        assert halves.status == decision.status == whole.status
        plant.apply(u)
    with pytest.raises(ValueError, match="decide again"):
        halves.commit(decision)


@main_laws
def test_controllers_in_threads_do_not_disturb_each_other(law):
    def error(gain):
        return tour(controller(law), Tank(gain))

    gains = [0.8, 1.0, 1.2, 1.4]
    expected = list(map(error, gains))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(error, gains)) == expected


@main_laws
def test_a_copy_made_in_a_long_outage_carries_on_bit_for_bit(law):
    made, plant = mid_run(law, 300)
    drive(made, plant, 1.0, 20, lambda y: np.nan)
    twins = copy.deepcopy((made, plant))
    np.testing.assert_array_equal(carry_on(*twins), carry_on(made, plant))
