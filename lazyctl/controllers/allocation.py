"""Allocate a loop's kernel state for a model, and take it to and from a snapshot."""

from typing import Any

import numpy as np

from lazyctl.kernels.compiler.simd import WIDTH, aligned
from lazyctl.kernels.compiler.struct import Struct
from lazyctl.kernels.estimation.change import Revision
from lazyctl.kernels.estimation.filter_bank import FILTERS, Estimator
from lazyctl.kernels.estimation.sensors import Sensors
from lazyctl.kernels.prediction.cache import Cache
from lazyctl.kernels.prediction.gains import Gains
from lazyctl.kernels.prediction.rollout import Rollout
from lazyctl.kernels.step.probe import Probe
from lazyctl.kernels.step.state import Loop
from lazyctl.local.learner import Learner
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import restore_array
from lazyctl.tapes.structure import Structure

_SLOTS = 512
_MODEL_FIELDS = ("coefficients", "variances", "novelties", "radii")
_CARRIED: dict[type[Struct], str] = {
    Loop: "u_span y_scale horizon ready unsuited age blind clean steady stalled rescues retreating "
    "u_rest history u plan last_setpoint setpoint_range setpoint_changes last_x alarm next_era "
    "excused changed misfit restlessness wariness flags",
    Estimator: "clock means covariances beliefs noise distrust motion wander trend predicted",
    Sensors: "last resolution repeats changes missed frozen pegged spikes",
    Probe: "longest_hold draws steps boldness retreating centre offset excess holds",
    Revision: "covariances origin added",
    Rollout: "tape slopes variances",
    Cache: "cursor fits capped vacancy wear",
}


def new_cache(learner: Learner, budget: int, causes: np.ndarray, count: int) -> Cache:
    """`causes` numbers the regressors by signal; the gains of the first `count` are guarded."""
    steering = np.where((causes >= 0) & (causes < count), causes, -1)
    slots = (_SLOTS + 2 * budget) // (2 * WIDTH) * 2 * WIDTH
    outputs = learner.memory.outputs
    fitter, models = learner.workspace(slots)
    return Cache(
        fitter=fitter,
        models=models,
        gains=Gains(
            steering=steering,
            slopes=np.zeros((outputs, len(causes))),
            overall=np.zeros((outputs, count)),
            direction=np.zeros(fitter.problem.sizes[-1]),
        ),
        budget=budget,
        vacancy=np.full(slots, np.inf),
        wear=np.zeros(slots),
        distances=aligned(slots),
    )


