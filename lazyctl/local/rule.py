"""The options of local modelling, shared by every model."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from lazyctl.arguments import as_numbers, one_of, whole_number
from lazyctl.kernels.compiler.simd import WIDTH, aligned, padded
from lazyctl.kernels.neighbours.memory import LINEAR_PRIOR, NO_PRIOR, ZERO_PRIOR, Memory
from lazyctl.kernels.neighbours.search import new_neighbours
from lazyctl.kernels.regression.fit import Fitter
from lazyctl.kernels.regression.polynomials import term_count
from lazyctl.kernels.regression.solvers import Problem, moments_width, plan_products

_MOST_QUADRATIC_INPUTS = 14  # by default; the work grows with the fourth power of the inputs
MOST_TERMS = 2000
MOST_CAPACITY = 10**8
_MOST_NEIGHBOURS = 1_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """How neighbours are found and fitted. `LazyRegressor` documents each option."""

    prior: ClassVar[int] = NO_PRIOR
    filtered: ClassVar[bool] = False

    degree: int | Sequence[int] | None = None
    k: int | Sequence[int] | None = None
    kernel: str = "smooth"
    combine: int | None = None
    global_k: bool = False
    ridge: float | Sequence[float] = (1e-6, 1e-2)
    metric: str = "euclidean"
    weights: Sequence[float] | None = None
    scale: bool = True
    relevance: bool = True
    capacity: int | None = None

    def __post_init__(self) -> None:
        for name in ("degree", "k", "ridge", "weights"):  # immutable, and plain enough for JSON
            value = np.asarray(getattr(self, name)).tolist()
            object.__setattr__(self, name, tuple(value) if isinstance(value, list) else value)
        one_of(self.kernel, "kernel", ("rectangular", "smooth"))
        one_of(self.metric, "metric", ("euclidean", "manhattan"))
        for name in ("global_k", "scale", "relevance"):
            one_of(getattr(self, name), name, (True, False))
        for degree in self.degrees(1) or [None]:
            one_of(degree, "degree", (0, 1, 2))
        for name, least, most in (("combine", 1, None), ("capacity", 2, MOST_CAPACITY)):
            if getattr(self, name) is not None:
                whole_number(getattr(self, name), name, least, most)
        if self.k is not None:
            ks = [whole_number(k, "k", 1, _MOST_NEIGHBOURS) for k in np.ravel(self.k).tolist()]
            if len(ks) not in (1, 2) or ks[0] > ks[-1]:
                raise ValueError(f"k must be a number, or (fewest, most) in order; got {self.k}")
        for name in ("ridge", "weights"):
            unweighted = name == "weights" and self.weights is None
            values = as_numbers(1 if unweighted else getattr(self, name), name)
            if not np.all(np.isfinite(values) & (values >= 0)):
                raise ValueError(f"{name} must be finite and not negative; got {values}")
        if np.shape(self.ridge) not in ((), (2,)):
            raise ValueError(f"ridge must be a number, or (slopes, curvature); got {self.ridge}")

    def options(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def degrees(self, inputs: int) -> list[Any]:
        if self.degree is None:
            return [1, 2] if inputs <= _MOST_QUADRATIC_INPUTS else [1]
        return sorted(set(np.ravel(self.degree).tolist()))

    def check_inputs(self, inputs: int) -> None:
        terms = term_count(inputs, int(self.degrees(inputs)[-1]))
        if terms > MOST_TERMS:
            raise ValueError(
                f"{inputs} inputs give {terms} coefficients, above the limit of {MOST_TERMS}: "
                "lower the degree, or use fewer inputs or lags"
            )

    def bandwidths(self, inputs: int, idle: int = 0) -> np.ndarray:
        """The numbers of neighbours to try: all in a range, or a short ladder if smooth.

        `idle` of the inputs are constant or ignored, and call for no neighbours.
        """
        if self.k is None:
            used = inputs - idle
            unit = min(term_count(used, int(self.degrees(inputs)[-1])), 4 * (used + 1))
            ladder = (10 + unit * np.array([2, 4, 8])) * (2 if self.filtered else 1)
        else:
            fewest, most = np.broadcast_to(self.k, 2)
            ladder = np.geomspace(fewest, most, 3).round().astype(np.int64)
        if self.kernel == "smooth":
            return np.unique(ladder)
        return np.arange(ladder[0], ladder[1 if self.k is None else 2] + 1)

    def new_fitter(self, memory: Memory, ks: np.ndarray) -> Fitter:
        """Scratch space for one thread to fit the memory at the given bandwidths."""
        n, outputs = memory.inputs, memory.outputs
        self.check_inputs(n)
        sizes = np.array([term_count(n, int(degree)) for degree in self.degrees(n)])
        terms = int(sizes[-1])
        ks = np.unique(np.minimum(ks, memory.capacity))
        lanes, unknowns = -(-terms // WIDTH) * WIDTH, terms + outputs
        # Loops take the scored columns four sets of lanes at a time, and clear one set after all.
        scored = (int(ks[0 if self.kernel == "smooth" else -1]) // (4 * WIDTH) + 1) * 4 * WIDTH
        columns, candidates = max((int(ks[-1]) // WIDTH + 2) * WIDTH, scored), len(sizes) * len(ks)
        slopes, curvature = np.broadcast_to(self.ridge, 2)
        rows = aligned(unknowns + max(3, n * (terms == 1)), columns)
        rows[0] = 1
        schedule, sources = plan_products(n, terms, outputs)
        problem = Problem(
            sizes=sizes,
            ks=ks,
            ridge=np.r_[0.0, np.full(n, slopes), np.full(terms, curvature)][:terms].copy(),
            outputs=outputs,
            schedule=schedule,
            sources=sources,
            rows=rows,
            first_offset=1 if terms > 1 else unknowns,
            distances=np.zeros(columns),
            coefficients=aligned(candidates, outputs, lanes),
            values=np.zeros((candidates, outputs)),
            press=np.zeros((candidates, outputs)),
            leverages=np.zeros(candidates),
            trust=np.ones(columns),
            candidate_ks=np.zeros(candidates, np.int64),
            weights=aligned(columns),
            scoring=aligned(columns),
            moments=aligned(terms, moments_width(unknowns)),
            factor=aligned(terms, padded(unknowns - 1)),
            whitened=aligned(terms, scored),
            residuals=aligned(outputs, columns),
            hat=aligned(columns),
            covariance=aligned(terms, lanes),
            points=aligned(len(ks), lanes),
            gains=aligned(len(ks), lanes),
            shrinks=np.zeros(len(ks)),
            moving_hat=aligned(columns),
        )
        return Fitter(
            memory=memory,
            smooth=self.kernel == "smooth",
            combine=self.combine or 0,
            prior=memory.prior if terms > 1 else NO_PRIOR,
            neighbours=new_neighbours(int(ks[-1]) + 2),
            problem=problem,
            reference=np.zeros(outputs),
            spots=np.zeros(columns, np.int64),
            losses=np.zeros(candidates),
            shares=np.zeros(candidates),
            blend=aligned(outputs, lanes),
        )


class PlantRule(Rule):
    """Where the samples say little, the local models shrink to the global linear fit."""

    prior = LINEAR_PRIOR


class FilteredRule(PlantRule):
    """For filtered lags, whose samples resemble the next ones and so need wider neighbourhoods.

    The drivers' slopes are small beside the outputs' there, so relevance counts for less.
    """

    filtered = True


class UnshrunkFilteredRule(FilteredRule):
    prior = NO_PRIOR


class CorrectionRule(Rule):
    """Where the samples say little, the local models shrink to zero."""

    prior = ZERO_PRIOR
