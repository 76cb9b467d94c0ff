"""The fan chart of a forecast."""

from collections.abc import Sequence
from typing import Any, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from lazyctl.arguments import as_record
from lazyctl.plots.style import COLOURS, lighten


class Drawable(Protocol):
    """What the chart reads of a forecast."""

    @property
    def values(self) -> np.ndarray: ...
    @property
    def index(self) -> Any: ...
    @property
    def left_data_at(self) -> int | None: ...
    @property
    def diverged_at(self) -> int | None: ...
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]: ...


def plot_fan(
    forecast: Drawable, past: np.ndarray, names: Sequence[str], actual: Any, levels: Sequence[float]
) -> Figure:
    """One panel per channel. `past` is (rows, channels), and ends just before the forecast."""
    steps, shape = len(forecast.values), (len(forecast.values), len(names))
    past = past[-max(2 * steps, 50) :]
    before, after, label = _times(forecast.index, len(past), steps)
    bands = {level: forecast.interval(level) for level in sorted(levels, reverse=True)}
    if actual is not None:
        actual = as_record(actual, "actual", channels=len(names), names=names)[:steps]
    marks = {
        "leaves the data": (forecast.left_data_at, ":"),
        "diverges": (forecast.diverged_at, "--"),
    }
    figure, axes = plt.subplots(
        len(names),
        sharex=True,
        squeeze=False,
        figsize=(11, 1 + 2.8 * len(names)),
        layout="constrained",
    )
    for channel, (axis, name) in enumerate(zip(axes[:, 0], names, strict=True)):
        axis.plot(before, past[:, channel], color="0.25", lw=1.1, label="past")
        axis.plot(
            after, forecast.values.reshape(shape)[:, channel], color=COLOURS[0], label="forecast"
        )
        for depth, (level, band) in enumerate(bands.items()):
            lower, upper = (edge.reshape(shape)[:, channel] for edge in band)
            shade = {"color": COLOURS[0], "alpha": 0.3 * (depth + 1) / len(bands), "lw": 0}
            axis.fill_between(after, lower, upper, label=f"{100 * level:g}%", **shade)
        if actual is not None:
            axis.plot(
                after[: len(actual)], actual[:, channel], color=COLOURS[1], lw=1, label="actual"
            )
        for event, (step, style) in marks.items():
            if step is not None:
                axis.axvline(after[step], color="k", ls=style, lw=1, label=event)
        axis.set_ylabel(name, parse_math=False)
        lighten(axis)
        axis.margins(x=0)
    axes[-1, 0].set_xlabel(label, parse_math=False)
    axes[0, 0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=8, frameon=False)
    return figure


def _times(index: Any, rows: int, steps: int) -> tuple[Any, Any, str]:
    """Positions of the past and of the forecast on the time axis, and its label."""
    if index is not None and steps > 1:
        label = str(index.name or "time")
        if index.inferred_type == "period":
            index = index.to_timestamp()
        elif index.dtype.kind == "m":
            index, label = index.total_seconds(), f"{label} (s)"
        if index.dtype.kind in "Miuf":
            period = (index[-1] - index[0]) / (steps - 1)
            return [index[0] - period * back for back in range(rows, 0, -1)], index, label
    return np.arange(-rows, 0), np.arange(steps), "step"
