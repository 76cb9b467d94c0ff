"""Grids with a row for each output, and a column for each input or disturbance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, NullFormatter, StrMethodFormatter

from lazyctl.plots.style import COLOURS, lighten
from lazyctl.reports.time_units import TimeUnit

_BAND: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.2, "lw": 0}
_MOST_LAG = 360  # degrees drawn


def grid(rows: Sequence[str], columns: Sequence[str], across: int) -> tuple[Figure, np.ndarray]:
    """`across` is the number of columns that would fill the page."""
    height = 2.6 if len(rows) == 1 else 1.7
    figure = Figure(figsize=(10, 0.4 + height * len(rows)), layout="constrained")
    axes = figure.subplots(len(rows), max(across, 2), squeeze=False)
    for axis in axes[:, len(columns) :].flat:
        axis.remove()
    axes = axes[:, : len(columns)]
    for axis in axes.flat:
        lighten(axis)
    for axis, name in zip(axes[0], columns, strict=True):
        axis.set_title(f"from {name}", fontsize="medium", fontweight="bold")
    for axis, name in zip(axes[:, 0], rows, strict=True):
        axis.set_ylabel(name, fontweight="bold")
    return figure, axes


def leave_empty(axis: Axes, why: str) -> None:
    axis.set(xticks=[], yticks=[])
    axis.spines[:].set_visible(False)
    axis.text(0.5, 0.5, why, ha="center", va="center", color="0.45", transform=axis.transAxes)


def draw_step(
    axis: Axes, times: np.ndarray, band: np.ndarray | None, own: np.ndarray | None, unit: TimeUnit
) -> None:
    """`band` is (value, low and high, time), and `own` is (up and down, row)."""
    if band is not None:
        axis.fill_between(times * unit.per_row, *band[1:], **_BAND)
        axis.plot(times * unit.per_row, band[0], color=COLOURS[0])
    for values, style in zip(() if own is None else own, ("--", ":"), strict=False):
        shown = values[: int(times[-1]) + 2]
        axis.plot(np.arange(len(shown)) * unit.per_row, shown, style, color=COLOURS[2], lw=1.2)
    axis.axhline(0, color="0.3", lw=0.6)
    axis.set(xlabel=f"time ({unit.name})", xlim=(0, times[-1] * unit.per_row))


def draw_gains(
    axis: Axes, profile: np.ndarray, gain: float, doubt: float, driver: str, own: bool
) -> None:
    """`profile` is (level and gain, point): the model's `own`, or its transfer function's."""
    if np.isfinite(doubt):
        axis.axhspan(gain - 2 * doubt, gain + 2 * doubt, **_BAND)
    axis.plot(*profile, "o-", ms=3, color=COLOURS[2 if own else 0])
    axis.axhline(0, color="0.3", lw=0.6)
    axis.use_sticky_edges = False
    axis.set(xlabel=f"level of {driver}")


def draw_bode(
    axes: Sequence[Axes],
    frequencies: np.ndarray,
    band: Sequence[np.ndarray] | None,
    own: Sequence[np.ndarray] | None,
    unit: TimeUnit,
) -> None:
    """`axes`, `band` and `own` each hold the size, then the phase."""
    for part, axis in enumerate(axes):
        if band is not None:
            axis.fill_between(frequencies, *band[part][1:], **_BAND)
            axis.plot(frequencies, band[part][0], color=COLOURS[0])
        if own is not None:
            axis.plot(frequencies, own[part], "--", color=COLOURS[2], lw=1.2)
        axis.set(xscale="log", xlim=frequencies[[0, -1]])
    size, phase = axes
    size.set_yscale("log")
    low, high = size.get_ylim()
    size.set_ylim(np.clip(low, 1e-4 * high, 0.05 * high), 1.5 * high)
    low, high = phase.get_ylim()
    top = np.nan_to_num(np.ravel(phase.lines[0].get_ydata())[0])
    phase.set_ylim(np.clip(low, top - _MOST_LAG, top - 100), min(high, top + 100) + 10)
    phase.yaxis.set_major_locator(MultipleLocator(90))
    phase.set_xlabel(f"frequency (rad/{unit.single})")
    # The usual labels are formulas, and the report draws none.
    for line in (size.xaxis, size.yaxis, phase.xaxis):
        line.set_major_formatter(StrMethodFormatter("{x:g}"))
        line.set_minor_formatter(NullFormatter())
