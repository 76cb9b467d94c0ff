"""Linear fits to the neighbours' continuations, validated over several steps at every k.

Iterated PRESS follows Bontempi, Birattari and Bersini (1999). Model j is fitted to the rows that
come j steps after the neighbours. With e its leave-one-out residuals and b its slopes without
trajectory i, leaving that trajectory out of every model and feeding predictions back errs by

    E[j](i) = e[j](i) + Σ b[j, lag](i) E[j - lag](i)
"""

import numpy as np

from lazyctl.kernels.compiler.jit import kernel
from lazyctl.kernels.compiler.simd import WIDTH, aligned, larger, load, padded, spread, store
from lazyctl.kernels.compiler.struct import Cube, Indices, Matrix, Struct, Vector
from lazyctl.kernels.neighbours.search import Neighbours, search
from lazyctl.kernels.neighbours.tree import Tree, slot_at


class Library(Struct):
    """Standardised samples in time order, which are also the tree's slots."""

    tree: Tree
    x: Matrix
    y: Matrix
    reach: Indices  # per row: how many rows follow on from one another, starting with it
    times: Vector  # per row; two rows less than `spacing` apart are never both neighbours
    spacing: float
    feedback: Indices  # per regressor: the output that it is a lag of, or -1
    lags: Indices  # per regressor
    planned: Indices  # the regressors that bring in a new input at each step
    found: Neighbours  # scratch, with room for every row


class Growth(Struct):
    """Recursive least squares over growing k. Columns are the neighbours, then the query."""

    fewest: int
    most: int
    ridge: float
    count: int = 0  # neighbours
    size: int = 0  # terms
    rows: Indices  # the neighbours' rows in the library
    terms: Matrix  # (term, column), centred on the nearest neighbour
    gains: Matrix  # P z for every column, so that P itself is never needed
    hat: Vector  # z'Pz
    influence: Vector
    residuals: Matrix  # (output, column)
    nearest: Vector  # its targets
    slopes: Matrix  # (output, term)
    errors: Cube  # (step and k, output, column)


def new_growth(
    fewest: int, most: int, ridge: float, *, inputs: int, outputs: int, steps: int, extra: int
) -> Growth:
    """Room to validate over `steps`, or to take `extra` more regressors and neighbours."""
    size, columns = 1 + inputs + extra, padded(most + extra + 1)
    return Growth(
        fewest=fewest,
        most=most,
        ridge=ridge,
        rows=np.zeros(most + extra, np.int64),
        terms=aligned(size, columns),
        gains=aligned(size, columns),
        hat=aligned(columns),
        influence=aligned(columns),
        residuals=aligned(outputs, columns),
        nearest=np.zeros(outputs),
        slopes=np.zeros((outputs, size)),
        errors=aligned(steps * (most - fewest + 1), outputs, columns),
    )


@kernel
def iterated_press(
    library: Library, growth: Growth, queries: Matrix, steps: int, values: Cube, press: Cube
) -> None:
    """One-step predictions, and their PRESS over `steps`: both (query, k - fewest, output)."""
    for q in range(len(queries)):
        _find(library, growth, queries[q], growth.most, steps)
        _clear(values[q], press[q])
        for step in range(steps if growth.count else 0):
            _gather(library, growth, queries[q], step, step)
            _fit(library, growth, step, 0, values[q], press[q])


@kernel
def direct_press(library: Library, growth: Growth, plan: Matrix, values: Cube, press: Cube) -> None:
    """Regress each step's outputs on the first row's regressors and the inputs planned since.

    `plan` is (step, regressor); the results are (step, k - fewest, output). Each planned input
    adds one neighbour to every k.
    """
    for step in range(len(plan)):
        extra = step * len(library.planned)
        stale = step == 0 or extra > 0
        for column in range(growth.count):
            stale |= library.reach[growth.rows[column]] <= step
        if stale:
            _find(library, growth, plan[0], growth.most + extra, step + 1)
        _clear(values[step], press[step])
        if growth.count:
            _gather(library, growth, plan[0], 0, step)
            for later in range(1, step + 1):
                for j in library.planned:
                    _add_term(library, growth, j, later, plan[later, j])
            _fit(library, growth, 0, extra, values[step], press[step])


@kernel
def _clear(values: Matrix, press: Matrix) -> None:
    """With no neighbours, the prediction is the mean. A k beyond their number never wins."""
    for k in range(len(values)):
        for output in range(values.shape[1]):
            values[k, output], press[k, output] = 0.0, np.inf if k else 0.0


