"""Where a model rests, and its linear form there."""

import dataclasses
import itertools
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.kernels.neighbours.tree import stored_rows
from lazyctl.kernels.regression.query import GRADIENT, NOVELTY, STD, VALUE
from lazyctl.local.learner import MARGIN, WELL_OUTSIDE, Learner
from lazyctl.models.state_space import States, signal_labels

if TYPE_CHECKING:
    from control import StateSpace

    from lazyctl.models.narx import NARX

_STARTS = 6
_EXACT = 1e-9  # of an output's deviation
_JUMP = 0.1  # of the prediction's error: a rectangular kernel's predictions are not continuous
_CLEARLY = 0.8  # a ratio of validation errors


@dataclasses.dataclass(frozen=True, eq=False)
class Equilibrium:
    """One value per channel of `u`, `y` and `d`, and the `state` of `to_iosystem(model)` there."""

    u: np.ndarray
    y: np.ndarray
    d: np.ndarray
    state: np.ndarray


def find_equilibrium(model: "NARX", u: Any, y: Any, d: Any) -> Equilibrium:
    if u is not None and y is not None:
        raise ValueError("give u or y, not both: the equilibrium supplies the other")
    levels = _operating_point(model, u, y, d)
    y, u, d = np.split(levels, np.cumsum([model._channels["y"], model._channels["u"]]))
    return Equilibrium(u=u, y=y, d=d, state=levels[States(model._structure).columns])


def linear_model(model: "NARX", u: Any, y: Any, d: Any) -> "StateSpace":
    import control

    levels = _operating_point(model, u, y, d)
    states = States(model._structure)
    outputs, inputs = signal_labels(model.y_names), signal_labels(model.u_names + model.d_names)
    return control.ss(
        *states.matrices(local_slopes(model._learner, levels[model._structure.columns])),
        model.dt or True,
        inputs=inputs,
        outputs=outputs,
        states=states.names(outputs + inputs),
        remove_useless_states=False,
    )


def local_slopes(learner: Learner, x: np.ndarray) -> np.ndarray:
    """(output, regressor) slopes at x.

    Slopes need more neighbours than values do, and the ridge that steadies predictions can move
    the poles of a slow plant by tens of percent. So the widest neighbourhood serves, unless the
    model's own choice, or less ridge, validates clearly better.
    """
    ridge = np.ones(2) * learner.rule.ridge
    best: Any = None
    for factor, ks in itertools.product((1, 1e-3, 1e-6), (learner.ks[-1:], learner.ks)):
        rule = dataclasses.replace(learner.rule, ridge=list(factor * ridge))
        answer = Learner(rule, learner.memory, ks).answers(x[None])[0]
        best = answer if best is None else best
        better = answer[:, STD] < _CLEARLY * best[:, STD]
        best[better] = answer[better]
    return best[:, GRADIENT:]


def _operating_point(model: "NARX", u: Any, y: Any, d: Any) -> np.ndarray:
    """The levels of y, u and d in one vector."""
    balance = _Balance(model)
    signals = np.repeat(list("yud"), [model._channels[signal] for signal in "yud"])
    levels = balance.mean.copy()
    for signal, values in (("y", y), ("u", u), ("d", d)):
        if values is not None:
            levels[signals == signal] = model._sample(values, signal)
    if not np.isfinite(levels).all():
        raise ValueError(f"the operating point must be finite; got u={u}, y={y}, d={d}")
    if u is None or y is None:
        levels = balance.solve(levels, signals == ("y" if y is None else "u"))
    if balance.answer(levels)[0, NOVELTY] > WELL_OUTSIDE:
        warnings.warn(
            "this operating point lies outside the data, so the model is extrapolating: "
            "log the plant near it",
            RuntimeWarning,
            stacklevel=4,
        )
    return levels


class _Balance:
    """How far the outputs move in a step, when every signal has long been at a level."""

    def __init__(self, model: "NARX") -> None:
        self.learner, structure = model._fitted(), model._structure
        memory = self.learner.memory
        self.columns, self.outputs = structure.columns, len(structure.y)
        self.names = np.array(model.y_names + model.u_names + model.d_names)
        self.samples = stored_rows(memory.tree, memory.count)[:, :-1]
        # (entry of a sample, signal)
        self.spread = np.eye(structure.width)[np.r_[self.columns, : self.outputs]]
        self.levels = self.samples @ self.spread / np.maximum(self.spread.sum(axis=0), 1)
        self.mean = self.levels.mean(axis=0)
        deviation = (memory.deviation[:, None] * self.spread).max(axis=0)
        self.scale = np.where(deviation > 0, deviation, 1.0)

    def answer(self, levels: np.ndarray) -> np.ndarray:
        return self.learner.answers(levels[self.columns][None])[0]

    def solve(self, levels: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Set the `free` levels, searching from the steadiest samples near the fixed ones."""
        free = free & self.spread.any(axis=0)
        entries = (self.spread @ free == 0, self.spread @ levels, self.levels @ self.spread.T)
        distances = (self.samples - np.where(*entries)) / (self.spread @ self.scale)
        nearest = np.argsort(np.sum(distances**2, axis=1))[:_STARTS]
        for start in [*self.levels[nearest], self.mean] if free.any() else []:
            found = self._search(np.where(free, start, levels), free)
            answer = self.answer(found)
            slack = _JUMP * answer[:, STD] + 1e3 * _EXACT * self.scale[: self.outputs]
            if np.all(np.abs(answer[:, VALUE] - found[: self.outputs]) <= slack):
                return found
        fixed = zip(self.names[~free], levels[~free], strict=True)
        raise ValueError(
            f"the model has no equilibrium near its data with "
            f"{', '.join(f'{name}={level:g}' for name, level in fixed)}. Choose a point that the "
            "log covers; for a plant that integrates, give y. linearize also takes both u and y"
        )

    def _search(self, start: np.ndarray, free: np.ndarray) -> np.ndarray:
        from scipy.optimize import least_squares

        scale, y_scale = self.scale[free], self.scale[: self.outputs]

        def moved(step: np.ndarray) -> np.ndarray:
            levels = start.copy()
            levels[free] += step * scale
            return levels

        def drift(step: np.ndarray) -> np.ndarray:
            levels = moved(step)
            return (self.answer(levels)[:, VALUE] - levels[: self.outputs]) / y_scale

        def slopes(step: np.ndarray) -> np.ndarray:
            terms = np.hstack([self.answer(moved(step))[:, GRADIENT:], -np.eye(self.outputs)])
            return (terms @ self.spread)[:, free] * scale / y_scale[:, None]

        low, high = self.levels[:, free].min(axis=0), self.levels[:, free].max(axis=0)
        margin = MARGIN * np.maximum(high - low, scale)
        bounds = (np.array([low - margin, high + margin]) - start[free]) / scale
        step = np.zeros(len(scale))
        # The local slopes see past the roughness of the predictions; differences then finish.
        for jacobian in (slopes, "3-point"):
            result = least_squares(
                drift, step, jacobian, bounds, "dogbox", gtol=1e-15, xtol=1e-12, max_nfev=40
            )
            step = result.x
            if np.abs(result.fun).max() < _EXACT:
                break
        return moved(step)
