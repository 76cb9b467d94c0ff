"""Validate a model's structure on a log, beside a linear model."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.identification.arx import best_arx
from lazyctl.identification.diagnosis import Diagnosis, Trial, channel_names
from lazyctl.identification.evidence import Evidence
from lazyctl.identification.holdout import Holdout
from lazyctl.identification.residuals import residual_tests
from lazyctl.identification.richness import excitation
from lazyctl.kernels.regression.query import VALUE
from lazyctl.models.narx import NARX
from lazyctl.models.response import Survey
from lazyctl.tapes.structure import Structure
from lazyctl.validation.racing import beaten_by_mean

_STEPS = 4000
_WORTHWHILE = 0.95  # a lazy model that leaves more of the linear one's error is no real gain


def diagnose(
    model: NARX, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, *, groups: Any = None
) -> Diagnosis:
    """Show how far a model with these lags and options, fitted to this log, can be trusted.

    Each of eight blocks of the log is simulated from the other seven, so no error is measured on
    fitted rows. The model's own memory is neither used nor changed, and may be empty.
    """
    if not isinstance(model, NARX):
        raise TypeError(f"model must be a lazyctl.NARX; got a {type(model).__name__}")
    model = copy.deepcopy(model).fit(u, y, d, groups=groups)
    return examine(model, Evidence(model._read(u, y, d, groups)))


def examine(model: NARX, evidence: Evidence) -> Diagnosis:
    """Diagnose a model that was fitted to the evidence. The result keeps the model."""
    structure, names = model._structure, channel_names(model)
    lags = list(structure.y + structure.u + structure.d)
    dropped = {
        names[c]: _why_dropped(evidence, c, lags, names)
        for c in range(evidence.outputs, len(lags))
        if not lags[c]
    }
    used = [c for c in range(evidence.outputs, len(lags)) if lags[c]]
    if not set(used) <= set(evidence.drivers):
        evidence = Evidence(evidence.record, used)
    depth = max(structure.depth, evidence.affordable(evidence.reach))
    holdout = Holdout(evidence, depth, _STEPS, model._saturation)
    runs, one_step = _held_out(holdout, model)
    arx_structure, arx_runs = best_arx(holdout, lags)
    losses = np.array([list(map(holdout.loss, holdout.runs, each)) for each in (runs, arx_runs)])
    gain = losses[0].sum() < _WORTHWHILE * losses[1].sum() and beaten_by_mean(losses, 0.1)[1]
    lazy, newest = _trial(holdout, structure, runs), min(int(structure.lags.min()), 1)
    errors = evidence.tape[lazy.times, : evidence.outputs] - one_step
    inputs = [c for c in evidence.drivers if c < evidence.outputs + evidence.inputs]
    return Diagnosis(
        _model=model,
        _holdout=holdout,
        _lazy=lazy,
        _arx=_trial(holdout, arx_structure, arx_runs),
        _rise_time=Survey.of(model._learner, structure).rise_time() if structure.delays else 0,
        _one_step=np.sqrt(np.mean(errors**2, axis=0)),
        _correlations=residual_tests(evidence, lazy.times, errors, names, newest),
        _excitation=[excitation(evidence, c, names, newest) for c in inputs],
        linear_suffices=not gain,
        dropped=dropped,
    )


def _held_out(holdout: Holdout, model: NARX) -> tuple[list[np.ndarray], np.ndarray]:
    """Each free run, and the (steps, outputs) one-step predictions of the same rows."""
    structure, runs, one_step = model._structure, [], []
    for fold in holdout.folds:
        learner = holdout.learner(structure, model._rule, fold)
        runs += [holdout.simulate(structure, learner, run) for run in fold.runs]
        x = structure.cut(holdout.evidence.tape, np.concatenate(fold.runs))
        one_step.append(learner.answers(x, threads=1)[..., VALUE])
    return runs, np.vstack(one_step).clip(*holdout.bounds)


def _trial(holdout: Holdout, structure: Structure, runs: list[np.ndarray]) -> Trial:
    evidence, times, simulated = holdout.evidence, np.concatenate(holdout.runs), np.vstack(runs)
    return Trial(
        structure=structure,
        times=times,
        ahead=np.concatenate([np.arange(1, len(run) + 1) for run in runs]),
        simulated=simulated,
        errors=evidence.tape[times, : evidence.outputs] - simulated,
        spread=evidence.scale[: evidence.outputs],
    )


def _why_dropped(
    evidence: Evidence, column: int, lags: list[tuple[int, ...]], names: list[str]
) -> str:
    if column not in evidence.drivers:
        return "over half of its values are missing"
    if not evidence.varies[column]:
        return "it never changes"
    rows = evidence.standard[evidence.times(0, _STEPS)]
    for other in evidence.drivers:
        if lags[other] and abs(np.mean(rows[:, column] * rows[:, other])) > 0.98:
            return f"it nearly repeats {names[other]}"
    return "it adds too little to what the other signals predict"
