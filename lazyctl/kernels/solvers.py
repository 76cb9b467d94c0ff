"""Two ways to fit and validate polynomials on a neighbourhood, at several bandwidths.

Terms are ordered by degree, so one Cholesky factor serves every degree: a lower degree uses its
leading rows. Both solvers give every neighbour's leave-one-out error without refitting (PRESS).
"""

from lazyctl.kernels.algebra import cholesky, fill, gram, solve_factored, whiten
from lazyctl.kernels.jit import kernel, shared_kernel
from lazyctl.kernels.lanes import WIDTH, larger, load, spread, store, total
from lazyctl.kernels.struct import Cube, Indices, Matrix, Struct, Vector

_TINY = 1e-14


class Problem(Struct):
    """A neighbourhood to fit, the candidate models fitted to it, and scratch space."""

    sizes: Indices  # the number of terms of each degree to try, ascending
    ks: Indices  # the numbers of neighbours to try, ascending
    ridge: Vector  # per term
    outputs: int
    # Column 0 is the query itself, with no weight; column j is the j-th nearest neighbour
    count: int = 0
    rows: Matrix  # the terms, then the targets
    first_offset: int  # the row where the inputs' offsets start: 1, unless they are no terms
    distances: Vector  # squared; column count + 1 holds the edge of the neighbourhood
    trust: Vector  # per column: 1, or less for a sample from before a change of the plant
    # Candidate models
    candidates: int = 0
    coefficients: Cube  # (candidate, output, term)
    values: Matrix  # (candidate, output): the prediction at the query
    press: Matrix  # (candidate, output)
    leverages: Vector  # of the query
    candidate_ks: Indices
    candidate_sizes: Indices
    # Scratch
    weights: Vector
    scoring: Vector  # the weights of the leave-one-out errors
    factor: Matrix
    whitened: Matrix
    residuals: Matrix  # (output, column)
    hat: Vector  # z'Pz per column
    covariance: Matrix
    gain: Vector
    influence: Vector


@shared_kernel
def _factorise(problem: Problem, k: int, scored: int) -> None:
    """Factor the weighted normal equations of k neighbours, and whiten the first `scored`."""
    terms, factor = problem.sizes[-1], problem.factor
    gram(problem.rows, problem.weights, terms + problem.outputs, k + 1, factor)
    for i in range(terms):
        # The relative part keeps the pivots above rounding when the data's scale dwarfs the ridge.
        factor[i, i] += problem.ridge[i] + (1e-12 * factor[i, i] if i else 0.0)
    cholesky(factor, terms, terms + problem.outputs)
    whiten(factor, terms, problem.rows, scored + 1, problem.whitened)


@kernel
def _explain(problem: Problem, size: int, scored: int) -> None:
    """Leverages and residuals of the factored model with its first `size` terms."""
    terms, whitened = problem.sizes[-1], problem.whitened
    for column in range(0, scored + 1, WIDTH):
        hat = spread(0.0)
        for i in range(size):
            hat += load(whitened, (i, column)) * load(whitened, (i, column))
        store(problem.hat, (column,), hat)
        for output in range(problem.outputs):
            residual = load(problem.rows, (terms + output, column))
            for i in range(size):
                residual -= spread(problem.factor[i, terms + output]) * load(whitened, (i, column))
            store(problem.residuals, (output, column), residual)


@kernel
def _score(problem: Problem, size: int, k: int, scored: int, weight: float) -> int:
    """Enter the current model as a candidate, with the PRESS of the first `scored` neighbours."""
    candidate = problem.candidates
    problem.candidates += 1
    for output in range(problem.outputs):
        squares = spread(0.0)
        for column in range(0, scored + 1, WIDTH):
            own = load(problem.weights, (column,)) * load(problem.hat, (column,))
            error = load(problem.residuals, (output, column)) / larger(
                spread(1.0) - own, spread(_TINY)
            )
            squares += load(problem.scoring, (column,)) * error * error
        problem.press[candidate, output] = total(squares) / weight
        problem.values[candidate, output] = -problem.residuals[output, 0]
    problem.leverages[candidate], problem.candidate_ks[candidate] = problem.hat[0], k
    problem.candidate_sizes[candidate] = size
    return candidate


