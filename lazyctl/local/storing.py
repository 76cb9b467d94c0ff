"""Create a memory from samples, and take it to and from its saved state."""

import numpy as np

from lazyctl.arguments import one_of, whole_number
from lazyctl.kernels.compiler.simd import aligned, padded
from lazyctl.kernels.neighbours.memory import Memory, rescale, select_distinct, store_samples
from lazyctl.kernels.neighbours.search import new_neighbours
from lazyctl.kernels.neighbours.tree import build_tree, stored_rows
from lazyctl.kernels.regression.query import LARGEST
from lazyctl.local.rule import MOST_CAPACITY, Rule
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import restore_array

_LEAST_CAPACITY = 20_000
_MOST_NUMBERS = 10**9
_STATISTICS = ("mean", "scatter", "low", "high")


def new_memory(rule: Rule, x: np.ndarray, y: np.ndarray) -> Memory:
    """A memory of finite (samples, inputs) and (samples, outputs) arrays, which may be empty."""
    rule.check_inputs(x.shape[1])
    capacity = rule.capacity or max(_LEAST_CAPACITY, min(2 * len(x), MOST_CAPACITY))
    count = min(len(x), capacity)
    rows = np.column_stack([x[:count], y[:count], np.zeros(count)])
    layout = {"inputs": x.shape[1], "capacity": capacity, "era": 0}
    memory = restore_memory(rule, layout | _describe(rows))
    if len(x) > count:
        store_samples(memory, np.array(x[count:], order="C"), np.array(y[count:], order="C"))
    return memory


def refilled_memory(rule: Rule, memory: Memory, rows: np.ndarray) -> Memory:
    """A memory like another, which has seen only these stored rows."""
    layout = {name: getattr(memory, name) for name in ("inputs", "capacity", "era")}
    return restore_memory(rule, layout | _describe(rows))


def _describe(rows: np.ndarray) -> State:
    values = rows[:, :-1]
    mean = values.sum(axis=0) / max(len(rows), 1)
    centred = values - mean
    return {
        "rows": rows,
        "seen": len(rows),
        "mean": mean,
        "scatter": centred.T @ centred,
        "low": values.min(axis=0, initial=np.inf),
        "high": values.max(axis=0, initial=-np.inf),
    }


def distinct_samples(memory: Memory, radius: float, most: int) -> np.ndarray:
    """The stored rows, less those with `most` later ones within a scaled `radius`."""
    rows, kept = (
        stored_rows(memory.tree, memory.count)[::-1].copy(),
        np.zeros(memory.count, np.int64),
    )
    tree = build_tree(rows[:0], memory.tree.metric, memory.tree.manhattan, len(rows))
    return rows[kept[: select_distinct(tree, rows, radius, most, new_neighbours(most), kept)][::-1]]


def memory_state(memory: Memory) -> State:
    numbers = {name: getattr(memory, name) for name in ("inputs", "capacity", "era", "seen")}
    statistics = {name: getattr(memory, name).copy() for name in _STATISTICS}
    return {"rows": stored_rows(memory.tree, memory.count)} | numbers | statistics


def restore_memory(rule: Rule, state: State) -> Memory:
    rows, n = np.ascontiguousarray(state["rows"], float), whole_number(state["inputs"], "inputs", 1)
    one_of(rows.ndim, "the samples' dimensions", (2,))
    width = n + whole_number(rows.shape[1] - n - 1, "outputs", 1)
    capacity = whole_number(state["capacity"], "capacity", max(len(rows), 2), MOST_CAPACITY)
    if capacity * width > _MOST_NUMBERS:
        raise ValueError(
            f"capacity={capacity:,} samples of {width} numbers is above the limit of "
            f"{_MOST_NUMBERS:,} numbers: lower the capacity"
        )
    if not np.abs([rows.min(initial=0), rows.max(initial=0)]).max() < LARGEST:
        raise ValueError(f"samples must be finite, and smaller than {LARGEST:g}")
    weights = np.ones(n) if rule.weights is None else np.array(rule.weights, float)
    if weights.shape != (n,):
        raise ValueError(f"weights has shape {weights.shape}; expected one per input ({n})")
    metric, manhattan = np.zeros(n), rule.metric == "manhattan"
    memory = Memory(
        tree=build_tree(rows[:0], metric, manhattan, 0),
        inputs=n,
        outputs=width - n,
        count=len(rows),
        capacity=capacity,
        era=state["era"],
        seen=whole_number(state["seen"], "seen", len(rows)),
        mean=np.zeros(width),
        scatter=np.zeros((width, width)),
        low=np.zeros(width),
        high=np.zeros(width),
        deviation=np.zeros(width),
        prior=rule.prior,
        slopes=np.zeros((width - n, n)),
        unexplained=np.zeros(width - n),
        weights=weights,
        scaled=rule.scale,
        by_relevance=rule.relevance,
        gently=rule.filtered,
        nearest=new_neighbours(2),
        row=np.zeros(width + 1),
        other=np.zeros(width),
        normal=aligned(n + 1, padded(width)),
    )
    for name in _STATISTICS:
        restore_array(getattr(memory, name), state[name])
        if len(rows) and not np.isfinite(state[name]).all():
            raise ValueError(f"the samples' {name} must be finite")
    if len(rows):
        rescale(memory)
    memory.tree = build_tree(rows, metric, manhattan, capacity)  # now that the metric is known
    return memory