@kernel
def _find(library: Library, growth: Growth, query: Vector, k: int, steps: int) -> None:
    """The k nearest rows that start `steps` rows in succession."""
    found, asked = library.found, k + 2 + int(k * 2 * library.spacing)
    while True:
        search(library.tree, query, min(asked, len(library.x)), found)
        count = 0
        for j in range(found.count):
            row = slot_at(library.tree, found.places[j])
            wanted = count < k and library.reach[row] >= steps
            for other in growth.rows[: count if wanted and library.spacing else 0]:
                wanted &= abs(library.times[row] - library.times[other]) >= library.spacing
            if wanted:
                growth.rows[count] = row
                count += 1
        growth.count = count
        if count == k or asked >= len(library.x):
            return
        asked *= 2


@kernel
def _gather(library: Library, growth: Growth, query: Vector, x_step: int, y_step: int) -> None:
    """The model of the nearest neighbour alone: a constant, with a prior on the slopes."""
    count = growth.count
    for column in range(count + WIDTH):
        growth.terms[0, column] = growth.gains[0, column] = growth.hat[column] = column <= count
    growth.size = 1
    for j in range(len(query)):
        _add_term(library, growth, j, x_step, query[j])
    for output in range(len(growth.nearest)):
        nearest = growth.nearest[output] = library.y[growth.rows[0] + y_step, output]
        for column in range(count):
            target = library.y[growth.rows[column] + y_step, output]
            growth.residuals[output, column] = target - nearest
        store(growth.residuals, (output, count), spread(0.0))


@kernel
def _add_term(library: Library, growth: Growth, j: int, step: int, queried: float) -> None:
    term, count, centre = growth.size, growth.count, library.x[growth.rows[0] + step, j]
    growth.size += 1
    for column in range(count):
        growth.terms[term, column] = library.x[growth.rows[column] + step, j] - centre
    store(growth.terms, (term, count), spread(0.0))
    growth.terms[term, count] = queried - centre
    for column in range(0, count + 1, WIDTH):
        offset = load(growth.terms, (term, column))
        gain = offset * spread(1 / growth.ridge)
        store(growth.gains, (term, column), gain)
        store(growth.hat, (column,), load(growth.hat, (column,)) + offset * gain)
    for output in range(len(growth.slopes)):
        growth.slopes[output, term] = 0.0


@kernel
def _fit(
    library: Library, growth: Growth, step: int, extra: int, values: Matrix, press: Matrix
) -> None:
    """Grow k, and add this step's squared errors to each k's PRESS. Step 0 gives the values."""
    fewest = min(growth.fewest + extra, growth.count)
    for k in range(1, growth.count + 1):
        if k > 1:
            _admit(growth, k - 1)
        for output in range(values.shape[1] if k >= fewest else 0):
            candidate = k - fewest
            if step == 0:
                rest = growth.residuals[output, growth.count]
                values[candidate, output] = growth.nearest[output] - rest
                press[candidate, output] = 0.0
            press[candidate, output] += _mean_square(library, growth, step, k, candidate, output)


@kernel
def _admit(growth: Growth, new: int) -> None:
    """Take in the neighbour of column `new`."""
    gains, influence, shrink = growth.gains, growth.influence, 1 / (1 + max(growth.hat[new], 0.0))
    for column in range(0, growth.count + 1, WIDTH):
        sums = spread(0.0)
        for term in range(growth.size):
            sums += load(gains, (term, column)) * spread(growth.terms[term, new])
        store(influence, (column,), sums * spread(shrink))
        store(growth.hat, (column,), load(growth.hat, (column,)) - sums * sums * spread(shrink))
    for output in range(len(growth.slopes)):
        step = growth.residuals[output, new] * shrink
        for term in range(1, growth.size):
            growth.slopes[output, term] += gains[term, new] * step
    _sweep(gains[: growth.size], new, influence, growth.count)
    _sweep(growth.residuals, new, influence, growth.count)


@kernel
def _sweep(matrix: Matrix, new: int, influence: Vector, count: int) -> None:
    for row in range(len(matrix)):
        pivot = spread(matrix[row, new])
        for column in range(0, count + 1, WIDTH):
            swept = load(matrix, (row, column)) - pivot * load(influence, (column,))
            store(matrix, (row, column), swept)


@kernel
def _mean_square(
    library: Library, growth: Growth, step: int, k: int, candidate: int, output: int
) -> float:
    """Of the k trajectories' errors at this step, each left out of every model."""
    errors, candidates = growth.errors, growth.most - growth.fewest + 1
    here = step * candidates + candidate
    for column in range(0, k, WIDTH):
        free = larger(spread(1.0) - load(growth.hat, (column,)), spread(1e-14))
        error = own = load(growth.residuals, (output, column)) / free
        for j in range(len(library.lags) if step else 0):
            source, lag = library.feedback[j], library.lags[j]
            if source >= 0 and lag <= step:
                slope = spread(growth.slopes[output, 1 + j])
                slope -= load(growth.gains, (1 + j, column)) * own
                error += slope * load(errors, (here - lag * candidates, source, column))
        store(errors, (here, output, column), error)
    squares = 0.0
    for column in range(k):
        squares += errors[here, output, column] ** 2
    return squares / k
