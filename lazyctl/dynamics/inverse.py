"""The inverse model: the forward model's samples, with outputs and newest inputs swapped."""

import dataclasses

import numpy as np

from lazyctl.dynamics.structure import Structure
from lazyctl.local.learner import Learner
from lazyctl.local.memory import memory_state, restore_memory


def inverse_order(structure: Structure) -> np.ndarray:
    """Reorders a forward sample (regressors, outputs) into (context, outputs, newest inputs)."""
    if len(structure.delays) != len(structure.u) or len(set(structure.delays)) != 1:
        raise ValueError(
            "an inverse needs every input in the model, all with the same delay; this one has "
            f"the input lags {structure.u}. OptimalController has no such limit"
        )
    outputs, n = len(structure.y), len(structure.lags)
    is_input = (structure.columns >= outputs) & (structure.columns < outputs + len(structure.u))
    newest = is_input & (structure.lags == structure.delays[0])
    return np.r_[np.flatnonzero(~newest), n + np.arange(outputs), np.flatnonzero(newest)]


def inverse_learner(forward: Learner, structure: Structure) -> Learner:
    """A learner of the inputs, with the same slots as the forward one and a metric of its own."""
    order, state = inverse_order(structure), memory_state(forward.memory)
    state |= {name: state[name][order] for name in ("mean", "low", "high")}
    state["scatter"] = state["scatter"][np.ix_(order, order)]
    state["rows"] = state["rows"][:, np.r_[order, -1]]
    state["inputs"] = len(order) - len(structure.u)
    rule = dataclasses.replace(forward.rule, weights=None)
    return Learner(rule, restore_memory(rule, state), forward.ks)
