"""A memory together with its rule: the engine inside every model."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from lazyctl.kernels.neighbours.memory import SAME_PLACE, Memory
from lazyctl.kernels.regression.fit import Fitter
from lazyctl.kernels.regression.polynomials import Models, new_models
from lazyctl.kernels.regression.query import (
    GRADIENT,
    NOVELTY,
    STD,
    VALUE,
    K,
    answer_many,
    leave_out,
)
from lazyctl.local.rule import Rule
from lazyctl.local.storing import (
    distinct_samples,
    memory_state,
    new_memory,
    refilled_memory,
    restore_memory,
)
from lazyctl.storage.archive import State

MARGIN = 2.0  # ranges of the data by which a run may leave it
WELL_OUTSIDE = 2.0  # the novelty at which a query has left the data
_BATCH = 64  # fewer queries than this are not worth a thread
_TELLING_SAMPLES = 20  # to take an input for constant
_VALIDATED_SAMPLES = 1000  # to choose a global k


class Local:
    """A local model's answer at a query.

    With a one-dimensional target the fields are numbers and `gradient` is (inputs,); otherwise
    they are (outputs,) and `gradient` is (outputs, inputs).
    """

    __slots__ = ("_answer", "_rows")

    def __init__(self, answer: np.ndarray, flat: bool) -> None:
        self._answer = answer
        self._rows = 0 if flat else slice(None)

    @property
    def value(self) -> Any:
        return self._answer[self._rows, VALUE]

    @property
    def gradient(self) -> np.ndarray:
        return self._answer[self._rows, GRADIENT:]

    @property
    def std(self) -> Any:
        """The expected error of `value` against a new measurement, from PRESS."""
        return self._answer[self._rows, STD]

    @property
    def k(self) -> Any:
        """The number of neighbours of the best candidate model."""
        return self._answer[self._rows, K].astype(int)

    @property
    def novelty(self) -> float:
        """How far the query lies outside the data: below 1 among it, above 2 well outside."""
        return float(self._answer[0, NOVELTY])

    def __repr__(self) -> str:
        return f"Local(value={self.value}, std={self.std}, k={self.k}, novelty={self.novelty:.2f})"


class Learner:
    """Takes clean float64 arrays: x is (samples, inputs) and y is (samples, outputs)."""

    def __init__(self, rule: Rule, memory: Memory, ks: np.ndarray) -> None:
        self.rule, self.memory, self.ks = rule, memory, ks
        self.fitter, self.models = self.workspace()

    @classmethod
    def fit(cls, rule: Rule, x: np.ndarray, y: np.ndarray) -> Self:
        memory, n = new_memory(rule, x, y), x.shape[1]
        used = np.count_nonzero(memory.deviation[:n] * memory.weights)
        # A few samples, or a plant at rest, do not show which inputs will move.
        idle = n - int(used) if used and len(x) >= _TELLING_SAMPLES else 0
        learner = cls(rule, memory, rule.bandwidths(n, idle))
        if rule.global_k and len(x) > 1:
            return cls(rule, learner.memory, learner._best_global_k())
        return learner

    def workspace(self, slots: int = 1) -> tuple[Fitter, Models]:
        """Scratch space and a bank of models, for one more thread."""
        fitter = self.rule.new_fitter(self.memory, self.ks)
        terms = fitter.problem.sizes[-1]
        return fitter, new_models(slots, self.memory.inputs, self.memory.outputs, terms)

    def answers(self, x: np.ndarray, threads: int | None = None) -> np.ndarray:
        """(queries, outputs, columns), with the columns of `kernels.query`. Uses every core."""
        out = np.empty((len(x), self.memory.outputs, GRADIENT + self.memory.inputs))
        threads = min(threads or _cores(), len(x) // _BATCH)
        if threads <= 1:
            answer_many(*self.workspace(), x, out)
            return out
        size = max(_BATCH // 2, len(x) // (32 * threads))
        starts = iter(range(0, len(x), size))  # shared, so that a slow core takes fewer

        def work(_: int) -> None:
            fitter, models = self.workspace()
            for start in starts:
                answer_many(fitter, models, x[start : start + size], out[start : start + size])

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        return out

    def drop_rests(self) -> None:
        """Thin the memory if copies of rests crowd it: they would fill every neighbourhood."""
        rows = distinct_samples(self.memory, SAME_PLACE, 2)
        if min(self.ks[0], 50) <= len(rows) < 0.75 * self.memory.count:
            self.memory = refilled_memory(self.rule, self.memory, rows)
            self.fitter, self.models = self.workspace()

    def _best_global_k(self) -> np.ndarray:
        """The one k that best predicts each sample from the others."""
        memory, problem = self.memory, self.fitter.problem
        slots = np.arange(0, memory.count, -(-memory.count // _VALIDATED_SAMPLES))
        errors = np.zeros((len(slots), *problem.values.shape))
        leave_out(self.fitter, slots, memory.other.copy(), errors)
        scale = np.where(memory.deviation > 0, memory.deviation, 1)[memory.inputs :]
        losses = np.mean((errors / scale) ** 2, axis=(0, 2))[: problem.candidates]
        return problem.candidate_ks[[np.argmin(losses)]]

    def state(self) -> State:
        return {"memory": memory_state(self.memory), "ks": self.ks.copy()}

    @classmethod
    def restore(cls, rule: Rule, state: State, sizes: tuple[int, int] | None = None) -> Self:
        """`sizes` are the numbers of inputs and outputs that the samples must have."""
        ks = np.array(state["ks"], np.int64)
        if ks.min() < 1 or (rule.kernel == "rectangular" and np.any(np.diff(ks) != 1)):
            raise ValueError(f"the bandwidths {ks} do not suit the kernel")
        memory = restore_memory(rule, state["memory"])
        if sizes not in (None, (memory.inputs, memory.outputs)):
            raise ValueError("the samples do not match the lags")
        return cls(rule, memory, ks)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
