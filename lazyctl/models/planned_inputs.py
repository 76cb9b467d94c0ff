"""Forecasts of a plant's outputs under planned inputs: the work behind two methods of `NARX`."""

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.forecasting.backtest import Backtest, run_backtest
from lazyctl.forecasting.ensemble import Method
from lazyctl.forecasting.outlook import Forecast, Labels, Outlook
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.local.learner import Learner
from lazyctl.tapes.record import read_record

if TYPE_CHECKING:
    from lazyctl.models.narx import NARX

# Each learner's outlook, with the number of samples that it had seen then
_OUTLOOKS: weakref.WeakKeyDictionary[Learner, tuple[int, Outlook]] = weakref.WeakKeyDictionary()


def forecast_plant(model: "NARX", method: Method, u: Any, y: Any, d: Any) -> Forecast:
    learner = model._fitted()
    _, tape, start = model._starting_tape(u, y, d)
    if start == len(tape):
        raise ValueError(
            f"u and y both have {start} rows: extend u by the inputs planned for each step ahead"
        )
    memory = learner.memory
    seen, outlook = _OUTLOOKS.get(learner, (None, None))
    if outlook is None or seen != memory.seen:
        data = Trajectories.from_memory(model._structure, learner)
        replaced = 16 * (memory.seen - memory.count) // memory.count  # in sixteenths
        outlook = Outlook(learner.rule, data, replaced, outlook)
        _OUTLOOKS[learner] = memory.seen, outlook
    index = u.index[start:] if hasattr(u, "iloc") else None
    labels = Labels(
        model.y_names, np.ndim(y) == 1, tape[:start, : memory.outputs], index, model._bounds
    )
    return outlook.forecast(method, tape, start, labels)


def backtest_plant(
    model: "NARX", method: Method, log: tuple[Any, Any, Any, Any], **options: Any
) -> Backtest:
    """`log` is (u, y, d, groups)."""
    record = read_record(*log, names=model._names)
    parts = method, model._rule, model._structure_for(record.channels)
    return run_backtest(parts, record.tape, record.starts, flat=np.ndim(log[1]) == 1, **options)
