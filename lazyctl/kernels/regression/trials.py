"""Predictions without slopes or error bars, each of which may ignore one sample of the memory."""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Cube, Indices, Matrix
from lazyctl.kernels.neighbours.search import search
from lazyctl.kernels.neighbours.tree import BLOCK, slot_at
from lazyctl.kernels.regression.fit import Fitter, fit_candidates, share_out


@kernel
def predict_apart(fitter: Fitter, x: Matrix, left_out: Indices, values: Cube) -> None:
    """Every candidate's own prediction: (query, candidate, output). -1 leaves no slot out."""
    problem = fitter.problem
    for i in range(len(x)):
        fit_candidates(fitter, x[i], left_out[i])
        for c in range(problem.candidates):
            for output in range(problem.outputs):
                values[i, c, output] = fitter.reference[output] + problem.values[c, output]


@kernel
def predict_blended(fitter: Fitter, x: Matrix, left_out: Indices, values: Cube) -> None:
    """The candidates' blend, into values[query, 0, output]."""
    problem = fitter.problem
    for i in range(len(x)):
        fit_candidates(fitter, x[i], left_out[i])
        for output in range(problem.outputs):
            share_out(fitter, output)
            value = 0.0
            for c in range(problem.candidates):
                value += fitter.shares[c] * problem.values[c, output]
            values[i, 0, output] = fitter.reference[output] + value


@kernel
def predict_means(fitter: Fitter, x: Matrix, left_out: Indices, values: Cube) -> None:
    """`predict_apart` for k nearest neighbours, which needs only a running mean."""
    tree, found, ks = fitter.memory.tree, fitter.neighbours, fitter.problem.ks
    for i in range(len(x)):
        search(tree, x[i], ks[-1] + 1, found)
        for output in range(fitter.memory.outputs):
            k, whole = 0, 0.0
            for place in found.places[: found.count]:
                if k < ks[-1] and slot_at(tree, place) != left_out[i]:
                    k += 1
                    whole += tree.leaves[place // BLOCK, x.shape[1] + output, place % BLOCK]
                    if k >= ks[0]:
                        values[i, k - ks[0], output] = whole / k
