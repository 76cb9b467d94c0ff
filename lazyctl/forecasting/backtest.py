"""Rolling-origin backtests: forecasts from many points of a record, each from its own past."""

import dataclasses
from typing import Any, Protocol

import numpy as np

from lazyctl.arguments import whole_number
from lazyctl.forecasting.ensemble import Ensemble, Method
from lazyctl.forecasting.strategies import Indexed
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.local.rule import Rule
from lazyctl.tapes.structure import Structure

MOST_STEPS = 100_000
_ORIGINS = 100  # at most, by default


class Validation(Protocol):
    def half_widths(self, steps: int, level: float) -> np.ndarray:
        """(steps, outputs), of intervals that held this share of held-out outcomes."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Arrays are (origins, steps) or (origins, steps, channels); scores drop the first axis."""

    origins: np.ndarray  # the row of the record that each forecast's step 0 predicts
    forecasts: np.ndarray
    actual: np.ndarray
    _last: np.ndarray  # the sample before each origin
    _validation: Validation

    @property
    def rmse(self) -> np.ndarray:
        return np.sqrt(np.nanmean((self.forecasts - self.actual) ** 2, axis=0))

    @property
    def persistence_rmse(self) -> np.ndarray:
        """The same for repeating the last sample: the score to beat."""
        return np.sqrt(np.nanmean((self._last - self.actual) ** 2, axis=0))

    def coverage(self, level: float = 0.9) -> np.ndarray:
        """The share of outcomes inside intervals calibrated on the rows before the first origin."""
        widths = self._validation.half_widths(self.actual.shape[1], level)
        errors = np.abs(self.forecasts - self.actual)
        return np.mean(errors <= widths.reshape(errors.shape[1:]), axis=0, where=~np.isnan(errors))

    def __repr__(self) -> str:
        return (
            f"<Backtest of {len(self.origins)} origins, {len(self.rmse)} steps: mean RMSE "
            f"{self.rmse.mean():.3g}, persistence {self.persistence_rmse.mean():.3g}>"
        )


def spread_out(origins: np.ndarray, most: int = _ORIGINS) -> np.ndarray:
    """Evenly, but not periodically, so as not to lock on to a season."""
    chosen = np.arange(most) * 0.6180339887498949 % 1 * len(origins)
    return origins[np.unique(chosen.astype(int))] if len(origins) > most else origins


def run_backtest(
    model: tuple[Method, Rule, Structure],
    tape: np.ndarray,
    starts: np.ndarray,
    *,
    horizon: int,
    start: Any,
    stride: Any,
    learn: bool,
    flat: bool,
) -> Backtest:
    """See `Forecaster.backtest`. `starts` marks the rows of the tape that begin a stretch."""
    (method, rule, structure), horizon = model, whole_number(horizon, "horizon", 1, MOST_STEPS)
    start = len(tape) // 2 if start is None else whole_number(start, "start", 0)
    data = Trajectories.from_tape(structure, tape, starts)
    times = structure.sample_times(tape, starts)
    known = int(np.searchsorted(times, start))
    origins = known + np.flatnonzero(data.reach[known:] >= horizon)
    if known < 2 or not len(origins):
        raise ValueError(
            f"a backtest needs {structure.depth + 2} unbroken rows before start={start} and "
            f"{horizon} after it; the record has {len(tape)}. Move start, or shorten the horizon"
        )
    if stride is None:
        origins = spread_out(origins)
    else:
        origins = origins[:: whole_number(stride, "stride", 1)]
    ensemble, (plans, actual) = Ensemble(method, rule, data[:known]), data.ahead(origins, horizon)
    method.check_horizon(ensemble.data, horizon)
    batches = zip(origins, plans[:, None], strict=True) if learn else [(known, plans)]
    forecasts = np.vstack([ensemble.run(Indexed(data[:n], rule), x).values for n, x in batches])
    last = tape[times[origins] - 1, None, : len(structure.y)]
    forecasts, actual, last = (a[..., 0] if flat else a for a in (forecasts, actual, last))
    return Backtest(times[origins], forecasts, actual, last, ensemble)
