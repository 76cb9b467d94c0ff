"""A local model at a query: search, gather, fit the candidates, and blend them by PRESS.

With a prior, the candidates are fitted to what it leaves, so the ridge pulls their slopes to its
slopes. Each one's departure from the prior, in value and slopes, is then scaled by

    usual / (usual + _DOUBT × PRESS × leverage²)

where `usual` is the mean square of all samples' departures. This is a posterior mean, but for the
square: an extrapolated polynomial errs by more than its variance, which is PRESS × leverage.
"""

import math

import numpy as np

from lazyctl.kernels.compiler.jit import kernel, shared_kernel
from lazyctl.kernels.compiler.simd import WIDTH, larger, load, only, smaller, spread, store, total
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import back_substitute, clip
from lazyctl.kernels.neighbours.memory import LINEAR_PRIOR, NO_PRIOR, Memory
from lazyctl.kernels.neighbours.search import Neighbours, search
from lazyctl.kernels.neighbours.tree import BLOCK, slot_at
from lazyctl.kernels.regression.polynomials import Models
from lazyctl.kernels.regression.solvers import Problem, fit_recursive, fit_smooth

_FARTHEST = 1e6  # scaled offsets are cut here, so that their powers stay finite
_FADING, _LEAST_TRUST = 0.4, 0.05  # a sample's weight per era of age, and its floor
_DOUBT = 0.1


class Fitter(Struct):
    """A memory, a rule for fitting it, and one thread's scratch space."""

    memory: Memory
    smooth: bool
    combine: int  # blend this many best candidates by 1/PRESS; 0 blends all by PRESS⁻³
    prior: int  # the memory's, unless the models are constants
    neighbours: Neighbours
    problem: Problem
    reference: Vector  # per output: the prior at the query, or else the nearest neighbour's target
    spots: Indices  # per neighbour: its first number's index in the flattened leaves
    losses: Vector  # per candidate
    shares: Vector  # per candidate
    blend: Matrix  # (output, term)


@shared_kernel
def fit_local(fitter: Fitter, query: Vector, models: Models, slot: int) -> None:
    """Fit a model around the query into a slot. The memory must not be empty."""
    fit_candidates(fitter, query, -1)
    for j in range(len(query)):
        models.centres[j, slot] = query[j]
    for output in range(fitter.memory.outputs):
        _blend(fitter, output, models, slot)
    models.novelties[slot] = _novelty(fitter, query)
    edge = fitter.neighbours.distances[min(fitter.problem.ks[0], fitter.problem.count) - 1]
    models.radii[slot] = edge if fitter.memory.tree.manhattan else math.sqrt(edge)


@shared_kernel
def fit_candidates(fitter: Fitter, query: Vector, left_out: int) -> None:
    """Fill `fitter.problem` with a candidate per degree and k, ignoring one slot (or -1)."""
    tree, found, problem = fitter.memory.tree, fitter.neighbours, fitter.problem
    most = problem.ks[-1]
    search(tree, query, most + fitter.smooth + (left_out >= 0), found)
    if left_out >= 0:
        kept = 0
        for j in range(found.count):
            found.distances[kept], found.places[kept] = found.distances[j], found.places[j]
            kept += slot_at(tree, found.places[j]) != left_out
        found.count = kept
    problem.count = min(found.count, most)
    _gather(fitter, query)
    if fitter.memory.era:
        _fade_old_eras(fitter)
    if fitter.smooth:
        for j in range(min(found.count, most + 1)):
            distance = min(found.distances[j], 1e100)
            problem.distances[j + 1] = distance * distance if tree.manhattan else distance
        if found.count <= most:
            problem.distances[found.count + 1] = 2 * problem.distances[found.count]
        fit_smooth(problem)
    else:
        fit_recursive(problem)


