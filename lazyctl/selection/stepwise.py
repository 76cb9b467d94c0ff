"""Walks through the subsets of some inputs.

A search yields a field of subsets and is sent back the leaders, best first; it returns the winners.
It never sees an error, so it serves an estimator, a race, or one query's PRESS alike.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator

Subset = tuple[int, ...]
"""Column numbers, ascending; never empty."""

Search = Generator[list[Subset], list[Subset], list[Subset]]

_PATIENCE = 2  # races in a row that the best set must win


def everything(inputs: Subset) -> Search:
    return (yield [inputs])


def exhaustive(inputs: Subset) -> Search:
    sizes = range(1, len(inputs) + 1)
    return (yield [subset for size in sizes for subset in itertools.combinations(inputs, size)])


def contiguous(inputs: Subset) -> Search:
    return (yield [inputs[:size] for size in range(1, len(inputs) + 1)])


def forward(inputs: Subset) -> Search:
    return _climb(_flips((), inputs), lambda best: _flips(best, set(inputs) - set(best)))


def backward(inputs: Subset) -> Search:
    return _climb([inputs], lambda best: _flips(best, best))


def forward_backward(inputs: Subset) -> Search:
    return _climb(_flips((), inputs), lambda best: _flips(best, inputs))


def pruned(inputs: Subset) -> Search:
    """Remove inputs down to one, even where that hurts, and keep the best set on the way."""
    path = [inputs]
    while len(path[-1]) > 1:
        path.append((yield _flips(path[-1], path[-1]))[0])
    return (yield path[::-1])


def racsam(inputs: Subset, promise: Iterable[int]) -> Search:
    """Set the winners against new sets near them, until the best one holds its place.

    `promise` lists the inputs, likeliest first; its beginnings join the first race.
    """
    order = list(promise)
    nested = [tuple(sorted(order[:size])) for size in range(1, len(order) + 1)]
    field = list(dict.fromkeys([*_flips((), inputs), *nested]))
    winners, tried, wins = (yield field), set(field), 0
    for _ in inputs:  # enough races to change every input
        new = [s for s in dict.fromkeys(_offspring(winners, inputs)) if s and s not in tried]
        if not new or wins == _PATIENCE:
            break
        tried.update(new)
        before, winners = winners, (yield winners + new)
        wins = wins + 1 if winners[0] == before[0] else 0
    return winners


def _offspring(winners: list[Subset], inputs: Subset) -> Iterator[Subset]:
    """One-input changes to each winner, and all their differences from the best at once."""
    best, changed = set(winners[0]), set[int]()
    for winner in winners:
        yield from _flips(winner, inputs)
        changed |= best ^ set(winner)
        yield from (tuple(sorted(s)) for s in (best ^ changed, best | changed, best - changed))


def _climb(field: list[Subset], steps: Callable[[Subset], list[Subset]]) -> Search:
    """Take the best step until none beats standing still."""
    leaders, best = (yield field), None
    while leaders[0] != best:
        best = leaders[0]
        leaders = yield [best, *steps(best)]
    return leaders


def _flips(subset: Subset, inputs: Iterable[int]) -> list[Subset]:
    """The subset with each of the inputs in turn added, or removed if it is there."""
    return [tuple(sorted(flipped)) for i in sorted(inputs) if (flipped := set(subset) ^ {i})]


SEARCHES: dict[str | None, Callable[[Subset], Search]] = {
    "forward-backward": forward_backward,
    "forward": forward,
    "backward": backward,
    "exhaustive": exhaustive,
    "contiguous": contiguous,
    "pruned": pruned,
    None: everything,
}
