"""The plot of closed-loop runs."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from lazyctl.plots.style import COLOURS, lighten

Run = Any  # what `run_loop` returns; its module draws with this one

TIME_UNITS = (("h", 3600), ("min", 60))
SMALLEST_CHANGE = 0.05  # of `y_scale`; noise would swamp the response to a smaller one


def plot_runs(runs: Sequence[Run]) -> Figure:
    """One panel per output, input and measured disturbance, and one for the accumulated error."""
    figure = plt.figure(figsize=(12, 1 + 1.6 * sum(_heights(runs[0]))), layout="constrained")
    _draw_timelines(figure, runs)
    return figure


def plot_comparison(runs: Sequence[Run], steps: int) -> Figure:
    """`plot_runs`, and beside it each run's first `steps` after every change of set-point."""
    figure = plt.figure(figsize=(15, 7.5), layout="constrained")
    columns = figure.add_gridspec(1, 2, width_ratios=(5, 2))
    left, right = map(figure.add_subfigure, (columns[0], columns[1]))
    _draw_timelines(left, runs)
    axes = right.subplots(len(runs), sharex=True, sharey=True, squeeze=False)[:, 0]
    unit, length = _time_unit(runs[0])
    time = np.arange(steps + 1) * runs[0].plant.dt / length
    for axis, run, colour in zip(axes, runs, cycle(COLOURS)):
        responses = 100 * _step_responses(run, steps)
        axis.axhline(100, color="k", ls="--", lw=0.9)
        axis.plot(time, responses.T, color=colour, lw=1.4)
        overshoot = np.maximum(responses.max(axis=1) - 100, 0).mean()
        axis.set_title(f"{run.label}: mean overshoot {overshoot:.0f}%", color=colour, loc="left")
        _tidy(axis, "share of each set-point change (%)")
    axes[-1].set_xlabel("time since the change" + (f" ({unit})" if unit else ""))
    return figure


def _step_responses(run: Run, steps: int) -> np.ndarray:
    """(changes, steps + 1): the first output, from 0 at the old set-point to 1 at the new."""
    setpoint, y = run.setpoint[:, 0], run.response[:, 0]
    changes = np.diff(setpoint)
    before = np.flatnonzero(np.abs(changes[: len(y) - steps]) > SMALLEST_CHANGE * run.y_scale[0])
    rows = before[:, None] + np.arange(steps + 1)
    return (y[rows] - setpoint[before, None]) / changes[before, None]


def _heights(run: Run) -> list[float]:
    plant = run.plant
    return [2.0] * len(plant.outputs) + [1.0] * (len(plant.inputs) + len(plant.disturbances) + 1)


def _tidy(axis: Axes, label: str) -> None:
    axis.set_ylabel(label)
    lighten(axis)
    axis.margins(x=0)


def _draw_timelines(figure: FigureBase, runs: Sequence[Run]) -> None:
    first, plant = runs[0], runs[0].plant
    if any((run.plant.inputs, run.plant.outputs) != (plant.inputs, plant.outputs) for run in runs):
        raise ValueError("runs must be of the same plant to share a plot")
    names = [*plant.outputs, *plant.inputs, *plant.disturbances]
    axes = list(figure.subplots(len(names) + 1, sharex=True, height_ratios=_heights(first)))
    unit, length = _time_unit(first)
    for axis, setpoint in zip(axes, first.setpoint.T, strict=False):
        axis.step(first.time / length, setpoint, "k--", where="post", lw=0.9, label="set-point")
    for axis, d in zip(axes[-1 - len(plant.disturbances) :], first.d.T, strict=False):
        axis.step(first.time / length, d, color="0.3", where="post", lw=1)
    for order, run in enumerate(runs):
        _draw(axes, run, length, color=COLOURS[order % len(COLOURS)], zorder=3 - order / len(runs))

    for axis, name in zip(axes, [*names, "accumulated error"], strict=True):
        label, signal_unit = name.replace("_", " "), plant.units.get(name)
        _tidy(axis, f"{label} ({signal_unit})" if signal_unit else label)
    axes[-1].set_xlabel(f"time ({unit})" if unit else "time")
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    figure.align_ylabels(axes)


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