@kernel
def _gather(fitter: Fitter, query: Vector) -> None:
    """The neighbours' polynomial terms, centred on the query and scaled, and their targets."""
    tree, problem, places = fitter.memory.tree, fitter.problem, fitter.neighbours.places
    n, terms, rows, count = len(query), problem.sizes[-1], problem.rows, problem.count
    first = problem.first_offset
    for j in range(count):
        fitter.spots[j] = places[j] // BLOCK * tree.leaves.shape[1] * BLOCK + places[j] % BLOCK
    for i in range(n + problem.outputs):
        row = rows[first + i if i < n else terms + i - n]
        for j in range(count):
            row[j + 1] = tree.leaves.flat[fitter.spots[j] + i * BLOCK]
    if fitter.prior == LINEAR_PRIOR:
        _subtract_global_fit(fitter, query)
    elif fitter.prior == NO_PRIOR:
        for output in range(problem.outputs):
            fitter.reference[output] = reference = rows[terms + output, 1]
            for j in range(1, count + 1):
                rows[terms + output, j] -= reference
    for i in range(n):
        centre, scale = spread(query[i]), spread(tree.metric[i])
        for j in range(0, count + 1, WIDTH):
            offset = larger((load(rows, (first + i, j)) - centre) * scale, spread(-_FARTHEST))
            store(rows, (first + i, j), smaller(offset, spread(_FARTHEST)))
        rows[first + i, 0] = 0.0
        store(rows, (first + i, count + 1), spread(0.0))
    if terms > 1 + n:
        term = 1 + n
        for a in range(1, 1 + n):
            for b in range(a, 1 + n):
                for j in range(0, count + 1, WIDTH):
                    store(rows, (term, j), load(rows, (a, j)) * load(rows, (b, j)))
                term += 1


@kernel
def _subtract_global_fit(fitter: Fitter, query: Vector) -> None:
    """Leave in the targets what it misses. The inputs' rows are still in their own units."""
    memory, problem = fitter.memory, fitter.problem
    n, rows, mean = len(query), problem.rows, memory.mean
    for output in range(problem.outputs):
        row, slopes, value = problem.sizes[-1] + output, memory.slopes[output], mean[n + output]
        for j in range(0, problem.count + 1, WIDTH):
            left = load(rows, (row, j)) - spread(mean[n + output])
            for i in range(n):
                left -= spread(slopes[i]) * (load(rows, (1 + i, j)) - spread(mean[i]))
            store(rows, (row, j), left)
        rows[row, 0] = 0.0
        store(rows, (row, problem.count + 1), spread(0.0))
        for i in range(n):
            value += slopes[i] * (query[i] - mean[i])
        fitter.reference[output] = value


