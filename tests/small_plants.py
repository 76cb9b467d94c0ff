"""Small plants with known structure, for the tests of identification."""

import numpy as np


def steps(rows, seed=0, hold=4):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, rows), hold)[:rows]


def first_order(u, delay=1, pole=0.7, bend=0.0, noise=0.0, start=0.0):
    """y[t] = pole y[t-1] + v + bend v² + white noise, where v = u[t-delay]."""
    y, shocks = np.full(len(u), start), np.random.default_rng(99).normal(0, noise, len(u))
    for t in range(max(delay, 1), len(u)):
        y[t] = pole * y[t - 1] + u[t - delay] + bend * u[t - delay] ** 2 + shocks[t]
    return y
