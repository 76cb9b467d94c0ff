"""Choose inputs anew for each query, by the PRESS of its own neighbourhoods."""

import collections
from collections.abc import Callable

import numpy as np

from lazyctl.kernels.regression.query import STD, VALUE
from lazyctl.local.rule import Rule
from lazyctl.selection.dataset import Choice, Samples
from lazyctl.selection.stepwise import Search, Subset
from lazyctl.validation.parallel import Runner

_MOST_ANSWERS = 200_000  # held at once


def search_each(
    samples: Samples,
    rule: Rule,
    choice: Choice,
    start: Callable[[Subset], Search],
    x: np.ndarray,
    runner: Runner,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's prediction (queries, outputs), and the inputs it used (queries, inputs)."""
    values, used = np.empty((len(x), samples.y.shape[1])), np.zeros(x.shape, bool)
    batch = max(_MOST_ANSWERS // max(len(next(start(choice.inputs))), len(choice.inputs) ** 2), 1)
    for first in range(0, len(x), batch):
        # The searches advance together, so that a set is fitted once for all who ask about it.
        searches = {query: start(choice.inputs) for query in range(len(x))[first : first + batch]}
        fields = {query: next(search) for query, search in searches.items()}
        known: dict[int, dict[Subset, np.ndarray]] = {query: {} for query in searches}
        while fields:
            askers = collections.defaultdict(list)
            for query, field in fields.items():
                for inputs in field:
                    if inputs not in known[query]:
                        askers[inputs].append(query)
            tasks = [(samples, rule, choice._replace(inputs=s), x[askers[s]]) for s in askers]
            for inputs, answers in zip(askers, runner.map(_answer, tasks), strict=True):
                for query, answer in zip(askers[inputs], answers, strict=True):
                    known[query][inputs] = answer
            for query, field in list(fields.items()):
                try:
                    best = np.argmin([known[query][inputs][0] for inputs in field])
                    fields[query] = searches[query].send([field[best]])
                except StopIteration as end:
                    values[query], used[query, end.value[0]] = known[query][end.value[0]][1:], True
                    del fields[query]
    return values, used


def _answer(samples: Samples, rule: Rule, choice: Choice, x: np.ndarray) -> np.ndarray:
    """For each query, its expected squared error and then its predictions."""
    answers = samples.learner(rule, choice).answers(x.take(choice.inputs, axis=1), threads=1)
    variances = np.mean((answers[..., STD] / samples.scale) ** 2, axis=1)
    return np.column_stack([variances, answers[..., VALUE]])
