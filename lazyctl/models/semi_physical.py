"""A user's physical model, with a lazy model of what it gets wrong."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_numbers, as_record
from lazyctl.kernels.neighbours.memory import store_samples
from lazyctl.kernels.regression.query import GRADIENT, STD, VALUE, answer_many
from lazyctl.local.learner import Learner
from lazyctl.models.narx import NARX
from lazyctl.models.simulation import starting_tape
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable
from lazyctl.tapes.record import Record

# The errors of a fair physical model are smooth, and small beside the noise. In the narrow
# neighbourhoods that suit a whole plant, the correction would fit that noise.
_DEFAULTS: dict[str, Any] = {"y_lags": 1, "u_lags": 1, "k": (60, 1000), "ridge": (1e-4, 1.0)}


class SemiPhysical(Saveable):
    """y[t] = physics(the rows before t) + a correction that is learned lazily from the same rows.

    With nothing learned it is the physical model alone. The methods take and return what those of
    `NARX` do.

    Parameters
    ----------
    physics : function (u, y) or, with measured disturbances, (u, y, d)
        Predicts one step. Each argument is a (rows, channels) array of the rows before t, as many
        as the oldest lag, so `y[-1]` is y[t-1]. It returns y[t], one number per output. A saved
        file does not store it: `lazyctl.load(path, physics=...)`.
    **options
        Those of `NARX`, for the correction. Here `y_lags` and `u_lags` default to 1, and the
        local models are wider and flatter: `k=(60, 1000)` and `ridge=(1e-4, 1)`.

    Examples
    --------
    >>> u = np.random.default_rng(0).uniform(0, 1, 50)
    >>> y = np.r_[0, 1.2 * u[:-1] ** 2 + 0.5]
    >>> model = SemiPhysical(lambda u, y: u[-1] ** 2).fit(u, y)
    >>> print(model.simulate([0.5, 0.5], [1.0]).round(1))
    [1.  0.8]
    """

    _callable_names = ("physics",)

    def __init__(self, physics: Callable[..., ArrayLike], **options: Any) -> None:
        self._physics = physics
        # Its targets are the physical model's errors, so it must never reach a user as a model.
        self._correction = NARX(**_DEFAULTS | options)
        # Rows with the physical model's answer, by which to know it again after loading
        self._witness: State | None = None
        self._check_callables()

    @property
    def physics(self) -> Callable[..., ArrayLike]:
        return self._physics

    @property
    def dt(self) -> float | None:
        return self._correction.dt

    @property
    def lags(self) -> dict[str, tuple[tuple[int, ...], ...]]:
        """The absolute lags of each channel of "y", "u" and "d"."""
        return self._correction.lags

    @property
    def n_samples(self) -> int:
        return self._correction.n_samples

    def fit(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Replace what was learned with the physical model's errors on a log."""
        fresh = copy.copy(self._correction).fit(u, y, d, groups=groups)
        record = fresh._read(u, y, d, groups)
        x, errors = self._errors(fresh, record.tape, record.starts)
        fresh._learner = Learner.fit(fresh._rule, x, errors)
        self._correction = fresh
        return self

    def partial_fit(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Add rows that follow on from the last ones learned; call `reset` first if they don't."""
        model, record = self._read(u, y, d, groups)
        tape, starts = model._continued(record)
        store_samples(model._learner.memory, *self._errors(model, tape, starts))
        model._remember(tape, starts)
        self._correction = model
        return self

    def learn(self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None) -> None:
        """Add the next row: y[t], and the u[t] applied just after. NaN marks a gap."""
        signals = {"u": u, "y": y} | ({} if d is None else {"d": d})
        self.partial_fit(*(self._correction._sample(v, name)[None] for name, v in signals.items()))

    def reset(self) -> None:
        """Start a new experiment: the next row does not follow the last. The memory stays."""
        self._correction.reset()

    def predict(
        self,
        u: ArrayLike,
        y: ArrayLike,
        d: ArrayLike | None = None,
        *,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """One step ahead, shaped as `y`. It is NaN where the rows before are missing."""
        model, record = self._read(u, y, d, groups)
        tape, structure = record.tape, model._structure
        times = structure.complete_times(tape, record.starts)
        results = np.full((2, len(tape), len(structure.y)), np.nan)
        results[0, times] = self._physical(model, tape, times)
        if model.n_samples:
            answers = model._learner.answers(structure.cut(tape, times))
            results[0, times] += answers[..., VALUE]
            results[1, times] = answers[..., STD]
        results[0] = results[0].clip(*model._bounds)
        values, std = results[..., 0] if np.ndim(y) == 1 else results
        return (values, std) if return_std else values

    def simulate(self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None) -> np.ndarray:
        """Run free under the inputs `u`. Returns len(u) rows, the first len(y) as given."""
        model = self._correction
        if not model._channels:
            signals = {"y": y, "u": u, "d": d}
            model = copy.copy(model)
            model._open(
                {s: 0 if v is None else as_record(v, s).shape[1] for s, v in signals.items()}
            )
        tape, start = starting_tape(model, u, y, d)
        structure, outputs = model._structure, model._channels["y"]
        workspace = model._learner.workspace()
        answer = np.zeros((1, outputs, GRADIENT + len(structure.lags)))
        for time in np.arange(start, len(tape))[:, None]:
            if model.n_samples:
                answer_many(*workspace, structure.cut(tape, time), answer)
            predicted = self._physical(model, tape, time) + answer[..., VALUE]
            tape[time, :outputs] = predicted.clip(*model._bounds)
        return tape[:, 0 if np.ndim(y) == 1 else slice(outputs)].copy()

    def __repr__(self) -> str:
        name = getattr(self._physics, "__name__", "physics")
        return f"<SemiPhysical {name} +{repr(self._correction).removeprefix('<NARX')}"

    def _read(self, u: Any, y: Any, d: Any, groups: Any = None) -> tuple[NARX, Record]:
        """A log, and the correction or, if that has no channels yet, a copy with the log's."""
        model = self._correction
        record = model._read(u, y, d, groups)
        if not model._channels:
            model = copy.copy(model)
            model._open_for(record)
        return model, record

    def _errors(
        self, model: NARX, tape: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The regressors of each row that can be learned from, and what the physics misses."""
        structure, outputs = model._structure, model._channels["y"]
        times = structure.sample_times(tape, starts)
        physical = self._physical(model, tape, times)
        if len(times):
            rows = tape[times[-1] - structure.depth : times[-1] + 1].copy()
            self._witness = {"rows": rows, "answer": physical[-1].copy()}
        return structure.cut(tape, times), tape[times, :outputs] - physical

    def _physical(self, model: NARX, tape: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The physical model's predictions of the given rows, (times, outputs)."""
        outputs, inputs, disturbances = (model._channels[signal] for signal in "yud")
        predictions = np.empty((len(times), outputs))
        for prediction, t in zip(predictions, times, strict=True):
            rows = tape[t - model._structure.depth : t].copy()
            y, u, d = rows[:, :outputs], rows[:, outputs:][:, :inputs], rows[:, outputs + inputs :]
            answer = self._physics(u, y, d) if disturbances else self._physics(u, y)
            values = as_numbers(answer, "the result of physics").ravel()
            if len(values) != outputs or not np.isfinite(values).all():
                raise ValueError(
                    f"physics must return {outputs} finite number(s), one per output; it gave "
                    f"{answer} after u={u[-1]}, y={y[-1]}" + (f", d={d[-1]}" * bool(disturbances))
                )
            prediction[:] = values
        return predictions

    def _check_callables(self) -> None:
        if not callable(self._physics):
            raise TypeError(
                f"physics must be a function (u, y) or (u, y, d); got {self._physics!r}"
            )
        if self._witness:
            rows, then = self._witness["rows"], self._witness["answer"]
            [now] = self._physical(self._correction, rows, np.array([len(rows) - 1]))
            if not np.allclose(now, then, rtol=1e-6, atol=1e-9 * np.nanmax(np.abs(rows))):
                raise ValueError(
                    f"this physics gives {now} where the saved model's gave {then}, so the learned "
                    "correction does not apply: pass the original, or fit a new model"
                )

    def _state(self) -> State:
        return {"correction": self._correction._state(), "witness": copy.deepcopy(self._witness)}

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        model = cls.__new__(cls)
        model._physics, model._witness = callables["physics"], state["witness"]
        model._correction = NARX._restore(state["correction"])
        return model
