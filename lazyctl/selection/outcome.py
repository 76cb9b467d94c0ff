"""What selections of inputs and of lags share: the search, its account, and its predictions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyctl.arguments import whole_number
from lazyctl.kernels.regression.query import VALUE
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule
from lazyctl.selection.dataset import Choice, Samples
from lazyctl.selection.judge import Judge, Trial
from lazyctl.selection.per_query import search_each
from lazyctl.selection.recipe import Plan
from lazyctl.selection.stepwise import SEARCHES, Subset, racsam
from lazyctl.storage.archive import State
from lazyctl.validation.parallel import Runner

_LEAST_SAMPLES = 10
_MOST_INPUTS, _MOST_EXHAUSTED = 500, 16
_FILTER: dict[str, Any] = {"degree": 0, "k": (1, 30), "kernel": "rectangular", "global_k": True}
_ACCOUNT = ("error", "candidates", "predictions", "average")


class Outcome:
    """The winning models of a search, best first, on the samples that chose them."""

    error: float | None
    """The best set's estimated mean loss; None if each query chooses its inputs."""
    candidates: int
    """The number of sets that were scored."""
    predictions: int
    """The number of predictions that the search made."""
    average: bool
    """Predict by the mean of the winners, in place of the best one. It can be changed."""

    def __init__(
        self, samples: Samples, labels: Sequence[Any], plan: Plan, rule: Rule, jobs: int = -1
    ) -> None:
        self._samples, self._labels, self._plan, self._rule = samples, labels, plan, rule
        self._jobs, self.average = jobs, plan.average

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The best set."""
        return self.winners[0]

    @property
    def winners(self) -> list[tuple[Any, ...]]:
        """The leading sets at the end of the search, best first."""
        return [self._named(choice.inputs) for choice in self._choices]

    @property
    def k(self) -> int | None:
        """The best set's number of neighbours; None if each query chooses it."""
        return self._choices[0].k

    @property
    def errors(self) -> dict[tuple[Any, ...], float]:
        """The estimated mean loss of every set that was scored in full, least first."""
        return {self._named(inputs): error for inputs, error in self._errors}

    def __repr__(self) -> str:
        k = "k per query" if self.k is None else f"k={self.k}"
        if self.error is None:
            return f"<{type(self).__name__} of inputs per query, {k}>"
        return (
            f"<{type(self).__name__} of {list(self.inputs)}, {k}: mean {self._plan.loss} error "
            f"{self.error:.4g}, best of {self.candidates} sets>"
        )

    def _search(self, progress: bool | None) -> None:
        samples, plan, rule = self._samples, self._plan, self._rule
        inputs = samples.usable(rule)
        _check_size(len(samples.x), len(inputs), plan)
        with Runner("Scoring input sets", jobs=self._jobs, progress=progress) as runner:
            judge = scout = Judge(Trial(samples, rule, plan), runner)
            if plan.knn_filter:
                neighbours = dataclasses.replace(rule, **_FILTER)
                scout = Judge(Trial(samples, neighbours, plan), runner)
            if not plan.global_inputs:
                winners = [inputs]
            elif plan.search == "racsam":
                winners = scout.follow(racsam(inputs, samples.by_promise(inputs)))
            else:
                winners = scout.follow(SEARCHES[plan.search](inputs))
            ranked = judge.rank(winners)
        estimates = [judge.estimates[s] for s in (winners if plan.knn_filter else ranked)]
        self._choices = [estimate.choice for estimate in estimates]
        self.error = estimates[0].error if plan.global_inputs else None
        errors = [(inputs, estimate.error) for inputs, estimate in judge.estimates.items()]
        self._errors = sorted(errors, key=lambda entry: entry[1])
        self.candidates = len(scout.seen | judge.seen)
        self.predictions = sum(each.predictions for each in {scout, judge})

    @functools.cached_property
    def _learners(self) -> list[Learner]:
        return [self._samples.learner(self._rule, choice) for choice in self._choices]

    def _answer(self, x: np.ndarray, progress: bool | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The (queries, outputs) predictions, and which inputs each query used."""
        if not self._plan.global_inputs:
            search, jobs = SEARCHES[self._plan.search], self._jobs if len(x) > 1 else 1
            with Runner("Choosing inputs per query", jobs=jobs, progress=progress) as runner:
                return search_each(self._samples, self._rule, self._choices[0], search, x, runner)
        values, used = [], np.zeros(x.shape, bool)
        for choice, learner in zip(self._voters(), self._learners, strict=False):
            values.append(learner.answers(x.take(choice.inputs, axis=1))[..., VALUE])
            used[:, choice.inputs] = True
        return np.mean(values, axis=0), used

    def _voters(self) -> list[Choice]:
        return self._choices if self.average else self._choices[:1]

    def _best_options(self) -> dict[str, Any]:
        """Those of the best set's local model."""
        return self._learners[0].rule.options() | {"capacity": None}

    def _named(self, inputs: Subset) -> tuple[Any, ...]:
        return tuple(self._labels[i] for i in inputs)

    def _findings(self) -> State:
        return {
            "plan": dataclasses.asdict(self._plan),
            "rule": self._rule.options(),
            "choices": [list(choice) for choice in self._choices],
            "errors": list(self._errors),
        } | {name: getattr(self, name) for name in _ACCOUNT}

    def _restore_findings(self, state: State) -> None:
        last = self._samples.x.shape[1] - 1
        self._choices = [
            Choice(tuple(whole_number(i, "an input", 0, last) for i in inputs), degree, k)
            for inputs, degree, k in state["choices"]
        ]
        whole_number(len(self._learners), "the number of winners", 1)
        self._errors = [(tuple(inputs), float(error)) for inputs, error in state["errors"]]
        vars(self).update({name: state[name] for name in _ACCOUNT})


def check_width(inputs: int) -> None:
    if inputs > _MOST_INPUTS:
        raise ValueError(f"{inputs} inputs are above the limit of {_MOST_INPUTS}: offer fewer")


def _check_size(rows: int, inputs: int, plan: Plan) -> None:
    if rows < _LEAST_SAMPLES:
        raise ValueError(f"{rows} samples are too few to select on: give {_LEAST_SAMPLES} or more")
    check_width(inputs)
    if plan.search == "exhaustive" and inputs > _MOST_EXHAUSTED:
        raise ValueError(
            f"an exhaustive search takes at most {_MOST_EXHAUSTED} inputs; got {inputs}. "
            "Use search='forward-backward' or 'racsam'"
        )
