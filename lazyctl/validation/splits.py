"""Ways to divide rows 0 … n-1 into those that are fitted and those that are scored."""

from typing import NamedTuple

import numpy as np

from lazyctl.arguments import whole_number

_FIRST_TESTS, _FIRST_TRAINED, _TRAINED_PER_TEST = 10, 500, 10


class Split(NamedTuple):
    """Row numbers, ascending. A resample repeats some of its `train` rows."""

    train: np.ndarray
    test: np.ndarray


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


def growing_splits(rows: int, most_tests: int, random: np.random.Generator) -> list[Split]:
    """The rounds of a race: ever more new test rows, among ever more training rows.

    Each round's `train` includes its `test`, whose rows are to be left out one at a time. The
    last round trains on every row.
    """
    order, most = random.permutation(rows), min(rows, most_tests)
    splits, tested = list[Split](), 0
    while tested < most:
        reach = min(max(tested * 3 // 2, tested + _FIRST_TESTS), most)
        trained = max(_FIRST_TRAINED, _TRAINED_PER_TEST * reach) if reach < most else rows
        splits.append(Split(np.sort(order[:trained]), np.sort(order[tested:reach])))
        tested = reach
    return splits
