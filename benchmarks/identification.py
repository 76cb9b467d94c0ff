"""Free-run test error of `identify` on public plant records, beside ARX and SysIdentPy.

Every method sees the training record only, and may let u[t] reach y[t]. The peers choose their
orders by a free run over the last 30% of that record, and are then fitted to all of it.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import lazyctl
from plant_records import SOURCES, Split

Simulator = Callable[[np.ndarray, np.ndarray], np.ndarray]  # as `NARX.simulate`
Fit = Callable[[np.ndarray, np.ndarray], Simulator]

PADDING = 250  # copies of the first test row, for lags that reach back past the warm-up
FROLS_ROWS = 20_000  # its matrix of candidate terms must fit in memory


def rmse(simulate: Simulator, split: Split) -> np.ndarray:
    """Per output, after the warm-up. A run that overflows scores infinity."""
    u, y = (np.pad(x, ((PADDING, 0), (0, 0)), "edge") for x in (split.u_test, split.y_test))
    start = PADDING + split.warm_up
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.mean((simulate(u, y[:start]) - y)[start:] ** 2, axis=0))
    return np.where(np.isfinite(errors), errors, np.inf)


def validated(fits: dict[str, Fit], split: Split, *inner: Split) -> tuple[Simulator, str]:
    """The fit that does best on the inner splits, made again on the whole training record."""

    def error(key: str) -> float:
        errors = [rmse(fits[key](part.u, part.y), part) for part in inner or [split.inner()]]
        return float(np.mean(errors / split.y.std(axis=0)))

    best = min(fits, key=error)
    return fits[best](split.u, split.y), best


def fit_arx(u: np.ndarray, y: np.ndarray, order: int) -> Simulator:
    def regressors(u: np.ndarray, y: np.ndarray, t: int) -> np.ndarray:
        return np.concatenate([[1.0], y[t - order : t].ravel(), u[t - order : t + 1].ravel()])

    rows = np.array([regressors(u, y, t) for t in range(order, len(y))])
    coefficients = np.linalg.lstsq(rows, y[order:])[0]

    def simulate(u: np.ndarray, first: np.ndarray) -> np.ndarray:
        y = np.pad(first, ((0, len(u) - len(first)), (0, 0)))
        for t in range(len(first), len(u)):
            y[t] = regressors(u, y, t) @ coefficients
        return y

    return simulate


def fit_frols(u: np.ndarray, y: np.ndarray, order: int, degree: int, terms: int) -> Simulator:
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def early(u: np.ndarray) -> np.ndarray:  # its lags start at 1
        return np.vstack([u[1:], u[-1:]])

    lags = list(range(1, order + 1))
    model = FROLS(
        ylag=lags,
        xlag=lags if u.shape[1] == 1 else [lags] * u.shape[1],
        order_selection=False,
        n_terms=terms,
        estimator=LeastSquares(),
        basis_function=Polynomial(degree=degree),
    )
    model.fit(X=early(u)[:FROLS_ROWS], y=y[:FROLS_ROWS])

    def simulate(u: np.ndarray, first: np.ndarray) -> np.ndarray:
        skipped = len(first) - order
        return np.vstack([first[:skipped], model.predict(X=early(u)[skipped:], y=first[skipped:])])

    return simulate


def lazy(split: Split) -> tuple[Simulator, str]:
    model = lazyctl.identify(split.u, split.y, feedthrough=True, jobs=1)
    facts = model.diagnosis.to_dict()
    rule = {key: facts["local_models"][key] for key in ("degree", "k", "ridge")}
    return model.simulate, f"{facts['lags']} {rule} linear_suffices={facts['linear_suffices']}"


def grid(split: Split) -> tuple[Simulator, str]:
    """A plain `NARX`, chosen by long free runs over both ends of the training record."""

    def fit(u: np.ndarray, y: np.ndarray, **options: Any) -> Simulator:
        return lazyctl.NARX(ridge=(3e-3, 0.1), **options).fit(u, y).simulate

    lags = [[1, 2, 3], [1, 2, 4, 8], [1, 3, 6, 10], [1, 3, 6, 10, 15, 20]]
    choices = [
        {"y_lags": [y], "u_lags": [u] * split.u.shape[1], "degree": degree, "k": k}
        for y, u, degree, k in product(lags, lags, (1, 2), (60, 120, 240))
    ]
    fits: dict[str, Fit] = {str(options): partial(fit, **options) for options in choices}
    return validated(fits, split, split.inner(), split.inner_start())


def arx10(split: Split) -> tuple[Simulator, str]:
    return fit_arx(split.u, split.y, 10), "order 10"


def arx(split: Split) -> tuple[Simulator, str]:
    orders = (1, 2, 3, 5, 8, 10, 15, 20)
    return validated({f"order {n}": partial(fit_arx, order=n) for n in orders}, split)


def sysidentpy(split: Split) -> tuple[Simulator, str]:
    shapes = [(3, 2, 10), (3, 3, 20), (5, 3, 30), (10, 2, 15), (10, 2, 40)]
    fits: dict[str, Fit] = {
        f"order {n}, degree {degree}, {terms} terms": partial(
            fit_frols, order=n, degree=degree, terms=terms
        )
        for n, degree, terms in shapes
    }
    return validated(fits, split)


METHODS = {"identify": lazy, "arx": arx, "arx10": arx10, "sysidentpy": sysidentpy, "grid": grid}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="*", default=SOURCES, help=", ".join(SOURCES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:-1])
    parser.add_argument("--develop", action="store_true", help="score on the training records")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.records:
        source = SOURCES[name]
        split = source.load().inner() if args.develop else source.load()
        for method in args.methods:
            if method == "sysidentpy" and split.u.shape[1] > 1:
                continue
            began = time.process_time()
            simulate, chosen = METHODS[method](split)
            seconds = time.process_time() - began
            errors = " ".join(f"{e:.4g}" for e in source.factor * rmse(simulate, split))
            row = f"{name:19}{method:11}{errors} {source.unit:8}{seconds:5.0f} s  {chosen}"
            print(row, flush=True)


if __name__ == "__main__":
    main()
