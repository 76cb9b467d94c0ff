"""The streaming memory: statistics, metric and eviction."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import naive
from lazyctl.kernels.neighbours.memory import store_sample, store_samples
from lazyctl.kernels.neighbours.search import new_neighbours, search
from lazyctl.kernels.neighbours.tree import stored_rows
from lazyctl.local.rule import Rule
from lazyctl.local.storing import new_memory


def streamed(x, y, loaded=0, **options):
    memory = new_memory(Rule(**options), x[:loaded], y[:loaded])
    store_samples(memory, x[loaded:], y[loaded:])
    return memory


def inputs_of(memory):
    return stored_rows(memory.tree, memory.count)[:, : memory.inputs]


@pytest.mark.parametrize("relevance", [False, True])
@pytest.mark.parametrize("loaded", [0, 1, 150, 300])
def test_the_metric_follows_the_stream(relevance, loaded):
    random, weights = np.random.default_rng(0), np.array([1, 2, 0.5, 1])
    x = random.normal([0, 1e5, -3, 0], [1, 1e-2, 100, 1], size=(300, 4))
    y = x @ [[1, 0], [50, 0], [0, 1], [0, 0]] + 0.1 * random.normal(size=(300, 2))
    memory = streamed(x, y, loaded, relevance=relevance, weights=weights)
    assert_allclose(memory.tree.metric, weights * naive.scaling(x, y, relevance), rtol=1e-6)
    both = np.hstack([x, y])
    assert_allclose(memory.deviation, both.std(axis=0), rtol=1e-6)
    assert np.array_equal([memory.low, memory.high], [both.min(axis=0), both.max(axis=0)])


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    capacity=st.sampled_from([2, 17, 64, 500, 4200]),
    stream=st.sampled_from(["scattered", "sorted", "duplicates", "swelling"]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
)
def test_search_stays_exact_through_evictions(seed, capacity, stream, metric):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3 * capacity, 3))
    swelling = x * np.geomspace(1, [1e6, 1, 1e-3], len(x))
    x = {"sorted": np.sort(x, axis=0), "duplicates": x.round(), "swelling": swelling}.get(stream, x)
    numbers = np.arange(len(x), dtype=float)[:, None]
    memory = streamed(x, numbers, seed % capacity, capacity=capacity, metric=metric)
    tree, found = memory.tree, new_neighbours(30)
    kept = stored_rows(tree, memory.count)[:, 3].astype(int)
    assert len(set(kept)) == memory.count == capacity
    assert len(x) - 1 in kept
    assert np.array_equal(inputs_of(memory), x[kept])
    assert tree.height >= 2 or capacity < 4200
    for query in random.choice(x, 5):
        search(tree, query, 30, found)
        expected = np.sort(naive.distances(x[kept], query, tree.metric, tree.manhattan))[:30]
        assert_allclose(found.distances[: found.count], expected, rtol=1e-12)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_long_steady_state_does_not_push_out_rare_regions(noise):
    random = np.random.default_rng(0)
    explored = random.uniform(-1, 1, (200, 2))
    x = np.vstack([explored, 0.3 + noise * random.normal(size=(20_000, 2))])
    kept = inputs_of(streamed(x, x[:, :1].copy(), capacity=500, relevance=False))
    gaps = np.linalg.norm(explored[:, None] - kept, axis=2).min(axis=1)
    assert np.mean(gaps == 0) > 0.9
    assert gaps.max() < 0.15


def test_a_sample_replaces_the_slot_that_it_names():
    x = np.arange(5.0)[:, None]
    memory = streamed(x, x)
    memory.era = 3
    store_sample(memory, np.array([9.0]), np.array([-9.0]), 2)
    rows = stored_rows(memory.tree, memory.count)
    assert rows.tolist() == [[0, 0, 0], [1, 1, 0], [9, -9, 3], [3, 3, 0], [4, 4, 0]]
