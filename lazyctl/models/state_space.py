"""A lag structure as a state vector: each state is one signal, some samples ago."""

from collections.abc import Sequence

import numpy as np

from lazyctl.tapes.structure import Structure

_MOST_MATRIX_STATES = 2000


class States:
    """The states are y[t], y[t-1] …, then u[t-1] … and d[t-1] …, as far back as the lags need.

    With feedthrough, y[t] is no state. The next states are picked from the vector `known`:
    the states, then u[t] and d[t], then the outputs that the model predicts from them.
    """

    def __init__(self, structure: Structure) -> None:
        outputs = len(structure.y)
        self.feedthrough = bool((structure.lags == 0).any())
        lead = 0 if self.feedthrough else 1  # how far ahead of t the prediction is
        self._pairs = [
            (column, age)
            for column, lags in enumerate(structure.y + structure.u + structure.d)
            for age in range(1 - lead if column < outputs else 1, max((lead, *lags)) + 1 - lead)
        ]
        known = [*self._pairs, *((column, 0) for column in range(outputs, structure.width))]
        known += [(column, -lead) for column in range(outputs)]
        place = {pair: i for i, pair in enumerate(known)}
        lagged = zip(structure.columns, structure.lags - lead, strict=True)
        self.columns = np.array([column for column, _ in self._pairs], int)
        self.regressors = np.array([place[pair] for pair in lagged], int)
        self.following = np.array([place[column, age - 1] for column, age in self._pairs], int)
        self.outputs = np.array([place[column, 0] for column in range(outputs)])
        self._given = len(known) - outputs

    def names(self, signals: Sequence[str]) -> list[str]:
        return [f"{signals[column]}_lag{age}" for column, age in self._pairs]

    def matrices(self, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
        """A, B, C and D of the linear model with these (output, regressor) slopes."""
        size = len(self._pairs)
        if size > _MOST_MATRIX_STATES:
            raise ValueError(
                f"these lags make {size:,} states, above the limit of {_MOST_MATRIX_STATES:,}: "
                "learn the model at a longer sample time"
            )
        given = np.eye(self._given)
        known = np.vstack([given, slopes @ given[self.regressors]])
        update, output = known[self.following], known[self.outputs]
        return update[:, :size], update[:, size:], output[:, :size], output[:, size:]


def signal_labels(names: Sequence[str]) -> list[str]:
    """python-control reads a dot as the mark between a system's name and a signal's."""
    return [name.replace(".", "_") for name in names]
