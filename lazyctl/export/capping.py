"""Fit memories of samples, and all that is sized by them, to a small target."""

from collections.abc import Sequence

import numpy as np

from lazyctl.arguments import whole_number
from lazyctl.controllers.allocation import SLOTS, new_cache
from lazyctl.export.layout import structs_in
from lazyctl.kernels.neighbours.memory import Memory
from lazyctl.kernels.neighbours.tree import build_tree, stored_rows
from lazyctl.kernels.prediction.dynamics import Dynamics
from lazyctl.kernels.step.state import Loop
from lazyctl.local.learner import Learner

_FEWEST_SAMPLES = 20
_SAMPLES_PER_SLOT, _FEWEST_SLOTS = 10, 16  # of a cache of local models


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """The numbers of `count` points, in order. Each was the farthest from those chosen before."""
    gaps, chosen = np.full(len(points), np.inf), [len(points) - 1]
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        gaps[chosen[-1]] = -1.0
        chosen.append(int(gaps.argmax()))
    return np.sort(chosen)


def _resize(memory: Memory, capacity: int) -> None:
    """The metric and the global fit stay those of all the samples."""
    tree = memory.tree
    rows = stored_rows(tree, memory.count)
    if len(rows) > capacity:
        rows = rows[spread_out(rows[:, : memory.inputs] * tree.metric, capacity)]
    memory.tree = build_tree(rows, tree.metric, tree.manhattan, capacity)
    memory.count, memory.capacity = len(rows), capacity


def cap_learners(growing: Sequence[Learner], fixed: Sequence[Learner], most: int | None) -> None:
    """In place. The `fixed` ones will store no more, and so need no room to spare."""
    if most is not None:
        whole_number(most, "max_samples", _FEWEST_SAMPLES)
    for learner in dict.fromkeys([*growing, *fixed]):
        memory = learner.memory
        room = max(memory.count, 2) if learner in fixed else memory.capacity
        _resize(memory, min(room, most or room))


def cap_caches(loop: Loop, learners: Sequence[Learner], most: int) -> None:
    """Give the loop small, empty caches of local models, with scratch for the capped memories."""
    owners = {learner.memory: learner for learner in learners}
    slots = min(max(most // _SAMPLES_PER_SLOT, _FEWEST_SLOTS), SLOTS)
    for _, block in list(structs_in("", loop)):
        if isinstance(block, Dynamics):
            block.hints[:] = 0
            block.caches = tuple(
                new_cache(owners[old.fitter.memory], old.budget, slots) for old in block.caches
            )
