"""The outcome of a closed-loop run, and its scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lazyctl.experiments.plants import Description

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

TRAVEL_WEIGHT = 0.05


class Scores(NamedTuple):
    """Means over a run and its channels, as shares of `y_scale` or of the input span."""

    cost: float  # error + 0.05 travel
    error: float  # absolute tracking error
    settled: float  # the same over the last quarter of each set-point
    travel: float  # absolute input move per step


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """A closed-loop run. Signals are (steps, channels), and `u`, `y` and `d` make a valid log."""

    label: str
    plant: Description
    setpoint: np.ndarray  # the target for y[t+1]
    y: np.ndarray  # measured at t
    d: np.ndarray  # measured at t; it has no columns if no disturbance is measured
    command: np.ndarray  # what the controller asked for at t
    u: np.ndarray  # what the plant accepted
    response: np.ndarray  # the output at t+1, free of noise where the plant tells it
    step_times: np.ndarray  # (steps,) seconds spent in the controller
    flags: list[Any]  # the controller's status flags at each step; None if it has no status
    y_scale: np.ndarray
    u_scale: np.ndarray

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={value:.3g}" for name, value in self.scores._asdict().items())
        return f"Run({self.label!r}, steps={len(self.u)}, {scores})"

    @property
    def time(self) -> np.ndarray:
        return np.arange(len(self.u)) * self.plant.dt

    @property
    def errors(self) -> np.ndarray:
        """Absolute tracking errors as shares of `y_scale`, (steps, outputs)."""
        return np.abs(self.response - self.setpoint) / self.y_scale

    @property
    def scores(self) -> Scores:
        errors, moves = self.errors, np.abs(np.diff(self.u, axis=0)) / self.u_scale
        error, travel = float(errors.mean()), float(moves.mean()) if len(moves) else 0.0
        changed = np.abs(np.diff(self.setpoint, axis=0)).sum(axis=1) > 0
        if self.plant.hold:  # loads step at this pace, also under a constant set-point
            changed[self.plant.hold - 1 :: self.plant.hold] = True
        periods = np.split(errors, np.flatnonzero(changed) + 1)
        settled = np.concatenate([period[-max(len(period) // 4, 1) :] for period in periods])
        return Scores(error + TRAVEL_WEIGHT * travel, error, float(settled.mean()), travel)

    def to_pandas(self) -> "pandas.DataFrame":
        """One row per step, indexed by time: signals by name, set-points, step time and status."""
        import pandas

        plant = self.plant
        setpoints = [f"{name}_setpoint" for name in plant.outputs]
        frame = pandas.DataFrame(
            np.hstack([self.y, self.setpoint, self.u, self.d, self.step_times[:, None]]),
            columns=[*plant.outputs, *setpoints, *plant.inputs, *plant.disturbances, "step_time"],
            index=pandas.Index(self.time, name="time"),
        )
        frame["status"] = [flags.name if flags else "" for flags in self.flags]
        return frame

    def plot(self, *others: "Run") -> "Figure":
        """Draw outputs, inputs and accumulated error, beside any other runs of the same plant."""
        from lazyctl.plots.closed_loop import plot_runs

        return plot_runs([self, *others])
