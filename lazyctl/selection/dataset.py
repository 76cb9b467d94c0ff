"""A table of samples, and local models on any subset of its columns and rows."""

import dataclasses
from typing import NamedTuple

import numpy as np

from lazyctl.kernels.regression.polynomials import term_count
from lazyctl.kernels.regression.trials import predict_apart, predict_blended, predict_means
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule
from lazyctl.selection.stepwise import Subset

_WIDEST_GLOBAL_K = 100  # by default, unless there are many coefficients


class Choice(NamedTuple):
    """A model: its inputs, and its degree and k unless each query chooses them."""

    inputs: Subset
    degree: int | None = None
    k: int | None = None


class Samples:
    """Finite x of (samples, inputs) and y of (samples, outputs), in no particular order."""

    horizon = 1  # consecutive rows that are predicted in one run
    gap = 0  # rows on each side of a held-out block that would give it away

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x, y
        # One output's errors keep its units; several must be made comparable.
        self.scale = np.where(_varies(y) & (y.shape[1] > 1), y.std(axis=0), 1.0)

    def usable(self, rule: Rule) -> Subset:
        """The inputs that vary and have some weight."""
        inputs = self.x.shape[1]
        if rule.weights is not None and np.shape(rule.weights) != (inputs,):
            raise ValueError(f"weights must hold one number per input ({inputs})")
        usable = _varies(self.x) & (np.array(rule.weights or 1) > 0)
        if not usable.any():
            raise ValueError("every input is constant or has no weight: there is nothing to select")
        return tuple(np.flatnonzero(usable).tolist())

    def by_promise(self, inputs: Subset) -> list[int]:
        """The inputs in the order that a forward search with one linear model takes them."""
        table = np.column_stack([self.x[:, inputs], self.y])
        table = (table - table.mean(axis=0)) / np.where(_varies(table), table.std(axis=0), np.inf)
        products, n = table.T @ table, len(inputs)
        floor, order = 1e-9 * products.diagonal()[:n], list[int]()
        for _ in inputs:
            unexplained = np.maximum(products.diagonal()[:n], 0) + floor
            gains = np.sum(products[:n, n:] ** 2, axis=1) / unexplained
            gains[order] = -1
            order.append(best := int(np.argmax(gains)))
            products -= np.outer(products[best], products[best] / unexplained[best])
        return [inputs[i] for i in order]

    def choices(self, rule: Rule, inputs: Subset, rows: int) -> list[Choice]:
        """The models that compete on these inputs, when at least `rows` rows are fitted."""
        if not rule.global_k:
            return [Choice(inputs)]
        choices = []
        for degree in map(int, rule.degrees(len(inputs))):
            terms = term_count(len(inputs), degree)
            fewest, most = np.broadcast_to(rule.k or (1, max(_WIDEST_GLOBAL_K, 4 * terms)), 2)
            most = min(most, rows)
            ks = self._ks(rule, min(max(fewest, terms), most), most)
            choices += [Choice(inputs, degree, k) for k in ks.tolist()]
        return choices

    def learner(self, rule: Rule, choice: Choice, rows: np.ndarray | None = None) -> Learner:
        rows = np.arange(len(self.x)) if rows is None else rows
        rule = dataclasses.replace(
            rule,
            degree=rule.degree if choice.degree is None else choice.degree,
            k=choice.k or rule.k,
            weights=rule.weights and [rule.weights[i] for i in choice.inputs],
            global_k=False,
            capacity=max(len(rows), 2),
        )
        return Learner.fit(rule, self._cells(rows, choice), self.y[rows])

    def errors(
        self, rule: Rule, choices: list[Choice], train: np.ndarray, test: np.ndarray, leave: bool
    ) -> np.ndarray:
        """(test rows, choices, outputs). To `leave` is to predict each row without itself."""
        parts = []
        for degree in dict.fromkeys(choice.degree for choice in choices):
            group = [choice for choice in choices if choice.degree == degree]
            learner = self.learner(rule, group[0], train)
            if len(group) > 1:
                ks = np.array([choice.k for choice in group])
                learner = Learner(learner.rule, learner.memory, ks)
            slots = np.searchsorted(train, test) if leave else np.full(len(test), -1)
            parts.append(self._predict(learner, group, test, slots))
        return (np.hstack(parts) - self.y[test, None]) / self.scale

    def _cells(self, rows: np.ndarray, choice: Choice) -> np.ndarray:
        return self.x[rows[:, None], np.array(choice.inputs)]

    def _ks(self, rule: Rule, fewest: int, most: int) -> np.ndarray:
        """Every k where recursion makes that cheap."""
        return np.arange(fewest, most + 1) if rule.kernel == "rectangular" else ladder(fewest, most)

    def _predict(
        self, learner: Learner, choices: list[Choice], test: np.ndarray, slots: np.ndarray
    ) -> np.ndarray:
        values = np.empty((len(test), len(choices), self.y.shape[1]))
        if len(choices) == 1:
            predict = predict_blended
        else:
            plain = choices[0].degree == 0 and learner.rule.kernel == "rectangular"
            predict = predict_means if plain else predict_apart
        predict(learner.fitter, self._cells(test, choices[0]), slots, values)
        return values


def ladder(fewest: int, most: int) -> np.ndarray:
    return np.unique(np.geomspace(fewest, most, 8).round().astype(np.int64))


def _varies(table: np.ndarray) -> np.ndarray:
    return np.ptp(table, axis=0) > 1e-13 * np.abs(table).max(axis=0)
