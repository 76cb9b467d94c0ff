"""`lazyctl predict`: a saved model's outputs for every row of a log."""

from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from typer import Option

from lazyctl.cli.log_options import LogReader, Logs, Output, check_target, reads_logs
from lazyctl.cli.plant_log import PlantLog, load_plant_model
from lazyctl.cli.terminal import note
from lazyctl.storage.csv_output import write_csv


@reads_logs
def predict(
    logs: Logs,
    *,
    model: Annotated[Path, Option(help="A saved plant model or controller.")],
    free_run: Annotated[
        bool, Option("--free-run", help="Simulate from the first outputs, not one step ahead.")
    ] = False,
    output: Output = None,
    reader: LogReader,
) -> None:
    """Predict each row of a log with a saved model, and write CSV."""
    import pandas as pd

    check_target(output, [*logs, model])
    plant = load_plant_model(model)
    log = PlantLog(plant, reader, logs)
    u, y, d = log.signals(log.data)
    if free_run:
        parts = {"": y, "_predicted": _free_runs(log)}
    else:
        values, std = plant.predict(u, y, d, groups=log.groups, return_std=True)
        parts = {"": y, "_predicted": values, "_std": std}
    predicted = np.isfinite(parts["_predicted"]).all(axis=1)
    if not predicted.any():
        raise ValueError(
            f"no row can be predicted: the model needs {log.depth} complete row(s) before it, "
            "with no gap"
        )
    if not predicted.all():
        note(
            f"Note: {np.sum(~predicted):,} of {len(y):,} rows have no prediction: each needs "
            f"{log.depth} complete row(s) before it, with no gap."
        )
    for name, errors in zip(plant.y_names, (parts["_predicted"] - y).T, strict=True):
        if len(known := errors[np.isfinite(errors)]):
            note(f"{name}: RMSE {np.sqrt(np.mean(known**2)):.4g} over {len(known):,} rows")
    columns = [name + suffix for name in plant.y_names for suffix in parts]
    cells = np.stack(list(parts.values()), axis=2).reshape(len(y), -1)
    table = pd.DataFrame(cells, log.data.index, columns)
    if len(set(log.sources)) > 1:
        table["source"] = np.array(log.sources)[log.groups]
    write_csv(table, output, inputs=logs)


def _free_runs(log: PlantLog) -> np.ndarray:
    """A run for each stretch of unbroken inputs, from its first complete outputs."""
    u, y, d = log.signals(log.data)
    simulated, driven = np.full(y.shape, np.nan), log.data[log.drivers].notna().all(axis=1).values
    edges = np.flatnonzero((np.diff(log.groups) != 0) | ~driven[1:] | ~driven[:-1]) + 1
    for rows in np.split(np.arange(len(y)), edges):
        if len(rows) <= log.depth:
            continue
        ready = sliding_window_view(np.isfinite(y[rows]).all(axis=1), log.depth).all(axis=1)
        if ready.any():
            rows = rows[ready.argmax() :]
            given = min(log.oldest_lag, len(rows))
            run = log.model.simulate(u[rows], y[rows[:given]], None if d is None else d[rows])
            simulated[rows[given:]] = run[given:]
    return simulated
