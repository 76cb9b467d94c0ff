"""select_inputs, against planted truths and against refitting by brute force."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyctl
from lazyctl import LazyRegressor, select_inputs
from lazyctl.validation import estimators, splits


def planted(rows=250, inputs=5, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (rows, inputs))
    return x, np.sin(2 * x[:, 1]) + x[:, 3] ** 2 / 2 + noise * random.normal(size=rows)


X, Y = planted()
QUERIES, TRUTH = planted(60, seed=1, noise=0)
FRAME = pd.DataFrame(X, columns=list("abcde"))


@pytest.mark.parametrize(
    "options",
    [
        *[{"search": s} for s in ("exhaustive", "forward", "backward", "pruned", "racsam")],
        {},
        {"race": True},
        {"race": True, "test": "means", "search": "exhaustive", "budget": 0.3},
        {"race": True, "estimator": "blocked"},
        {"estimator": "blocked", "global_k": True, "kernel": "smooth"},
        {"estimator": "bootstrap-632", "resamples": 4},
        {"knn_filter": True},
        {"subsample": 60, "loss": "absolute", "degree": (0, 1, 2), "global_k": True},
    ],
    ids=str,
)
def test_the_planted_inputs_are_found(options):
    selection = select_inputs(X, Y, jobs=1, **options)
    selection.average = False
    assert selection.inputs == (1, 3)
    assert np.std(selection.predict(QUERIES) - TRUTH) < 0.3
    assert_allclose(selection.to_model().predict(QUERIES[:, [1, 3]]), selection.predict(QUERIES))


@pytest.mark.parametrize("estimator", ["leave-one-out", "bootstrap", "bootstrap-632", "blocked"])
@pytest.mark.parametrize("degree", [0, 1])
def test_errors_and_the_global_k_equal_refitting(estimator, degree):
    x, y, ks = X[:40, [1, 3]], Y[:40], range(4, 9)

    def losses(train, test):
        models = [LazyRegressor(degree=degree, k=k, scale=False) for k in ks]
        return (
            np.transpose([m.fit(x[train], y[train]).predict(x[test]) - y[test] for m in models])
            ** 2
        )

    resamples = splits.bootstrap_splits(40, 3)
    errors = {
        "leave-one-out": lambda: estimators.cross_validate(losses, splits.blocked_splits(40, 40)),
        "bootstrap": lambda: estimators.bootstrap(losses, resamples),
        "bootstrap-632": lambda: estimators.bootstrap_632(losses, resamples),
        "blocked": lambda: estimators.cross_validate(losses, splits.blocked_splits(40, 10)),
    }[estimator]()
    options = {"degree": degree, "k": (4, 8), "global_k": True, "scale": False, "resamples": 3}
    selection = select_inputs(x, y, search=None, estimator=estimator, **options)
    assert selection.k == ks[np.argmin(errors)]
    assert selection.error == pytest.approx(errors.min(), rel=1e-5)


def test_the_filter_searches_with_neighbours_and_predicts_with_local_models():
    x, y = X[:80], X[:80] @ [1, 1, 0.1, 0.1, 0.1]
    neighbours = select_inputs(x, y, degree=0, k=(1, 30), global_k=True)
    filtered = select_inputs(x, y, knn_filter=True)
    assert filtered.inputs == neighbours.inputs
    assert filtered.error < neighbours.error / 2
    assert len(filtered.inputs) < len(select_inputs(x, y).inputs) == 5  # why it is not the default


def test_racsam_averages_its_winners_for_a_fraction_of_the_predictions():
    x, y = planted(600, 16)
    selection = select_inputs(x, y, search="racsam", jobs=1)
    assert selection.inputs == (1, 3)
    assert selection.predictions < selection.candidates * len(x) / 5
    members = [LazyRegressor().fit(x[:, s], y).predict(x[:9, s]) for s in selection.winners]
    assert len(members) == 5
    assert_allclose(selection.predict(x[:9]), np.mean(members, axis=0))
    selection.average = False
    assert_allclose(selection.predict(x[:9]), members[0])


def test_predictions_are_counted(monkeypatch):
    from lazyctl.selection.dataset import Samples

    rows, errors = [], Samples.errors
    monkeypatch.setattr(Samples, "errors", lambda *a: rows.append(len(a[4])) or errors(*a))
    selection = select_inputs(X, Y, search="exhaustive", race=True, jobs=1)
    assert (selection.candidates, selection.predictions) == (31, sum(rows))


@pytest.mark.parametrize("search", ["exhaustive", "backward", "pruned"])
def test_each_query_can_choose_its_own_inputs(search):
    x = planted(1500)[0][:, :3]
    y = np.sin(2 * np.where(x[:, 0] < 0, x[:, 1], x[:, 2]))
    selection = select_inputs(x, y, search=search, global_inputs=False, jobs=1)
    queries = np.array([[-1, 0.5, -0.5], [1, 0.5, -0.5], [-1.5, -1, 0.3], [1.5, -1, 0.3]])
    assert selection.inputs_at(queries).tolist() == [[True, True, False], [True, False, True]] * 2
    assert_allclose(selection.predict(queries), np.sin([1, -1, -2, 0.6]), atol=0.05)
    assert selection.error is None


def test_a_querys_inputs_are_those_of_least_expected_error():
    selection = select_inputs(X[:, 1:4], Y, search="exhaustive", global_inputs=False)
    sets = [(1,), (2,), (3,), (1, 2), (1, 3), (2, 3), (1, 2, 3)]
    answers = [
        LazyRegressor().fit(X[:, s], Y).predict(QUERIES[:, s], return_std=True) for s in sets
    ]
    values, std = np.swapaxes(answers, 0, 1)
    assert_allclose(selection.predict(QUERIES[:, 1:4]), values[std.argmin(axis=0), range(60)])


def test_outputs_count_equally_whatever_their_units():
    selection = select_inputs(X, np.c_[1e6 * X[:, 0], X[:, 2], np.ones(len(X))], jobs=1)
    assert {0, 2} <= set(selection.inputs)
    assert selection.predict(QUERIES).shape == (60, 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_change_nothing(unit):
    plain, scaled = (select_inputs(X * c, Y * c, search="racsam", jobs=1) for c in (1, unit))
    assert scaled.winners == plain.winners
    assert scaled.error == pytest.approx(plain.error * unit, rel=1e-6, abs=0)


def test_constant_and_unweighted_inputs_are_never_tried():
    x = np.c_[X, np.full(len(X), 0.1)]
    selection = select_inputs(x, Y, search="exhaustive", weights=[0, 1, 0, 2, 1, 1])
    assert (selection.inputs, selection.candidates) == ((1, 3), 7)
    assert list(selection.errors.values()) == sorted(selection.errors.values())


@pytest.mark.parametrize("search", ["racsam", "pruned", "forward-backward"])
def test_degenerate_tables_give_finite_answers(search):
    x = np.tile(X[:10], 3)
    for y in (Y[:10], np.ones(10)):
        assert np.isfinite(select_inputs(x, y, search=search, jobs=1).predict(x)).all()


def test_only_the_chosen_columns_are_needed_and_frames_match_by_name():
    selection = select_inputs(FRAME, Y)
    assert selection.inputs == ("b", "d")
    expected = selection.predict(X)
    assert_array_equal(selection.predict(FRAME[["d", "b"]]), expected)
    assert_array_equal(selection.predict(X * [np.nan, 1, 0, 1, 0]), expected)
    assert_allclose(selection.to_model().predict(FRAME), expected)
    with pytest.raises(ValueError, match=r"lacks the columns \['d'\]"):
        selection.predict(FRAME[["a", "b"]])
    with pytest.raises(ValueError, match=r"X\[0, 1\] is NaN"):
        selection.predict(X * np.nan)
    with pytest.raises(ValueError, match=r"expected \(samples, 5\)"):
        selection.predict(X[:, :2])


@pytest.mark.parametrize(
    "options", [{"search": "racsam"}, {"search": "pruned"}, {"global_inputs": False}], ids=str
)
def test_a_selection_is_saved_and_copied(options, tmp_path):
    selection = select_inputs(FRAME[:80], Y[:80], jobs=1, seed=np.int64(1), **options)
    selection.save(tmp_path / "saved")
    twins = lazyctl.load(tmp_path / "saved"), pickle.loads(pickle.dumps(selection))
    for twin in (*twins, copy.deepcopy(selection)):
        assert (repr(twin), twin.errors) == (repr(selection), selection.errors)
        assert_array_equal(twin.predict(QUERIES[:5]), selection.predict(QUERIES[:5]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[
            ({name: "best"}, f"^{name} ")
            for name in ("search", "estimator", "loss", "test", "race")
        ],
        *[({name: 0}, f"^{name} ") for name in ("alpha", "budget", "winners", "subsample", "jobs")],
        ({"search": "racsam", "estimator": "bootstrap"}, "a race pairs errors"),
        ({"global_inputs": False, "race": True}, "each query's own PRESS"),
        ({"weights": [1, 2]}, "one number per input"),
        ({"weights": [0] * 5}, "nothing to select"),
        ({"degree": 3}, "^degree "),
        ({"estimator": "blocked", "blocks": 300}, "too few for 300 blocks"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        select_inputs(X, Y, **options)


def test_bad_data_and_hopeless_searches_are_refused():
    with pytest.raises(TypeError, match=r"no option \['serach'\]"):
        select_inputs(X, Y, serach="forward")
    with pytest.raises(ValueError, match="too few"):
        select_inputs(X[:5], Y[:5])
    with pytest.raises(ValueError, match="y has 250 rows and X has 5"):
        select_inputs(X.T, Y)
    with pytest.raises(ValueError, match="repeats a column name"):
        select_inputs(FRAME.set_axis(list("abcda"), axis=1), Y)
    with pytest.raises(ValueError, match="at most 16 inputs"):
        select_inputs(np.tile(X, 4), Y, search="exhaustive")
    with pytest.raises(ValueError, match="limit of 500"):
        select_inputs(np.tile(X, 101), Y)
