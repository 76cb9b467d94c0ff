"""Control by a learned inverse of the plant."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.controllers.allocation import new_cache
from lazyctl.controllers.base import Controller, KernelCalls
from lazyctl.controllers.suitability import (
    check_pole,
    new_one_move,
    require_invertible_shape,
    require_stable_inverse,
)
from lazyctl.kernels.compiler.struct import Struct
from lazyctl.kernels.laws.proposal import Inverse, invert, mirror
from lazyctl.models.narx import NARX
from lazyctl.models.response import Survey
from lazyctl.models.swapping import inverse_learner, inverse_order
from lazyctl.storage.archive import State

_MOVE_WEIGHT = 0.05


class InverseController(Controller):
    """The inverse model proposes the input, and the forward model refines it.

    It needs as many inputs as outputs, and a plant whose inverse is stable.

    Parameters
    ----------
    pole : float
        Of the reference model: the share of the error left after each step, from 0 to below 1.
    refine : bool
        False applies the inverse model's proposal as it is.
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
        pole: float = 0.0,
        refine: bool = True,
        **options: Any,
    ) -> None:
        self._pole, self._refine = check_pole(pole), bool(refine)
        super().__init__(model, u_min=u_min, u_max=u_max, **options)

    def _build_law(self) -> None:
        structure = self._model._structure
        require_invertible_shape(structure, "InverseController")
        learner, order = inverse_learner(self._model._learner, structure), inverse_order(structure)
        n, outputs = learner.memory.inputs, len(structure.y)
        self._law = Inverse(
            cache=new_cache(learner, 2, np.arange(n) - (n - outputs), outputs),
            order=order,
            forward=new_one_move(structure, False, _MOVE_WEIGHT, self._pole),
            refines=self._refine,
            forward_sample=np.zeros(len(order)),
            sample=np.zeros(len(order)),
            gradient=np.zeros(n),
        )
        if self._refine:  # a proposal need not be exact
            self._law.cache.reach *= 3

    def _adopt_survey(self, survey: Survey) -> None:
        require_stable_inverse(survey, "InverseController")

    def _apply_law(self) -> None:
        invert(self._loop, self._law)

    def _end_step(self, slot: int) -> None:
        if self._loop.revised:  # the old outputs have moved, and they are this memory's inputs
            self._build_law()
        else:
            mirror(self._loop, self._law, slot)

    def _law_kernels(self) -> KernelCalls:
        return [(invert, (self._loop, self._law)), (mirror, (self._loop, self._law, 0))]

    def _parts(self) -> dict[str, Struct]:
        return super()._parts() | {"inverse_cache": self._law.cache}

    def _law_options(self) -> State:
        return {"pole": self._pole, "refine": self._refine}
