"""Iterated PRESS the slow, obvious way, and the kernel's answer in the same form."""

import numpy as np

from lazyctl.kernels.regression.ahead import iterated_press, new_growth


def ridge_fit(x, y, ridge):
    """A linear model with penalised slopes and a free intercept."""
    centre, level = x.mean(axis=0), y.mean(axis=0)
    offsets = x - centre
    slopes = np.linalg.solve(offsets.T @ offsets + ridge * np.eye(x.shape[1]), offsets.T @ y)
    return lambda query: level + (query - centre) @ slopes


def brute_force_press(library, query, ks, ridge, steps):
    """(values, PRESS), each (k, output): refit every step's model without each trajectory."""
    order = np.argsort(((library.x - query) ** 2).sum(axis=1), kind="stable")
    order = order[library.reach[order] >= steps]
    values, press = [], []
    for k in range(ks[0], ks[1] + 1):
        rows = order[:k]
        values.append(ridge_fit(library.x[rows], library.y[rows], ridge)(query))
        errors = [_errors(library, row, rows[rows != row], ridge, steps) for row in rows]
        press.append(np.square(errors).sum(axis=1).mean(axis=0))
    return np.array(values), np.array(press)


def _errors(library, row, others, ridge, steps):
    path = []
    for step in range(steps):
        x = library.x[row + step].copy()
        for j, (output, lag) in enumerate(zip(library.feedback, library.lags, strict=True)):
            if output >= 0 and lag <= step:
                x[j] = path[step - lag][output]
        path.append(ridge_fit(library.x[others + step], library.y[others + step], ridge)(x))
    return library.y[row : row + steps] - path


def kernel_press(library, query, ks, ridge, steps):
    outputs = library.y.shape[1]
    growth = new_growth(*ks, ridge, inputs=len(query), outputs=outputs, steps=steps, extra=0)
    values, press = np.zeros((2, 1, ks[1] - ks[0] + 1, outputs))
    iterated_press(library, growth, query[None], steps, values, press)
    return values[0], press[0]
