"""Forecasts of a plant's outputs under planned inputs: the work behind two methods of `NARX`."""

import dataclasses
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.arguments import whole_number
from lazyctl.forecasting.backtest import MOST_STEPS, Backtest, run_backtest
from lazyctl.forecasting.ensemble import Method
from lazyctl.forecasting.outlook import Forecast, Labels, Outlook
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.local.rule import Rule
from lazyctl.models.block_form import BlockForm
from lazyctl.models.form import Form
from lazyctl.models.run_forecasts import backtest_runs, forecast_run
from lazyctl.tapes.record import read_record

if TYPE_CHECKING:
    from lazyctl.models.narx import NARX

# Each form's outlook, with the number of samples that it had seen then
_OUTLOOKS: weakref.WeakKeyDictionary[Form, tuple[int, Outlook]] = weakref.WeakKeyDictionary()


def forecast_plant(model: "NARX", method: Method, u: Any, y: Any, d: Any) -> Forecast:
    model._require_samples()
    form, tape, start = model._starting_tape(u, y, d)
    if start == len(tape):
        raise ValueError(
            f"u and y both have {start} rows: extend u by the inputs planned for each step ahead"
        )
    whole_number(len(tape) - start, "the number of steps ahead", 1, MOST_STEPS)
    index = u.index[start:] if hasattr(u, "iloc") else None
    past = tape[:start, : model.channels["y"]]
    labels = Labels(model.y_names, np.ndim(y) == 1, past, index, form.bounds)
    if not isinstance(form, BlockForm):
        return _outlook(form, model._rule).forecast(method, tape, start, labels)
    if _runs_free(method):
        return forecast_run(form, tape, start, labels)
    depth = form.structure.depth
    if start < depth or np.isnan(tape[start - depth :, form.structure.columns]).any():
        raise ValueError(f"these options need the last {depth} rows of y, and no gap from there")
    return _outlook(form, model._rule).forecast(method, tape, start, labels)


def backtest_plant(
    model: "NARX", method: Method, log: tuple[Any, Any, Any, Any], **options: Any
) -> Backtest:
    """`log` is (u, y, d, groups)."""
    record = read_record(*log, names=model.given_names)
    tape, starts, options["flat"] = record.tape, record.starts, np.ndim(log[1]) == 1
    form = model.form if model.channels else model._blank_form(record.channels)
    structure = model._structure_for(record.channels)
    if not (isinstance(form, BlockForm) and _runs_free(method)):
        return run_backtest((method, model._rule, structure), tape, starts, **options)
    whole_number(options["horizon"], "horizon", 1, MOST_STEPS)
    start = len(tape) // 2 if options["start"] is None else options["start"]
    options["start"] = whole_number(start, "start", form.least_rows, len(tape))
    past = model._fitted_form(dataclasses.replace(record, tape=tape[:start], starts=starts[:start]))
    assert isinstance(past, BlockForm)
    return backtest_runs(past, tape, starts, **options)


def _runs_free(method: Method) -> bool:
    """Other methods call for local models on plain lags, which are cut from the log."""
    return method in (Method(), Method(strategy="iterated"))


def _outlook(form: Form, rule: Rule) -> Outlook:
    if isinstance(form, BlockForm):
        seen, held = form.rows_seen, len(form.log)
    else:
        seen, held = form.learners[0].memory.seen, form.n_samples
    seen_then, outlook = _OUTLOOKS.get(form, (None, None))
    if outlook is None or seen_then != seen:
        if isinstance(form, BlockForm):
            data = Trajectories.from_tape(form.structure, form.log, form.log_starts)
        else:
            data = Trajectories.from_memory(form.structure, form.learners[0])
        outlook = Outlook(rule, data, 16 * (seen - held) // held, outlook)  # in sixteenths
        _OUTLOOKS[form] = seen, outlook
    return outlook
