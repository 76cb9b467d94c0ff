"""Forecasts of a model that runs as blocks: its free run, with intervals from held-out runs."""

import itertools
import weakref
from typing import Any

import numpy as np

from lazyctl.arguments import whole_number
from lazyctl.forecasting.backtest import Backtest, spread_out
from lazyctl.forecasting.ensemble import conformal_widths
from lazyctl.forecasting.outlook import Forecast, Labels, new_forecast
from lazyctl.models.block_form import BlockForm
from lazyctl.models.cross_runs import held_out

_FOLDS, _ORIGINS = 4, 160


class RunErrors:
    """How free runs err on the log that a model holds, each made without its part of that log."""

    def __init__(self, form: BlockForm) -> None:
        self.weights = {"free run": 1.0}
        self.form = form.without_samples()
        self._errors: dict[int, np.ndarray] = {}

    def half_widths(self, steps: int, level: float) -> np.ndarray:
        if steps not in self._errors:
            self._errors[steps] = self._held_out(steps)
        each = np.split(self._errors[steps], self._errors[steps].shape[2], axis=2)
        return np.hstack([conformal_widths(errors, steps, level) for errors in each])

    def outside(self, plan: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.form.outside(plan)

    def _held_out(self, steps: int) -> np.ndarray:
        form, tape = self.form, self.form.log
        rows, reach, folds = np.arange(len(tape)), _reach(form, tape, form.log_starts), []
        for first, stop in itertools.pairwise(np.linspace(0, len(tape), _FOLDS + 1).astype(int)):
            origins = spread_out(first + np.flatnonzero(reach[first:stop]), _ORIGINS // _FOLDS)
            runs = [range(t, min(t + min(reach[t], steps), stop)) for t in origins]
            folds.append((rows[(rows < first) | (rows >= stop)], runs))
        runs = [run for _, own in folds for run in own]
        if len(tape) < 2 * form.least_rows or not runs:
            raise ValueError(f"{len(tape)} rows leave none to calibrate intervals on: add data")
        errors = np.full((len(runs), max(map(len, runs)), len(form.structure.y)), np.nan)
        free, _ = held_out(form, tape, form.log_starts, folds, one_step=False)
        for error, run, values in zip(errors, runs, free, strict=True):
            error[: len(run)] = tape[run, : errors.shape[2]] - values
        return errors


_ERRORS: weakref.WeakKeyDictionary[BlockForm, RunErrors] = weakref.WeakKeyDictionary()


def forecast_run(form: BlockForm, tape: np.ndarray, start: int, labels: Labels) -> Forecast:
    if form not in _ERRORS or _ERRORS[form].form.rows_seen != form.rows_seen:
        _ERRORS[form] = RunErrors(form)
    escape = form.simulate(tape, start)
    diverged = np.arange(start, len(tape)) >= (escape or len(tape))
    plan = tape[start:]
    return new_forecast(_ERRORS[form], plan, plan[:, : len(form.structure.y)], diverged, labels)


def backtest_runs(
    form: BlockForm,
    tape: np.ndarray,
    starts: np.ndarray,
    *,
    horizon: int,
    start: int,
    stride: Any,
    learn: bool,
    flat: bool,
) -> Backtest:
    """`form` was fitted to the rows before `start`, and goes on to learn the rest."""
    outputs, errors = len(form.structure.y), RunErrors(form)
    origins = start + np.flatnonzero(_reach(form, tape, starts)[start:] >= horizon)
    if not len(origins):
        raise ValueError(
            f"a backtest needs {horizon} unbroken rows after start={start}; the record has "
            f"{len(tape)}. Move start, or shorten the horizon"
        )
    origins = (
        spread_out(origins) if stride is None else origins[:: whole_number(stride, "stride", 1)]
    )
    forecasts, last = (
        np.empty((len(origins), horizon, outputs)),
        np.empty((len(origins), 1, outputs)),
    )
    for i, (known, origin) in enumerate(itertools.pairwise([start, *origins])):
        if learn:
            form.learn(tape[known:origin], starts[known:origin])
        first = max(origin - form.lead_in, np.flatnonzero(starts[:origin]).max(initial=0))
        rows, past = tape[first : origin + horizon].copy(), tape[first:origin, :outputs][::-1]
        form.simulate(rows, origin - first)
        forecasts[i], last[i] = (
            rows[-horizon:, :outputs],
            past[np.isfinite(past).argmax(axis=0), range(outputs)],
        )
    actual = tape[origins[:, None] + np.arange(horizon), :outputs]
    forecasts, actual, last = (a[..., 0] if flat else a for a in (forecasts, actual, last))
    return Backtest(origins, forecasts, actual, last, errors)


def _reach(form: BlockForm, tape: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """How many rows a run from each row can cover; 0 until a stretch has shown the state."""
    reach = np.zeros(len(tape), int)
    for part in form.stretches(tape, starts)[1]:
        first = part.start + max(min(form.least_rows, (part.stop - part.start) // 4), 1)
        reach[first : part.stop] = np.arange(part.stop - first, 0, -1)
    return reach