@kernel
def _fade_old_eras(fitter: Fitter) -> None:
    """Newer neighbours outvote older ones. Where there are none, the old count in full."""
    leaves, places = fitter.memory.tree.leaves, fitter.neighbours.places
    trust, count, newest = fitter.problem.trust, fitter.problem.count, 0.0
    for j in range(count):
        trust[j + 1] = leaves[places[j] // BLOCK, -1, places[j] % BLOCK]
        newest = max(newest, trust[j + 1])
    for j in range(1, count + 1):
        trust[j] = max(_FADING ** int(min(newest - trust[j], 4)), _LEAST_TRUST)


@kernel
def share_out(fitter: Fitter, output: int) -> int:
    """Give each candidate its share of the blend, and return the best."""
    problem, count, shares = fitter.problem, fitter.problem.candidates, fitter.shares
    losses = fitter.losses
    for c in range(count):
        shares[c], losses[c] = 0.0, problem.press[c, output] + 1e-300
    winner = 0
    for rank in range(min(max(fitter.combine, 1), count)):
        best = -1
        for c in range(count):
            if shares[c] == 0 and (best < 0 or losses[c] < losses[best]):
                best = c
        winner = winner if rank else best
        shares[best] = 1.0
    least, whole = losses[winner], 0.0
    for c in range(count):
        ratio = clip(least / losses[c], 1e-30, 1.0)
        shares[c] = shares[c] * ratio if fitter.combine else ratio * ratio * ratio
        whole += shares[c]
    for c in range(count):
        shares[c] /= whole
    return winner


@kernel
def _blend(fitter: Fitter, output: int, models: Models, slot: int) -> None:
    problem, blend, metric = fitter.problem, fitter.blend[output], fitter.memory.tree.metric
    n, terms, usual = len(metric), problem.sizes[-1], fitter.memory.unexplained[output]
    best = share_out(fitter, output)
    press = variance = 0.0
    for c in range(problem.candidates):
        share, leverage = fitter.shares[c], max(problem.leverages[c], 0.0)
        press += share * problem.press[c, output]
        variance += share * problem.press[c, output] * (1 + leverage)
        doubt = _DOUBT * problem.press[c, output] * leverage * leverage
        if fitter.prior != NO_PRIOR and doubt > 0:
            fitter.shares[c] *= usual / (usual + doubt)
    for j in range(0, terms, WIDTH):
        mixed = spread(0.0)
        for c in range(problem.candidates):
            mixed += spread(fitter.shares[c]) * load(problem.coefficients, (c, output, j))
        store(blend, (j,), mixed)
    if not fitter.smooth:
        back_substitute(problem.factor, terms, blend)
    coefficients, term = models.coefficients[slot, output], 1 + n
    coefficients[0] = blend[0] + fitter.reference[output]
    for i in range(n if terms > 1 else 0):
        coefficients[1 + i] = blend[1 + i] * metric[i]
        if fitter.prior == LINEAR_PRIOR:
            coefficients[1 + i] += fitter.memory.slopes[output, i]
        for j in range(i, n if terms > 1 + n else 0):
            coefficients[term] = blend[term] * metric[i] * metric[j]
            term += 1
    models.press[slot, output], models.variances[slot, output] = press, variance
    models.ks[slot, output] = problem.candidate_ks[best]


@kernel
def outer_misfit(fitter: Fitter, models: Models, slot: int) -> float:
    """The mean square error of the model just fitted on all its neighbours, over its PRESS."""
    problem, worst = fitter.problem, 0.0
    terms, rows = problem.sizes[-1], problem.rows
    for output in range(problem.outputs):
        squares = spread(0.0)
        for j in range(0, problem.count + 1, WIDTH):
            error = load(rows, (terms + output, j))
            for term in range(terms):
                error -= spread(fitter.blend[output, term]) * load(rows, (term, j))
            neighbours = (2 << min(problem.count - j, WIDTH)) - 1 - (j == 0)
            squares += only(error * error, neighbours)
        rounding = 1e-12 * fitter.memory.deviation[fitter.memory.inputs + output] ** 2 + 1e-300
        worst = max(worst, total(squares) / problem.count / (models.press[slot, output] + rounding))
    return worst


@kernel
def _novelty(fitter: Fitter, query: Vector) -> float:
    """The query's distance from its neighbours' centre, over their spread, plus any excess."""
    memory, problem = fitter.memory, fitter.problem
    n, count, first = len(query), problem.count, problem.first_offset
    off_centre = variance = beyond = 0.0
    for i in range(n):
        sums = squares = spread(0.0)
        for j in range(0, count + 1, WIDTH):
            offset = load(problem.rows, (first + i, j))
            sums, squares = sums + offset, squares + offset * offset
        centre = total(sums) / count
        off_centre += centre * centre
        # The floor keeps a tight cluster from making its own surroundings look foreign.
        floor = 0.05 * memory.deviation[i] * memory.tree.metric[i]
        variance += max(total(squares) / count - centre * centre, 0.0) + floor * floor
        low, high = memory.low[i], memory.high[i]
        excess = max(low - query[i], query[i] - high) - 1e-12 * max(abs(low), abs(high))
        if excess > 0 and memory.weights[i]:
            beyond = max(beyond, excess / memory.deviation[i] if memory.deviation[i] else np.inf)
    return min(math.sqrt(off_centre / (variance + 1e-300)) + beyond, _FARTHEST)
