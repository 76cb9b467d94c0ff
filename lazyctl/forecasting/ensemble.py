"""Weigh the strategies, and calibrate intervals, by forecasting held-out parts of the data."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyctl.arguments import one_of, whole_number
from lazyctl.forecasting.strategies import (
    Direct,
    Global,
    Indexed,
    Iterated,
    OwnRule,
    Paths,
    Strategy,
)
from lazyctl.forecasting.trajectories import Trajectories
from lazyctl.local.rule import Rule

Family = tuple[Strategy, ...]
"""Strategies that run separately and share one weight."""
Fold = tuple[Indexed, np.ndarray]
"""Training data, and origins held out of them."""

_MOST_K, _MOST_CRITERION, _MOST_PLANNED = 500, 50, 200
_FOLDS = (0.5, 0.625, 0.75, 0.875, 1.0)  # each is forecast from all the rows before it
_LEAST_TRAINING, _LEAST_ERRORS = 4, 20
_WEIGHING_ORIGINS, _WEIGHING_ROUNDS = 80, 8
_CALIBRATION_STEPS = 10_000  # origins times steps, within these numbers of origins:
_CALIBRATION_ORIGINS = (60, 2000)
_INTERPOLATED_ROWS, _MOST_PHASES = 40_000, 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """What the user has fixed. `Forecaster` documents each option."""

    strategy: str = "auto"
    criterion: int | None = None
    k: Any = None

    def __post_init__(self) -> None:
        one_of(self.strategy, "strategy", ("auto", "iterated", "direct", "mimo", "combined"))
        if self.criterion is not None:
            if self.strategy in ("direct", "mimo"):
                raise ValueError(f"criterion has no effect on strategy={self.strategy!r}: omit it")
            if whole_number(self.criterion, "criterion", 1) > _MOST_CRITERION:
                raise ValueError(f"criterion is at most {_MOST_CRITERION}; got {self.criterion}")
        if self.k is not None:
            ks = np.asarray(Rule(k=self.k).k).ravel().tolist()
            if not 2 <= ks[0] <= ks[-1] <= _MOST_K:
                raise ValueError(f"k must lie between 2 and {_MOST_K}; got {self.k}")
            object.__setattr__(self, "k", (ks[0], ks[-1]))

    def pools(self, data: Trajectories) -> list[dict[str, Family]]:
        """The candidates. Each pool is weighed on its own, and the pools count equally."""
        iterated = self._iterated(data)
        direct, mimo = (self._direct(data, name) for name in ("direct", "mimo"))
        return {
            # A direct model needs a regressor per planned input, which only long records repay.
            "auto": [iterated | ({} if len(data.planned) else direct)],
            "iterated": [iterated],
            "direct": [direct],
            "mimo": [mimo],
            "combined": [iterated, direct, mimo],
        }[self.strategy]

    def _neighbourhoods(self, data: Trajectories) -> dict[str, dict[str, Any]]:
        if self.k:
            return {"given k": {"k": self.k}}
        terms, phases = 1 + data.x.shape[1], min(_INTERPOLATED_ROWS // len(data), _MOST_PHASES)
        narrow: dict[str, Any] = {"k": (4, 12), "recent": True}
        choices = {
            "wide": {"k": (min(terms + 1, 50), min(max(3 * terms, 40), 80))},
            "narrow": narrow,
        }
        if phases > 1 and not len(data.planned):  # a held input cannot be interpolated
            choices["interpolated"] = narrow | {"phases": phases}
        return choices

    def _iterated(self, data: Trajectories) -> dict[str, Family]:
        families: dict[str, Family] = {}
        if self.k is None and self.criterion is None:
            families = {"local model": (OwnRule(),), "global linear": (Global(),)}
        for name, options in self._neighbourhoods(data).items():
            # With fewer neighbours than terms, no one setting is stable, but their mean is.
            several = "recent" in options
            ridges = (1e-4, 1e-3, 1e-2) if several else (1e-3,)
            criteria = (self.criterion,) if self.criterion else (1, 2, 5) if several else (5,)
            families[f"iterated, {name}"] = tuple(
                Iterated(**options, ridge=ridge, criterion=criterion)
                for ridge, criterion in itertools.product(ridges, criteria)
            )
        return families

    def _direct(self, data: Trajectories, strategy: str) -> dict[str, Family]:
        choices = self._neighbourhoods(data)
        if "narrow" in choices:  # a ridge that tames noise would flatten dense, exact data
            choices["noise-free"] = choices["narrow"] | {"ridge": 1e-6}
        return {
            f"{strategy}, {name}": (
                Direct(**{"ridge": 1e-2, **options}, jointly=strategy == "mimo"),
            )
            for name, options in choices.items()
        }

    def check_horizon(self, data: Trajectories, steps: int) -> None:
        if self.strategy in ("auto", "iterated"):
            return
        most = int(np.sort(data.reach)[-min(len(data), _LEAST_TRAINING)])
        most = min(most, _MOST_PLANNED // len(data.planned)) if len(data.planned) else most
        if steps > most:
            raise ValueError(
                f"strategy={self.strategy!r} reaches {most} steps here, not {steps}: it needs "
                f"unbroken data longer than the horizon, and takes at most {_MOST_PLANNED} "
                "planned values. Use strategy='iterated'"
            )


class Ensemble:
    """A method validated on some data. It then forecasts from those data, or from more."""

    def __init__(self, method: Method, rule: Rule, data: Trajectories) -> None:
        self.method, self.rule, self.data = method, rule, data
        self._errors: dict[int, np.ndarray] = {}

    @functools.cached_property
    def _pools(self) -> list[dict[str, Family]]:
        return self.method.pools(self.data)

    @functools.cached_property
    def _folds(self) -> list[Fold]:
        """The second half's origins, each with the rows before them."""
        edges = np.unique(np.maximum(np.multiply(_FOLDS, len(self.data)), _LEAST_TRAINING) // 1)
        return [
            (Indexed(self.data[:first], self.rule), np.arange(first, last))
            for first, last in itertools.pairwise(edges.astype(int))
        ]

    @functools.cached_property
    def weights(self) -> dict[str, float]:
        """Each family's share of the forecast."""
        return {
            name: share / len(self._pools)
            for pool in self._pools
            for name, share in self._weigh(pool).items()
        }

    def run(self, indexed: Indexed, plans: np.ndarray) -> Paths:
        families = {name: family for pool in self._pools for name, family in pool.items()}
        return _blend([(families[name], w) for name, w in self.weights.items()], indexed, plans)

    def held_out_errors(self, steps: int) -> np.ndarray:
        """(origins, steps, outputs), with NaN where the data end."""
        if steps not in self._errors:
            count = int(np.clip(_CALIBRATION_STEPS // steps, *_CALIBRATION_ORIGINS))
            cases = self._cases(self._folds + self._early_folds(steps), steps, count)
            errors = [actual - self.run(past, plans).values for past, plans, actual in cases]
            if not errors:
                raise ValueError(
                    f"{len(self.data)} samples leave none to calibrate intervals on: add data"
                )
            self._errors[steps] = np.concatenate(errors)
        return self._errors[steps]

    def half_widths(self, steps: int, level: float) -> np.ndarray:
        return conformal_widths(self.held_out_errors(steps), steps, level)

    def _early_folds(self, steps: int) -> list[Fold]:
        """The mirror image of `_folds`: the first half's origins, with the rows well after them.

        Without these, a calm second half would make the intervals too narrow.
        """
        rows, gap = len(self.data), steps + self.data.structure.depth
        edges = np.unique(rows - np.multiply(_FOLDS, rows).astype(int))
        return [
            (Indexed(self.data[last + gap :], self.rule), np.arange(first, last))
            for first, last in itertools.pairwise(edges)
            if rows - last - gap >= max(rows // 3, _LEAST_TRAINING)
        ]

    def _cases(
        self, folds: list[Fold], steps: int, count: int
    ) -> list[tuple[Indexed, np.ndarray, np.ndarray]]:
        """Training data, plans and outcomes at about `count` origins, as far as the data reach."""
        cases, reach = [], self.data.reach
        if folds:
            steps = min(steps, max(reach[origins].max() for _, origins in folds))
        for past, origins in folds:
            far = reach[origins] >= min(steps, np.median(reach[origins]))
            # Drawn at random, because a stride could lock on to a season.
            chosen = np.random.default_rng(0).permutation(origins[far])[: count // len(folds)]
            cases.append((past, *self.data.ahead(chosen, steps)))
        return cases

    def _weigh(self, pool: dict[str, Family]) -> dict[str, float]:
        """Greedy selection with replacement (Caruana and others, 2004), by mean path RMSE."""
        steps = int(np.clip(self.data.structure.depth, 12, 24))
        cases = self._cases(self._folds, steps, _WEIGHING_ORIGINS) if len(pool) > 1 else []
        if not cases:
            return {next(iter(pool)): 1.0}

        def errors_of(family: Family) -> np.ndarray:
            sample = [(family[::4], 1.0)]  # of nine, each ridge and each criterion once
            errors = [y - _blend(sample, past, plans).values for past, plans, y in cases]
            return np.concatenate(errors) / self.data.y_scale[1]

        errors = np.array([errors_of(family) for family in pool.values()])
        total, picks, losses = np.zeros_like(errors[0]), [], []
        for size in range(1, _WEIGHING_ROUNDS + 1):
            trials = np.sqrt(np.nanmean((total + errors) ** 2, axis=(2, 3))).mean(axis=1) / size
            picks.append(_first_best(trials))
            losses.append(trials[picks[-1]])
            total += errors[picks[-1]]
        picks = picks[: _first_best(np.array(losses)) + 1]
        return {list(pool)[i]: count / len(picks) for i, count in Counter(picks).items()}


def conformal_widths(errors: np.ndarray, steps: int, level: float) -> np.ndarray:
    """(steps, outputs): quantiles of the sizes of (origins, steps, outputs) held-out errors.

    Past the last step with enough errors, the widths grow as a random walk's would.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.9; got {level}")
    sizes = np.sort(np.abs(errors), axis=0)  # NaN comes last
    counts = np.isfinite(sizes[..., 0]).sum(axis=0)
    known = np.count_nonzero(counts >= min(_LEAST_ERRORS, counts[0]))
    ranks = np.minimum(np.ceil((counts + 1) * level), counts)[:known].astype(int) - 1
    widths = sizes[ranks, np.arange(known)]
    growth = np.sqrt(np.arange(known + 1, steps + 1) / known)
    return np.vstack([widths, growth[:, None] * widths.max(axis=0)])


def checkpoint(rows: int) -> int:
    """The latest count, on a grid about 6% apart, at which a growing record is validated anew.

    It depends on the count alone, so streaming a record and fitting it at once agree.
    """
    spare_bits = max(rows.bit_length() - 5, 0)
    return rows >> spare_bits << spare_bits


def _first_best(losses: np.ndarray) -> int:
    """Losses that differ by rounding alone count as equal."""
    return int(np.argmax(losses <= losses.min() * (1 + 1e-6) + 1e-12))


def _blend(families: Sequence[tuple[Family, float]], indexed: Indexed, plans: np.ndarray) -> Paths:
    """The weighted mean. Paths that have diverged drop out, unless they carry half the weight."""
    paths = [strategy.run(indexed, plans) for family, _ in families for strategy in family]
    weights = np.array([w / len(family) for family, w in families for _ in family])[:, None, None]
    sound = weights * ~np.array([path.diverged for path in paths])
    diverged = sound.sum(axis=0) <= 0.5
    weights = np.where(diverged, weights, sound)[..., None]
    values = (weights * np.array([path.values for path in paths])).sum(axis=0)
    return Paths(values / weights.sum(axis=0), diverged)
