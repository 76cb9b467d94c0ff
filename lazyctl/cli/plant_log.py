"""A log read for a saved plant model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import lazyctl
from lazyctl.cli.log_options import LogReader
from lazyctl.storage.archive import read_archive


def load_model(path: Path) -> Any:
    """A saved `NARX` or `Forecaster`, or the plant model of a saved controller."""
    kind, state = read_archive(path)
    if state.get("needs"):
        raise ValueError(f"{path} holds a {kind} that needs Python objects: save its .model alone")
    saved = lazyctl.load(path)
    model = getattr(saved, "model", saved)
    if not isinstance(model, lazyctl.NARX | lazyctl.Forecaster):
        raise ValueError(f"{path} holds a {kind}; expected a model from lazyctl identify")
    if not model.n_samples:
        raise ValueError(f"the model in {path} holds no samples: fit it before saving")
    return model


def load_plant_model(path: Path) -> lazyctl.NARX:
    if not isinstance(model := load_model(path), lazyctl.NARX):
        raise ValueError(f"{path} holds a Forecaster, not a plant's model: use lazyctl forecast")
    return model


class PlantLog:
    """`u`, `y` and `d` are arrays in the model's order. Signals that it dropped are not read."""

    def __init__(self, model: lazyctl.NARX, reader: LogReader, paths: Sequence[Path]) -> None:
        names, lags = model.u_names + model.d_names, model.lags["u"] + model.lags["d"]
        self.model, self.drivers = model, [n for n, own in zip(names, lags, strict=True) if own]
        # The complete rows that a run needs, and the most that it gains from
        self.depth, self.lead_in = model.form.first_rows, model.form.lead_in
        self.oldest_lag = max(self.depth, model.form.structure.depth)
        log = reader.read(paths, model.y_names, self.drivers, model.dt)
        self.data, self.groups, self.sources = log.data, log.groups, log.sources

    def signals(self, rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """(u, y, d) from a frame with the columns of `data`."""
        model = self.model
        u, y, d = (
            rows.reindex(columns=list(names)).to_numpy()
            for names in (model.u_names, model.y_names, model.d_names)
        )
        return u, y, d if model.d_names else None
