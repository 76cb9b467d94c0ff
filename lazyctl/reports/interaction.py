"""How a unit's loops interact, from its steady gains."""

from typing import NamedTuple

import numpy as np

_DRAWS = 400


class Interaction(NamedTuple):
    """Each figure is its value, then the range that holds 95% of draws of the gains."""

    relative_gains: np.ndarray  # (3, output, input)
    condition: np.ndarray  # (3,)


def interaction(gains: np.ndarray, doubts: np.ndarray, scale: np.ndarray) -> Interaction | None:
    """None if the gains lack full rank. They are multiplied by `scale`, which removes the units."""
    if np.linalg.matrix_rank(gains * scale) < min(gains.shape):
        return None
    errors = np.random.default_rng(0).standard_normal((_DRAWS, *gains.shape))
    errors[0] = 0
    drawn = (gains + errors * np.nan_to_num(doubts, posinf=0)) * scale
    figures = drawn * np.linalg.pinv(drawn).transpose(0, 2, 1), np.linalg.cond(drawn)
    return Interaction(
        *(np.array([f[0], *np.quantile(f, [0.025, 0.975], axis=0)]) for f in figures)
    )
