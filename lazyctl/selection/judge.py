"""Rank input sets over the whole table: by an estimate of each one's error, or by a race."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from lazyctl.local.rule import Rule
from lazyctl.selection.dataset import Choice, Samples
from lazyctl.selection.recipe import Plan
from lazyctl.selection.stepwise import Search, Subset
from lazyctl.validation.estimators import bootstrap, bootstrap_632, cross_validate
from lazyctl.validation.parallel import Runner
from lazyctl.validation.racing import PAIRED_TESTS, quotas_within, race
from lazyctl.validation.splits import Split, blocked_splits, bootstrap_splits, growing_splits


class Estimate(NamedTuple):
    error: float
    choice: Choice
    predictions: int


@dataclasses.dataclass(frozen=True)
class Trial:
    """All that a worker needs to score a set. It holds no state, so any worker gives the same."""

    samples: Samples
    rule: Rule
    plan: Plan

    def estimate(self, inputs: Subset) -> Estimate:
        """The error on these inputs, at their best global k if there is one."""
        plan, counts = self.plan, []
        random = np.random.default_rng(plan.seed)
        rows = np.arange(len(self.samples.x))
        if plan.estimator.startswith("bootstrap"):
            rows = self._subsample(random)
            splits = bootstrap_splits(len(rows), plan.resamples, seed=plan.seed)
        elif plan.estimator == "blocked":
            splits = self._blocks(random)
        else:
            splits = [Split(rows, self._subsample(random))]
        fitted = min(len(split.train) for split in splits) - self._leaves
        choices = self.samples.choices(self.rule, inputs, fitted)

        def losses(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            counts.append(len(test))
            return self._losses(choices, Split(rows[train], rows[test]))

        resampling = {"bootstrap": bootstrap, "bootstrap-632": bootstrap_632}
        errors = resampling.get(plan.estimator, cross_validate)(losses, splits)
        return Estimate(float(errors.min()), choices[np.argmin(errors)], sum(counts))

    def rounds(self, number: int) -> list[Split]:
        """Each race draws its own rows, so that a lucky set does not stay lucky."""
        random = np.random.default_rng([self.plan.seed, number])
        if self.plan.estimator == "blocked":
            blocks = self._blocks(random)
            return [blocks[i] for i in random.permutation(len(blocks))]
        return growing_splits(len(self.samples.x), self.plan.subsample, random)

    def run_losses(self, inputs: Subset, split: Split) -> np.ndarray:
        """A loss for each run: its steps are not independent enough to be tested one by one."""
        return np.add.reduceat(self._losses([Choice(inputs)], split)[:, 0], self.runs(split))

    def runs(self, split: Split) -> np.ndarray:
        """Where each run starts among the test rows."""
        return np.unique(split.test // self.samples.horizon, return_index=True)[1]

    @property
    def _leaves(self) -> bool:
        return self.plan.estimator == "leave-one-out"

    def _losses(self, choices: list[Choice], split: Split) -> np.ndarray:
        errors = self.samples.errors(self.rule, choices, *split, self._leaves)
        return np.mean(errors**2 if self.plan.loss == "squared" else np.abs(errors), axis=2)

    def _subsample(self, random: np.random.Generator) -> np.ndarray:
        """The rows to score, in whole runs."""
        run = np.arange(len(self.samples.x)) // self.samples.horizon
        wanted = -(-self.plan.subsample // self.samples.horizon)
        return np.flatnonzero(random.permutation(run[-1] + 1)[run] < wanted)

    def _blocks(self, random: np.random.Generator) -> list[Split]:
        scored = self._subsample(random)
        blocks = blocked_splits(len(self.samples.x), self.plan.blocks, gap=self.samples.gap)
        splits = [Split(train, np.intersect1d(test, scored)) for train, test in blocks]
        return [split for split in splits if len(split.test)]


class Judge:
    """Runs searches, and keeps account of their work."""

    def __init__(self, trial: Trial, runner: Runner) -> None:
        self.trial, self._runner = trial, runner
        self.estimates: dict[Subset, Estimate] = {}
        self.seen: set[Subset] = set()
        self.predictions = 0
        self._races = itertools.count()

    def follow(self, search: Search) -> list[Subset]:
        field = next(search)
        while True:
            leaders = self.rank(self._finalists(field) if self.trial.plan.race else field)
            try:
                field = search.send(leaders[: self.trial.plan.winners])
            except StopIteration as end:
                return end.value

    def rank(self, field: list[Subset]) -> list[Subset]:
        """Least estimated error first; of equals, the earlier."""
        new = [inputs for inputs in field if inputs not in self.estimates]
        estimates = self._runner.map(self.trial.estimate, zip(new))
        self.estimates.update(zip(new, estimates, strict=True))
        self.seen.update(new)
        self.predictions += sum(estimate.predictions for estimate in estimates)
        return sorted(field, key=lambda inputs: self.estimates[inputs].error)

    def _finalists(self, field: list[Subset]) -> list[Subset]:
        """Only new sets race, so an early round on few rows never unseats a proven one."""
        new = [inputs for inputs in field if inputs not in self.estimates]
        survivors = self._race(new) if len(new) > self.trial.plan.winners else new
        return [inputs for inputs in field if inputs in self.estimates or inputs in survivors]

    def _race(self, field: list[Subset]) -> list[Subset]:
        trial, plan, winners = self.trial, self.trial.plan, self.trial.plan.winners
        rounds = trial.rounds(next(self._races))
        sizes = [len(split.test) for split in rounds]
        result = race(
            trial.run_losses,
            field,
            rounds,
            winners=winners,
            alpha=plan.alpha,
            test=PAIRED_TESTS[plan.test],
            quotas=quotas_within(plan.budget, len(field), sizes, winners),
            runner=self._runner,
        )
        runs = np.cumsum([len(trial.runs(split)) for split in rounds])
        rows = dict(zip(runs, np.cumsum(sizes), strict=True))
        self.seen.update(field)
        self.predictions += sum(int(rows[len(losses)]) for losses in result.losses)
        return [field[i] for i in result.survivors[:winners]]
