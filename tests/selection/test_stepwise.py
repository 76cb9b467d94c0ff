"""The searches, on error tables small enough to follow by eye."""

import itertools

import numpy as np
import pytest

from lazyctl.selection.stepwise import SEARCHES, racsam


def follow(search, error, winners=1):
    field, tried = next(search), set()
    while True:
        assert field and all(field) and len(set(field)) == len(field)
        tried.update(field)
        try:
            field = search.send(sorted(field, key=error)[:winners])
        except StopIteration as end:
            return end.value[0], tried


@pytest.mark.parametrize("name", ["forward", "backward", "forward-backward", "pruned"])
@pytest.mark.parametrize("truth", [(2,), (0, 3, 5), (0, 2, 3, 5, 7)])
def test_greedy_searches_walk_down_a_bowl(name, truth):
    search = SEARCHES[name]((0, 2, 3, 5, 7))
    assert follow(search, lambda subset: len(set(subset) ^ set(truth)))[0] == truth


@pytest.mark.parametrize("name", list(SEARCHES))
def test_one_input_is_its_own_best_set(name):
    assert follow(SEARCHES[name]((4,)), len) == ((4,), {(4,)})


def test_exhaustive_tries_every_set_and_pruning_a_triangular_number():
    best, tried = follow(SEARCHES["exhaustive"](tuple(range(6))), lambda s: s != (1, 4))
    assert (best, len(tried)) == ((1, 4), 63)
    assert len(follow(SEARCHES["pruned"](tuple(range(12))), lambda s: -len(s))[1]) == 12 * 13 // 2


def test_only_forward_backward_drops_an_early_favourite():
    errors = {(0,): 5, (0, 1): 4, (0, 1, 2): 3, (1, 2): 2}
    found = {
        name: follow(SEARCHES[name]((0, 1, 2)), lambda s: errors.get(s, 9))[0]
        for name in ("forward", "forward-backward", "contiguous")
    }
    assert found == {"forward": (0, 1, 2), "forward-backward": (1, 2), "contiguous": (0, 1, 2)}


def test_pruning_crosses_a_hill_that_stops_a_backward_search():
    errors = {(0, 1, 2): 3, (0, 1): 4, (0,): 1}
    assert follow(SEARCHES["backward"]((0, 1, 2)), lambda s: errors.get(s, 9))[0] == (0, 1, 2)
    assert follow(SEARCHES["pruned"]((0, 1, 2)), lambda s: errors.get(s, 9))[0] == (0,)


@pytest.mark.parametrize("seed", range(5))
def test_no_single_flip_improves_on_forward_backward(seed):
    sets = [s for size in range(1, 7) for s in itertools.combinations(range(6), size)]
    errors = dict(zip(sets, np.random.default_rng(seed).random(63), strict=True))
    best = follow(SEARCHES["forward-backward"](tuple(range(6))), errors.get)[0]
    assert all(errors[best] < errors[s] for s in sets if len(set(s) ^ set(best)) == 1)


def test_racsam_recovers_from_a_misleading_order():
    truth = tuple(range(20, 30))
    search = racsam(tuple(range(30)), range(30))
    assert follow(search, lambda subset: len(set(subset) ^ set(truth)), winners=5)[0] == truth
