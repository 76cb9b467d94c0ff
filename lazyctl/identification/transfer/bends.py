"""Rising curves on [0, 1], in the shape of `kernels.prediction.curves`, from a few free numbers.

The *bends* are Legendre coefficients of the logarithm of the slope. One bend is an
equal-percentage valve, and any bends give a curve that rises.
"""

import numpy as np

from lazyctl.kernels.prediction.curves import KNOTS

PIECES = KNOTS - 2
_LEGENDRE = np.polynomial.legendre.legvander(np.linspace(-1, 1, PIECES + 1), PIECES)[:, 1:]
_STEEPEST = 3.0  # the most that a slope's logarithm strays, so that no end is flat or a cliff


def slopes_of(bends: np.ndarray) -> np.ndarray:
    """The slope at each joint of the curve that rises by 1."""
    slopes = np.exp(_STEEPEST * np.tanh(_LEGENDRE[:, : len(bends)] @ bends / _STEEPEST))
    return slopes * PIECES / (slopes.sum() - (slopes[0] + slopes[-1]) / 2)


def coefficients_of(bends: np.ndarray) -> np.ndarray:
    slopes = slopes_of(bends)
    return (np.r_[0, np.cumsum(slopes)] - slopes[0] / 2) / PIECES


class Places:
    """Points in [0, 1] at which many curves are evaluated."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x
        self._piece = np.clip((x * PIECES).astype(np.intp), 0, PIECES - 1)
        self._within = x * PIECES - self._piece

    def heights(self, bends: np.ndarray) -> np.ndarray:
        if not len(bends):
            return self.x
        slopes, piece, t = slopes_of(bends) / PIECES, self._piece, self._within
        turns = (slopes[1:] - slopes[:-1]) / 2
        joints = np.cumsum(slopes) - (slopes + slopes[0]) / 2
        return joints[piece] + t * (slopes[piece] + t * turns[piece])

    def slopes(self, bends: np.ndarray) -> np.ndarray:
        slopes = slopes_of(bends)
        return slopes[self._piece] + self._within * np.diff(slopes)[self._piece]
