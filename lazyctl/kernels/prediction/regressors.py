"""Lagged regressors on a tape: one row per sample time, with columns y, then u, then d."""

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.struct import Indices, Matrix, Struct, Vector
from lazyctl.kernels.linalg.algebra import clip
from lazyctl.kernels.regression.fit import Fitter, fit_local
from lazyctl.kernels.regression.polynomials import Models


class Regressors(Struct):
    """Regressor j of the outputs at time t is tape[t - lags[j], columns[j]]."""

    columns: Indices
    lags: Indices
    x: Vector  # scratch: the regressors last gathered


@kernel
def gather(regressors: Regressors, tape: Matrix, t: int) -> None:
    for j in range(len(regressors.x)):
        regressors.x[j] = tape[t - regressors.lags[j], regressors.columns[j]]


@kernel
def free_run(
    fitter: Fitter,
    models: Models,
    regressors: Regressors,
    tape: Matrix,
    start: int,
    stop: int,
    limits: Matrix,
    novelties: Vector,
) -> None:
    """Fill the outputs of rows start to stop from the rows before, within (low, high) limits."""
    for t in range(start, stop):
        gather(regressors, tape, t)
        fit_local(fitter, regressors.x, models, 0)
        novelties[t] = models.novelties[0]
        for output in range(fitter.memory.outputs):
            value = models.coefficients[0, output, 0]
            tape[t, output] = clip(value, limits[0, output], limits[1, output])
