"""The linear ARX model that a lazy model has to beat."""

import numpy as np

from lazyctl.dynamics.structure import Structure
from lazyctl.selection.identification.evidence import Evidence, thinned
from lazyctl.selection.identification.holdout import Holdout

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 20)
_MOST_FITTED = 20_000
_FARTHEST = 1e3  # deviations at which a diverging run is held


class ARX:
    """Least squares with an intercept, on the given rows of a log."""

    def __init__(self, evidence: Evidence, structure: Structure, times: np.ndarray) -> None:
        self.evidence, self.structure = evidence, structure
        x = np.column_stack([np.ones(len(times)), structure.cut(evidence.standard, times)])
        targets = evidence.standard[times, : evidence.outputs]
        self.coefficients = np.linalg.lstsq(x, targets, rcond=1e-10)[0]

    def simulate(self, tape: np.ndarray, run: range) -> np.ndarray:
        """The (steps, outputs) free run over some rows of a tape, from the rows before them."""
        structure, outputs = self.structure, self.evidence.outputs
        mean, scale = self.evidence.mean, self.evidence.scale
        rows = (tape[run.start - structure.depth : run.stop] - mean) / scale
        intercept, slopes = self.coefficients[0], self.coefficients[1:]
        for t in range(structure.depth, len(rows)):
            predicted = intercept + rows[t - structure.lags, structure.columns] @ slopes
            rows[t, :outputs] = predicted.clip(-_FARTHEST, _FARTHEST)
        return rows[structure.depth :, :outputs] * scale[:outputs] + mean[:outputs]


def best_arx(holdout: Holdout, lags: list[tuple[int, ...]]) -> tuple[Structure, list[np.ndarray]]:
    """The best structure and its held-out runs: of `lags`, and several orders at their delays."""
    evidence = holdout.evidence
    choices = [lags] + [
        [tuple(range(own[0], min(own[0] + order, holdout.depth + 1))) if own else () for own in lags]
        for order in _ORDERS
    ]
    runs = {}
    for structure in dict.fromkeys(map(evidence.structure, choices)):
        if not runs or len(structure.lags) < min(evidence.rows / 5, 100):
            fits = [ARX(evidence, structure, thinned(f.fitted, _MOST_FITTED)) for f in holdout.folds]
            runs[structure] = [
                fit.simulate(evidence.tape, run)
                for fit, fold in zip(fits, holdout.folds, strict=True)
                for run in fold.runs
            ]
    return min(runs.items(), key=lambda item: sum(map(holdout.loss, holdout.runs, item[1])))
