"""Samples in time order, with what follows each: the data of multi-step prediction."""

import dataclasses
import functools
from typing import Self

import numpy as np

from lazyctl.kernels.neighbours.tree import stored_rows
from lazyctl.local.learner import Learner
from lazyctl.tapes.structure import Structure

_TAPS = 6  # rows on each side that an interpolated row draws on


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectories:
    """A *plan* is the (steps, regressors) matrix of successive rows, from an origin on.

    Forecasting ignores a plan's lags of outputs after the origin, and puts predictions there.
    """

    structure: Structure
    x: np.ndarray  # (rows, regressors)
    y: np.ndarray  # (rows, outputs)
    follows: np.ndarray  # marks each row that comes one sample after the row before

    @classmethod
    def from_tape(cls, structure: Structure, tape: np.ndarray, starts: np.ndarray) -> Self:
        times = structure.sample_times(tape, starts)
        follows = (np.diff(times, prepend=-2) == 1) & ~starts[times]
        return cls(structure, structure.cut(tape, times), tape[times, : len(structure.y)], follows)

    @classmethod
    def from_memory(cls, structure: Structure, learner: Learner) -> Self:
        """A memory keeps no times, but a row that follows another repeats its values, a lag on."""
        n, outputs = len(structure.lags), len(structure.y)
        rows = stored_rows(learner.memory.tree, learner.memory.count)
        names = [*zip(structure.columns, structure.lags, strict=True)]
        names += [(output, 0) for output in range(outputs)]
        follows = np.arange(len(rows)) > 0
        for j, (column, lag) in enumerate(names):
            if (column, lag - 1) in names:
                follows[1:] &= rows[1:, j] == rows[:-1, names.index((column, lag - 1))]
        return cls(structure, rows[:, :n], rows[:, n : n + outputs], follows)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.structure, self.x[rows], self.y[rows], self.follows[rows])

    @functools.cached_property
    def reach(self) -> np.ndarray:
        """How many rows follow on from one another, starting with each."""
        rows, ends = np.arange(len(self)), np.r_[np.flatnonzero(~self.follows), len(self)]
        return ends[np.searchsorted(ends, rows, side="right")] - rows

    @functools.cached_property
    def feedback(self) -> np.ndarray:
        """For each regressor, the output that it is a lag of, or -1."""
        columns = self.structure.columns
        return np.where(columns < self.y.shape[1], columns, -1)

    @functools.cached_property
    def planned(self) -> np.ndarray:
        """The regressors that hold an input which the row before does not."""
        columns, lags = self.structure.columns, self.structure.lags
        repeats = np.r_[False, (np.diff(columns) == 0) & (np.diff(lags) == 1)]
        return np.flatnonzero((self.feedback < 0) & ~repeats)

    @functools.cached_property
    def x_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and deviations. Lags of an output share its own, so that errors feed back."""
        fed = self.feedback >= 0
        mean, deviation = (
            np.where(fed, of_y[self.feedback], of_x)
            for of_y, of_x in zip(self.y_scale, _moments(self.x), strict=True)
        )
        return mean, deviation

    @functools.cached_property
    def y_scale(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(self.y)

    @functools.cached_property
    def y_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output's lowest and highest value, as a target or as a lag."""
        seen = [np.c_[y, self.x[:, self.feedback == i]] for i, y in enumerate(self.y.T)]
        return np.array([v.min() for v in seen]), np.array([v.max() for v in seen])

    def ahead(self, origins: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The plans from these rows, and the outputs that came: NaN after a stretch's end."""
        last = self.reach[origins, None] - 1
        rows = origins[:, None] + np.minimum(np.arange(steps), last)
        return self.x[rows], np.where((np.arange(steps) <= last)[..., None], self.y[rows], np.nan)

    def interpolated(self, phases: int) -> tuple[Self, np.ndarray]:
        """These rows, then copies as if sampled a fraction of a period later; and their times.

        A neighbour then need not share the query's sampling phase (Sauer, 1994).
        """
        firsts = np.flatnonzero(self.reach >= 2 * _TAPS)
        both, offsets = np.c_[self.x, self.y], np.arange(2 * _TAPS) - (_TAPS - 1)
        blocks, times = [both], [np.arange(len(self), dtype=float)]
        for shift in np.arange(1, phases) / phases:
            taps = np.sinc(offsets - shift) * np.sinc((offsets - shift) / _TAPS)  # Lanczos
            blocks.append(sum(tap * both[firsts + i] for i, tap in enumerate(taps / taps.sum())))
            times.append(firsts + _TAPS - 1 + shift)
        follows = np.r_[self.follows, np.tile(np.diff(firsts, prepend=-2) == 1, phases - 1)]
        x, y = np.hsplit(np.vstack(blocks), [self.x.shape[1]])
        return type(self)(self.structure, x, y, follows), np.concatenate(times)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A constant column gets an infinite deviation, and so counts for nothing."""
    varies = np.ptp(values, axis=0) > 1e-13 * np.abs(values).max(axis=0)
    return values.mean(axis=0), np.where(varies, values.std(axis=0), np.inf)
