"""Estimates of a model's error on new data.

Each takes `losses(train, test)`, which fits on the rows numbered `train` and returns a loss for
each row numbered `test`. Further axes, such as one per k, are kept in the estimate.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lazyctl.validation.splits import Split

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]

_DRAWN = 0.632  # the share of rows that a large resample holds: 1 - 1/e


def cross_validate(losses: Losses, splits: Iterable[Split]) -> np.ndarray:
    """The mean loss over the test rows of all splits."""
    total, count = np.zeros(()), 0
    for split in splits:
        scored = losses(*split)
        total, count = total + np.sum(scored, axis=0), count + len(scored)
    return total / count


def bootstrap(losses: Losses, resamples: Sequence[Split]) -> np.ndarray:
    """The error on the fitted rows, plus its mean optimism over resamples (Efron, 1983).

    It favours models that interpolate, such as one nearest neighbour.
    """
    every = np.arange(len(resamples[0].train))
    optimism = []
    for drawn, _ in resamples:
        scored = losses(drawn, every)
        optimism.append(scored.mean(axis=0) - scored[drawn].mean(axis=0))
    return losses(every, every).mean(axis=0) + np.mean(optimism, axis=0)


def bootstrap_632(losses: Losses, resamples: Sequence[Split]) -> np.ndarray:
    """A blend of the errors on the fitted rows and on rows left out of resamples (Efron, 1983)."""
    every = np.arange(len(resamples[0].train))
    left_out = np.mean([losses(*split).mean(axis=0) for split in resamples], axis=0)
    return (1 - _DRAWN) * losses(every, every).mean(axis=0) + _DRAWN * left_out