@shared_kernel
def fit_smooth(problem: Problem) -> None:
    """Weighted least squares at each k, all scored on the smallest set's leave-one-out errors."""
    problem.candidates, weights, distances = 0, problem.weights, problem.distances
    terms, scored, scoring_weight, k = problem.sizes[-1], min(problem.ks[0], problem.count), 0.0, 0
    for wanted in problem.ks:
        if k == problem.count:
            break
        k = min(wanted, problem.count)
        # Measuring from the nearest neighbour keeps the weights useful far from the data.
        nearest = distances[1]
        width = (distances[k + 1] - nearest) * 1.0001
        slope = 1 / width if width > 0 else 0.0
        for j in range(1, k + 1):
            weights[j] = (1 - (distances[j] - nearest) * slope) ** 2 * problem.trust[j]
        store(weights, (k + 1,), spread(0.0))
        if k == scored:
            for j in range(scored + WIDTH):
                problem.scoring[j] = weights[j]
                scoring_weight += weights[j]
        _factorise(problem, k, scored)
        for size in problem.sizes:
            _explain(problem, size, scored)
            candidate = _score(problem, size, k, scored, scoring_weight)
            for output in range(problem.outputs):
                coefficients = problem.coefficients[candidate, output]
                fill(coefficients, 0.0)
                solve_factored(problem.factor, size, terms + output, coefficients)


@shared_kernel
def fit_recursive(problem: Problem) -> None:
    """Recursive least squares over growing k.

    It runs on terms whitened by the first fit, where the covariance starts as the identity, so
    that a small ridge costs no precision. Coefficients are left in those terms.
    """
    problem.candidates, terms = 0, problem.sizes[-1]
    first, last = min(problem.ks[0], problem.count), problem.count
    for size in problem.sizes:
        weight = 0.0
        for j in range(1, last + WIDTH):
            problem.weights[j] = problem.scoring[j] = problem.trust[j] if j <= first else 0.0
            weight += problem.weights[j]
        if size == problem.sizes[0]:
            _factorise(problem, first, last)
        _explain(problem, size, last)
        candidate = _score(problem, size, first, first, weight)
        for output in range(problem.outputs):
            for i in range(problem.coefficients.shape[2]):
                start = problem.factor[i, terms + output] if i < size else 0.0
                problem.coefficients[candidate, output, i] = start
        for i in range(size):
            for j in range(0, size, WIDTH):
                store(problem.covariance, (i, j), spread(0.0))
            problem.covariance[i, i] = 1.0
        for k in range(first + 1, last + 1):
            _admit(problem, size, k)
            weight += problem.trust[k]
            _score(problem, size, k, k, weight)


@kernel
def _admit(problem: Problem, size: int, k: int) -> None:
    """One recursive step: take in neighbour k, and update every leverage and residual."""
    whitened, covariance, gain = problem.whitened, problem.covariance, problem.gain
    problem.weights[k] = problem.scoring[k] = problem.trust[k]
    shrink = 1 / (1 / problem.trust[k] + max(problem.hat[k], 0.0))
    for j in range(0, size, WIDTH):
        direction = spread(0.0)
        for i in range(size):
            direction += load(covariance, (i, j)) * spread(whitened[i, k])
        store(gain, (j,), direction)
    for j in range(0, size, WIDTH):
        direction = load(gain, (j,)) * spread(shrink)
        for i in range(size):
            store(covariance, (i, j), load(covariance, (i, j)) - direction * spread(gain[i]))
    for column in range(0, problem.count + 1, WIDTH):
        influence = spread(0.0)
        for i in range(size):
            influence += load(whitened, (i, column)) * spread(gain[i])
        store(problem.influence, (column,), influence)
        hat = load(problem.hat, (column,)) - influence * influence * spread(shrink)
        store(problem.hat, (column,), hat)
    candidate, coefficients = problem.candidates, problem.coefficients
    for output in range(problem.outputs):
        step = spread(problem.residuals[output, k] * shrink)
        for j in range(0, coefficients.shape[2], WIDTH):
            before = load(coefficients, (candidate - 1, output, j))
            after = before + load(gain, (j,)) * step if j < size else before
            store(coefficients, (candidate, output, j), after)
        for column in range(0, problem.count + 1, WIDTH):
            residual = load(problem.residuals, (output, column))
            residual -= load(problem.influence, (column,)) * step
            store(problem.residuals, (output, column), residual)
