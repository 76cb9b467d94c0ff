import importlib
import json
from pathlib import Path

import numpy as np
import pytest

import lazyctl


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("ph_worn", 0.022694906613),
        ("four_tanks", 0.009765862906),
        ("generator_load", 0.005292290050),
        ("ph_slow_valve", 0.069159949712),
        ("heater_sticky", 0.081360100058),
    ],
)
def test_the_baseline_behind_the_published_ratios_has_not_moved(benchmark_module, name, cost):
    bench = benchmark_module("closed_loop")
    [scenario] = (one for group in bench.SETS.values() for one in group if one.name == name)
    baseline = json.loads(bench.STORED.read_text())[name]
    assert bench.pid_scores(scenario, range(3), baseline).cost == pytest.approx(cost, rel=1e-6)


def test_a_controller_that_breaks_a_limit_is_not_scored(benchmark_module):
    hasty = lazyctl.PID(kp=3, ki=1.6, u_min=8, u_max=24)
    with pytest.raises(RuntimeError, match="broke an input limit"):
        benchmark_module("closed_loop").scores(lazyctl.make_plant("ph", rate=0.04), hasty, 0)


def test_the_true_model_mpc_settles_exactly_on_a_worn_plant(benchmark_module):
    mpc = benchmark_module("true_model_mpc")
    env = mpc.Revealed(lazyctl.make_plant("rational", wear=0, steps=40))
    run = lazyctl.run_loop(env, mpc.TrueModelMPC(env))
    np.testing.assert_allclose(run.response[19::20], run.setpoint[19::20], atol=1e-5)


@pytest.mark.parametrize("mode", ["given", "short", "historian", "frozen", "cold"])
def test_the_table_has_every_controller_beside_the_baselines(
    benchmark_module, mode, monkeypatch, capsys
):
    monkeypatch.setattr("sys.argv", ["closed_loop.py", "rational", "--mode", mode])
    benchmark_module("closed_loop").main()
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in lines[:3])
    ratios = dict(zip(header, row, strict=True))
    assert 0 < float(ratios["MPC"]) < float(ratios["Optimal"]) < 1
    assert {"SelfTuning", "Inverse", "PID cost"} < set(ratios)
