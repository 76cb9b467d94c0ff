"""The streaming memory: bounded storage, and a metric that follows the samples' spread."""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import cholesky, solve_factored
from lazyctl.kernels.neighbours.search import Neighbours, search
from lazyctl.kernels.neighbours.tree import Tree, delete, insert, read_sample

_CANDIDATES = 8  # samples compared for one eviction
_LEAST_RELEVANCE = 0.15  # an input with no linear effect may still have a curved one
SAME_PLACE = 0.1  # the scaled distance within which a sample tells nothing new
NO_PRIOR, LINEAR_PRIOR, ZERO_PRIOR = range(3)  # what local models shrink to


class Memory(Struct):
    """A sample is a row of inputs, targets and its era: how many plant changes came before it."""

    tree: Tree
    inputs: int
    outputs: int
    count: int
    capacity: int
    era: int = 0
    # Statistics of the inputs and targets of every sample ever stored
    seen: int
    mean: Vector
    scatter: Matrix  # sums of products of deviations
    low: Vector
    high: Vector
    deviation: Vector  # 0 for a constant column
    # The global linear fit, which passes through the mean. Kept up for a prior or for relevance
    prior: int
    slopes: Matrix  # (output, input)
    unexplained: Vector  # per output: the mean square that the prior leaves
    # The metric is weights / deviation × relevance
    weights: Vector
    scaled: bool
    by_relevance: bool
    gently: bool  # by the root of the relevance
    # Scratch
    nearest: Neighbours
    row: Vector
    other: Vector
    normal: Matrix


@shared_kernel
def rescale(memory: Memory) -> None:
    """Derive the deviations, the global fit and the metric. Constant inputs count for nothing."""
    deviation, metric = memory.deviation, memory.tree.metric
    for j in range(len(deviation)):
        low, high = memory.low[j], memory.high[j]
        varies = high - low > 1e-13 * max(abs(low), abs(high))
        deviation[j] = math.sqrt(memory.scatter[j, j] / memory.seen) if varies else 0.0
    for j in range(memory.inputs):
        metric[j] = memory.weights[j]
        if memory.scaled:
            metric[j] = metric[j] / deviation[j] if deviation[j] else 0.0
    if memory.by_relevance or memory.prior != NO_PRIOR:
        _fit_globally(memory)
    if memory.by_relevance:
        _weigh_by_relevance(memory)


@kernel
def _fit_globally(memory: Memory) -> None:
    """Least squares on standardised columns. Leaves each input's largest slope in `other`."""
    n, deviation, normal, sizes = memory.inputs, memory.deviation, memory.normal, memory.other
    for i in range(n):
        for j in range(i, len(deviation)):
            scale = deviation[i] * deviation[j] * memory.seen
            ignored = memory.weights[i] == 0 or (j < n and memory.weights[j] == 0)
            used = scale > 0 and not (ignored and memory.prior != NO_PRIOR)
            normal[i, j] = memory.scatter[i, j] / scale if used else 0.0
        normal[i, i] += 1e-5 + 1 / memory.seen**2
    cholesky(normal, n, len(deviation))
    for output in range(memory.outputs):
        slopes, spread, left = memory.slopes[output], deviation[n + output], 1.0
        solve_factored(normal, n, n + output, slopes)
        for j in range(n):
            left -= normal[j, n + output] ** 2
            sizes[j] = max(sizes[j] if output else 0.0, abs(slopes[j]))
            slopes[j] = slopes[j] * spread / deviation[j] if deviation[j] else 0.0
        memory.unexplained[output] = max(left, 0.0) * spread**2
        if memory.prior == ZERO_PRIOR:
            memory.unexplained[output] = spread**2 + memory.mean[n + output] ** 2


@kernel
def _weigh_by_relevance(memory: Memory) -> None:
    """Stretch each input by the root of its size in the global fit."""
    n, sizes, largest = memory.inputs, memory.other, 0.0
    for j in range(n):
        largest = max(largest, sizes[j])
    if largest > 0:
        for j in range(n):
            relevance = max(math.sqrt(sizes[j] / largest), _LEAST_RELEVANCE)
            memory.tree.metric[j] *= math.sqrt(relevance) if memory.gently else relevance


@shared_kernel
def store_sample(memory: Memory, x: Vector, y: Vector, replacing: int) -> int:
    """Keep a sample: in place of slot `replacing` or, if that is -1, wherever there is room.

    Returns its slot.
    """
    slot = replacing
    if slot < 0:
        slot = memory.count if memory.count < memory.capacity else _most_crowded(memory)
    if slot < memory.count:
        delete(memory.tree, slot)
    else:
        memory.count += 1
    row = memory.row
    for j in range(memory.inputs):
        row[j] = x[j]
    for j in range(memory.outputs):
        row[memory.inputs + j] = y[j]
    row[-1] = memory.era
    _observe(memory, row)
    rescale(memory)
    insert(memory.tree, slot, row)
    return slot


@kernel
def store_samples(memory: Memory, x: Matrix, y: Matrix) -> None:
    for i in range(len(x)):
        store_sample(memory, x[i], y[i], -1)


@kernel
def select_distinct(
    tree: Tree, rows: Matrix, radius: float, most: int, nearest: Neighbours, kept: Indices
) -> int:
    """List the rows that have fewer than `most` kept ones nearby, by way of an empty tree."""
    count = 0
    for i in range(len(rows)):
        search(tree, rows[i, : len(tree.metric)], most, nearest)
        if count < most or nearest.distances[most - 1] > (
            radius if tree.manhattan else radius * radius
        ):
            insert(tree, count, rows[i])
            kept[count] = i
            count += 1
    return count


@kernel
def _observe(memory: Memory, row: Vector) -> None:
    """Welford's update."""
    memory.seen += 1
    mean, step, share = memory.mean, memory.other, 1 / memory.seen
    for j in range(len(mean)):
        step[j] = row[j] - mean[j]
        mean[j] += step[j] * share
        memory.low[j], memory.high[j] = min(memory.low[j], row[j]), max(memory.high[j], row[j])
    for i in range(len(mean)):
        for j in range(len(mean)):
            memory.scatter[i, j] += step[i] * step[j] * (1 - share)


@kernel
def _most_crowded(memory: Memory) -> int:
    """Of a few slots, the one closest to another sample: rarely visited regions keep theirs."""
    loser, closest = 0, np.inf
    for draw in range(_CANDIDATES):
        scattered = (memory.seen * _CANDIDATES + draw) * 0.6180339887498949 % 1.0
        slot = int(scattered * memory.count)
        read_sample(memory.tree, slot, memory.other)
        search(memory.tree, memory.other, 2, memory.nearest)
        distance = memory.nearest.distances[memory.nearest.count - 1]
        if distance < closest:
            loser, closest = slot, distance
    return loser
