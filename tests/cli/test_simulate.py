import json

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

import lazyctl
from backbones import linear_model
from lazyctl.cli import app


def simulate(line, *more):
    return CliRunner().invoke(app, ["simulate", *line.split(), *map(str, more)])


def report(line, *more):
    result = simulate(line, *more, "--json")
    assert result.exit_code == 0, result.output or result.exception
    return json.loads(result.stdout)["controllers"]


def test_scores_equal_the_librarys_for_any_number_of_processes():
    plant = lazyctl.make_plant("cubic", steps=30, wear=0.5, rate=0.2)
    pid = lazyctl.tune_pid(plant, seeds=[5])
    expected = [lazyctl.run_loop(plant, pid, seed=seed).scores._asdict() for seed in (5, 6, 7)]
    for jobs in (1, 2):
        line = (
            f"cubic --controller pid --steps 30 --wear 0.5 --rate 0.2 --first-seed 5 --jobs {jobs}"
        )
        scores = report(line)["pid"]
        assert scores["runs"] == expected
        assert scores["cost"] == pytest.approx(np.mean([run["cost"] for run in expected]))


def test_prints_a_table_and_saves_steps_and_a_plot(tmp_path):
    csv, plot = tmp_path / "runs.csv", tmp_path / "run.svg"
    result = simulate("PH --controller PID --steps 10 --seeds 2", "--csv", csv, "--plot", plot)
    assert "settled" in result.stdout
    assert "±" in result.stdout
    steps = pandas.read_csv(csv)
    assert steps.groupby(["controller", "seed"]).size().to_dict() == {
        ("pid", 0): 10,
        ("pid", 1): 10,
    }
    assert steps["base_flow"].between(8, 24).all()
    assert "<svg" in plot.read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("boiler", "four_tanks"),
        ("Pendulum-v1", "observe a Dict"),
        ("ph --noise 5", "noise"),
        ("ph --plot nowhere/run.png", "create the folder"),
        ("ph --plot run.doc", ".png"),
        ("ph --csv .", "is a folder"),
        ("ph --model missing.npz", "missing.npz"),
        ("ph --model a.npz --csv ./a.npz", "overwritten"),
        ("ph --model a.npz --identify", "not both"),
        ("ph --identify --log-steps 0", "needs a log"),
        ("ph --log-steps 3", "too little data"),
    ],
)
def test_a_mistake_ends_in_one_line(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = simulate(line)
    assert result.exit_code == 1
    [error] = result.stderr.splitlines()
    assert message in error


def test_every_law_runs_and_gives_the_same_scores_in_workers():
    line = "ph --steps 80 --log-steps 400 --load 0.05 --measure-load --rate 0.5 "
    line += "--controller optimal --controller self-tuning --controller inverse"
    alone, shared = (report(line, "--jobs", jobs) for jobs in (1, 2))
    assert list(alone) == ["optimal", "self-tuning", "inverse"]
    for law, scores in alone.items():
        assert scores["runs"] == shared[law]["runs"]
        assert scores["settled"] < 0.05


def test_a_saved_model_gives_the_librarys_run(tmp_path):
    model = lazyctl.NARX().fit(*lazyctl.record("ph", steps=400))
    model.save(tmp_path / "ph.lazy")
    settings = {"u_min": 8, "u_max": 24, "y_scale": 4.5, "horizon": 15, "learn": False}
    run = lazyctl.run_loop(
        lazyctl.make_plant("ph", steps=60), lazyctl.OptimalController(model, **settings)
    )
    scores = report("ph --steps 60 --seeds 1 --frozen --model", tmp_path / "ph.lazy")
    assert scores["optimal"]["runs"] == [run.scores._asdict()]


def test_a_file_that_does_not_suit_the_plant_is_refused(tmp_path):
    lazyctl.NARX().fit(*lazyctl.record("ph", steps=50)).save(tmp_path / "ph.lazy")
    lazyctl.LazyRegressor().fit([[1], [2]], [1, 2]).save(tmp_path / "static.lazy")
    assert "another plant" in simulate("four_tanks --model", tmp_path / "ph.lazy").stderr
    assert "takes a saved NARX" in simulate("ph --model", tmp_path / "static.lazy").stderr


def test_a_law_refuses_a_plant_before_any_tuning():
    said = simulate("van_de_vusse --controller pid --controller inverse").stderr
    assert "OptimalController" in said.splitlines()[-1] and "Tuning a PID" not in said


def test_a_saved_model_is_the_plant_and_its_controllers_model(tmp_path):
    model, path = linear_model(), tmp_path / "tank.lazy"
    model.save(path)
    plant = lazyctl.make_plant(model, gain_error=0.3, delay_error=-0.2, steps=300)
    limits = {"u_min": plant.action_space.low, "u_max": plant.action_space.high}
    controller = lazyctl.OptimalController(model, **limits, y_scale=plant.metadata["y_scale"])
    scores = report("--gain-error 0.3 --delay-error -0.2 --steps 300 --seeds 1", path)["optimal"]
    assert scores["cost"] == pytest.approx(lazyctl.run_loop(plant, controller).scores.cost)
    assert "--wear is for built-in plants" in simulate("--wear 0.5", path).stderr
    assert "would be overwritten" in simulate("--csv", path, path).stderr
    assert "--gain-error is for a saved model" in simulate("ph --gain-error 0.3").stderr