def new_loop(cache: Cache, structure: Structure, horizon: int, seed: int) -> Loop:
    """A loop that can plan up to `horizon` steps, with its settings still to be filled in."""
    outputs, inputs, n = len(structure.y), len(structure.u), len(structure.lags)
    delay, now = min(structure.delays), structure.depth
    # An input that the model ignores still gets a load, which nothing ever moves.
    spans = [range(1, max(lags, default=1) + 1) for lags in structure.y]
    spans += [range(lags[0], lags[-1] + 1) if lags else range(1, 2) for lags in structure.u]
    heads = np.cumsum([0, *map(len, spans)])
    states = [
        heads[column] + lag - spans[column][0] if column < len(spans) else -1
        for column, lag in zip(structure.columns, structure.lags, strict=True)
    ]
    per_output = ("y", "y_min", "y_max", "last_setpoint", "excess")
    per_input = ("u", "u_min", "u_max", "du_max", "u_span", "u_safe", "applied", "u_last", "u_rest")
    vectors: dict[str, Any] = {name: np.full(outputs, np.nan) for name in per_output}
    vectors |= {name: np.full(inputs, np.nan) for name in per_input}
    return Loop(
        rollout=Rollout(
            cache=cache,
            regressors=structure.regressors(),
            tape=np.zeros((now + horizon + 2, structure.width)),
            now=now,
            bias=np.zeros(outputs),
            load=np.zeros(inputs),
            margin=2.0,
            slopes=np.zeros((horizon + 1, outputs, n)),
            variances=np.zeros((horizon + 1, outputs)),
            novelties=np.zeros(horizon + 1),
        ),
        estimator=_new_estimator(heads, outputs),
        sensors=Sensors(
            last=np.full(outputs, np.nan),
            resolution=np.full(outputs, np.inf),
            **{
                name: np.zeros(outputs)
                for name in ("repeats", "changes", "missed", "frozen", "pegged", "spikes")
            },
        ),
        probe=Probe(
            longest_hold=horizon,
            reaction=2 * delay - 1,
            excess=np.zeros(outputs),
            seed=seed % 2**32,
            amplitude=np.zeros(inputs),
            centre=np.full(inputs, np.nan),
            offset=np.zeros(inputs),
            holds=np.zeros(inputs),
        ),
        revision=Revision(
            covariances=np.zeros((outputs, n + 1, n + 1)),
            origin=np.zeros(n),
            added=np.zeros((outputs, inputs)),
            terms=np.zeros(n + 1),
            step=np.zeros(n + 1),
        ),
        states=np.array(states, np.int64),
        newest=np.array(
            [
                np.r_[np.flatnonzero(structure.columns == column), -1][0]
                for column in range(outputs, structure.width)
            ]
        ),
        first_lags=np.array([span[0] for span in spans[outputs:]], np.int64),
        delay=delay,
        y_scale=np.ones(outputs),
        fixed_scale=False,
        learn=True,
        ride_through=0,
        horizon=horizon,
        setpoints=np.zeros((1, outputs)),
        disturbances=np.zeros((1, len(structure.d))),
        history=np.full((now + 2, structure.width), np.nan),
        plan=np.zeros((horizon, inputs)),
        setpoint_range=np.array([np.full(outputs, np.inf), np.full(outputs, -np.inf)]),
        last_x=np.zeros(n),
        gradient=np.zeros(n),
        **vectors,
    )


def _new_estimator(heads: np.ndarray, outputs: int) -> Estimator:
    states = heads[-1] + outputs
    lanes = -(-states // WIDTH) * WIDTH
    sources = np.arange(states)
    sources[np.setdiff1d(np.arange(heads[-1]), heads)] -= 1
    return Estimator(
        heads=heads,
        sources=sources,
        means=aligned(FILTERS + 1, lanes),
        covariances=aligned(FILTERS + 1, states, lanes),
        beliefs=np.zeros(FILTERS),
        noise=np.zeros(outputs),
        trend=np.zeros(outputs),
        distrust=np.ones(outputs),
        slopes=aligned(outputs, lanes),
        predicted=np.zeros(outputs),
        model_error=np.zeros(outputs),
        product=aligned(outputs, lanes),
        vector=aligned(lanes),
    )


def snapshot(parts: dict[str, Struct]) -> State:
    """A copy of all that the parts carry from one step to the next, cached models aside."""
    return {
        label: {name: _copied(getattr(part, name)) for name in _CARRIED[type(part)].split()}
        for label, part in parts.items()
    }


def restore(parts: dict[str, Struct], saved: State) -> None:
    for label, part in parts.items():
        for name in _CARRIED[type(part)].split():
            if isinstance(current := getattr(part, name), np.ndarray):
                restore_array(current, saved[label][name])
            else:
                setattr(part, name, saved[label][name])


def cached_models(cache: Cache) -> State:
    """The models in use. They are part of the state: a refit at another centre would differ."""
    live = cache.vacancy == 0
    models = {name: getattr(cache.models, name)[live] for name in _MODEL_FIELDS}
    return models | {"centres": cache.models.centres[:, np.flatnonzero(live)]}


def restore_models(cache: Cache, saved: State) -> None:
    live = np.flatnonzero(cache.vacancy == 0)
    cache.models.centres[:, live] = saved["centres"]
    for name in _MODEL_FIELDS:
        getattr(cache.models, name)[live] = saved[name]


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
