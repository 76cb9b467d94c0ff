"""Fit a loop's memories of samples, and what is sized by them, to a small target."""

from collections.abc import Iterable

import numpy as np

from lazyctl.controllers.allocation import SLOTS, new_cache
from lazyctl.export.layout import structs_in
from lazyctl.kernels.neighbours.tree import build_tree, stored_rows
from lazyctl.kernels.prediction.dynamics import Dynamics
from lazyctl.kernels.step.state import Loop
from lazyctl.local.learner import Learner

FEWEST_SAMPLES = 20
_SAMPLES_PER_SLOT = 10  # of the cache of local models
_WIDEST = 0.3  # of the samples: a neighbourhood


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """The numbers of `count` points, in order. Each was the farthest from those chosen before."""
    gaps, chosen = np.full(len(points), np.inf), [len(points) - 1]
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        gaps[chosen[-1]] = -1.0
        chosen.append(int(gaps.argmax()))
    return np.sort(chosen)


def resize(learner: Learner, capacity: int) -> None:
    """In place. The metric and the global fit stay those of all the samples."""
    memory, tree = learner.memory, learner.memory.tree
    rows = stored_rows(tree, memory.count)
    if len(rows) > capacity:
        rows = rows[spread_out(rows[:, : memory.inputs] * tree.metric, capacity)]
    memory.tree = build_tree(rows, tree.metric, tree.manhattan, capacity)
    memory.count, memory.capacity = len(rows), capacity


def narrow(learner: Learner, samples: int) -> None:
    """Keep the neighbourhoods local in a memory of so many samples."""
    share = min(_WIDEST * samples / learner.ks[-1], 1.0)
    learner.ks = np.unique(np.ceil(share * learner.ks).astype(np.int64))


def cap_loop(
    loop: Loop, learners: Iterable[Learner], fixed: Iterable[Learner], samples: int | None
) -> None:
    """The `fixed` learners will store no more, and so need no room to spare."""
    for learner in fixed:
        resize(learner, max(min(learner.memory.count, samples or learner.memory.count), 2))
    if samples is None:
        return
    owners = {learner.memory: learner for learner in (*learners, *fixed)}
    for learner in owners.values():
        resize(learner, min(learner.memory.capacity, samples))
        narrow(learner, samples)
    slots = min(max(samples // _SAMPLES_PER_SLOT, 16), SLOTS)
    for _, block in list(structs_in("", loop)):
        if isinstance(block, Dynamics):
            block.hints[:] = 0
            block.caches = tuple(
                new_cache(owners[old.fitter.memory], old.budget, slots) for old in block.caches
            )
