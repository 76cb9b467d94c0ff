"""Ways to predict several steps. Each turns (origins, steps, regressors) plans into paths."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.kernels.neighbours.search import new_neighbours
from lazyctl.kernels.neighbours.tree import Tree, build_tree
from lazyctl.kernels.regression.ahead import (
    Growth,
    Library,
    direct_press,
    iterated_press,
    new_growth,
)
from lazyctl.kernels.regression.query import GRADIENT, VALUE, answer_many
from lazyctl.local.learner import MARGIN, Learner
from lazyctl.local.rule import Rule

_OLDEST_WEIGHT = 0.1  # of the oldest lag in a squared distance that favours the recent past
_STUCK_STEPS = 5  # pushing this long against the data's range is divergence
_PASS = 2.0  # samples; interpolated neighbours any closer in time are the same one again


class Paths(NamedTuple):
    values: np.ndarray  # (origin, step, output)
    diverged: np.ndarray  # (origin, step): true from the step where the path diverged


class Indexed:
    """Trajectories with their search trees, each built on first use."""

    def __init__(self, data: Trajectories, rule: Rule) -> None:
        self.data, self.rule = data, rule
        self._trees: dict[tuple[bool, int], tuple[Trajectories, dict[str, np.ndarray], Tree]] = {}

    def __reduce__(self) -> tuple[type, tuple[Trajectories, Rule]]:
        return Indexed, (self.data, self.rule)

    @functools.cached_property
    def learner(self) -> Learner:
        return Learner.fit(self.rule, self.data.x, self.data.y)

    @functools.cached_property
    def linear(self) -> np.ndarray:
        """(1 + regressors, outputs): the global least-squares model of standardised regressors."""
        x = np.c_[np.ones(len(self.data)), self.standard(self.data.x)]
        return np.linalg.lstsq(x, self.data.y, rcond=1e-9)[0]

    def standard(self, x: np.ndarray) -> np.ndarray:
        mean, deviation = self.data.x_scale
        return np.ascontiguousarray((x - mean) / deviation)

    def natural(self, y: np.ndarray) -> np.ndarray:
        mean, deviation = self.data.y_scale
        return mean + y * np.where(deviation < np.inf, deviation, 0)

    def library(self, recent: bool, phases: int) -> Library:
        """With scratch space of its own, so that threads can share the tree."""
        if (recent, phases) not in self._trees:
            self._trees[recent, phases] = self._index(recent, phases)
        rows, arrays, tree = self._trees[recent, phases]
        return Library(
            tree=tree,
            **arrays,
            reach=rows.reach,
            spacing=_PASS if phases > 1 else 0.0,
            feedback=rows.feedback,
            lags=rows.structure.lags,
            planned=rows.planned,
            found=new_neighbours(len(rows)),
        )

    def _index(self, recent: bool, phases: int) -> tuple[Trajectories, dict[str, np.ndarray], Tree]:
        rows, times = self.data.interpolated(phases)
        (mean, deviation), lags = self.data.y_scale, rows.structure.lags
        x, y = self.standard(rows.x), np.ascontiguousarray((rows.y - mean) / deviation)
        age = (lags - lags.min()) / max(np.ptp(lags), 1)
        tree = build_tree(x, np.sqrt(_OLDEST_WEIGHT ** (age * recent)), False, len(x))
        return rows, {"x": x, "y": y, "times": times}, tree


@dataclasses.dataclass(frozen=True)
class OwnRule:
    """Iterate the local model of the owner's rule, whose bandwidths one-step PRESS blends."""

    def run(self, indexed: Indexed, plans: np.ndarray) -> Paths:
        workspace, (_, _, n) = indexed.learner.workspace(), plans.shape
        answers = np.empty((len(plans), indexed.data.y.shape[1], GRADIENT + n))

        def predict(x: np.ndarray) -> np.ndarray:
            answer_many(*workspace, x, answers)
            return answers[..., VALUE]

        return iterate(predict, indexed.data, plans, MARGIN)


