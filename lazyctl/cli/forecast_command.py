"""`lazyctl forecast`: the rows that follow a log, with intervals."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import lazyctl
from lazyctl.cli.log_options import (
    LogReader,
    Logs,
    Names,
    Output,
    check_target,
    reads_logs,
    split_names,
)
from lazyctl.cli.plant_log import PlantLog, load_model
from lazyctl.cli.terminal import note
from lazyctl.forecasting.outlook import Forecast
from lazyctl.storage.csv_output import write_csv
from lazyctl.tapes.timeline import Clock


@reads_logs
def forecast(
    logs: Logs,
    *,
    steps: Annotated[
        int | None, Option(min=1, max=100_000, show_default="those planned", help="Rows ahead.")
    ] = None,
    model: Annotated[Path | None, Option(help="A saved plant model or Forecaster.")] = None,
    plan: Annotated[Path | None, Option(help="A plant's inputs for the rows to come.")] = None,
    outputs: Annotated[Names, Option(help="With no model: the series to forecast.")] = None,
    lags: Annotated[
        int | None, Option(min=1, show_default="12", help="With no model: span a season.")
    ] = None,
    level: Annotated[float, Option(help="The share of outcomes that an interval holds.")] = 0.9,
    output: Output = None,
    reader: LogReader,
) -> None:
    """Forecast a plant under planned inputs, or a series from its own past, and write CSV."""
    check_target(output, [*logs, model, plan])
    if not 0 < level < 1:
        raise ValueError(f"--level is a share between 0 and 1, such as 0.9; got {level:g}")
    saved, names = model and load_model(model), split_names(outputs)
    if saved and lags:
        raise ValueError("a saved model has its own lags: leave out --lags")
    if isinstance(saved, lazyctl.NARX):
        if names:
            raise ValueError("a plant model names its own outputs: leave out --outputs")
        result, past = _of_plant(PlantLog(saved, reader, logs), reader, plan, steps)
    else:
        names = names or list((saved and saved.names) or [])
        if plan or not names or not steps:
            raise ValueError(
                "give a plant's --model; or, for a series, --outputs and --steps with no --plan"
            )
        result, past = _of_series(saved, reader.read(logs, names, []), lags, steps)
    if result.left_data_at is not None:
        note(f"Warning: from step {result.left_data_at + 1}, the forecast lies outside the data.")
    table = result.to_pandas(level=level).set_axis(_labels(past, len(result)))
    write_csv(table, output, inputs=logs)


def _of_series(saved: Any, log: Any, lags: int | None, steps: int) -> tuple[Forecast, Any]:
    """The forecast, and the stretch of the log that it continues."""
    past = _measured(log.data[log.groups == log.groups[-1]])
    model = saved or lazyctl.Forecaster(lags=lags or 12)
    if not saved:
        model.fit(log.data.reset_index(drop=True), groups=log.groups)
    _check_start(past, model._structure_for(past.shape[1]).depth)
    result = model.forecast(steps, history=past.reset_index(drop=True))
    return result, past


def _of_plant(
    log: PlantLog, reader: LogReader, plan: Path | None, steps: int | None
) -> tuple[Forecast, Any]:
    import pandas as pd

    model, last = log.model, log.data[log.groups == log.groups[-1]]
    past = last.iloc[: len(_measured(last[list(model.y_names)]))]
    unread = [] if log.lead_in == log.depth else list(model.y_names)  # its state carries them
    _check_start(past.drop(columns=unread), log.depth)
    driven = past[log.drivers].iloc[-log.lead_in :].notna().all(axis=1).to_numpy()
    given = int(np.cumprod(driven[::-1]).sum())
    planned = last.iloc[len(past) :]
    if plan:
        if len(planned):
            raise ValueError("the log ends in rows with no outputs, which are a plan: omit --plan")
        # A plan is a plain table of its own, with or without a clock.
        simple = LogReader(
            decimal=reader.decimal,
            encoding=reader.encoding,
            dayfirst=reader.dayfirst,
            missing=reader.missing,
        )
        read = simple.read([plan], [], log.drivers, model.dt)
        if read.groups[-1]:
            raise ValueError(f"{plan.name} skips some times: give the inputs for every step")
        planned = read.data
    steps = steps or len(planned)
    if not steps:
        raise ValueError(
            "give --steps, or the inputs to come: in --plan, or in the log's last rows"
        )
    rows = pd.concat([past.iloc[-given:], planned.iloc[:steps]], ignore_index=True)
    if (blank := rows[log.drivers].isna()).any(axis=None):
        step, column = np.argwhere(blank)[0]
        raise ValueError(f"{log.drivers[column]!r} has no value for step {step - given + 1}")
    if steps > len(planned):
        note(f"Note: the inputs are held at their last values from step {len(planned) + 1} on.")
    u, _, d = log.signals(rows.reindex(range(given + steps)).ffill())
    return model.forecast(u, log.signals(rows[:given])[1], d), past


def _measured(rows: Any) -> Any:
    """The rows up to the last that holds a reading."""
    return rows.iloc[: np.flatnonzero(rows.notna().any(axis=1)).max(initial=-1) + 1]


def _check_start(past: Any, depth: int) -> None:
    if len(past) < depth or past.iloc[-depth:].isna().any(axis=None):
        raise ValueError(
            f"a forecast starts from the last {depth} measured row(s), which must be complete and "
            "have no gap: end the log earlier, or bridge short gaps with --dt and --max-gap"
        )


def _labels(past: Any, steps: int) -> Any:
    """The times that follow, or the steps ahead if the log has no clock."""
    import pandas as pd

    clock = past.index.name and Clock.of(past)
    return clock.next(steps) if clock else pd.RangeIndex(1, steps + 1, name="step")
