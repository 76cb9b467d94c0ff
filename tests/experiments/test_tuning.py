from itertools import product

import control
import pytest

from lazyctl import PID, make_plant, run_loop, tune_pid

TASK = {"setpoint": 1.0, "steps": 25}


def plant(system, **options):
    return make_plant(system, dt=0.5, u_min=-4, u_max=4, **options)


def test_beats_a_grid_of_gains_on_a_reverse_acting_plant_with_dead_time():
    env = plant(control.tf(-1, [2, 1]), delay=2)
    pid = tune_pid(env, **TASK)
    rivals = [
        PID(kp=-kp, ki=-ki, dt=0.5, u_min=-4, u_max=4)
        for kp, ki in product([0.5, 0.8, 1.1, 1.4], [0.3, 0.4, 0.5, 0.7])
    ]
    costs = [run_loop(env, each, **TASK).scores.cost for each in (pid, *rivals)]
    assert pid.kp < 0
    assert costs[0] < min(costs[1:])


def test_decouples_loops_that_are_crossed():
    crossed = control.ss([[-1, 0], [0, -1]], [[0.1, 1], [1, 0.1]], [[1, 0], [0, 1]], 0)
    task = {"setpoint": [1.0, -0.5], "steps": 12}
    run = run_loop(plant(crossed), tune_pid(plant(crossed), **task), **task)
    assert run.scores.settled < 0.01


def test_the_thorough_search_finds_dead_beat_gains():
    env = make_plant(control.tf(1, [1, 0], 1), u_min=-4, u_max=4)
    task = {"setpoint": 1.0, "steps": 4}
    assert run_loop(env, tune_pid(env, thorough=True, **task), **task).scores.cost < 0.01


def test_stabilises_an_unstable_plant():
    env = plant(control.tf(1, [1, -0.3]))
    assert run_loop(env, tune_pid(env, **TASK), **TASK).scores.settled < 0.05


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="input range"):
        tune_pid(control.tf(1, [1, -0.5], 1), **TASK)
    with pytest.raises(ValueError, match="does not answer"):
        tune_pid(plant(control.tf(1, [1, 1]), delay=30), **TASK)


@pytest.mark.parametrize("terms", ["pi", "i"])
def test_terms_that_are_not_asked_for_stay_zero(terms):
    env = plant(control.tf(1, [0.5, 1]))
    pid = tune_pid(env, terms=terms, **TASK)
    assert (bool(pid.kp), bool(pid.ki), bool(pid.kd)) == (terms == "pi", True, False)
    assert run_loop(env, pid, **TASK).scores.settled < 0.01


def test_tuning_for_error_alone_spends_travel_on_it():
    env = plant(control.tf(1, [8, 1]), noise=0.05)
    calm, keen = (
        run_loop(env, tune_pid(env, terms="pi", score=score, **TASK), **TASK).scores
        for score in ("cost", "error")
    )
    assert keen.error < calm.error
    assert keen.travel > calm.travel
