"""The figures of an identification report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lazyctl.identification.behaviour import Step
from lazyctl.identification.diagnosis import Diagnosis
from lazyctl.identification.residuals import Correlation
from lazyctl.plots.style import COLOURS, lighten

_LAZY: dict[str, Any] = {"color": COLOURS[0], "label": "lazy model"}
_ARX: dict[str, Any] = {"color": COLOURS[1], "label": "linear ARX"}


def plot_free_runs(diagnosis: Diagnosis, output: int, name: str) -> Figure:
    lazy, arx = diagnosis._lazy, diagnosis._arx
    figure, (top, bottom) = _panels(2, across=1)
    starts = np.flatnonzero(lazy.ahead == 1)

    def draw(axis: Axes, values: np.ndarray, **style: Any) -> None:
        steps = np.insert(np.arange(len(values), dtype=float), starts, np.nan)
        axis.plot(steps, np.insert(values[:, output], starts, np.nan), **style)

    draw(top, lazy.simulated + lazy.errors, color="0.7", lw=2.4, label="measured")
    for trial, style in ((lazy, _LAZY), (arx, _ARX)):
        for axis, values in ((top, trial.simulated), (bottom, trial.errors)):
            draw(axis, values, lw=0.9, zorder=3 + (trial is lazy), **style)
    bottom.set_ylim(*np.clip(bottom.get_ylim(), *np.array([-5, 5]) * lazy.spread[output]))
    edges = np.nanquantile(lazy.simulated[:, output] + lazy.errors[:, output], [0, 1])
    top.set_ylim(*np.clip(top.get_ylim(), *edges + np.array([-2, 2]) * lazy.spread[output]))
    for axis, label in ((top, name), (bottom, "error")):
        axis.plot(starts, 0 * starts, "k|", transform=axis.get_xaxis_transform(), ms=10)
        axis.set(ylabel=label, xlim=(0, len(lazy.times)))
    bottom.set_xlabel("held-out steps, run after run")
    top.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return figure


def plot_horizons(errors: np.ndarray, spread: np.ndarray, names: Sequence[str]) -> Figure:
    """`errors` is (lazy and ARX, steps, outputs). This figure has a panel for each output."""
    figure, axes = _panels(len(names))
    steps = np.arange(1, errors.shape[1] + 1)
    for output, (axis, name) in enumerate(zip(axes, names, strict=True)):
        for curve, style in zip(errors[..., output], (_LAZY, _ARX), strict=True):
            axis.plot(steps, curve, ".-", ms=3, **style)
        top = min(axis.get_ylim()[1], 3 * spread[output])
        axis.set(xlabel="steps ahead", ylabel=f"RMSE of {name}", ylim=(0, abs(top)))
    axes[0].legend(frameon=False)
    return figure


def plot_correlations(tests: Sequence[tuple[str, Correlation]], name: str) -> Figure:
    figure, axes = _panels(len(tests))
    for axis, (against, test) in zip(axes, tests, strict=True):
        colours = [COLOURS[int(abs(value) > test.bound)] for value in test.values]
        axis.axhspan(-test.bound, test.bound, color="0.9")
        axis.bar(test.lags, test.values, color=colours)
        verdict = "passes" if test.passed else "fails"
        axis.set_title(f"against {against}: {verdict}", fontsize="medium")
        axis.set(xlabel="lag", ylabel=f"error in {name}")
        axis.locator_params(axis="x", integer=True)
    return figure


def plot_steps(steps: Sequence[tuple[str, list[Step]]], output: int, name: str) -> Figure:
    """For each driver, its step responses, then their last values against the driver's level."""
    figure, axes = _panels(2 * len(steps), across=2)
    for (driver, tests), left, right in zip(steps, axes[::2], axes[1::2], strict=True):
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(tests)))
        for test, colour in zip(tests, colours, strict=True):
            left.plot(test.response[:, output], "--" if test.outside else "-", color=colour, lw=1.2)
        levels = [(test.low + test.high) / 2 for test in tests]
        gains = [test.response[-1, output] for test in tests]
        right.plot(levels, gains, color="0.7")
        faces = np.where([[test.outside] for test in tests], 1.0, colours)
        right.scatter(levels, gains, facecolors=faces, edgecolors=list(colours), zorder=3)
        left.set(xlabel=f"steps since {driver} moved", ylabel=f"change in {name}")
        right.set(xlabel=f"level of {driver}", ylabel="gain", xlim=(tests[0].low, tests[-1].high))
        left.locator_params(axis="x", integer=True)
        for axis in (left, right):
            axis.axhline(0, color="0.3", lw=0.6)
    return figure


def plot_coverage(
    drivers: Sequence[tuple[str, np.ndarray]], values: np.ndarray, name: str
) -> Figure:
    figure, axes = _panels(len(drivers))
    for axis, (driver, levels) in zip(axes, drivers, strict=True):
        axis.hexbin(levels, values, gridsize=24, mincnt=1, bins="log", cmap="viridis_r", lw=0)
        axis.set(xlabel=driver, ylabel=name)
    return figure


def _panels(count: int, across: int = 3) -> tuple[Figure, list[Axes]]:
    across = min(across, max(count, 2))
    down = -(-count // across)
    figure = Figure(figsize=(10, 0.2 + 2.4 * down), layout="constrained")
    grid = figure.add_gridspec(down, across)
    axes = [figure.add_subplot(grid[i]) for i in range(count)]
    for axis in axes:
        lighten(axis)
        axis.set_axisbelow(True)
    return figure, axes
