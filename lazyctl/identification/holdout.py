"""Free runs on held-out blocks of a log, by models that have not seen them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from lazyctl.identification.evidence import Evidence, thinned
from lazyctl.kernels.prediction.regressors import free_run
from lazyctl.local.learner import Learner
from lazyctl.local.rule import Rule
from lazyctl.models.simulation import output_limits, saturation_bounds
from lazyctl.tapes.structure import Structure
from lazyctl.validation.splits import blocked_splits

_BLOCKS = 8
_MOST_FITTED = 50_000  # rows of a longer log are subsampled
_EXACT = 1e-4  # errors below this share of an output's deviation are all as good


class Fold(NamedTuple):
    fitted: np.ndarray  # rows of the tape to learn from
    runs: list[range]  # rows to simulate, each run starting from the measurements before it

    @property
    def steps(self) -> int:
        return sum(map(len, self.runs))


class Holdout:
    """Folds that serve any model whose lags go no further back than `depth`."""

    def __init__(self, evidence: Evidence, depth: int, steps: int, saturation: Any) -> None:
        """About `steps` rows are simulated in all, in runs of `horizon` steps or fewer."""
        self.evidence, self.depth = evidence, depth
        self.bounds = saturation_bounds(saturation, evidence.outputs)
        times = evidence.times(depth)
        if len(times) < 3 * _BLOCKS:
            raise ValueError(
                f"too little data: lags up to {depth} leave {len(times)} rows to validate on, and "
                f"{3 * _BLOCKS} are needed. Log more, or use fewer lags"
            )
        share = min(steps, len(times)) // _BLOCKS
        count = max(round(share / max(5 * evidence.time_scale, 30)), 1)
        # A block is cut into equal runs, `count` of which are used.
        pieces = max(count, len(times) // _BLOCKS * count // max(share, 1))
        gap = min(depth, len(times) // (4 * _BLOCKS))
        self.folds = []
        for fitted, held in blocked_splits(len(times), _BLOCKS, gap=gap):
            parts = np.array_split(times[held], pieces)
            used = [parts[(2 * i + 1) * pieces // (2 * count)] for i in range(count)]
            runs = [run for part in used for run in _unbroken(part)]
            self.folds.append(Fold(thinned(times[fitted], _MOST_FITTED), runs))
        self.runs = [run for fold in self.folds for run in fold.runs]
        self.horizon = max(map(len, self.runs))

    def learner(self, structure: Structure, rule: Rule, fold: Fold) -> Learner:
        tape, rule = self.evidence.tape, dataclasses.replace(rule, capacity=len(fold.fitted))
        targets = tape[fold.fitted, : self.evidence.outputs]
        return Learner.fit(rule, structure.cut(tape, fold.fitted), targets)

    def simulate(self, structure: Structure, learner: Learner, run: range) -> np.ndarray:
        """The (steps, outputs) free run. It stays finite, as in `NARX.simulate`."""
        tape = self.evidence.tape[run.start - structure.depth : run.stop].copy()
        engine = learner.fitter, learner.models, structure.regressors(), tape
        limits = output_limits(learner, self.bounds)
        free_run(*engine, structure.depth, len(tape), limits, np.zeros(len(tape)))
        return tape[structure.depth :, : self.evidence.outputs]

    def loss(self, run: range, simulated: np.ndarray) -> float:
        """The root mean square error, in deviations, averaged over the outputs."""
        outputs = self.evidence.outputs
        errors = simulated - self.evidence.tape[run.start : run.stop, :outputs]
        squares = np.mean((errors / self.evidence.scale[:outputs]) ** 2, axis=0)
        return float(np.sqrt(squares + _EXACT**2).mean() * len(run) / self.horizon)

    def losses(self, structure: Structure, rule: Rule, fold: Fold) -> np.ndarray:
        """One for each run of the fold. A run cut short by a gap counts for less."""
        learner = self.learner(structure, rule, fold)
        return np.array([self.loss(r, self.simulate(structure, learner, r)) for r in fold.runs])


def _unbroken(times: np.ndarray) -> list[range]:
    stretches = np.split(times, np.flatnonzero(np.diff(times) > 1) + 1)
    return [range(stretch[0], stretch[-1] + 1) for stretch in stretches if len(stretch)]
