"""Questions put to a memory: at one point, at many, or at its own samples left out in turn."""

import math

from lazyctl.kernels.compiler.jit import exclusive_kernel, kernel
from lazyctl.kernels.compiler.struct import AnyVector, Cube, Indices, Matrix, Vector
from lazyctl.kernels.neighbours.memory import Memory, store_sample
from lazyctl.kernels.neighbours.tree import read_sample
from lazyctl.kernels.regression.fit import Fitter, fit_candidates, fit_local
from lazyctl.kernels.regression.polynomials import Models

# An answer has a row per output, with these columns; the gradient fills the rest.
VALUE, STD, K, NOVELTY, GRADIENT = range(5)
LARGEST = 1e100  # squares of larger numbers overflow


@kernel
def usable(values: Vector) -> bool:
    good = True
    for value in values:
        good &= abs(value) < LARGEST
    return good


@kernel
def _answer(fitter: Fitter, models: Models, x: Vector, out: Matrix) -> None:
    fit_local(fitter, x, models, 0)
    for output in range(len(out)):
        coefficients = models.coefficients[0, output]
        out[output, VALUE] = coefficients[0]
        out[output, STD] = math.sqrt(models.variances[0, output])
        out[output, K], out[output, NOVELTY] = models.ks[0, output], models.novelties[0]
        for j in range(len(x)):
            out[output, GRADIENT + j] = coefficients[1 + j] if len(coefficients) > 1 else 0.0


@kernel
def _take(values: AnyVector, into: Vector) -> bool:
    """Copy the values. False if there are too few or too many, or if one is not finite."""
    if len(values) != len(into):
        return False
    for j in range(len(into)):
        into[j] = values[j]
    return usable(into)


@exclusive_kernel
def answer_one(fitter: Fitter, models: Models, x: AnyVector, out: Matrix) -> bool:
    """False, and no answer, if x has the wrong length or is not finite, or the memory is empty."""
    if not _take(x, models.offset) or fitter.memory.count == 0:
        return False
    _answer(fitter, models, models.offset, out)
    return True


@kernel
def answer_many(fitter: Fitter, models: Models, x: Matrix, out: Cube) -> None:
    for i in range(len(x)):
        _answer(fitter, models, x[i], out[i])


@exclusive_kernel
def learn_one(memory: Memory, x: AnyVector, y: AnyVector) -> bool:
    """False, and nothing stored, if a length is wrong or a value is not finite."""
    inputs, targets = memory.row[: memory.inputs], memory.row[memory.inputs : -1]
    if not (_take(x, inputs) and _take(y, targets)):
        return False
    store_sample(memory, inputs, targets, -1)
    return True


@exclusive_kernel
def learn_number(memory: Memory, x: AnyVector, y: float) -> bool:
    """`learn_one` for a single output, which spares the caller an array."""
    memory.row[memory.inputs] = y
    return learn_one(memory, x, memory.row[memory.inputs : memory.inputs + 1])


@kernel
def leave_out(fitter: Fitter, slots: Indices, row: Vector, errors: Cube) -> None:
    """Each slot's error when predicted from the other samples: (slot, candidate, output)."""
    n, problem = fitter.memory.inputs, fitter.problem
    for i in range(len(slots)):
        read_sample(fitter.memory.tree, slots[i], row)
        fit_candidates(fitter, row[:n], slots[i])
        for c in range(problem.candidates):
            for output in range(problem.outputs):
                predicted = fitter.reference[output] + problem.values[c, output]
                errors[i, c, output] = row[n + output] - predicted
