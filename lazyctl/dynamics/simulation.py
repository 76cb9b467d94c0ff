"""Free runs: the model is fed its own predictions."""

import sys
import time
import warnings
from collections.abc import Iterable

import numpy as np

from lazyctl.dynamics.structure import Structure
from lazyctl.kernels.lags import free_run
from lazyctl.local.learner import Learner

_CHUNK = 500  # steps between chances to show progress, or to be interrupted
_PATIENCE = 2.0  # seconds of work left that call for a progress bar


def output_limits(learner: Learner, margin: float) -> np.ndarray:
    """(low, high) per output: the range of the data, widened by `margin` ranges on each side."""
    low, high = (
        edge[learner.memory.inputs :] for edge in (learner.memory.low, learner.memory.high)
    )
    return np.array([low - margin * (high - low), high + margin * (high - low)])


def simulate(
    learner: Learner, structure: Structure, tape: np.ndarray, start: int, progress: bool | None
) -> None:
    """Fill the tape's outputs from row `start` on, and warn if the run diverges."""
    limits, novelties = output_limits(learner, 2.0), np.zeros(len(tape))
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
    outputs = tape[start:, : limits.shape[1]]
    escaped = ((outputs <= limits[0]) | (outputs >= limits[1])) & (limits[0] < limits[1])
    if escaped.any():
        warnings.warn(
            f"the simulation diverged at step {start + np.argwhere(escaped)[0, 0]}; outputs are "
            "held within twice the data's range of it. Log more data there, or try other lags",
            RuntimeWarning,
            stacklevel=3,
        )
