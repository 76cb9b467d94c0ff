"""`lazyctl simulate`: any controller on any registered plant, over many seeds."""

import json
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import lazyctl
from lazyctl.cli.terminal import (
    announcing_compilation,
    check_plot_path,
    check_writable,
    note,
    print_scores,
    save_plot,
    summary,
)
from lazyctl.experiments.plants import Description, describe
from lazyctl.experiments.results import Run
from lazyctl.experiments.runner import LOG_STEPS, PlantStopped
from lazyctl.files.atomic import replacing

LOG_SEED_OFFSET = 1_000_000  # a log shares no noise or loads with a scored run


class Law(StrEnum):
    OPTIMAL = "optimal"
    SELF_TUNING = "self-tuning"
    INVERSE = "inverse"
    PID = "pid"


CLASS_NAMES = {
    Law.OPTIMAL: "OptimalController",
    Law.SELF_TUNING: "SelfTuningController",
    Law.INVERSE: "InverseController",
}


def _plant_option(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Plant", show_default=False)


def simulate(
    plant: Annotated[str, typer.Argument(help="A name such as ph or heater, or a gymnasium id.")],
    controller: Annotated[
        list[Law] | None,
        Option(case_sensitive=False, show_default="optimal", help="Repeat it to compare several."),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=10_000, help="How many runs.")] = 3,
    first_seed: Annotated[int, Option(min=0, help="The seed of the first run.")] = 0,
    jobs: Annotated[int | None, Option(min=1, show_default="all cores", help="Processes.")] = None,
    log_steps: Annotated[
        int,
        Option(min=0, max=1_000_000, help="Samples to learn from first; 0 scores a cold start."),
    ] = LOG_STEPS,
    identify: Annotated[bool, Option("--identify", help="Find the lags from the log.")] = False,
    model: Annotated[Path | None, Option(help="Start from this saved model, not a log.")] = None,
    frozen: Annotated[bool, Option("--frozen", help="Learn nothing in closed loop.")] = False,
    steps: Annotated[
        int | None, Option(min=1, max=1_000_000, show_default="16 set-points", help="Run length.")
    ] = None,
    noise: Annotated[float | None, _plant_option("Sensor noise; share of set-point span.")] = None,
    wear: Annotated[
        list[float] | None, _plant_option("Share of the run at which wear comes; again, goes.")
    ] = None,
    load: Annotated[float | None, _plant_option("Load steps; share of input span.")] = None,
    measure_load: Annotated[bool, _plant_option("Measure the load.", "--measure-load")] = False,
    regulate: Annotated[bool, _plant_option("Hold one set-point.", "--regulate")] = False,
    stiction: Annotated[float | None, _plant_option("Valve stiction; share of span.")] = None,
    rate: Annotated[float | None, _plant_option("Largest move a step; share of span.")] = None,
    drift: Annotated[float | None, _plant_option("Change in gain over the run, as -0.4.")] = None,
    plot: Annotated[Path | None, Option(help="Save a plot of the first seed.")] = None,
    csv: Annotated[Path | None, Option(help="Save every step of every run.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Run controllers on a simulated plant over many seeds, and print their scores."""
    _check_files(model, plot, csv)
    if model and identify:
        raise ValueError("give --model or --identify, not both: each supplies the model")
    options = {
        "noise": noise,
        "wear": wear or None,
        "load": load,
        "measure_load": measure_load or None,
        "regulate": regulate or None,
        "stiction": stiction,
        "rate": rate,
        "drift": drift,
    }
    study = Study(
        plant=plant,
        options={name: value for name, value in options.items() if value is not None},
        laws=list(dict.fromkeys(controller or [Law.OPTIMAL])),
        steps=steps,
        log_steps=log_steps,
        identify=identify,
        model=model,
        learn=not frozen,
    )
    seed_range = range(first_seed, first_seed + seeds)
    with announcing_compilation():
        try:
            by_seed = study.run(seed_range, jobs)
        except PlantStopped as stop:
            raise ValueError(f"{stop}; try milder faults") from stop
    by_law = list(zip(*by_seed, strict=True))

    if as_json:
        typer.echo(json.dumps(_report(study, seed_range, by_law), indent=2))
    else:
        print_scores(by_law)
    if csv:
        _save_steps(dict(zip(seed_range, by_seed, strict=True)), csv)
    if plot:
        save_plot(partial(Run.plot, *by_seed[0]), plot, f"{plant}, seed {first_seed}")


@dataclass(frozen=True)
class Study:
    """All that a worker needs to run a seed."""

    plant: str
    options: dict[str, Any]
    laws: list[Law]
    steps: int | None
    log_steps: int
    identify: bool
    model: Path | None
    learn: bool

    def run(self, seeds: range, jobs: int | None) -> list[list[Run]]:
        """Each seed's run under each law. The scores do not depend on `jobs`."""
        from joblib import Parallel, cpu_count, delayed
        from rich.console import Console
        from rich.progress import track

        # A controller that refuses the plant does so here, before the PID's slow tuning.
        ready, pid = self._lazy_controllers(seeds[0]), None
        if Law.PID in self.laws:
            note(f"Tuning a PID on the true plant, for the run of seed {seeds[0]}.")
            pid = lazyctl.tune_pid(self._env(), steps=self.steps, seeds=seeds[:1])
        # The first seed runs here, so that the workers find the kernels compiled.
        first, rest = self._runs(seeds[0], ready | {Law.PID: pid}), seeds[1:]
        workers = max(min(jobs or cpu_count(), len(rest)), 1)
        others = Parallel(workers, return_as="generator")(
            delayed(self.run_seed)(seed, pid) for seed in rest
        )
        console = Console(stderr=True)
        quiet = not console.is_terminal
        return [first, *track(others, "Seeds", total=len(rest), console=console, disable=quiet)]

    def run_seed(self, seed: int, pid: lazyctl.PID | None) -> list[Run]:
        return self._runs(seed, self._lazy_controllers(seed) | {Law.PID: pid})

    def _runs(self, seed: int, controllers: dict[Law, Any]) -> list[Run]:
        loop = partial(lazyctl.run_loop, self._env(), steps=self.steps, seed=seed)
        return [loop(controllers[law], label=law.value) for law in self.laws]

    def _lazy_controllers(self, seed: int) -> dict[Law, Any]:
        env, laws = self._env(), [law for law in self.laws if law is not Law.PID]
        model = self._model(env, seed) if laws else None
        return {law: self._lazy(law, model, env) for law in laws}

    def _env(self) -> Any:
        env = lazyctl.make_plant(self.plant, **self.options)
        if self.steps and "steps" in env.metadata:  # wear and drift are timed by the episode
            return lazyctl.make_plant(self.plant, **self.options, steps=self.steps)
        return env

    def _log(self, seed: int) -> Any:
        """A step test from before any wear or drift, and free of added loads that it can't see."""
        absent = {"wear", "drift"} | (set() if "measure_load" in self.options else {"load"})
        options = {name: value for name, value in self.options.items() if name not in absent}
        env = lazyctl.make_plant(self.plant, **options)
        return lazyctl.record(env, steps=self.log_steps, seed=seed + LOG_SEED_OFFSET)

    def _model(self, env: Any, seed: int) -> Any:
        about = describe(env)
        if self.model:
            return _saved_model(self.model, about)
        if self.identify or "y_lags" not in env.metadata:
            if not self.log_steps:
                raise ValueError("finding the lags needs a log: --log-steps must not be 0")
            u, y, d = self._log(seed)
            return lazyctl.identify(u, y, d=d, dt=about.dt)
        lags = {key: env.metadata[key] for key in ("y_lags", "u_lags", "delay")}
        model = lazyctl.NARX(**lags, d_delay=lags["delay"], dt=about.dt)
        return model.fit(*self._log(seed)) if self.log_steps else model

    def _lazy(self, law: Law, model: Any, env: Any) -> Any:
        about = describe(env)
        settings = {key: getattr(about, key) for key in ("u_min", "u_max", "du_max", "y_scale")}
        if law is Law.OPTIMAL and "horizon" in env.metadata:
            settings["horizon"] = env.metadata["horizon"]
        return getattr(lazyctl, CLASS_NAMES[law])(model, **settings, learn=self.learn)


def _saved_model(path: Path, plant: Description) -> lazyctl.NARX:
    model = lazyctl.load(path)
    if not isinstance(model, lazyctl.NARX):
        raise ValueError(f"{path} holds a {type(model).__name__}; --model takes a saved NARX")
    has = [len(model.lags[signal]) for signal in "uyd"]
    needs = [len(plant.inputs), len(plant.outputs), len(plant.disturbances)]
    if model.n_samples and has not in (needs, [*needs[:2], 0]):
        raise ValueError(
            f"{path} is a model of another plant: it has {has} inputs, outputs and measured "
            f"disturbances, and this plant has {needs}"
        )
    return model


def _check_files(model: Path | None, plot: Path | None, csv: Path | None) -> None:
    for one, other in combinations(filter(None, (model, plot, csv)), 2):
        if one.resolve() == other.resolve():
            raise ValueError(
                f"{other} is named twice and would be overwritten; choose another name"
            )
    if plot:
        check_plot_path(plot)
    if csv:
        check_writable(csv)


def _report(study: Study, seeds: range, by_law: list[tuple[Run, ...]]) -> dict[str, Any]:
    controllers = {
        runs[0].label: summary(runs) | {"runs": [run.scores._asdict() for run in runs]}
        for runs in by_law
    }
    return {
        "plant": study.plant,
        "options": study.options,
        "seeds": list(seeds),
        "controllers": controllers,
    }


def _save_steps(by_seed: dict[int, list[Run]], path: Path) -> None:
    import pandas

    frames = {(run.label, seed): run.to_pandas() for seed, runs in by_seed.items() for run in runs}
    with replacing(path) as temporary:
        pandas.concat(frames, names=["controller", "seed"]).to_csv(temporary)
    note(f"Saved every step as {path}")
