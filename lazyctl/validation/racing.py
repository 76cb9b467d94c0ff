"""Racing: score candidates on the same cases, and drop each once it is clearly worse."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import whole_number
from lazyctl.validation.parallel import Runner

PairedTest = Callable[[np.ndarray, float], np.ndarray]
"""Takes finite (candidates, cases) losses and a significance level; marks the candidates beaten."""


def beaten_by_rank(losses: np.ndarray, alpha: float) -> np.ndarray:
    """Friedman's test on the ranks within each case, then Conover's against the best rank sum."""
    from scipy import special, stats

    m, b = losses.shape
    ranks = stats.rankdata(losses, axis=0)
    sums, squares = ranks.sum(axis=1), np.sum(ranks**2)
    spread = squares - b * m * (m + 1) ** 2 / 4  # zero when all ranks tie
    if (m - 1) * np.sum((sums - b * (m + 1) / 2) ** 2) <= spread * special.chdtri(m - 1, alpha):
        return np.zeros(m, bool)
    freedom = (b - 1) * (m - 1)
    deviation = np.sqrt(max(2 * (b * squares - np.sum(sums**2)) / freedom, 0))
    return sums - sums.min() > special.stdtrit(freedom, 1 - alpha / 2) * deviation


def beaten_by_mean(losses: np.ndarray, alpha: float) -> np.ndarray:
    """A one-sided paired t-test against the least mean loss. Unlike ranks, it heeds size."""
    from scipy import special

    cases = losses.shape[1]
    excess = losses - losses[np.argmin(losses.mean(axis=1))]
    deviation = excess.std(axis=1, ddof=1) / np.sqrt(cases)
    return excess.mean(axis=1) > special.stdtrit(cases - 1, 1 - alpha) * deviation


@dataclasses.dataclass(frozen=True)
class Race:
    survivors: list[int]  # positions among the candidates, least mean loss first
    losses: list[np.ndarray]  # each candidate's, on the cases that it ran; all share that order


def race(
    score: Callable[[Any, Any], ArrayLike],
    candidates: Sequence[Any],
    rounds: Iterable[Any],
    *,
    winners: int = 1,
    alpha: float = 0.01,
    test: PairedTest = beaten_by_rank,
    least_cases: int = 5,
    quotas: Iterable[int] = (),
    runner: Runner | None = None,
) -> Race:
    """Race until at most `winners` remain or the rounds run out; the first round always runs.

    `score(candidate, round)` returns the losses on that round's cases, the same cases for every
    candidate. A loss that is not finite puts its candidate out, unless that would leave none.
    Tests begin at `least_cases`. Repeating them inflates `alpha`, so make the rounds grow.
    `quotas` caps the survivors of each round in turn, keeping those of least mean loss.

    >>> noise = np.random.default_rng(0).normal(size=(10, 20))
    >>> race(lambda guess, cases: (guess - cases) ** 2, [3.0, 0.1, -2.0], noise).survivors
    [1]
    """
    whole_number(len(candidates), "the number of candidates", 1)
    whole_number(winners, "winners", 1)
    whole_number(least_cases, "least_cases", 2)
    if not 0 < alpha < 0.5:
        raise ValueError(f"alpha must be a significance level between 0 and 0.5; got {alpha}")
    runner = runner or Runner(jobs=1, progress=False)
    losses, alive = [np.zeros(0) for _ in candidates], np.arange(len(candidates))
    quotas = iter(quotas)
    for cases in rounds:
        scores = runner.map(score, [(candidates[i], cases) for i in alive.tolist()])
        for i, scored in zip(alive, scores, strict=True):
            losses[i] = np.append(losses[i], np.where(np.isfinite(scored), scored, np.inf))
        table = np.array([losses[i] for i in alive])
        failures = np.isinf(table).sum(axis=1)
        alive, table = alive[failures == failures.min()], table[failures == failures.min()]
        table = table[:, np.isfinite(table).all(axis=0)]
        if len(alive) > 1 and table.shape[1] >= least_cases:
            kept = ~test(table, alpha)
            alive, table = alive[kept], table[kept]
        alive = alive[np.argsort(table.sum(axis=1), kind="stable")][: next(quotas, None)]
        if len(alive) <= winners:
            break
    return Race(alive.tolist(), losses)


def quotas_within(budget: float, candidates: int, sizes: Sequence[int], winners: int) -> list[int]:
    """Quotas that hold a race, whose rounds have these sizes, to a share of its full cost.

    The field shrinks as the cases seen grow, as in successive halving. The first round and the
    winners always run, which may exceed a small budget.
    """
    seen = np.cumsum(sizes)
    for effort in np.geomspace(candidates * seen[-1], 1, 200):
        quotas = np.clip(np.round(effort / seen), winners, max(candidates, winners)).astype(int)
        if np.r_[candidates, quotas[:-1]] @ sizes <= budget * candidates * seen[-1]:
            break
    return quotas.tolist()


PAIRED_TESTS: dict[str, PairedTest] = {"ranks": beaten_by_rank, "means": beaten_by_mean}
