"""`lazyctl simulate`: any controller on a registered plant or a saved model, over many seeds."""

import json
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from lazyctl.cli.study import Law, Study
from lazyctl.cli.terminal import (
    check_plot_path,
    check_writable,
    note,
    print_scores,
    save_plot,
    summary,
)
from lazyctl.experiments.plants import names_file
from lazyctl.experiments.results import Run
from lazyctl.experiments.runner import LOG_STEPS, PlantStopped
from lazyctl.kernels.compiler.notice import announcing_compilation
from lazyctl.storage.atomic import replacing


def _plant_option(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Plant", show_default=False)


def simulate(
    plant: Annotated[
        str, typer.Argument(help="A name such as ph or heater, a gymnasium id, or a saved model.")
    ],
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
    gain_error: Annotated[
        float | None, _plant_option("For a saved model: its gains off by this share, as 0.3.")
    ] = None,
    delay_error: Annotated[float | None, _plant_option("Likewise for its dead times.")] = None,
    plot: Annotated[Path | None, Option(help="Save a plot of the first seed.")] = None,
    csv: Annotated[Path | None, Option(help="Save every step of every run.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Run controllers on a simulated plant over many seeds, and print their scores."""
    _check_files(model, plot, csv)
    if names_file(plant):
        _check_files(Path(plant), plot, csv)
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
        "gain_error": gain_error,
        "delay_error": delay_error,
    }
    options = {name: value for name, value in options.items() if value is not None}
    _check_options(plant, options)
    study = Study(
        plant=plant,
        options=options,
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


def _check_options(plant: str, options: dict[str, Any]) -> None:
    errors, saved = {"gain_error", "delay_error"}, names_file(plant)
    refused = options.keys() - errors - {"noise", "regulate"} if saved else options.keys() & errors
    if refused:
        raise ValueError(
            f"--{min(refused).replace('_', '-')} is for "
            + (
                "built-in plants; a saved model takes --gain-error, --delay-error, --noise and "
                "--regulate"
                if saved
                else f"a saved model as the plant, and {plant} is none"
            )
        )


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
