import numpy as np
import pytest

from lazyctl.validation.estimators import bootstrap, bootstrap_632, cross_validate
from lazyctl.validation.splits import blocked_splits, bootstrap_splits, growing_splits

N = 40
Y = np.random.default_rng(0).normal(size=N)


def losses_of_the_mean(train, test):
    return (Y[test] - Y[train].mean()) ** 2


def losses_of_rote_learning(train, test):
    return 1.0 - np.isin(test, train)


def test_leave_one_out_of_the_mean_has_its_closed_form():
    error = cross_validate(losses_of_the_mean, blocked_splits(N, N))
    assert error == pytest.approx(Y.var() * (N / (N - 1)) ** 2)


def test_bootstrap_finds_the_optimism_of_the_mean():
    optimism = bootstrap(losses_of_the_mean, bootstrap_splits(N, 20_000)) - Y.var()
    assert optimism == pytest.approx(2 * Y.var() / N, rel=0.1)


def test_bootstraps_of_rote_learning():
    resamples = bootstrap_splits(N, 500)
    assert bootstrap(losses_of_rote_learning, resamples) == pytest.approx(0.363, abs=0.01)
    assert bootstrap_632(losses_of_rote_learning, resamples) == pytest.approx(0.632)


@pytest.mark.parametrize("estimator", [bootstrap, bootstrap_632])
def test_further_axes_are_kept(estimator):
    resamples = bootstrap_splits(N, 5)
    both = estimator(lambda *split: np.outer(losses_of_the_mean(*split), [1, 2]), resamples)
    assert both == pytest.approx(estimator(losses_of_the_mean, resamples) * np.array([1, 2]))


def test_a_resample_always_leaves_a_row_out():
    for train, test in bootstrap_splits(2, 20):
        assert len(train) == 2
        assert test.tolist() == [1 - train[0]]


def test_blocks_score_each_row_once_and_keep_their_distance():
    splits = blocked_splits(103, 5, gap=4)
    assert np.concatenate([test for _, test in splits]).tolist() == list(range(103))
    for train, test in splits:
        assert np.abs(train[:, None] - test).min() == 5
        assert len(train) + len(test) >= 103 - 8


@pytest.mark.parametrize(("rows", "gap"), [(3, 0), (10, 8)])
def test_too_few_rows_for_blocks(rows, gap):
    with pytest.raises(ValueError, match="too few"):
        blocked_splits(rows, 5, gap=gap)


@pytest.mark.parametrize("rows", [10, 150, 9000])
def test_a_races_rounds_test_new_rows_among_ever_more(rows):
    rounds = growing_splits(rows, 400, np.random.default_rng(0))
    tested = np.concatenate([test for _, test in rounds])
    assert len(set(tested)) == len(tested) == min(rows, 400)
    assert all(np.isin(test, train).all() for train, test in rounds)
    sizes = [len(train) for train, _ in rounds]
    assert sizes == sorted(sizes) and (sizes[0], sizes[-1]) == (min(rows, 500), rows)
