"""Ways to divide rows 0 … n-1 into those that are fitted and those that are scored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lazyctl.arguments import whole_number


class Split(NamedTuple):
    """Row numbers, ascending. A resample repeats some of its `train` rows."""

    train: np.ndarray
    test: np.ndarray


def single_splits(rows: int) -> Iterator[Split]:
    """Leave out each row in turn."""
    every = np.arange(whole_number(rows, "rows", 2))
    return (Split(np.delete(every, row), every[row : row + 1]) for row in every)


def blocked_splits(rows: int, blocks: int, *, gap: int = 0) -> list[Split]:
    """Hold out each of `blocks` consecutive stretches in turn.

    `gap` rows on each side of the stretch are neither fitted nor scored. Rows close in time share
    their noise and their lagged values, so leaving them in would flatter the model.
    """
    whole_number(blocks, "blocks", 2)
    whole_number(gap, "gap", 0)
    every = np.arange(rows)
    splits = [
        Split(every[(every < test[0] - gap) | (every > test[-1] + gap)], test)
        for test in np.array_split(every, blocks)
        if len(test)
    ]
    if len(splits) < blocks or not all(len(split.train) for split in splits):
        raise ValueError(
            f"{rows} rows are too few for {blocks} blocks with gaps of {gap}: give more data"
        )
    return splits


def bootstrap_splits(rows: int, resamples: int, *, seed: int = 0) -> list[Split]:
    """Draw `rows` rows with replacement; those never drawn, at least one, are the test."""
    whole_number(rows, "rows", 2)
    whole_number(resamples, "resamples", 1)
    random, splits = np.random.default_rng(seed), list[Split]()
    while len(splits) < resamples:
        counts = np.bincount(random.integers(rows, size=rows), minlength=rows)
        if not counts.all():
            splits.append(Split(np.repeat(np.arange(rows), counts), np.flatnonzero(counts == 0)))
    return splits
