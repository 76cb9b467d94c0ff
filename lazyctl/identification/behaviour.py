"""Experiments on a diagnosed model: how its error grows, and how it answers steps."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lazyctl.identification.arx import ARX
from lazyctl.identification.diagnosis import Diagnosis
from lazyctl.identification.evidence import thinned
from lazyctl.kernels.prediction.regressors import free_run
from lazyctl.local.learner import WELL_OUTSIDE
from lazyctl.models.simulation import output_limits

_ORIGINS = 16  # in each held-out block
_LONGEST = 60  # steps from an origin
_LEVELS = 9


class Step(NamedTuple):
    """One input moves from `low` to `high`, with the others at their medians."""

    low: float
    high: float
    response: np.ndarray  # (steps, outputs): the change that it causes, per unit of the input
    outside: bool  # it starts or ends well outside the data


def error_by_horizon(diagnosis: Diagnosis) -> np.ndarray:
    """(2, steps, outputs): the held-out RMSE of the lazy model, then the ARX, at each step."""
    holdout, model = diagnosis._holdout, diagnosis._model
    evidence, structure = holdout.evidence, model._structure
    steps, errors = min(max(holdout.horizon // 2, 1), _LONGEST), []
    for fold in holdout.folds:
        learner = holdout.learner(structure, model._rule, fold)
        arx = ARX(evidence, diagnosis._arx.structure, fold)
        origins = np.concatenate([np.arange(r.start, r.stop - steps + 1) for r in fold.runs])
        for origin in thinned(origins, _ORIGINS):
            run = range(origin, origin + steps)
            both = holdout.simulate(structure, learner, run), arx.simulate(run)
            errors.append(np.array(both) - evidence.tape[run, : evidence.outputs])
    return np.sqrt(np.mean(np.square(errors), axis=0))


def step_tests(diagnosis: Diagnosis, column: int) -> list[Step]:
    """Steps between neighbouring logged levels of a tape column, each after time to settle."""
    model, evidence = diagnosis._model, diagnosis._holdout.evidence
    learner, structure, outputs = model._learner, model._structure, evidence.outputs
    depth = structure.depth
    length = depth + int(np.clip(2 * diagnosis._rise_time, 15, 300))
    times = evidence.times(depth, 5000)
    values, usual = evidence.tape[times, column], np.median(evidence.tape[times], axis=0)
    wanted = np.linspace(np.quantile(values, 0.02), np.quantile(values, 0.98), _LEVELS)
    levels = np.unique(values[np.abs(values - wanted[:, None]).argmin(axis=1)])
    recent = evidence.tape[times[:, None] - np.arange(depth + 1), column]
    engine = (*learner.workspace(), structure.regressors())
    limits = output_limits(learner, model._bounds)

    steps, moment, novelties = [], depth + length, np.zeros(depth + 2 * length)

    def run(tape: np.ndarray, first: int, stop: int) -> np.ndarray:
        free_run(*engine, tape, first, stop, limits, novelties)
        return tape[first:stop, :outputs].copy()

    for low, high in pairwise(levels):
        tape = np.tile(usual, (moment + length, 1))
        nearest = times[np.abs(recent - low).sum(axis=1).argmin()]
        tape[:, :outputs], tape[:, column] = evidence.tape[nearest, :outputs], low
        held = run(tape, depth, len(tape))[length:]
        tape[moment:, column] = high
        response = (run(tape, moment, len(tape)) - held) / (high - low)
        steps.append(Step(low, high, response, novelties[[moment - 1, -1]].max() > WELL_OUTSIDE))
    return steps
