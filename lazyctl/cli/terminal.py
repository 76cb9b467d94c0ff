"""What the commands that close a loop show while they work, and afterwards."""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lazyctl.experiments.results import Run
from lazyctl.storage.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def note(text: str) -> None:
    """Tell of progress on stderr, which leaves stdout to the results."""
    typer.echo(text, err=True)


def escape_what_cannot_be_shown() -> None:
    """A name such as ΔP must not end a command whose output goes to a file in a code page."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def summary(runs: Sequence[Run]) -> dict[str, float]:
    """Mean scores over runs, the cost's standard deviation, and step times in seconds."""
    scores = np.array([run.scores for run in runs])
    times = np.concatenate([run.step_times for run in runs])
    return dict(zip(runs[0].scores._fields, scores.mean(axis=0).tolist(), strict=True)) | {
        "cost_std": float(scores[:, 0].std(ddof=1)) if len(runs) > 1 else 0.0,
        "step_time_mean": float(times.mean()),
        "step_time_p99": float(np.percentile(times, 99)),
    }


def print_scores(groups: Sequence[Sequence[Run]]) -> None:
    """One row for each controller's runs."""
    table = Table("controller", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("cost", "error", "settled", "travel", "mean\nstep", "p99\nstep"):
        table.add_column(heading, justify="right")
    for runs in groups:
        row = summary(runs)
        spread = f" ± {row['cost_std']:.4f}" if len(runs) > 1 else ""
        table.add_row(
            Text(runs[0].label),
            f"{row['cost']:.4f}{spread}",
            *(f"{row[key]:.2%}" for key in ("error", "settled", "travel")),
            *(f"{row[key] * 1e6:,.0f} µs" for key in ("step_time_mean", "step_time_p99")),
        )
    Console().print(table)


def check_writable(path: Path) -> None:
    """Refuse an output before the work that it would lose."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: create the folder {path.parent} first")


def check_plot_path(path: Path) -> None:
    check_writable(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"the plot's name must end in .png, .svg or .pdf; got {path}")


def save_plot(draw: Callable[[], "Figure"], path: Path, title: str) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # a command opens no window
    figure = draw()
    figure.suptitle(title, fontweight="bold")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120)
    plt.close(figure)
    note(f"Saved the plot as {path}")
