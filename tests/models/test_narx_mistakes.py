"""A mistake raises at once, names the argument, and leaves the model as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lazyctl import NARX

U = np.random.default_rng(0).normal(size=(50, 2))
Y = U.sum(axis=1)
SKIPPING = pd.DataFrame(U, index=np.r_[0:20, 25:55])


@pytest.mark.parametrize(
    ("options", "lags"),
    [
        ({}, ((1, 2, 3), (1, 2, 3))),
        ({"u_lags": [1, 0]}, ((1,), ())),
        ({"u_lags": 2, "delay": [0, 4]}, ((0, 1), (4, 5))),
        ({"u_lags": [[5, 1], [2]]}, ((1, 5), (2,))),
        ({"u_lags": np.array([1, 2]), "delay": np.int64(3)}, ((3,), (3, 4))),
    ],
)
def test_ways_to_give_lags(options, lags):
    assert NARX(**options).fit(U, Y).lags == {"y": ((1, 2, 3),), "u": lags, "d": ()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_lags": -1}, "y_lags must be a whole number"),
        ({"y_lags": [[0, 1]]}, "y_lags must be a whole number of at least 1"),
        ({"y_lags": "3"}, "y_lags"),
        ({"u_lags": 1.5}, "u_lags must be a whole number"),
        ({"u_lags": [1, 2, 3]}, "u_lags=.* 3 entries for 2 channel"),
        ({"u_lags": [[1], [2]], "delay": 2}, "omit delay"),
        ({"u_lags": [[1], 2]}, "nest every"),
        ({"delay": -1}, "delay must be a whole number"),
        ({"y_lags": 0, "u_lags": 0}, "no regressors"),
        ({"y_lags": 60}, "too little data"),
        ({"dt": 0}, "dt must be a positive"),
        ({"dt": "1s"}, "dt must be a positive"),
        ({"u_names": ["a"]}, "u_names has 1 names for 2"),
        ({"k": (9, 3)}, "k must be"),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises(ValueError, match=message):
        NARX(**options).fit(U, Y)


def test_a_misspelt_option():
    with pytest.raises(TypeError, match="ylags"):
        NARX(ylags=2)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("fit", (U.T, Y), r"u has shape \(2, 50\).*time first"),
        ("fit", (U.T, U.T), "transpose them"),
        ("fit", (U, Y[1:]), r"y has shape \(49,\), u has shape \(50, 2\)"),
        ("fit", (U[:4], Y[:4]), "too little data"),
        ("fit", ([], []), "too little data"),
        ("fit", (U, Y * np.nan), "too little data"),
        ("fit", (U, ["Bad"] * 50), "y must be an array of real numbers"),
        ("fit", (SKIPPING, pd.Series(Y)), "different pandas indexes"),
        ("fit", (pd.DataFrame(U)[::-1], Y), "oldest row first"),
        ("partial_fit", (U, U), r"y has shape \(50, 2\); expected \(samples, 1\)"),
        ("predict", (U.T, Y), "pass u.T"),
        ("predict", (U, Y, Y), "omit d"),
        ("simulate", (U, Y[:2]), "at least 3 rows"),
        ("simulate", (U[:5], Y), "no more than u has"),
        ("simulate", (U.T, Y[:3]), "pass u.T"),
        ("simulate", (1.0, Y[:3]), r"u has shape \(\)"),
        ("simulate", (np.insert(U, 9, np.nan, axis=0), Y[:3]), "row 9 "),
        ("simulate", (SKIPPING, Y[:3]), "row 20 "),
        ("learn", (U[0, :1], 0), r"u has shape \(1,\); expected 2"),
        ("inverse", (0, U[:2], Y[:2]), "last 3 rows"),
        ("inverse", (0, SKIPPING[:21], Y[:21]), "last 3 rows"),
        ("inverse", (0, U[:0], Y[:0]), "last 3 rows"),
        ("inverse", ([0, 1], U, Y), r"target has shape \(2,\)"),
    ],
)
def test_bad_data(method, arguments, message):
    model = NARX().fit(U, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*arguments)
    assert pickle.dumps(model) == before


def test_a_transposed_log_does_not_open_an_empty_model():
    with pytest.raises(ValueError, match="transpose them"):
        NARX(y_lags=1, u_lags=1).partial_fit(U.T, U.T)


def test_an_empty_model_does_not_guess():
    with pytest.raises(ValueError, match="call fit or learn first"):
        NARX().predict(U, Y)


def test_an_inverse_needs_one_delay():
    with pytest.raises(ValueError, match="same delay"):
        NARX(delay=[1, 2]).fit(U, Y).inverse(0, U, Y)
