"""A plant model with no equations."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_sample, default_names, plain, positive_number
from lazyctl.forecasting.backtest import Backtest
from lazyctl.forecasting.ensemble import Method
from lazyctl.forecasting.outlook import Forecast
from lazyctl.kernels.neighbours.memory import store_samples
from lazyctl.kernels.regression.query import STD, VALUE
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule
from lazyctl.models.equilibrium import Equilibrium, find_equilibrium, linear_model
from lazyctl.models.planned_inputs import backtest_plant, forecast_plant
from lazyctl.models.simulation import saturation_bounds, simulate, starting_tape
from lazyctl.models.swapping import input_for
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable, restore_array
from lazyctl.tapes.record import Record, read_record
from lazyctl.tapes.structure import LagSpec, Structure, expand_lags

if TYPE_CHECKING:
    from control import StateSpace


class NARX(Saveable):
    """y[t] = f(y[t-1] … y[t-y_lags], u[t-delay] … u[t-delay-u_lags+1], d likewise), learned lazily.

    Time is the first axis: row t holds y[t], measured at t, and u[t], applied just after.

    Parameters
    ----------
    y_lags, u_lags, d_lags : int, list, or nested list
        A number or a flat list counts the lags per channel; a nested list gives absolute lags.
        `d` holds measured disturbances, with as many lags as `u` by default.
    delay, d_delay : int or one per channel
        The newest lag: 1, the default, is an ordinary sampled plant, and 0 is feedthrough.
    dt : float, optional
        The sample time. A pandas index of times supplies it, in seconds.
    y_names, u_names, d_names : list of str, optional
        Channel names. pandas objects supply them, and frames are then matched by name.
    saturation : (low, high), or one pair per output, optional
        Limits that an output cannot pass, as when a tank overflows; None is no limit. `predict`,
        `simulate` and `forecast` keep within them.
    **local
        The options of `LazyRegressor`. Here the defaults are `kernel="smooth"`, `relevance=True`,
        `ridge=(1e-6, 1e-2)` and `degree=(1, 2)`, or 1 with more than 14 regressors.
    """

    diagnosis: Any = None  # set by `identify`, until the next `fit`; never saved or copied
    dt: float | None
    _inverse: Learner | None

    def __init__(
        self,
        *,
        y_lags: LagSpec = 3,
        u_lags: LagSpec = 3,
        delay: int | Sequence[int] | None = None,
        d_lags: LagSpec | None = None,
        d_delay: int | Sequence[int] | None = None,
        dt: float | None = None,
        y_names: Sequence[str] | None = None,
        u_names: Sequence[str] | None = None,
        d_names: Sequence[str] | None = None,
        saturation: Any = None,
        **local: Any,
    ) -> None:
        if d_lags is None:
            d_lags = max([1, *map(len, expand_lags(u_lags, delay, None, "u"))])
        self._specs = {"y": (y_lags, None), "u": (u_lags, delay), "d": (d_lags, d_delay)}
        for signal, spec in self._specs.items():
            expand_lags(*spec, None, signal)
            self._specs[signal] = (plain(spec[0]), plain(spec[1]))
        if dt is not None:
            positive_number(dt, "dt", "number, the sample time")
        if unknown := set(local) - set(Rule().options()):
            raise TypeError(f"NARX has no option {sorted(unknown)}; see help(lazyctl.NARX)")
        names = {"y": y_names, "u": u_names, "d": d_names}
        self._given_names = {s: [n] if isinstance(n, str) else plain(n) for s, n in names.items()}
        self._names: dict[str, Any] = dict(self._given_names)
        self._given_dt = dt
        self.dt = dt
        saturation_bounds(saturation, None)
        self._saturation = plain(saturation)
        self._rule = Rule(**local)
        self._channels: dict[str, int] = {}  # empty until the first sample fixes them
        self._flat = True  # the log's y was one-dimensional

    @property
    def y_names(self) -> tuple[str, ...]:
        return self._names_of("y")

    @property
    def u_names(self) -> tuple[str, ...]:
        return self._names_of("u")

    @property
    def d_names(self) -> tuple[str, ...]:
        return self._names_of("d")

    @property
    def lags(self) -> dict[str, tuple[tuple[int, ...], ...]]:
        """The absolute lags of each channel of "y", "u" and "d"."""
        if self._channels:
            return dataclasses.asdict(self._structure)
        return {s: expand_lags(*self._specs[s], None, s) for s in "yu"} | {"d": ()}

    @property
    def delay(self) -> int:
        """The newest lag at which any input reaches the outputs."""
        return min((lags[0] for lags in self.lags["u"] if lags), default=1)

    @property
    def n_samples(self) -> int:
        """The number of samples in the memory."""
        return self._learner.memory.count if self._channels else 0

    def fit(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Replace the memory with a log: arrays of shape (samples,) or (samples, channels).

        `groups` labels the rows of separate experiments. Lags never cross a group's edge, a row
        with NaN, or a skip in a pandas index.
        """
        record = read_record(u, y, d, groups, names=self._given_names)
        record.refuse_transposed()
        structure = self._structure_for(record.channels)
        x, targets = structure.samples(record.tape, record.starts)
        if len(x) < 2:
            raise ValueError(
                f"too little data: u and y have {len(record.tape)} rows, but lags up to "
                f"{structure.depth} need {structure.depth + 2} in a row with no gap. "
                "Log more, or use fewer lags"
            )
        self._adopt(structure, Learner.fit(self._rule, x, targets))
        self._names, self._flat = record.names, np.ndim(y) == 1
        self.dt = self._given_dt or record.dt
        self._remember(record.tape, record.starts)
        return self

    def partial_fit(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Add rows that follow on from the last ones learned; call `reset` first if they don't."""
        record = self._read(u, y, d, groups)
        if not self._channels:
            self._open_for(record)
            self._flat = np.ndim(y) == 1
        tape, starts = self._continued(record)
        store_samples(self._learner.memory, *self._structure.samples(tape, starts))
        self._remember(tape, starts)
        return self

    def learn(self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None) -> None:
        """Add the next row: y[t], and the u[t] applied just after. NaN marks a gap."""
        inputs, outputs = self._sample(u, "u")[None], self._sample(y, "y")[None]
        disturbances = None if d is None else self._sample(d, "d")[None]
        self.partial_fit(inputs, outputs if np.ndim(y) else outputs[0], disturbances)

    def reset(self) -> None:
        """Start a new experiment: the next row does not follow the last. The memory stays."""
        if self._channels:
            self._recent[:] = np.nan

    def predict(
        self,
        u: ArrayLike,
        y: ArrayLike,
        d: ArrayLike | None = None,
        *,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """One step ahead: row t predicts y[t] from the measured rows before it.

        The result is shaped as `y`, with NaN where those rows are missing.
        """
        learner, record = self._fitted(), self._read(u, y, d, groups)
        times = self._structure.complete_times(record.tape, record.starts)
        answers = learner.answers(self._structure.cut(record.tape, times))
        results = np.full((2, len(record.tape), self._channels["y"]), np.nan)
        results[0, times], results[1, times] = answers[..., VALUE], answers[..., STD]
        results[0] = results[0].clip(*self._bounds)
        values, std = results[..., 0] if np.ndim(y) == 1 else results
        return (values, std) if return_std else values

    def simulate(
        self,
        u: ArrayLike,
        y: ArrayLike,
        d: ArrayLike | None = None,
        *,
        progress: bool | None = None,
    ) -> np.ndarray:
        """Run free under the inputs `u`, from the first outputs `y`.

        Returns len(u) rows, the first len(y) as given. A run that diverges stays finite, and a
        warning names the step. Long runs show `progress` on a terminal.
        """
        learner = self._fitted()
        tape, start = starting_tape(self, u, y, d)
        simulate(learner, self._structure, tape, start, progress, self._bounds)
        return tape[:, 0 if np.ndim(y) == 1 else slice(self._channels["y"])].copy()

    def forecast(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, **method: Any
    ) -> Forecast:
        """The len(u) - len(y) outputs after `y`, with intervals: `simulate` with error bars.

        `u` and `d` start at the same row as `y`, and run on with the planned values. The options
        are `strategy`, `criterion` and `k`, as for `Forecaster`.
        """
        return forecast_plant(self, Method(**method), u, y, d)

    def backtest(
        self,
        u: ArrayLike,
        y: ArrayLike,
        d: ArrayLike | None = None,
        *,
        horizon: int,
        start: int | None = None,
        stride: int | None = None,
        learn: bool = True,
        groups: Any = None,
        **method: Any,
    ) -> Backtest:
        """As `Forecaster.backtest`, with the logged inputs as the plans."""
        options = {"horizon": horizon, "start": start, "stride": stride, "learn": learn}
        return backtest_plant(self, Method(**method), (u, y, d, groups), **options)

    def inverse(
        self, target: ArrayLike, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None
    ) -> np.ndarray:
        """The input u[t], of shape (inputs,), that should make y[t + delay] equal `target`.

        `u`, `y` and `d` are a log whose last row is t; the last row of `u` is ignored. Through
        dead time the outputs are predicted, and the disturbances are held.
        """
        return input_for(self, target, u, y, d)

    def equilibrium(
        self, *, u: ArrayLike | None = None, y: ArrayLike | None = None, d: ArrayLike | None = None
    ) -> Equilibrium:
        """The rest point that the inputs `u` lead to, or that holds the outputs `y`.

        By default `u` and `d` are their means in the memory. Of several rest points, stable or
        not, this finds the one nearest to steady data.
        """
        return find_equilibrium(self, u, y, d)

    def linearize(
        self, *, u: ArrayLike | None = None, y: ArrayLike | None = None, d: ArrayLike | None = None
    ) -> "StateSpace":
        """The python-control `StateSpace` for deviations from `equilibrium(u=, y=, d=)`.

        Given both `u` and `y`, it takes that point as it is. Its inputs are u, then d.
        """
        return linear_model(self, u, y, d)

    def __repr__(self) -> str:
        lags = (f"{s}_lags={plain(lags)}" for s, lags in self.lags.items() if lags)
        return f"<NARX {', '.join(lags)}, dt={self.dt}, {self.n_samples} samples>"

    def _names_of(self, signal: str) -> tuple[str, ...]:
        return tuple(self._names[signal] or default_names(signal, self._channels.get(signal, 0)))

    def _fitted(self) -> Learner:
        if not self.n_samples:
            raise ValueError("this NARX holds no samples: call fit or learn first")
        return self._learner

    def _read(self, u: Any, y: Any, d: Any, groups: Any = None) -> Record:
        record = read_record(u, y, d, groups, channels=self._channels, names=self._names)
        stamped = getattr(getattr(y, "index", None), "inferred_type", "") == "datetime64"
        seconds = self.dt if stamped and not self._given_dt else None
        if seconds and record.dt and abs(record.dt / seconds - 1) > 0.1:
            raise ValueError(
                f"the log is sampled every {record.dt:g} s and the model every {seconds:g} s: "
                "resample the log"
            )
        return record

    def _sample(self, values: Any, name: str, signal: str | None = None) -> np.ndarray:
        signal = signal or name
        return as_sample(
            values, name, channels=self._channels.get(signal), names=self._names[signal]
        )

    def _structure_for(self, channels: Mapping[str, int]) -> Structure:
        for signal, names in self._given_names.items():
            if names and len(names) != channels[signal]:
                raise ValueError(
                    f"{signal}_names has {len(names)} names for {channels[signal]} channel(s)"
                )
        return Structure(**{s: expand_lags(*self._specs[s], channels[s], s) for s in "yud"})

    def _open(self, channels: Mapping[str, int]) -> None:
        """Fix the numbers of channels, with an empty memory."""
        structure = self._structure_for(channels)
        x, y = np.zeros((0, len(structure.lags))), np.zeros((0, channels["y"]))
        self._adopt(structure, Learner.fit(self._rule, x, y))
        self._flat = channels["y"] == 1

    def _open_for(self, record: Record) -> None:
        """Take the channels, their names and the sample time from the first rows of a stream."""
        if len(record.tape) > 1:  # one row is what `learn` passes
            record.refuse_transposed()
        self._open(record.channels)
        self._names, self.dt = record.names, self.dt or record.dt

    def _adopt(self, structure: Structure, learner: Learner) -> None:
        self._bounds = saturation_bounds(self._saturation, len(structure.y))
        self._structure, self._learner = structure, learner
        self._inverse = self.diagnosis = None
        self._channels = {signal: len(getattr(structure, signal)) for signal in "yud"}
        self._recent = np.full((structure.depth, structure.width), np.nan)

    def _continued(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The record's tape and starts, after the rows that it follows on from."""
        starts = np.r_[np.zeros(len(self._recent), bool), record.starts]
        return np.vstack([self._recent, record.tape]), starts

    def _remember(self, tape: np.ndarray, starts: np.ndarray) -> None:
        """Keep the end of the last stretch, which the next rows will continue."""
        stretch = tape[np.flatnonzero(starts).max(initial=0) :]
        kept = min(len(stretch), len(self._recent))
        self.reset()
        self._recent[len(self._recent) - kept :] = stretch[len(stretch) - kept :]

    def _state(self) -> State:
        (y_lags, _), (u_lags, delay), (d_lags, d_delay) = self._specs.values()
        options: State = {
            "y_lags": y_lags,
            "u_lags": u_lags,
            "d_lags": d_lags,
            "dt": self._given_dt,
            "saturation": plain(self._saturation),
        }
        options |= {"delay": delay, "d_delay": d_delay} | self._rule.options()
        options |= {f"{signal}_names": names for signal, names in self._given_names.items()}
        state: State = {"options": options, "dt": self.dt, "names": dict(self._names)}
        if self._channels:
            state |= {"channels": dict(self._channels), "learner": self._learner.state()}
            state |= {"recent": self._recent.copy(), "flat": self._flat}
        return state

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        model = cls(**state["options"])
        model.dt = state["dt"] and float(state["dt"])
        model._names = {signal: plain(state["names"][signal]) for signal in "yud"}
        if "learner" in state:
            structure = model._structure_for(state["channels"])
            learner = Learner.restore(model._rule, state["learner"])
            sizes = (learner.memory.inputs, learner.memory.outputs)
            if sizes != (len(structure.lags), len(structure.y)):
                raise ValueError("the samples do not match the lags")
            model._adopt(structure, learner)
            restore_array(model._recent, state["recent"])
            model._flat = bool(state["flat"])
        return model
