"""A linear controller, designed again from the local model at every step."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import one_of
from lazyctl.controllers.base import Controller, KernelCalls
from lazyctl.controllers.suitability import (
    check_pole,
    new_one_move,
    require_invertible_shape,
    require_stable_inverse,
)
from lazyctl.kernels.compiler.simd import aligned, padded
from lazyctl.kernels.laws.one_move import self_tune
from lazyctl.kernels.laws.poles import Poles, place_poles
from lazyctl.models.narx import NARX
from lazyctl.models.response import Survey
from lazyctl.storage.archive import State
from lazyctl.tapes.structure import Structure

_MOVE_WEIGHT = 0.1


class SelfTuningController(Controller):
    """Linearises the model at each step, and applies a linear design to it.

    Parameters
    ----------
    design : "lq", "minimum_variance" or "pole_placement"
        The default, LQ, serves any shape, dead time and non-minimum-phase plants. Generalised
        minimum variance needs a stable inverse, and pole placement one input and one output.
    pole : float, optional
        From 0 (fastest) to below 1. The slowest closed-loop pole of pole placement (0.6), or the
        pole of the reference model that the other designs follow (0).
    **options
        Limits, learning, faults and probing: see `Controller`. Set-points are kept within
        `y_min` and `y_max`.
    """

    def __init__(
        self,
        model: NARX,
        *,
        u_min: ArrayLike,
        u_max: ArrayLike,
        design: str = "lq",
        pole: float | None = None,
        **options: Any,
    ) -> None:
        one_of(design, "design", ("lq", "minimum_variance", "pole_placement"))
        self._design = design
        self._pole = 0.6 * (design == "pole_placement") if pole is None else check_pole(pole)
        super().__init__(model, u_min=u_min, u_max=u_max, **options)

    def _build_law(self) -> None:
        structure = self._model._structure
        self._kernel: Any = place_poles if self._design == "pole_placement" else self_tune
        if self._design == "minimum_variance":
            require_invertible_shape(structure, "minimum variance")
        self._law = (
            _new_poles(structure, self._pole)
            if self._design == "pole_placement"
            else new_one_move(structure, self._design == "lq", _MOVE_WEIGHT, self._pole)
        )

    def _adopt_survey(self, survey: Survey) -> None:
        if self._design == "minimum_variance":
            require_stable_inverse(survey, "minimum variance")

    def _apply_law(self) -> None:
        self._kernel(self._loop, self._law)

    def _law_kernels(self) -> KernelCalls:
        return [(self._kernel, (self._loop, self._law))]

    def _law_options(self) -> State:
        return {"design": self._design, "pole": self._pole}


def _new_poles(structure: Structure, pole: float) -> Poles:
    if (len(structure.y), len(structure.u)) != (1, 1):
        raise ValueError(
            f"pole placement needs one input and one output; this model has {len(structure.u)} "
            f"and {len(structure.y)}. Use design='lq', or OptimalController"
        )
    y_order, u_order = max(structure.y[0], default=1), structure.u[0][-1] - structure.u[0][0] + 1
    size = y_order + u_order
    return Poles(
        pole=pole,
        y_order=y_order,
        u_order=u_order,
        rows=aligned(size + 4, padded(size + 1)),
        wanted=np.zeros(y_order + 2),
        roots=np.zeros((y_order, 2)),
        ones=np.ones(padded(size + 1)),
        normal=aligned(size + 4, padded(size + 1)),
        solution=np.zeros(size),
    )
