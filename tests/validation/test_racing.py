import numpy as np
import pytest
from scipy import stats

from lazyctl.validation.parallel import Runner
from lazyctl.validation.racing import beaten_by_mean, beaten_by_rank, quotas_within, race

both_tests = pytest.mark.parametrize("test", [beaten_by_rank, beaten_by_mean])


def noisy(mean, seed):
    return mean + np.random.default_rng([seed, int(100 * mean)]).normal(size=10)


@pytest.mark.parametrize("seed", range(5))
def test_rank_test_fires_at_scipys_friedman_p_value(seed):
    losses = np.random.default_rng(seed).normal([[0], [0.3], [0.5], [1]], size=(4, 40)).round()
    p = stats.friedmanchisquare(*losses).pvalue
    assert not beaten_by_rank(losses, 0.99 * p).any()
    assert beaten_by_rank(losses, 1.01 * p).any()


def test_mean_test_fires_at_scipys_paired_p_value():
    losses = np.random.default_rng(0).normal(size=(2, 30)) + np.array([[0], [0.5]])
    p = stats.ttest_rel(losses[1], losses[0], alternative="greater").pvalue
    assert beaten_by_mean(losses, 0.99 * p).tolist() == [False, False]
    assert beaten_by_mean(losses, 1.01 * p).tolist() == [False, True]


@both_tests
def test_ties_drop_nobody_and_a_constant_lead_decides(test):
    assert not test(np.ones((3, 20)), 0.01).any()
    assert test(np.arange(20.0) + np.array([[1], [0], [0]]), 0.01).tolist() == [True, False, False]


@both_tests
def test_race_finds_the_best_for_a_fraction_of_the_work(test):
    means = np.arange(20)[::-1] / 4
    result = race(noisy, means, range(200), test=test)
    assert result.survivors == [19]
    assert sum(map(len, result.losses)) < 0.1 * 20 * 200 * 10


def test_equal_candidates_are_rarely_dropped():
    tables = np.random.default_rng(0).normal(size=(300, 6, 30))
    assert np.mean([beaten_by_rank(table, 0.01).any() for table in tables]) < 0.03


def test_race_stops_at_the_winners_and_sorts_them():
    patterns = [[9, 9, 9], [1, 2, 5], [2, 3, 1], [4, 1, 2], [8, 8, 8]]
    result = race(lambda pattern, _: pattern * 4, patterns, range(100), winners=3)
    assert result.survivors == [2, 3, 1]
    assert sum(map(len, result.losses)) == 5 * 12


def test_a_failed_candidate_is_out_unless_all_fail():
    assert race(lambda loss, _: loss, [np.nan, 2.0, -np.inf], range(3)).survivors == [1]
    assert race(lambda loss, _: [np.nan, loss], [2.0, 1.0], range(3)).survivors == [1, 0]


def test_workers_do_not_change_a_race():
    alone, shared = (
        race(noisy, np.arange(8) / 8, range(20), runner=Runner(jobs=jobs)) for jobs in (1, 3)
    )
    assert alone.survivors == shared.survivors
    assert all(map(np.array_equal, alone.losses, shared.losses))


@pytest.mark.parametrize("option", [{"alpha": 5}, {"winners": 0}, {"least_cases": 1}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        race(noisy, [1, 2], range(3), **option)


@pytest.mark.parametrize("budget", [0.1, 0.5, 1])
def test_quotas_hold_a_race_of_near_equals_to_its_budget(budget):
    quotas = quotas_within(budget, 50, [10] * 30, winners=2)
    result = race(
        lambda loss, _: np.r_[loss, -loss / 2, [0] * 8],
        range(50),
        range(30),
        quotas=quotas,
        least_cases=1000,
    )
    assert 0.9 * budget < sum(map(len, result.losses)) / (50 * 300) <= budget
    assert result.survivors[:2] == [0, 1]
