"""Nonlinear predictive control on local models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_numbers, per_channel, whole_number
from lazyctl.controllers.base import Controller, KernelCalls
from lazyctl.controllers.horizon import Plan, last_plan
from lazyctl.kernels.compiler.simd import aligned, padded
from lazyctl.kernels.laws.mpc import Optimal, optimise
from lazyctl.kernels.linalg.qp import new_qp
from lazyctl.models.narx import NARX
from lazyctl.models.response import Survey
from lazyctl.storage.archive import State

_AUTOMATIC_MOVES = (8, 50)  # the fewest and most steps planned beyond the dead time
_LONGEST_RISE, _LONGEST_HORIZON = 30, 500


def _weights(name: str) -> Any:
    def change(self: "OptimalController", value: ArrayLike) -> None:
        weights = np.array(as_numbers(value, name))
        if not np.all(np.isfinite(weights) & (weights >= 0)):
            raise ValueError(f"{name} must be finite and not negative; got {weights}")
        if self._built:
            live = getattr(self._law, name)
            live[:] = per_channel(weights, name, len(live))
        self._weights[name], self._moment = weights, object()

    return property(lambda self: self._weights[name].tolist(), change)


class OptimalController(Controller):
    """Plans the inputs over a receding horizon, applies the first, and learns as it runs.

    Parameters
    ----------
    horizon : int, optional
        Steps predicted, dead time included. By default it comes from the model's step response.
    y_weights, move_weights : one number, or one per channel
        Multiply the cost of tracking errors and of input moves. May be set while running.
    max_rounds : int
        The most linearisations in a step. Each one only improves the plan.
    **options
        Limits, learning, faults and probing: see `Controller`.

    Examples
    --------
    >>> u = np.random.default_rng(0).uniform(0, 2, 300)
    >>> y = np.r_[0, u[:-1] ** 2]
    >>> controller = OptimalController(NARX(y_lags=1, u_lags=1).fit(u, y), u_min=0, u_max=2)
    >>> output = 0.0
    >>> for _ in range(10):
    ...     output = controller.step(output, 2.0)[0] ** 2
    >>> print(f"{output:.2f}")
    2.00
    """

    y_weights, move_weights = _weights("y_weights"), _weights("move_weights")

    def __init__(
        self,
        model: NARX,
        *,
        u_min: ArrayLike,
        u_max: ArrayLike,
        horizon: int | None = None,
        y_weights: ArrayLike = 1.0,
        move_weights: ArrayLike = 1.0,
        max_rounds: int = 4,
        **options: Any,
    ) -> None:
        self._horizon = None if horizon is None else whole_number(horizon, "horizon", 1)
        self._rounds = whole_number(max_rounds, "max_rounds", 1)
        self._built, self._weights = False, dict[str, np.ndarray]()
        self.y_weights, self.move_weights = y_weights, move_weights
        super().__init__(model, u_min=u_min, u_max=u_max, **options)
        self._longest_horizon()

    @property
    def horizon(self) -> int | None:
        """None while it waits for the model's step response."""
        return self._loop.horizon if self._built and self._loop.ready else self._horizon

    @property
    def plan(self) -> Plan | None:
        """The last step's plan, or None if the input did not come from one."""
        return last_plan(self._loop, self._model._structure) if self._built else None

    def _longest_horizon(self) -> int:
        delay = max(lags[0] for lags in self._model.lags["u"] if lags)
        if self._horizon is not None and not delay <= self._horizon <= _LONGEST_HORIZON:
            raise ValueError(
                f"horizon must reach past the model's delay ({delay}), and be at most "
                f"{_LONGEST_HORIZON}; got {self._horizon}"
            )
        return self._horizon or delay + _AUTOMATIC_MOVES[1]

    def _build_law(self) -> None:
        loop = self._loop
        steps, outputs, inputs = loop.horizon - loop.delay + 1, len(loop.y), len(loop.u)
        size, errors = steps * inputs, steps * outputs
        self._law = Optimal(
            qp=new_qp(size, 2 * size + errors),
            y_weights=per_channel(self._weights["y_weights"], "y_weights", outputs),
            move_weights=per_channel(self._weights["move_weights"], "move_weights", inputs),
            rounds=self._rounds,
            trial=np.zeros((steps, inputs)),
            sensitivity=aligned(errors, padded(size)),
            rows=aligned(size + 4, padded(errors)),
            weights=aligned(padded(errors)),
        )

    def _adopt_survey(self, survey: Survey) -> None:
        if self._horizon is None:
            loop, delay = self._loop, max(survey.structure.delays)
            ramp = np.max(loop.u_span / loop.du_max) / 2
            moves = min(survey.rise_time() - delay, _LONGEST_RISE) + ramp
            loop.horizon = delay + int(np.clip(moves, *_AUTOMATIC_MOVES))

    def _apply_law(self) -> None:
        optimise(self._loop, self._law)

    def _law_kernels(self) -> KernelCalls:
        return [(optimise, (self._loop, self._law))]

    def _law_options(self) -> State:
        weights = {name: values.tolist() for name, values in self._weights.items()}
        return {"horizon": self._horizon, "max_rounds": self._rounds} | weights
