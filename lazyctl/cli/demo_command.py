"""`lazyctl demo`: the whole method on one plant."""

from pathlib import Path
from typing import Annotated

import typer

import lazyctl
from lazyctl.cli.terminal import (
    check_plot_path,
    note,
    print_scores,
    save_plot,
)
from lazyctl.kernels.compiler.notice import announcing_compilation

SETPOINTS = 8  # few enough that the plot shows each response
CLOSE_UP = 20  # steps


def demo(
    plot: Annotated[Path, typer.Option(help="Where to save the plot.")] = Path("lazyctl-demo.png"),
    seed: Annotated[int, typer.Option(min=0, help="Draws the test, set-points and noise.")] = 0,
) -> None:
    """Learn a pH neutralisation tank from a step test, and control it beside a tuned PID."""
    check_plot_path(plot)
    note("Exciting the pH plant with random steps of its base flow.")
    with announcing_compilation("the plant"):
        plant = lazyctl.make_plant("ph")
        u, y, _ = lazyctl.record(plant, seed=seed)

    note(f"Learning it from those {len(u):,} samples, with no equations.")
    with announcing_compilation("the controller"):
        model = lazyctl.NARX(y_lags=3, u_lags=3, dt=plant.metadata["dt"]).fit(u, y)
        controller = lazyctl.OptimalController(
            model, u_min=8, u_max=24, y_scale=plant.metadata["y_scale"], horizon=15
        )
        controller.warm_up()

    note(f"Controlling it through {SETPOINTS} set-points.")
    steps = SETPOINTS * plant.metadata["hold"]
    lazy = lazyctl.run_loop(plant, controller, steps=steps, seed=seed + 1, label="lazyctl")

    note("Tuning a PID on the true plant, with hindsight, for the same run.")
    pid = lazyctl.tune_pid(plant, steps=steps, seeds=[seed + 1])
    tuned = lazyctl.run_loop(plant, pid, steps=steps, seed=seed + 1, label="tuned PID")

    print_scores([[lazy], [tuned]])
    verdict = f"lazyctl's cost is {lazy.scores.cost / tuned.scores.cost:.0%} of the tuned PID's"
    typer.echo(f"{verdict}.\nCost is the mean tracking error plus 0.05 of the valve's travel.")

    from lazyctl.plots.closed_loop import plot_comparison

    title = f"pH neutralisation: {verdict}"
    save_plot(lambda: plot_comparison([lazy, tuned], CLOSE_UP), plot, title)
