"""The runs behind `lazyctl simulate`: each seed's log, model and closed loops."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import lazyctl
from lazyctl.cli.plant_log import load_plant_model
from lazyctl.cli.terminal import note
from lazyctl.experiments.plants import Description, describe, names_file
from lazyctl.experiments.results import Run

LOG_SEED_OFFSET = 1_000_000  # a log shares no noise or loads with a scored run


class Law(StrEnum):
    OPTIMAL = "optimal"
    SELF_TUNING = "self-tuning"
    INVERSE = "inverse"
    PID = "pid"


CONTROLLERS = {
    Law.OPTIMAL: lazyctl.OptimalController,
    Law.SELF_TUNING: lazyctl.SelfTuningController,
    Law.INVERSE: lazyctl.InverseController,
}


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
        env = self._make(self.options)
        if self.steps and "steps" in env.metadata:  # wear and drift are timed by the episode
            return self._make(self.options | {"steps": self.steps})
        return env

    def _make(self, options: dict[str, Any]) -> Any:
        if not names_file(self.plant):
            return lazyctl.make_plant(self.plant, **options)
        model = load_plant_model(Path(self.plant))
        if "noise" in options:  # a share, as for the built-in plants
            scale: Any = describe(lazyctl.make_plant(model)).y_scale
            options = options | {"noise": options["noise"] * scale}
        return lazyctl.make_plant(model, **options)

    def _log(self, seed: int) -> Any:
        """A step test from before any wear or drift, and free of added loads that it can't see."""
        absent = {"wear", "drift"} | (set() if "measure_load" in self.options else {"load"})
        options = {name: value for name, value in self.options.items() if name not in absent}
        return lazyctl.record(
            self._make(options), steps=self.log_steps, seed=seed + LOG_SEED_OFFSET
        )

    def _model(self, env: Any, seed: int) -> Any:
        about = describe(env)
        if self.model:
            return _saved_model(self.model, about)
        if names_file(self.plant) and not self.identify:
            return load_plant_model(Path(self.plant))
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
        return CONTROLLERS[law](model, **settings, learn=self.learn)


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
