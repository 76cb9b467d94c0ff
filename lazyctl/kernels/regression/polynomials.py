"""Fitted local models: polynomials in the offset from a centre, in the data's own units."""

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.simd import aligned, padded
from lazyctl.kernels.compiler.struct import Cube, Matrix, Struct, Vector


class Models(Struct):
    """A bank of local models, one to a slot."""

    centres: Matrix  # (input, slot), so that one scan finds the nearest
    coefficients: Cube  # (slot, output, term): 1, then x[i], then x[i] x[j] for i <= j
    variances: Matrix  # (slot, output): of a prediction at the centre
    press: Matrix  # (slot, output)
    ks: Matrix  # (slot, output): neighbours used by the best candidate
    novelties: Vector  # per slot
    radii: Vector  # per slot: the scaled distance to the edge of the smallest neighbourhood
    reaches: Vector  # per slot, in a cache: the share of that within which it serves
    offset: Vector  # scratch


def term_count(inputs: int, degree: int) -> int:
    return (1, 1 + inputs, (inputs + 1) * (inputs + 2) // 2)[degree]


def new_models(slots: int, inputs: int, outputs: int, terms: int) -> Models:
    return Models(
        centres=aligned(inputs, padded(slots)),
        coefficients=np.zeros((slots, outputs, terms)),
        variances=np.zeros((slots, outputs)),
        press=np.zeros((slots, outputs)),
        ks=np.zeros((slots, outputs)),
        novelties=np.zeros(slots),
        radii=np.zeros(slots),
        reaches=np.zeros(slots),
        offset=np.zeros(inputs),
    )


@kernel
def evaluate(models: Models, slot: int, x: Vector, output: int, gradient: Vector) -> float:
    """One output of a model at x. Its slopes there go into `gradient`."""
    n, offset, coefficients = len(models.offset), models.offset, models.coefficients[slot, output]
    value, term = coefficients[0], 1 + n
    for i in range(n):
        offset[i] = x[i] - models.centres[i, slot]
        gradient[i] = coefficients[1 + i] if len(coefficients) > 1 else 0.0
        value += gradient[i] * offset[i]
    if len(coefficients) > term:
        for i in range(n):
            partner = 0.0
            for j in range(i, n):
                partner += coefficients[term] * offset[j]
                gradient[j] += coefficients[term] * offset[i]
                term += 1
            gradient[i] += partner
            value += partner * offset[i]
    return value
