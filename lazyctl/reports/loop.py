"""The plot of closed-loop runs."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lazyctl.experiments.results import Run

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")  # told apart by the colour-blind
TIME_UNITS = (("h", 3600), ("min", 60))


def plot_runs(runs: Sequence[Run]) -> Figure:
    """One panel per output, input and measured disturbance, and one for the accumulated error."""
    first, plant = runs[0], runs[0].plant
    if any((run.plant.inputs, run.plant.outputs) != (plant.inputs, plant.outputs) for run in runs):
        raise ValueError("runs must be of the same plant to share a plot")
    names = [*plant.outputs, *plant.inputs, *plant.disturbances]
    heights = [2.0] * len(plant.outputs) + [1.0] * (len(names) - len(plant.outputs) + 1)
    figure, axes = plt.subplots(
        len(heights),
        sharex=True,
        height_ratios=heights,
        figsize=(12, 1 + 1.6 * sum(heights)),
        layout="constrained",
    )
    unit, length = _time_unit(first)
    for axis, setpoint in zip(axes, first.setpoint.T, strict=False):
        axis.step(first.time / length, setpoint, "k--", where="post", lw=0.9, label="set-point")
    for axis, d in zip(axes[-1 - len(plant.disturbances) :], first.d.T, strict=False):
        axis.step(first.time / length, d, color="0.3", where="post", lw=1)
    for order, run in enumerate(runs):
        _draw(axes, run, length, color=COLOURS[order % len(COLOURS)], zorder=3 - order / len(runs))

    for axis, name in zip(axes, [*names, "accumulated error"], strict=True):
        label, signal_unit = name.replace("_", " "), plant.units.get(name)
        axis.set_ylabel(f"{label} ({signal_unit})" if signal_unit else label)
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.25)
        axis.margins(x=0)
    axes[-1].set_xlabel(f"time ({unit})" if unit else "time")
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    figure.align_ylabels()
    return figure


def _draw(axes: Sequence[Axes], run: Run, length: float, *, color: str, zorder: float) -> None:
    time, after = run.time / length, (run.time + run.plant.dt) / length
    label = f"{run.label} (cost {run.scores.cost:.3g})"
    for axis, y in zip(axes, run.response.T, strict=False):
        axis.plot(after, y, color=color, zorder=zorder, lw=1.4, label=label)
    for axis, u in zip(axes[len(run.plant.outputs) :], run.u.T, strict=False):
        axis.step(time, u, where="post", color=color, zorder=zorder, lw=1)
    axes[-1].plot(after, np.cumsum(run.errors.mean(axis=1)), color=color, zorder=zorder, lw=1.6)


def _time_unit(run: Run) -> tuple[str, float]:
    """A unit that suits the run, and its length. Only a plant that states units counts seconds."""
    if not run.plant.units:
        return "", 1
    return next((unit for unit in TIME_UNITS if run.time[-1] > 10 * unit[1]), ("s", 1))
