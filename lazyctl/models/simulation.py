"""Free runs: the model is fed its own predictions."""

import sys
import time
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.arguments import as_record
from lazyctl.kernels.prediction.regressors import free_run
from lazyctl.local.learner import MARGIN, Learner
from lazyctl.tapes.structure import Structure

if TYPE_CHECKING:
    from lazyctl.models.narx import NARX

_CHUNK = 500  # steps between chances to show progress, or to be interrupted
_PATIENCE = 2.0  # seconds of work left that call for a progress bar


def saturation_bounds(saturation: Any, outputs: int | None) -> np.ndarray:
    """(low, high) per output, infinite where `NARX`'s option has None."""
    try:
        pairs = np.array((None, None) if saturation is None else saturation, float, ndmin=2)
        pairs = np.broadcast_to(pairs, (outputs or len(pairs), pairs.shape[1]))
        low, high = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs).T
        if pairs.shape[1] == 2 and np.all(low < high):
            return np.array([low, high])
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "saturation must be (low, high) in order, with None for no limit, or one such pair for "
        f"each output; got {saturation!r}"
    )


def output_limits(learner: Learner, bounds: np.ndarray | None = None) -> np.ndarray:
    """(low, high) per output: the data's range, widened by `MARGIN` ranges, within `bounds`."""
    low, high = (
        edge[learner.memory.inputs :] for edge in (learner.memory.low, learner.memory.high)
    )
    limits = np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    return limits if bounds is None else limits.clip(bounds[0], bounds[1])


def starting_tape(model: "NARX", u: Any, y: Any, d: Any) -> tuple[np.ndarray, int]:
    """A tape of len(u) rows whose first outputs are `y`, and the first row left to predict."""
    first = as_record(y, "y", channels=model._channels["y"], names=model._names["y"])
    start, depth = len(first), model._structure.depth
    rows = len(as_record(u, "u", channels=model._channels["u"], names=model._names["u"]))
    if not depth <= start <= rows:
        raise ValueError(
            f"y has {start} rows; expected the first outputs: at least {depth} rows, "
            f"and no more than u has ({rows})"
        )
    record = model._read(u, np.pad(first, ((0, rows - start), (0, 0))), d)
    tape, oldest = record.tape, start - depth
    gaps = np.isnan(tape[oldest:, np.unique(model._structure.columns)]).any(axis=1)
    gaps[1:] |= record.starts[oldest + 1 :]
    if gaps.any():
        raise ValueError(
            f"row {oldest + gaps.argmax()} of u, y or d is not finite, or follows a skip: "
            "run each stretch between gaps on its own"
        )
    return tape, start


def simulate(
    learner: Learner,
    structure: Structure,
    tape: np.ndarray,
    start: int,
    progress: bool | None,
    bounds: np.ndarray,
) -> None:
    """Fill the tape's outputs from row `start` on, and warn if the run diverges."""
    limits, novelties = output_limits(learner, bounds), np.zeros(len(tape))
    engine = (*learner.workspace(), structure.regressors(), tape)

    def run(starts: Iterable[int]) -> None:
        for first in starts:
            free_run(*engine, first, min(first + _CHUNK, len(tape)), limits, novelties)

    chunks = range(start, len(tape), _CHUNK)
    run(chunks[:1])  # may compile, so the second one is timed
    began = time.perf_counter()
    run(chunks[1:2])
    slow = (time.perf_counter() - began) * len(chunks) > _PATIENCE and sys.stderr.isatty()
    if progress or (progress is None and slow):
        from rich.console import Console
        from rich.progress import track

        run(track(chunks[2:], "Simulating", console=Console(stderr=True)))
    else:
        run(chunks[2:])
    outputs, limits = tape[start:, : limits.shape[1]], output_limits(learner)
    escaped = ((outputs <= limits[0]) | (outputs >= limits[1])) & (limits[0] < limits[1])
    if escaped.any():
        warnings.warn(
            f"the simulation diverged at step {start + np.argwhere(escaped)[0, 0]}; outputs are "
            "held within twice the data's range of it. Log more data there, or try other lags",
            RuntimeWarning,
            stacklevel=3,
        )
