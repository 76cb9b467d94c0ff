"""The loop around a control law: checks, estimation, learning, limits, fallback and status."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import per_channel
from lazyctl.controllers import allocation, readiness
from lazyctl.controllers.fallback import check_fallback, consult, tracks_input
from lazyctl.controllers.intake import take_signals
from lazyctl.controllers.settings import Settings
from lazyctl.controllers.status import Status, status_of
from lazyctl.kernels.compiler.jit import precompile
from lazyctl.kernels.compiler.struct import Struct
from lazyctl.kernels.prediction.cache import Cache
from lazyctl.kernels.regression.query import answer_many
from lazyctl.kernels.step.learn import learn
from lazyctl.kernels.step.observe import observe
from lazyctl.kernels.step.state import BY_LAW, POORLY_EXCITED, Loop, conclude
from lazyctl.models.narx import NARX
from lazyctl.models.response import Survey
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable

_REVIEW_PERIOD = 50  # steps between looks at a memory that is not ready
_LEAST_PROBING, _MOST_PROBING = 150, 3000
_LONGEST_HOLD = 300
_WIDEST_SPAN = 10  # times the inputs' range in the data

KernelCalls = list[tuple[Callable[..., Any], tuple[Any, ...]]]


@dataclasses.dataclass(frozen=True, eq=False)
class Decision:
    """An input that `decide` proposes, and the status that committing it would give."""

    u: np.ndarray
    status: Status
    _moment: object = dataclasses.field(repr=False)
    _signals: tuple[Any, ...] = dataclasses.field(repr=False)
    _outcome: State | None = dataclasses.field(repr=False)


def _setting(name: str) -> Any:
    def change(self: "Controller", value: Any) -> None:
        settings = dataclasses.replace(self._settings, **{name: value})
        if name == "u_safe":  # a bound that later moves past it just prevails
            settings.check_safe_value()
        self._configure(settings)

    return property(lambda self: getattr(self._settings, name), change)


class Controller(Saveable):
    """What all controllers share. They copy the model; the live one is `controller.model`.

    Limits and scales are one number, or one per channel. All but `max_fits` and `seed` are also
    attributes, which may be set while running.

    Parameters
    ----------
    u_min, u_max, du_max
        Hard bounds, and the largest move per step. If they conflict, the bounds prevail.
    y_scale
        The range of each output that matters. By default it follows the data and the set-points.
    y_min, y_max
        Soft output limits. Probing backs off at them.
    learn : bool
        Store what is new in the memory. Loads and noise are estimated either way.
    manual : bool
        Return the input that was applied, and go on learning.
    ride_through : int
        For this many steps (10) of sensor fault, control on predictions. After that the
        `fallback` acts; failing that, the input ramps to `u_safe`, or is held.
    fallback
        A function `(y, setpoint) -> u`, or an object with such a `step`. It is called at every
        step, with the set-point for a faulty reading, and with `applied=` if it takes that.
    probe
        How far a cold start may move each input from where it began, or from the fallback's
        input. By default, anywhere within the bounds; 0 turns probing off.
    max_fits : int
        The most local models fitted in one step; beyond it, the nearest cached ones serve.
    seed : int
        Of the probing signal.
    """

    u_min, u_max, du_max = _setting("u_min"), _setting("u_max"), _setting("du_max")
    y_min, y_max, y_scale = _setting("y_min"), _setting("y_max"), _setting("y_scale")
    u_safe, probe, ride_through = _setting("u_safe"), _setting("probe"), _setting("ride_through")
    learn, manual = _setting("learn"), _setting("manual")

    _callable_names: ClassVar[tuple[str, ...]] = ("fallback",)
    _default_fits: ClassVar[int] = 4
    _loop: Loop

    def __init__(
        self,
        model: NARX,
        *,
        u_min: ArrayLike,
        u_max: ArrayLike,
        fallback: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(model, NARX):
            raise TypeError(f"model must be a NARX, fitted or not; got {type(model).__name__}")
        if unknown := set(options) - {field.name for field in dataclasses.fields(Settings)}:
            raise TypeError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}")
        if model.delay < 1 or not any(model.lags["u"]):
            raise ValueError(
                "a controller needs a model with inputs and delay >= 1, since u[t] is chosen after "
                "y[t] is read: fit it with u_lags >= 1 and without feedthrough"
            )
        if max(model._rule.degrees(1)) < 1:
            raise ValueError("a controller needs slopes: give the model a degree of 1 or 2")
        self._model, self._built, self._failure = copy.deepcopy(model), False, ""
        self._start_input: Any = None
        self._latest: Decision | None = None
        self._moment, self._waited = object(), 0
        self.fallback = fallback
        self._configure(Settings(u_min=u_min, u_max=u_max, **options))
        if np.any(np.equal(self.u_min, self.u_max)):
            raise ValueError(f"u_min must be below u_max; got {u_min!r} and {u_max!r}")
        self._settings.check_safe_value()
        if not (self.learn or model.n_samples):
            raise ValueError("the model is empty and learn=False: fit it first, or let it learn")
        if model._channels:
            self._build()
            self._review_log()

    # What a law provides

    def _longest_horizon(self) -> int:
        """The most steps that the law will ever predict."""
        return self._model.delay

    def _build_law(self) -> None:
        """Allocate for `self._loop`. Raises ValueError if the model's shape does not suit."""

    def _adopt_survey(self, survey: Survey) -> None:
        """The memory has become fit for control. Raises ValueError if the plant does not suit."""

    def _apply_law(self) -> None:
        """Set `self._loop.plan`, whose first row becomes the input. It may run more than once."""
        raise NotImplementedError

    def _end_step(self, slot: int) -> None:
        """A step is committed, and has stored a sample in `slot` unless that is negative."""

    def _law_options(self) -> State:
        """The constructor's own arguments."""
        return {}

    def _law_kernels(self) -> KernelCalls:
        """Each kernel that the law calls, with arguments of the right types."""
        return []

    def _parts(self) -> dict[str, Struct]:
        loop = self._loop
        inner = {
            name: getattr(loop, name)
            for name in ("estimator", "sensors", "probe", "revision", "rollout")
        }
        return {"loop": loop, "cache": loop.rollout.cache} | inner

    # The public loop

    @property
    def model(self) -> NARX:
        return self._model

    @property
    def fallback(self) -> Any:
        return self._fallback

    @fallback.setter
    def fallback(self, fallback: Any) -> None:
        check_fallback(fallback)
        self._fallback, self._fallback_tracks = fallback, tracks_input(fallback)
        self._moment = object()

    @property
    def status(self) -> Status:
        return status_of(self._loop.flags if self._built else POORLY_EXCITED, self._failure)

    def reset(self, u: ArrayLike | None = None) -> None:
        """Forget the recent past, and keep the memory. `u` is the input acting now."""
        if u is not None:
            inputs = len(self._loop.u) if self._built else np.size(u)
            u = per_channel(u, "u", inputs)
            if not np.isfinite(u).all():
                raise ValueError(f"u must be finite; got {u}")
        self._start_input, self._moment = u, object()
        if self._built:
            self._forget()
        if hasattr(self._fallback, "reset") and self._fallback_tracks:
            self._fallback.reset(u=u)

    def warm_up(self) -> None:
        """Compile, or load from the cache, all that a step may call. Changes no state."""
        if not self._built:
            stand_in = copy.copy(self)
            stand_in._open(*self._implied_channels(), 0)
            return stand_in.warm_up()
        loop, learner = self._loop, self._model._learner
        batch = (learner.fitter, learner.models, np.zeros((0, 0)), np.zeros((0, 0, 0)))
        shared = [(observe, (loop,)), (conclude, (loop, 0)), (learn, (loop,)), (answer_many, batch)]
        for function, arguments in shared + self._law_kernels():
            precompile(function, *arguments)

    def step(
        self,
        y: ArrayLike,
        setpoint: ArrayLike,
        *,
        applied: ArrayLike | None = None,
        disturbance: ArrayLike | None = None,
    ) -> np.ndarray:
        """Take the measurement y[t], and return the input u[t] as a new (inputs,) array.

        `setpoint` has one value per output, or is a (steps, outputs) preview whose row 0 is the
        target for y[t+1]. `applied` is the input that acted since the last call, if that is not
        the one returned. `disturbance` is d[t], or a preview whose row 0 is d[t]. The last row of
        a preview is held.
        """
        self._take(y, setpoint, applied, disturbance)
        self._act(self._fallback)
        return self._finish()

    def decide(
        self,
        y: ArrayLike,
        setpoint: ArrayLike,
        *,
        applied: ArrayLike | None = None,
        disturbance: ArrayLike | None = None,
    ) -> Decision:
        """The first half of `step`. It changes nothing, so it may be called any number of times."""
        signals = copy.deepcopy((y, setpoint, applied, disturbance))
        if not self._built or self._fallback is not None:
            return self._rehearse(signals)
        before = allocation.snapshot(self._parts())
        try:
            self._take(*signals)
            self._act(None)
            outcome = allocation.snapshot(self._parts())
            self._latest = Decision(
                self._loop.u.copy(), self.status, self._moment, signals, outcome
            )
        finally:
            allocation.restore(self._parts(), before)
        return self._latest

    def commit(self, decision: Decision) -> np.ndarray:
        """The second half of `step`: make a decision count, learn, and return its input."""
        if decision._moment is not self._moment:
            raise ValueError("this decision is not for the controller as it is now: decide again")
        if decision is self._latest and decision._outcome is not None:
            allocation.restore(self._parts(), decision._outcome)
        else:  # deciding is deterministic
            self._take(*decision._signals)
            self._act(self._fallback)
        return self._finish()

    def _rehearse(self, signals: tuple[Any, ...]) -> Decision:
        """Decide with a copy of whatever cannot be rolled back."""
        actor = self if self._built else copy.copy(self)
        before = allocation.snapshot(self._parts()) if self._built else None
        try:
            actor._take(*signals)
            actor._act(copy.deepcopy(self._fallback))
            return Decision(actor._loop.u.copy(), actor.status, self._moment, signals, None)
        finally:
            if before is not None:
                allocation.restore(self._parts(), before)

    # A step's stages

    def _take(self, y: Any, setpoint: Any, applied: Any, disturbance: Any) -> None:
        """Check the arguments' shapes, and copy them to where the kernels read them."""
        if not self._built:
            known = applied if applied is not None else self._start_input
            inputs = max(self._implied_channels()[1], np.size(known))
            self._open(
                np.size(y), inputs, np.atleast_1d(disturbance).shape[-1] * (disturbance is not None)
            )
        loop, model = self._loop, self._model
        if model._learner.memory is not loop.rollout.cache.fitter.memory:
            raise ValueError("controller.model was fitted anew: make a new controller from it")
        self._latest = None
        take_signals(loop, model, y, setpoint, applied, disturbance)

    def _act(self, fallback: Any) -> None:
        loop = self._loop
        dither = loop.probe.offset * (not loop.ready) if fallback is not None else 0.0
        source = observe(loop)
        if source == BY_LAW:
            self._apply_law()
        if fallback is not None:
            # It must not take the probing on top of its input for a move of its own.
            consult(fallback, loop, source, loop.u_last - dither if self._fallback_tracks else None)
        conclude(loop, source)

    def _finish(self) -> np.ndarray:
        loop = self._loop
        self._moment = object()
        self._end_step(learn(loop))
        if not (loop.ready or loop.unsuited):
            self._waited += 1
            if self._waited % _REVIEW_PERIOD == 0:
                self._review_running()
        return loop.u.copy()

    # Set-up

    def _implied_channels(self) -> tuple[int, int]:
        outputs, inputs = self._settings.channels()
        lags = self._model.lags
        return max(outputs, len(lags["y"])), max(inputs, len(lags["u"]))

    def _configure(self, settings: Settings) -> None:
        if self._built:
            settings.apply(self._loop)
        else:
            settings.arrays(*settings.channels())
        self._settings, self._moment = settings, object()

    def _open(self, outputs: int, inputs: int, disturbances: int) -> None:
        """An empty model learns its numbers of channels from the first step."""
        channels = {"y": outputs, "u": inputs, "d": disturbances}
        self._settings.arrays(outputs, inputs)
        self._model._open(channels)
        self._build()

    def _build(self) -> None:
        model = self._model
        model.reset()
        budget = self._settings.max_fits or self._default_fits
        cache = allocation.new_cache(
            model._learner,
            budget,
            model._structure.columns - model._channels["y"],
            model._channels["u"],
        )
        loop = allocation.new_loop(
            cache, model._structure, self._longest_horizon(), self._settings.seed
        )
        self._settings.apply(loop)
        loop.reports_cap = self._settings.max_fits is not None
        loop.u_span[:] = np.where(loop.u_max > loop.u_min, loop.u_max - loop.u_min, 1)
        loop.probe.longest_hold = min(max(loop.horizon, 15 + loop.delay), 25 + loop.delay)
        self._loop = loop
        self._build_law()
        self._forget()
        self._built = True

    def _forget(self) -> None:
        loop, outputs = self._loop, len(self._loop.y)
        loop.age = loop.blind = loop.clean = loop.changed = loop.steady = loop.stalled = 0
        loop.u_rest[:] = loop.probe.centre[:] = np.nan
        loop.flags = 0 if loop.ready else POORLY_EXCITED
        loop.history[:] = loop.last_setpoint[:] = loop.sensors.last[:] = loop.u[:] = np.nan
        loop.probe.offset[:] = loop.probe.holds[:] = loop.sensors.frozen[:] = 0
        if self._start_input is not None:
            loop.u[:] = loop.plan[:] = per_channel(self._start_input, "u", len(loop.u))
            loop.history[-1, outputs : outputs + len(loop.u)] = loop.u

    def _survey(self) -> Survey | None:
        learner = self._model._learner
        enough = readiness.enough_samples(learner.memory)
        return Survey.of(learner, self._model._structure) if enough else None

    def _well_excited(self, survey: Survey) -> bool:
        loop = self._loop
        y_scale = loop.y_scale if loop.fixed_scale else None
        return readiness.well_excited(self._model._learner.memory, survey, loop.u_span, y_scale)

    def _review_log(self) -> None:
        survey = self._survey()
        if survey and self._well_excited(survey):
            self._model.drop_rests()
            self._build()
            self._become_ready(survey)
            self._loop.flags = 0
        elif survey and self.learn and self._loop.probe.amplitude.any():
            # Such samples describe the feedback that made them, and would outvote the probing.
            self._open(*self._model._channels.values())

    def _review_running(self) -> None:
        probe = self._loop.probe
        probing = self.learn and probe.amplitude.any() and not self.manual
        if probing and probe.steps < _LEAST_PROBING:
            return
        survey, memory = self._survey(), self._model._learner.memory
        if survey and (
            readiness.answered(memory, survey) if probing else self._well_excited(survey)
        ):
            try:
                self._become_ready(survey)
            except ValueError as refusal:
                self._loop.unsuited, self._failure = True, str(refusal)
        elif probe.steps >= _MOST_PROBING:
            self._loop.unsuited = True
            self._failure = (
                f"{probe.steps} steps of probing showed no effect of the inputs: check the "
                "actuators, sensors and delay, or raise probe, and make a new controller"
            )
        elif probing:
            probe.longest_hold = min(
                1.5 * probe.longest_hold, _LONGEST_HOLD
            )  # the plant may be slow

    def _become_ready(self, survey: Survey) -> None:
        loop = self._loop
        loop.ready, loop.age = True, 0
        loop.estimator.noise[:] = np.maximum(survey.noise(), 1e-4 * survey.deviation) ** 2
        # Bounds far wider than the data say nothing of what a large move is.
        memory, newest = self._model._learner.memory, loop.newest[: len(loop.u)]
        ranges = np.where(newest >= 0, (memory.high - memory.low)[newest], 0)
        np.minimum(loop.u_span, _WIDEST_SPAN * ranges, out=loop.u_span, where=ranges > 0)
        self._adopt_survey(survey)

    # Saving

    def _caches(self) -> dict[str, Cache]:
        return {label: part for label, part in self._parts().items() if isinstance(part, Cache)}

    def _state(self) -> State:
        state = {
            "model": self._model._state(),
            "options": dataclasses.asdict(self._settings) | self._law_options(),
            "start_input": copy.copy(self._start_input),
            "waited": self._waited,
            "failure": self._failure,
        }
        if self._built:
            state["parts"] = allocation.snapshot(self._parts())
            state["models"] = {k: allocation.cached_models(c) for k, c in self._caches().items()}
        return state

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        options = state["options"]
        # Built around an empty model and open limits, so that set-up's checks don't run again.
        blank = NARX(**state["model"]["options"])
        opened = {"u_min": 0, "u_max": 1, "u_safe": None, "learn": True}
        self = cls(blank, **(options | opened), **callables)
        self._configure(dataclasses.replace(self._settings, **{k: options[k] for k in opened}))
        self._model = NARX._restore(state["model"])
        self._start_input = state["start_input"]
        self._waited, self._failure = int(state["waited"]), str(state["failure"])
        if "parts" in state:
            self._build()
            longest = self._loop.horizon
            allocation.restore(self._parts(), state["parts"])
            for label, cache in self._caches().items():
                allocation.restore_models(cache, state["models"][label])
            if not self._loop.delay <= self._loop.horizon <= longest:
                raise ValueError("the horizon does not fit the plan")
            if self._loop.ready and not self._model.n_samples:
                raise ValueError("the memory is empty")
        return self
