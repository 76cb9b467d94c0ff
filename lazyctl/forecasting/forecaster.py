"""Forecasts of a series from its own past."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_sample, names_of, plain, whole_number
from lazyctl.forecasting.backtest import MOST_STEPS, Backtest, run_backtest
from lazyctl.forecasting.ensemble import Method
from lazyctl.forecasting.outlook import Forecast, Labels, Outlook
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.local.rule import MOST_CAPACITY, Rule
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable
from lazyctl.tapes.record import read_series
from lazyctl.tapes.structure import LagSpec, Structure, expand_lags
from lazyctl.tapes.timeline import Clock

_LEAST_CAPACITY = 20_000
_MOST_QUADRATIC_LAGS = 8
_MOST_REGRESSORS = 1000


class Forecaster(Saveable):
    """Forecast a series of one or many channels, with nothing to tune.

    Parameters
    ----------
    lags : int, list, or nested list
        A number or a flat list counts the lags per channel; a nested list gives absolute lags.
        Let them span a season, if the series has one.
    strategy : {"auto", "iterated", "direct", "mimo", "combined"}
        "iterated" feeds one-step predictions back. "direct" predicts each step from the origin,
        with its own k, and "mimo" with one k for all. "combined" is the mean of those three.
        "auto" weighs iterated and direct models by how well they forecast the training data.
    criterion : int, optional
        Iterated models choose k by PRESS over this many steps; 1 is ordinary PRESS.
    k : int or (fewest, most), optional
        The numbers of neighbours to try. By default several ranges compete.
    capacity : int, optional
        The most samples to keep, by default the larger of 20,000 and twice those fitted.
        When it is exceeded, the oldest eighth goes.
    """

    _clock: Clock | None

    def __init__(
        self,
        *,
        lags: LagSpec = 12,
        strategy: str = "auto",
        criterion: int | None = None,
        k: int | Sequence[int] | None = None,
        capacity: int | None = None,
    ) -> None:
        self._lags, self._method = plain(lags), Method(strategy=strategy, criterion=criterion, k=k)
        depth = self._structure_for(None).depth
        if capacity is not None:
            capacity = whole_number(capacity, "capacity", 2 * depth + 8, MOST_CAPACITY)
        self._given_capacity = capacity
        self._clear(0)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The channels' names, if pandas gave any."""
        return self._names

    @property
    def n_samples(self) -> int:
        """The number of rows held."""
        return sum(map(len, self._tapes))

    def fit(self, series: ArrayLike, *, groups: Any = None) -> Self:
        """Replace the memory with a series of shape (samples,) or (samples, channels).

        Lags never cross a NaN, a skip in a pandas index, or an edge between `groups`.
        """
        tape, starts, clock = read_series(series, groups)
        structure = self._structure_for(tape.shape[1])
        if len(structure.sample_times(tape, starts)) < 2:
            raise ValueError(
                f"too little data: the series has shape {np.shape(series)}, time first, but lags "
                f"up to {structure.depth} need {structure.depth + 2} samples in a row, with no NaN "
                "or skipped time. Use fewer lags, or fill the gaps"
            )
        self._clear(len(tape))
        self._append(series, tape, starts, clock)
        return self

    def partial_fit(self, series: Any, *, groups: Any = None) -> Self:
        """Add samples that follow on from the last; call `reset` first if they don't."""
        tape, starts, clock = self._read(series, groups)
        if clock and self._clock and clock.kind == self._clock.kind:
            starts[0] = abs(self._clock.offset(series.index[0])) >= 0.5
        self._append(series, tape, starts, clock)
        return self

    def learn(self, value: ArrayLike) -> None:
        """Add the next sample: a number, or one per channel. NaN marks a gap."""
        row = as_sample(value, "value", channels=self._channels, names=self._names)
        self.partial_fit(row[None] if np.ndim(value) else row)

    def reset(self) -> None:
        """Start a new series: the next sample does not follow the last. The memory stays."""
        self._broken, self._clock = True, None

    def forecast(self, horizon: int, *, history: ArrayLike | None = None) -> Forecast:
        """The next `horizon` samples after the last one learned, or after `history`.

        `history` holds at least as many recent samples as the oldest lag, and is not learned.
        """
        if whole_number(horizon, "horizon", 1) > MOST_STEPS:
            raise ValueError(f"horizon is at most {MOST_STEPS:,}; got {horizon:,}")
        outlook = self._current_outlook()
        if history is None:
            (past, starts), clock, flat = self._joined(), self._clock, self._flat
            past = past[:0] if self._broken else past
        else:
            past, starts, clock = self._read(history)
            flat = np.ndim(history) == 1
        depth = self._structure_for(self._channels).depth
        recent = past[-depth:]
        if len(recent) < depth or np.isnan(recent).any() or starts[-depth:][1:].any():
            raise ValueError(
                f"a forecast starts from the last {depth} samples, with no NaN or skipped time "
                "among them: pass that many as history="
            )
        labels = Labels(self._names, flat, past, clock.next(horizon) if clock else None)
        return outlook.forecast(self._method, np.pad(recent, ((0, horizon), (0, 0))), depth, labels)

    def backtest(
        self,
        series: ArrayLike,
        horizon: int,
        *,
        start: int | None = None,
        stride: int | None = None,
        learn: bool = True,
        groups: Any = None,
    ) -> Backtest:
        """Forecast from many origins with these options. The memory is neither used nor changed.

        Strategies are weighed on the rows before `start`, by default half. Origins lie every
        `stride` rows from there; by default up to 100 are spread over the rest. With `learn`,
        a forecast draws on all the rows before its origin; without, on those before `start`.
        """
        tape, starts, _ = read_series(series, groups)
        structure = self._structure_for(tape.shape[1])
        return run_backtest(
            (self._method, _rule_for(structure), structure),
            tape,
            starts,
            horizon=horizon,
            start=start,
            stride=stride,
            learn=learn,
            flat=np.ndim(series) == 1,
        )

    def __repr__(self) -> str:
        strategy = self._method.strategy
        return f"<Forecaster lags={self._lags}, strategy={strategy!r}, {self.n_samples} samples>"

    def _read(self, series: Any, groups: Any = None) -> tuple[np.ndarray, np.ndarray, Clock | None]:
        return read_series(
            series, groups, channels=self._channels, names=self._names, known=self._clock
        )

    def _structure_for(self, channels: int | None) -> Structure:
        if not np.iterable(self._lags):
            whole_number(self._lags, "lags", 1)
        structure = Structure(expand_lags(self._lags, None, channels, "y"), (), ())
        if len(structure.lags) > _MOST_REGRESSORS:
            raise ValueError(
                f"lags={self._lags} on {len(structure.y)} channel(s) gives more than "
                f"{_MOST_REGRESSORS} regressors: use fewer, and check that time is the first axis"
            )
        return structure

    def _clear(self, fitted: int) -> None:
        self._capacity = self._given_capacity or max(_LEAST_CAPACITY, 2 * fitted)
        self._tapes: list[np.ndarray] = []  # joined on demand, so that learning costs little
        self._starts: list[np.ndarray] = []
        self._channels: int | None = None
        self._names: tuple[str, ...] | None = None
        self._clock = None
        self._outlook: Outlook | None = None
        self._flat, self._broken, self._stale, self._dropped = True, False, True, 0

    def _append(self, series: Any, tape: np.ndarray, starts: np.ndarray, clock: Any) -> None:
        if self._channels is None:
            self._structure_for(tape.shape[1])
            self._channels, self._names = tape.shape[1], names_of(series)
            self._flat = np.ndim(series) == 1
        if not len(tape):
            return
        starts[0] |= self._broken
        self._clock = clock or (self._clock and self._clock.advanced(len(tape)))
        self._tapes.append(tape)
        self._starts.append(starts)
        self._broken, self._stale = False, True
        if len(self._tapes) > 64 or self.n_samples > self._capacity:
            self._joined()

    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The tape, within the capacity, and its marks of where a stretch begins."""
        block = self._capacity // 8
        drop = -(-max(self.n_samples - self._capacity, 0) // block) * block
        if drop or len(self._tapes) > 1:
            self._tapes = [np.concatenate(self._tapes)[drop:]]
            self._starts = [np.concatenate(self._starts)[drop:]]
            self._dropped += drop
        return self._tapes[0], self._starts[0]

    def _current_outlook(self) -> Outlook:
        if self._stale and self._tapes:
            structure = self._structure_for(self._channels)
            data = Trajectories.from_tape(structure, *self._joined())
            rule, before = _rule_for(structure), self._outlook
            self._outlook = Outlook(rule, data, self._dropped, before) if len(data) > 1 else None
            self._stale = False
        if self._outlook is None:
            raise ValueError("this Forecaster holds too few samples: call fit or learn first")
        return self._outlook

    def _state(self) -> State:
        options = dataclasses.asdict(self._method)
        options |= {"lags": plain(self._lags), "capacity": self._given_capacity}
        state: State = {"options": options}
        if self._tapes:
            tape, starts = self._joined()
            state |= {"tape": tape.copy(), "starts": starts.copy(), "capacity": self._capacity}
            state |= {"names": self._names, "flat": self._flat, "broken": self._broken}
            state["clock"] = self._clock and dataclasses.asdict(self._clock)
        return state

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        model = cls(**state["options"])
        if "tape" in state:
            tape, starts = read_series(state["tape"])[0], state["starts"]
            if starts.shape != (len(tape),):
                raise ValueError("the samples do not match their marks")
            model._capacity = whole_number(state["capacity"], "capacity", 8)
            model._append(tape, tape, starts.astype(bool), None)
            model._names = state["names"] and tuple(state["names"])
            model._flat, model._broken = state["flat"], state["broken"]
            model._clock = state["clock"] and Clock(**state["clock"])
        return model


def _rule_for(structure: Structure) -> Rule:
    return Rule(degree=(1, 2) if len(structure.lags) <= _MOST_QUADRATIC_LAGS else 1)
