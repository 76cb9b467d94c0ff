"""A mistake raises at once, names the argument, and leaves the model as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lazyctl import LazyRegressor

X = np.random.default_rng(0).normal(size=(30, 2))
Y = X.sum(axis=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("degree", value) for value in (3, -1, "linear", [], 1.5)],
        *[("k", value) for value in (0, (9, 3), (1, 2, 3), 2.5, "auto", [], (5, None))],
        *[("ridge", value) for value in (-1, np.nan, (1, 2, 3), "small", None)],
        *[("weights", value) for value in ([1], [1, -1], [[1, 1]], [1, np.inf])],
        *[(name, "no") for name in ("scale", "relevance", "global_k")],
        ("k", (5, 10**9)),
        ("kernel", "gaussian"),
        ("metric", "cosine"),
        ("combine", 0),
        ("capacity", 1),
    ],
)
def test_a_bad_option(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        LazyRegressor(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("fit", (X.T, Y), "y has 30 rows and X has 2"),
        ("fit", (X, Y[1:]), "y has 29 rows and X has 30"),
        ("fit", (Y, Y), r"X has shape \(30,\).*\(samples, inputs\)"),
        ("fit", (X[:0], Y[:0]), "X has 0 sample"),
        ("fit", ([[1, 2], [3]], [1, 2]), "X must be an array of real numbers"),
        ("fit", ([["a"], ["b"]], [1, 2]), "X must be an array of real numbers"),
        ("fit", (X, np.r_[Y[:-1], np.nan]), r"y\[29, 0\] is NaN"),
        ("fit", (pd.DataFrame({"a": [1, None]}, dtype="Int64"), [1, 2]), r"X\[1, 0\] is NaN"),
        ("fit", (np.ma.masked_less([[1], [-9999]], 0), [1, 2]), r"X\[1, 0\] is NaN"),
        ("partial_fit", (X, X), r"y has shape \(30, 2\); expected \(samples, 1\)"),
        ("partial_fit", (X * 1e200, Y), r"X\[0, 0\] is NaN, infinite or beyond"),
        ("predict", (X.T,), r"pass \(samples, 2\)"),
        ("score", (X, Y[1:]), "y has 29 rows"),
        ("query", (np.zeros(3),), r"x has shape \(3,\); expected 2"),
        ("query", (X,), r"x has shape \(30, 2\)"),
        ("query", (np.array([0, np.inf]),), r"x\[1\] is NaN"),
        ("query", (np.array(["a", "b"]),), "x must be an array of real numbers"),
        ("query", (np.array([1j, 0]),), "x must be an array of real numbers"),
        ("learn", (X[0], np.nan), r"y\[0\] is NaN"),
        ("learn", (X[0], [1, 2]), r"y has shape \(2,\); expected 1"),
        ("learn", (X[0], "Bad"), "y must be an array of real numbers"),
        ("learn", (X[0, :1], 1), r"x has shape \(1,\); expected 2"),
    ],
)
def test_bad_data(method, arguments, message):
    regressor = LazyRegressor().fit(X, Y)
    before = pickle.dumps(regressor)
    with pytest.raises(ValueError, match=message):
        getattr(regressor, method)(*arguments)
    assert pickle.dumps(regressor) == before


def test_an_empty_regressor_does_not_guess():
    with pytest.raises(ValueError, match="call fit or learn first"):
        LazyRegressor().query([0, 0])


def test_too_many_coefficients_are_refused():
    with pytest.raises(ValueError, match="lower the degree"):
        LazyRegressor(degree=2).fit(np.eye(100), np.arange(100))