@dataclasses.dataclass(frozen=True)
class Global:
    """Iterate the widest bandwidth of all, one linear model, which can follow a trend."""

    def run(self, indexed: Indexed, plans: np.ndarray) -> Paths:
        level, slopes = indexed.linear[0], indexed.linear[1:]
        return iterate(lambda x: level + indexed.standard(x) @ slopes, indexed.data, plans, MARGIN)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Neighbourly:
    k: tuple[int, int]
    ridge: float
    recent: bool = False  # whether the distance favours the newest lags
    phases: int = 1  # copies of the data, interpolated between its samples

    def _workspace(
        self, data: Trajectories, rows: int, steps: int, extra: int
    ) -> tuple[Growth, np.ndarray, np.ndarray]:
        fewest, most = (min(k, len(data)) for k in self.k)
        sizes = {"inputs": data.x.shape[1], "outputs": data.y.shape[1]}
        growth = new_growth(fewest, most, self.ridge, **sizes, steps=steps, extra=extra)
        values, press = np.empty((2, rows, most - fewest + 1, sizes["outputs"]))
        return growth, values, press


@dataclasses.dataclass(frozen=True, kw_only=True)
class Iterated(_Neighbourly):
    """Iterate a linear model whose k wins by PRESS over `criterion` steps."""

    criterion: int

    def run(self, indexed: Indexed, plans: np.ndarray) -> Paths:
        data, library = indexed.data, indexed.library(self.recent, self.phases)
        enough = np.sort(data.reach)[-min(self.k[1], len(data) // 2 + 1)]
        steps, origins = int(min(self.criterion, enough)), np.arange(len(plans))
        growth, values, press = self._workspace(data, len(plans), steps, 0)

        def predict(x: np.ndarray) -> np.ndarray:
            iterated_press(library, growth, indexed.standard(x), steps, values, press)
            return indexed.natural(values[origins, press.sum(axis=2).argmin(axis=1)])

        return iterate(predict, data, plans, 0.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Direct(_Neighbourly):
    """Predict every step from the origin. Each k counts by 1/PRESS: per step, or jointly (MIMO)."""

    jointly: bool

    def run(self, indexed: Indexed, plans: np.ndarray) -> Paths:
        data, library = indexed.data, indexed.library(self.recent, self.phases)
        steps = plans.shape[1]
        growth, values, press = self._workspace(data, steps, 1, (steps - 1) * len(data.planned))
        paths = np.empty((*plans.shape[:2], data.y.shape[1]))
        for path, plan in zip(paths, indexed.standard(plans), strict=True):
            direct_press(library, growth, plan, values, press)
            losses = (press.mean(axis=(0, 2), keepdims=True) if self.jointly else press) + 1e-200
            shares = losses.min(axis=1, keepdims=True) / losses
            path[:] = (shares * values).sum(axis=1) / shares.sum(axis=1)
        clipped = np.clip(indexed.natural(paths), *data.y_range)
        return Paths(clipped, np.zeros(plans.shape[:2], bool))


Strategy = OwnRule | Global | Iterated | Direct


def iterate(
    predict: Callable[[np.ndarray], np.ndarray],
    data: Trajectories,
    plans: np.ndarray,
    margin: float,
) -> Paths:
    """Feed one-step predictions back, within the data's range widened by `margin` ranges."""
    low, high = data.y_range
    span = high - low
    low, high = low - margin * span, high + margin * span
    raw, paths = np.zeros((2, *plans.shape[:2], len(span)))
    for step in range(plans.shape[1]):
        raw[:, step] = predict(fed_back(data, plans, paths, step))
        paths[:, step] = np.fmin(np.fmax(raw[:, step], low), high)
    pushes = ((np.abs(raw - paths) > 0.002 * span) & (span > 0)).any(axis=2)
    # A healthy path may overshoot the data's own range for a moment, but never a wider one.
    counts, patience = np.cumsum(pushes, axis=1), 1 if margin else _STUCK_STEPS
    counts[:, patience:] -= counts[:, :-patience].copy()
    return Paths(paths, np.logical_or.accumulate(counts >= patience, axis=1))


def fed_back(data: Trajectories, plans: np.ndarray, paths: np.ndarray, step: int) -> np.ndarray:
    """(origins, regressors) at a step, with the paths in place of outputs after the origin."""
    lags = data.structure.lags
    predicted = (data.feedback >= 0) & (lags <= step)
    earlier = paths[:, np.maximum(step - lags, 0), data.feedback]
    return np.ascontiguousarray(np.where(predicted, earlier, plans[:, step]))
