"""Choose the inputs of a static regression."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_record, names_of
from lazyctl.local.regressor import LazyRegressor, _finite, _table, _targets
from lazyctl.local.rule import Rule
from lazyctl.selection.dataset import Samples
from lazyctl.selection.outcome import Outcome
from lazyctl.selection.recipe import Plan, read_options
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable


class InputSelection(Outcome, Saveable):
    """What `select_inputs` found. Inputs are column names if X had them, and otherwise numbers."""

    _flat: bool

    def predict(self, X: ArrayLike, *, progress: bool | None = None) -> np.ndarray:
        """X has the fitted columns. Those that were not chosen may hold NaN, or lack in a frame."""
        return self._answer(self._queries(X), progress)[0][:, 0 if self._flat else slice(None)]

    def inputs_at(self, X: ArrayLike, *, progress: bool | None = None) -> np.ndarray:
        """Marks the inputs that each query uses: (queries, columns of the fitted X)."""
        return self._answer(self._queries(X), progress)[1]

    def to_model(self) -> LazyRegressor:
        """A regressor fitted to the best set's columns alone, for streaming and `query`."""
        x, y = self._samples.x[:, self._choices[0].inputs], self._samples.y
        model = LazyRegressor(**self._best_options()).fit(x, y)
        return model._adopt(model._learner, self._flat, self._names and self.inputs)

    @property
    def _names(self) -> Sequence[str] | None:
        return self._labels if isinstance(self._labels[0], str) else None

    def _queries(self, X: Any) -> np.ndarray:
        needed = sorted({i for choice in self._voters() for i in choice.inputs})
        if self._names and hasattr(X, "columns") and names_of(X):
            given = as_record(X, "X", names=self._named(tuple(needed)))
        else:
            given = as_record(X, "X", channels=len(self._labels))[:, needed]
        x = np.zeros((len(given), len(self._labels)))
        x[:, needed] = given
        return _finite(x, "X")

    def _state(self) -> State:
        samples = {"x": self._samples.x.copy(), "y": self._samples.y.copy()}
        return self._findings() | samples | {"labels": list(self._labels), "flat": self._flat}

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        x = _table(as_record(state["x"], "X", channels=len(state["labels"])))
        samples = Samples(x, _targets(state["y"], len(x)))
        selection = cls(samples, state["labels"], Plan(**state["plan"]), Rule(**state["rule"]))
        selection._flat = bool(state["flat"])
        selection._restore_findings(state)
        return selection


def select_inputs(
    X: ArrayLike, y: ArrayLike, *, jobs: int = -1, progress: bool | None = None, **options: Any
) -> InputSelection:
    """Find the columns of X, (samples, inputs), that best predict y by lazy learning.

    Parameters
    ----------
    search : str or None
        "forward-backward" (the default), "forward", "backward", "exhaustive", "contiguous",
        "pruned" or "racsam". None keeps every input, to estimate the error or choose k.
    estimator : "leave-one-out" (the default), "bootstrap", "bootstrap-632" or "blocked"
    loss : "squared" or "absolute"
        Squared by default, except in RACSAM.
    global_inputs : bool
        False repeats the search at each query, by local PRESS.
    global_k : bool
        Choose one k together with the inputs. Off by default, except in a pruned search.
    knn_filter : bool
        Search with k nearest neighbours, which is cheaper and often misleads.
    race : bool
        Score sets on growing subsamples, dropping each once a paired test finds it beaten.
        Off by default, except in RACSAM.
    test : "ranks" (the default) or "means"
        Friedman's test or a paired t-test, at the level `alpha` (0.01).
    budget : float
        The share of its full cost that a race may spend, kept by also dropping the sets of
        highest mean loss: 1 by default, and 0.12 in RACSAM.
    winners : int
        The most leading sets to keep (5).
    average : bool
        Predict by the winners' mean, in place of the best. Off by default, except in RACSAM.
    subsample : int
        The most rows on which a set is scored (2,000).
    resamples, blocks : int
        For the bootstraps (100), and for blocked validation (10).
    seed : int
        Fixes the subsamples and resamples (0).
    jobs : int
        joblib's workers; -1 is every core. The result does not depend on it.
    progress : bool, optional
        By default a bar shows on a terminal, once the search has lasted a while.
    **options
        Also those of `LazyRegressor`, but for `capacity`.

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(-2, 2, (300, 5))
    >>> select_inputs(x, np.sin(x[:, 1]) + x[:, 3] ** 2).inputs
    (1, 3)
    """
    (plan, rule), x = read_options(options), _table(X)
    names = names_of(X) if hasattr(X, "columns") else None
    if names and len(set(names)) < len(names):
        raise ValueError(f"X repeats a column name: make {list(names)} unique")
    samples = Samples(x, _targets(y, len(x)))
    selection = InputSelection(samples, names or range(x.shape[1]), plan, rule, jobs)
    selection._flat = np.ndim(y) == 1
    selection._search(progress)
    return selection
