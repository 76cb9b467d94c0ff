"""Exact nearest neighbours. Ties go to the lower slot, so the tree's shape never shows."""

import numpy as np

from lazyctl.kernels.jit import kernel, shared_kernel
from lazyctl.kernels.lanes import (
    WIDTH,
    aligned,
    at_most,
    count_bits,
    load,
    lowest_bit,
    smaller,
    spread,
    store,
)
from lazyctl.kernels.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.tree import BLOCK, FAR, LEVELS, Tree, add_gap, box_distances, slot_at


class Neighbours(Struct):
    """A search's result, nearest first, and its scratch space."""

    count: int = 0
    distances: Vector  # squared, if Euclidean
    places: Indices
    bound: float = 0.0  # no neighbour is farther
    gaps: Matrix  # (level, position): distances to the entries of the blocks on the path
    path: Indices
    spare_distances: Vector
    spare_places: Indices
    buckets: Indices


def new_neighbours(most: int) -> Neighbours:
    room = 2 * most + 2 * BLOCK
    return Neighbours(
        distances=aligned(room),
        places=np.zeros(room, np.int64),
        gaps=aligned(LEVELS, BLOCK),
        path=np.zeros(LEVELS, np.int64),
        spare_distances=np.zeros(room),
        spare_places=np.zeros(room, np.int64),
        buckets=np.zeros(2 * room + 2, np.int64),
    )


@shared_kernel
def search(tree: Tree, query: Vector, k: int, found: Neighbours) -> None:
    """Find the k samples nearest to the query, or all if there are fewer."""
    found.count, found.bound = 0, FAR
    level, crowd = tree.height, k + k // 2 + WIDTH
    found.path[level] = tree.root
    box_distances(tree, tree.root, query, found.gaps, level)
    while level <= tree.height:
        node = found.path[level]
        position = _next_child(found, level, tree.sizes[node])
        if position < 0:
            level += 1
        elif level > 1:
            level -= 1
            found.path[level] = tree.ids[node, position]
            box_distances(tree, found.path[level], query, found.gaps, level)
        else:
            _scan_leaf(tree, tree.ids[node, position], query, found)
            if found.count > crowd:
                _tighten(found, k)
            if found.count > crowd:  # too many ties for a threshold to cut
                _keep_nearest(tree, found, k)
    _keep_nearest(tree, found, k)


@kernel
def _next_child(found: Neighbours, level: int, size: int) -> int:
    """The nearest unvisited child that may hold a neighbour, or -1."""
    gaps, best = found.gaps, -1
    least = found.bound * (1 + 1e-12)  # a box and its corner may round differently
    for start in range(0, size, WIDTH):
        mask = at_most(load(gaps, (level, start)), spread(least))
        mask &= (1 << min(size - start, WIDTH)) - 1
        while mask:
            i = start + lowest_bit(mask)
            mask &= mask - 1
            best = i if gaps[level, i] <= least else best
            least = min(least, gaps[level, i])
    if best >= 0:
        gaps[level, best] = np.inf
    return best


@kernel
def _scan_leaf(tree: Tree, leaf: int, query: Vector, found: Neighbours) -> None:
    metric, manhattan, size = tree.metric, tree.manhattan, tree.sizes[leaf]
    bound, mask = spread(found.bound), 0
    for i in range(0, size, 2 * WIDTH):
        first = second = spread(0.0)
        for j in range(len(metric)):
            x, scale = spread(query[j]), spread(metric[j])
            first = add_gap(first, (load(tree.leaves, (leaf, j, i)) - x) * scale, manhattan)
            gap = (load(tree.leaves, (leaf, j, i + WIDTH)) - x) * scale
            second = add_gap(second, gap, manhattan)
        first, second = smaller(first, spread(FAR)), smaller(second, spread(FAR))
        store(found.gaps, (0, i), first)
        store(found.gaps, (0, i + WIDTH), second)
        mask |= (at_most(first, bound) | at_most(second, bound) << WIDTH) << i
    mask &= (1 << size) - 1
    count = found.count
    while mask:
        i = lowest_bit(mask)
        mask &= mask - 1
        found.distances[count], found.places[count] = found.gaps[0, i], leaf * BLOCK + i
        count += 1
    found.count = count


@kernel
def _tighten(found: Neighbours, k: int) -> None:
    """Lower the bound to keep little more than k candidates. Counting beats selection here."""
    distances, count = found.distances, found.count
    low, high, below, within = 0.0, found.bound, 0, count
    if high == FAR:
        high = 0.0
        for i in range(count):
            high = max(high, distances[i])
    store(distances, (count,), spread(np.inf))
    for _ in range(8):
        share = min(max((k + 1 + k // 32 - below) / (within - below), 0.1), 0.9)
        trial, inside = low + share * (high - low), 0
        for i in range(0, count, WIDTH):
            inside += count_bits(at_most(load(distances, (i,)), spread(trial)))
        if inside < k:
            low, below = trial, inside
        else:
            high, within = trial, inside
        if within <= k + 2 + k // 16:
            break
    kept = 0
    for i in range(count):
        distance = distances[i]
        distances[kept], found.places[kept] = distance, found.places[i]
        kept += distance <= high
    found.count, found.bound = kept, high


@kernel
def _keep_nearest(tree: Tree, found: Neighbours, k: int) -> None:
    """Sort the candidates and keep k. Buckets leave the insertion sort almost nothing to do."""
    count, distances, places, starts = found.count, found.distances, found.places, found.buckets
    low, high = FAR, 0.0
    for i in range(count):
        low, high = min(low, distances[i]), max(high, distances[i])
    scale = 2 * count / max(high - low, 1e-290)
    for bucket in range(2 * count + 2):
        starts[bucket] = 0
    for i in range(count):
        starts[int((distances[i] - low) * scale) + 1] += 1
    running = 0
    for bucket in range(2 * count + 2):
        running += starts[bucket]
        starts[bucket] = running
    for i in range(count):
        bucket = int((distances[i] - low) * scale)
        found.spare_distances[starts[bucket]] = distances[i]
        found.spare_places[starts[bucket]] = places[i]
        starts[bucket] += 1
    for i in range(count):
        distance, place, j = found.spare_distances[i], found.spare_places[i], i
        while j > 0 and distances[j - 1] >= distance:
            if distances[j - 1] == distance and slot_at(tree, places[j - 1]) < slot_at(tree, place):
                break
            distances[j], places[j] = distances[j - 1], places[j - 1]
            j -= 1
        distances[j], places[j] = distance, place
    if count >= k:
        found.count, found.bound = k, distances[k - 1]
