"""Local models kept for reuse, within and across control steps."""

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH, at_most, load, lowest_bit, smaller, spread, store
from lazyctl.kernels.compiler.struct import Struct, Vector
from lazyctl.kernels.neighbours.tree import FAR
from lazyctl.kernels.prediction.gains import Gains, guard
from lazyctl.kernels.regression.fit import Fitter, fit_local
from lazyctl.kernels.regression.polynomials import Models

_PATIENCE = 0.05  # the wear, per neighbour, at which a model is dropped


class Cache(Struct):
    """A ring of models. A step's new ones go into slots cleared beforehand, so it can be undone."""

    fitter: Fitter
    models: Models
    gains: Gains
    reach: float = 0.25  # a model serves queries within this share of its radius
    budget: int  # new fits allowed in a step
    cursor: int = 0  # where this step's first fit goes
    fits: int = 0  # in this step
    capped: bool = False  # this step wanted more fits than its budget
    vacancy: Vector  # per slot: 0 if it holds a model, else infinity
    wear: Vector  # per slot: the weight of samples stored near it since it was fitted
    # Scratch
    distances: Vector  # squared, per slot


@kernel
def _nearest(cache: Cache, x: Vector) -> int:
    """The slot whose centre is nearest, or -1. Leaves every slot's distance behind."""
    metric, centres = cache.fitter.memory.tree.metric, cache.models.centres
    best, least = -1, FAR
    for start in range(0, len(cache.vacancy), 2 * WIDTH):
        first = second = spread(0.0)
        for j in range(len(metric)):
            point, scale = spread(x[j]), spread(metric[j])
            gap = (load(centres, (j, start)) - point) * scale
            other = (load(centres, (j, start + WIDTH)) - point) * scale
            first, second = first + gap * gap, second + other * other
        first = smaller(first, spread(FAR)) + load(cache.vacancy, (start,))
        second = smaller(second, spread(FAR)) + load(cache.vacancy, (start + WIDTH,))
        store(cache.distances, (start,), first)
        store(cache.distances, (start + WIDTH,), second)
        mask = at_most(first, spread(least)) | at_most(second, spread(least)) << WIDTH
        while mask:
            slot = start + lowest_bit(mask)
            mask &= mask - 1
            if cache.distances[slot] <= least:
                best, least = slot, cache.distances[slot]
    return best


@shared_kernel
def model_at(cache: Cache, x: Vector) -> int:
    """The slot of a model for x: a cached one if near enough or the budget is spent, else new."""
    slot = _nearest(cache, x)
    if slot >= 0:
        if cache.distances[slot] <= (cache.reach * cache.models.radii[slot]) ** 2:
            return slot
        if cache.fits >= cache.budget:
            cache.capped = True
            return slot
    slot = (cache.cursor + cache.fits) % len(cache.vacancy)
    cache.fits += 1
    fit_local(cache.fitter, x, cache.models, slot)
    guard(cache.gains, cache.fitter, cache.models, slot)
    cache.vacancy[slot] = cache.wear[slot] = 0.0
    return slot


@kernel
def close_step(cache: Cache) -> None:
    """Keep this step's models, and clear the oldest to make room for the next step's."""
    cache.cursor = (cache.cursor + cache.fits) % len(cache.vacancy)
    cache.fits, cache.capped = 0, False
    for ahead in range(cache.budget):
        cache.vacancy[(cache.cursor + ahead) % len(cache.vacancy)] = np.inf


@kernel
def wear_out(cache: Cache, x: Vector, surprise: float) -> None:
    """Count a new sample against the models around it, and drop those that it has outdated."""
    _nearest(cache, x)
    limit = _PATIENCE * min(cache.fitter.problem.ks[0], cache.fitter.memory.count)
    for slot in range(len(cache.vacancy)):
        edge = cache.models.radii[slot] ** 2
        if cache.distances[slot] <= edge:
            cache.wear[slot] += surprise * (1 - cache.distances[slot] / (edge + 1e-300)) ** 2
            if cache.wear[slot] > limit:
                cache.vacancy[slot] = np.inf
