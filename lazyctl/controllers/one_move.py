"""What the inverse and minimum-variance laws share: how far they look, and what they refuse."""

import numpy as np

from lazyctl.controllers.timing import Timing

ALTERNATIVES = "Use OptimalController, or SelfTuningController with its default design"
_TELLING = 0.15  # of three deviations of the data: the effect of a whole span that is aimed with
_NOTABLE = 0.05  # of an output's final response


def check_pole(pole: float) -> float:
    if not 0 <= pole < 1:
        raise ValueError(f"pole must be at least 0 (fastest) and below 1; got {pole}")
    return float(pole)


def _look_ahead(timing: Timing, deviation: np.ndarray) -> int:
    """The steps after the dead time by which a move has told on every output.

    Aiming with a smaller effect would take huge moves, and pricing those would make a slow
    integrator, which swings.
    """
    ahead, inputs = int(timing.beats.max()), len(timing.u_span)
    for output, rise in enumerate(timing.rise):
        while ahead < rise:
            effect = np.abs(timing.response(output, ahead)[:inputs]) @ timing.u_span
            if effect >= _TELLING * 3 * deviation[output]:
                break
            ahead += 1
    return ahead


def one_move_horizon(timing: Timing, deviation: np.ndarray) -> int:
    return int(timing.last.max()) - 1 + _look_ahead(timing, deviation)


def require_invertible(timing: Timing, law: str) -> None:
    """A square plant whose answer starts the way that it ends, by its matrix's determinant."""
    outputs, inputs = timing.gains.shape
    if outputs != inputs:
        raise ValueError(
            f"{law} needs as many inputs as outputs; this model has {inputs} and {outputs}. "
            + ALTERNATIVES
        )
    final, rise = np.linalg.det(timing.gains), int(timing.rise.max())
    early = [[timing.response(o, t)[:inputs] for o in range(outputs)] for t in range(1, rise + 1)]
    if np.any(np.linalg.det(early) * final < -(_NOTABLE**outputs) * final**2):
        raise ValueError(
            f"{law} cannot serve this plant, whose inverse is unstable: it first answers the "
            "wrong way, or its delay is longer than the model's. " + ALTERNATIVES
        )
