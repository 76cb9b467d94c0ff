"""A forecast: an array of predictions that also knows its intervals and its troubles."""

import dataclasses
import warnings
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lazyctl.arguments import default_names
from lazyctl.forecasting.backtest import Validation
from lazyctl.forecasting.ensemble import Ensemble, Method, checkpoint
from lazyctl.forecasting.strategies import Indexed, fed_back
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.kernels.regression.query import NOVELTY
from lazyctl.local.learner import WELL_OUTSIDE
from lazyctl.local.rule import Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_PAST = 1000  # rows


@dataclasses.dataclass(frozen=True)
class Labels:
    """How to present a forecast."""

    names: Sequence[str] | None
    flat: bool  # one channel, with no axis for it
    past: np.ndarray  # (rows, outputs) up to the origin, for the chart
    index: Any = None  # pandas labels of the steps
    bounds: Any = (-np.inf, np.inf)  # where the outputs saturate


class Basis(Validation, Protocol):
    """What a forecast was made from."""

    @property
    def weights(self) -> dict[str, float]: ...

    def outside(self, plan: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Whether each step was predicted from well outside the data."""


@dataclasses.dataclass(frozen=True)
class _Strategies:
    ensemble: Ensemble
    indexed: Indexed

    @property
    def weights(self) -> dict[str, float]:
        return self.ensemble.weights

    def half_widths(self, steps: int, level: float) -> np.ndarray:
        return self.ensemble.half_widths(steps, level)

    def outside(self, plan: np.ndarray, values: np.ndarray) -> np.ndarray:
        x = [fed_back(self.indexed.data, plan[None], values[None], t) for t in range(len(plan))]
        return self.indexed.learner.answers(np.vstack(x))[:, 0, NOVELTY] > WELL_OUTSIDE


@dataclasses.dataclass(frozen=True)
class _Source:
    """Everything behind a forecast, as it stood then: later learning changes none of it."""

    basis: Basis
    plan: np.ndarray
    values: np.ndarray
    diverged: np.ndarray
    labels: Labels


class Forecast(np.ndarray):
    """Predictions of shape (steps,) or (steps, channels). Row 0 follows the last known sample.

    Slices and arithmetic give plain arrays. Steps are counted as rows are, from 0.
    """

    _source: _Source

    def __array_finalize__(self, parent: Any) -> None:
        self._source = getattr(parent, "_source", None)  # type: ignore[assignment]

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()] if scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (self.values, self._source)

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self)

    @property
    def index(self) -> Any:
        """The steps' pandas labels, if the data had any; otherwise None."""
        return self._source.labels.index

    @property
    def weights(self) -> dict[str, float]:
        """The share that validation gave each strategy."""
        return dict(self._source.basis.weights)

    @property
    def diverged_at(self) -> int | None:
        """The step from which the predictions are only held finite, or None."""
        return _first(self._source.diverged)

    @property
    def left_data_at(self) -> int | None:
        """The first step predicted from well outside the data, or None."""
        source = self._source
        return _first(source.basis.outside(source.plan, source.values))

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """(lower, upper), shaped as the forecast, that held this share of held-out outcomes."""
        source = self._source
        widths = source.basis.half_widths(len(source.values), level)
        lower, upper = (_shaped(source.values + w, source.labels) for w in (-widths, widths))
        return lower, upper

    def to_pandas(self, *, level: float | None = None) -> Any:
        """A series or frame on the time index. `level` adds the columns NAME_lower, NAME_upper."""
        import pandas

        values, labels = self._source.values, self._source.labels
        if labels.flat and level is None:
            name = labels.names[0] if labels.names else None
            return pandas.Series(values[:, 0], labels.index, name=name, copy=True)
        parts = {"": values}
        if level is not None:
            parts["_lower"], parts["_upper"] = self.interval(level)
        columns = {
            name + suffix: part.reshape(values.shape)[:, channel]
            for channel, name in enumerate(self._names())
            for suffix, part in parts.items()
        }
        return pandas.DataFrame(columns, labels.index)

    def plot(self, *, actual: Any = None, levels: Sequence[float] = (0.5, 0.8, 0.95)) -> "Figure":
        """A fan chart per channel, after the recent past and against any `actual` outcome."""
        from lazyctl.plots.fan import plot_fan

        return plot_fan(self, self._source.labels.past, self._names(), actual, levels)

    def _names(self) -> Sequence[str]:
        return self._source.labels.names or default_names("y", self._source.values.shape[1])


class Outlook:
    """Forecasts from one state of a model's data."""

    def __init__(
        self, rule: Rule, data: Trajectories, epoch: Hashable, before: "Outlook | None"
    ) -> None:
        """The validation of `before` carries over while the checkpoint and `epoch` stand."""
        self._indexed, self._key = Indexed(data, rule), (checkpoint(len(data)), epoch)
        self._ensembles: dict[Method, Ensemble] = {}
        if before and before._key == self._key:
            self._ensembles = before._ensembles

    def forecast(self, method: Method, tape: np.ndarray, start: int, labels: Labels) -> Forecast:
        """Predict the tape's outputs from row `start` on."""
        data, rule = self._indexed.data, self._indexed.rule
        method.check_horizon(data, len(tape) - start)
        if method not in self._ensembles:
            self._ensembles[method] = Ensemble(method, rule, data[: self._key[0]])
        ensemble, plan = self._ensembles[method], data.structure.cut(tape, np.r_[start : len(tape)])
        values, diverged = (part[0] for part in ensemble.run(self._indexed, plan[None]))
        return new_forecast(_Strategies(ensemble, self._indexed), plan, values, diverged, labels)


def new_forecast(
    basis: Basis, plan: np.ndarray, values: np.ndarray, diverged: np.ndarray, labels: Labels
) -> Forecast:
    values = values.clip(*labels.bounds)
    labels = dataclasses.replace(labels, past=labels.past[-_SHOWN_PAST:].copy())
    if diverged.any():
        warnings.warn(
            f"the forecast diverged at step {_first(diverged)}; from there it is only held "
            "finite. Shorten the horizon, or add data from that region",
            RuntimeWarning,
            stacklevel=4,
        )
    return _attach(_shaped(values, labels), _Source(basis, plan, values, diverged, labels))


def _attach(values: np.ndarray, source: _Source) -> Forecast:
    forecast = values.view(Forecast)
    forecast._source = source
    return forecast


def _shaped(values: np.ndarray, labels: Labels) -> np.ndarray:
    values = values.clip(*labels.bounds)
    return values[:, 0].copy() if labels.flat else values


def _first(marks: np.ndarray) -> int | None:
    return int(marks.argmax()) if marks.any() else None
