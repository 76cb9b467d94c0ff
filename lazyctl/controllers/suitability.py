"""What the inverse and self-tuning laws share: their state layout, and the plants they refuse."""

import numpy as np

from lazyctl.kernels.laws.one_move import OneMove
from lazyctl.kernels.linalg.qp import new_qp
from lazyctl.kernels.linalg.riccati import new_riccati
from lazyctl.models.response import Survey
from lazyctl.tapes.structure import Structure

_ALTERNATIVES = "Use OptimalController, or SelfTuningController with its default design"
_UNSTABLE_ZERO = 1.05  # a fitted zero scatters
_RINGING_ZERO = 1.4  # for a negative real part, which the price of moves tames near the circle


def new_one_move(
    structure: Structure, looks_ahead: bool, move_weight: float, pole: float
) -> OneMove:
    delay, outputs, inputs = min(structure.delays), len(structure.y), len(structure.u)
    spans = [range(1, max(lags, default=1) + 1) for lags in structure.y]
    spans += [range(delay + 1, max(lags, default=0) + 1) for lags in structure.u]
    spans += [range(min(lags, default=1), max(lags, default=0) + 1) for lags in structure.d]
    changes = [(column, lag) for column, span in enumerate(spans) for lag in span]
    regressors = zip(structure.columns, structure.lags, strict=True)
    states = [outputs + changes.index(pair) if pair in changes else -1 for pair in regressors]
    columns, lags = np.array(changes, np.int64).T.copy()
    size = outputs + len(changes)
    return OneMove(
        looks_ahead=looks_ahead,
        move_weight=move_weight,
        pole=pole,
        columns=columns,
        lags=lags,
        states=np.array(states, np.int64),
        riccati=new_riccati(size),
        qp=new_qp(inputs, inputs),
        effect=np.zeros((inputs, size)),
        state=np.zeros(size),
        trial=np.zeros((1, inputs)),
    )


def check_pole(pole: float) -> float:
    if not 0 <= pole < 1:
        raise ValueError(f"pole must be at least 0 (fastest) and below 1; got {pole}")
    return float(pole)


def require_invertible_shape(structure: Structure, law: str) -> None:
    delays = structure.delays
    if not len(delays) == len(structure.u) == len(structure.y) or len(set(delays)) > 1:
        raise ValueError(
            f"{law} needs as many inputs as outputs, all with one delay; this model has "
            f"{len(structure.y)} output(s) and the input lags {structure.u}. {_ALTERNATIVES}"
        )


def require_stable_inverse(survey: Survey, law: str) -> None:
    zeros = survey.zeros()
    excess = np.abs(zeros) / np.where(zeros.real > 0, _UNSTABLE_ZERO, _RINGING_ZERO)
    zero = np.median(np.abs(zeros).max(axis=1, initial=0))
    if np.quantile(excess.max(axis=1, initial=0), 0.25) > 1:
        raise ValueError(
            f"{law} cannot serve this plant, whose inverse is unstable (a zero of modulus "
            f"{zero:.2f}): it is non-minimum-phase, or its delay is longer than the model's, "
            "or noise hides its first response. " + _ALTERNATIVES
        )
