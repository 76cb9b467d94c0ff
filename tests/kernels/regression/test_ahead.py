"""Iterated and direct PRESS against refitting without each trajectory in turn."""

import numpy as np
import pytest

from lazyctl.forecasting.strategies import Indexed
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.kernels.regression.ahead import direct_press, new_growth
from lazyctl.local.rule import Rule
from lazyctl.tapes.structure import Structure
from naive_ahead import brute_force_press, kernel_press, ridge_fit

STRUCTURES = {
    "series": Structure(((1, 2, 3, 4, 5, 6),), (), ()),
    "sparse lags": Structure(((1, 3),), (), ()),
    "two outputs and an input": Structure(((1, 2), (1,)), ((2, 3),), ()),
}


def indexed_record(structure):
    tape = np.random.default_rng(0).normal(size=(150, structure.width)).cumsum(axis=0)
    tape[70] = np.nan
    return Indexed(Trajectories.from_tape(structure, np.sin(tape), np.zeros(150, bool)), Rule())


@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("name", STRUCTURES)
def test_iterated_press_equals_refitting(name, steps):
    library = indexed_record(STRUCTURES[name]).library(recent=False, phases=1)
    for query in library.x[[63, -1]] + 0.01:  # the nearest rows have no continuation
        arguments = library, query, (4, 14), 1e-3, steps
        for fast, slow in zip(kernel_press(*arguments), brute_force_press(*arguments), strict=True):
            np.testing.assert_allclose(fast, slow, rtol=1e-6, atol=1e-9)


def test_direct_models_regress_on_the_inputs_planned_so_far():
    library = indexed_record(STRUCTURES["two outputs and an input"]).library(False, 1)
    plan, (values, press) = library.x[20:24] + 0.05, np.zeros((2, 4, 3, 2))
    growth = new_growth(10, 12, 1e-2, inputs=5, outputs=2, steps=1, extra=3)
    direct_press(library, growth, plan, values, press)
    order = np.argsort(((library.x - plan[0]) ** 2).sum(axis=1))
    for step in range(4):
        rows = order[library.reach[order] > step][: 11 + step]
        x = np.column_stack([library.x[rows], *(library.x[rows + j + 1, 3] for j in range(step))])
        y, query = library.y[rows + step], np.r_[plan[0], plan[1 : step + 1, 3]]
        others = ~np.eye(len(rows), dtype=bool)
        errors = [y[i] - ridge_fit(x[keep], y[keep], 1e-2)(x[i]) for i, keep in enumerate(others)]
        np.testing.assert_allclose(values[step, 1], ridge_fit(x, y, 1e-2)(query), atol=1e-8)
        np.testing.assert_allclose(press[step, 1], np.mean(np.square(errors), axis=0), rtol=1e-6)
