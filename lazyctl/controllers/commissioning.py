"""Build a loop around a model, decide when the model is fit for control, and save the result."""

import copy
import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from lazyctl.arguments import per_channel
from lazyctl.controllers import readiness
from lazyctl.controllers.allocation import SLOTS, Allocator, PhysicsCaller
from lazyctl.controllers.horizon import assume_loads, estimated_loads
from lazyctl.controllers.settings import Settings
from lazyctl.controllers.snapshot import Carried
from lazyctl.controllers.timing import Timing
from lazyctl.controllers.upgrade import from_version_1
from lazyctl.kernels.compiler.struct import Struct
from lazyctl.kernels.prediction.cache import cover
from lazyctl.kernels.step.observe import reset
from lazyctl.kernels.step.state import COMMISSIONED, REFUSED, UNTRAINED, Loop
from lazyctl.models.base import Model
from lazyctl.models.narx import NARX
from lazyctl.models.semi_physical import SemiPhysical
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable, restore_array

RUNNING_STATE = 1  # raise it when a carried field changes: older running state is then rebuilt

_REVIEW_PERIOD = 50  # steps between looks at a memory that is not ready
_LEAST_PROBING, _MOST_PROBING = 150, 3000
_LONGEST_HOLD = 300
_WIDEST_SPAN = 4  # times the inputs' range in the data
_GENTLE = (0.02, 0.1)  # of the span: the least and most probing of a poor model
_PROBING = ("steps", "draws", "longest_hold", "boldness")  # how far probing has got


class Commissioning(Saveable):
    """The commissioned model is a copy that never changes. `_model` goes on learning."""

    _default_fits: ClassVar[int] = 4
    _tracks: ClassVar[bool] = True  # the law aims at set-points
    _slots = SLOTS
    _loop: Loop
    _timing: Timing
    _fallback: Any = None

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._built, self._failure = model, False, ""
        self._commissioned: Model | None = None
        self._start_input: Any = None
        self._gentle: Any = None  # the default amplitude of probing, if the model was poor
        self._waited = 0
        self._configure(settings)

    # What a law provides

    def _choose_horizon(self, timing: Timing, du_max: np.ndarray) -> int:
        """The steps that the law predicts."""
        raise NotImplementedError

    def _build_law(self) -> None:
        """Allocate for `self._loop`. Raises ValueError if the model does not suit."""

    def _configure_law(self, settings: dict[str, np.ndarray]) -> None:
        """Take the law's own settings."""

    def _law_options(self) -> State:
        """The constructor's own arguments."""
        return {}

    def _law_parts(self) -> dict[str, Struct]:
        """Structs with fields that carry over."""
        return {}

    # Building

    def _implied_channels(self) -> tuple[int, int]:
        outputs, inputs = self._settings.channels()
        lags = self._model.lags
        return max(outputs, len(lags["y"])), max(inputs, len(lags["u"]))

    def _configure(self, settings: Settings) -> None:
        if self._built:
            arrays = settings.apply(self._loop)
            self._settings, self._loop.has_fallback = settings, self._fallback is not None
            if settings.probe is None and self._gentle is not None:
                self._loop.probe.amplitude[:] = self._gentle
            self._configure_law(arrays)
        else:
            settings.arrays(*settings.channels())
        self._settings, self._epoch = settings, object()

    def _open(self, outputs: int, inputs: int, disturbances: int) -> None:
        """An empty model learns its numbers of channels from the first step."""
        self._settings.arrays(outputs, inputs)
        self._model.open_channels({"y": outputs, "u": inputs, "d": disturbances})
        self._build(self._find_timing(self._model, False))

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._settings.arrays(self._model.channels["y"], self._model.channels["u"])

    def _find_timing(self, model: Model, trained: bool) -> Timing:
        description, arrays = model.describe(), self._arrays()
        span = self._loop.u_span if self._built else arrays["u_max"] - arrays["u_min"]
        if trained:  # bounds far wider than the data say nothing of what a large move is
            ranges = (description.high - description.low)[model.channels["y"] :][: len(span)]
            span = np.where(ranges > 0, np.minimum(span, _WIDEST_SPAN * ranges), span)
        return Timing.of(description, np.where(span > 0, span, 1.0), trained, tracks=self._tracks)

    def _build(self, timing: Timing, horizon: int | None = None) -> None:
        """A new loop, at rest under `_start_input`."""
        model, settings, commissioned = self._model, self._settings, self._commissioned
        model.reset()
        horizon = horizon or self._choose_horizon(timing, self._arrays()["du_max"])
        descriptions = (commissioned or model).describe(), model.describe()
        noise = readiness.noise_of(commissioned) if commissioned else np.zeros(len(timing.rise))
        allocator = Allocator(*descriptions, timing, horizon, settings.periods, self._tracks)
        budget = settings.max_fits or self._default_fits
        self._loop = loop = allocator.loop(noise, budget, self._slots, settings.seed)
        self._timing, self._form, self._built = timing, model.form, True
        blocks = [block for description in descriptions for block in description.blocks]
        self._physics_callers = [
            PhysicsCaller(block, kalman.block, loop)
            for block, kalman in zip(blocks, loop.filters, strict=True)
            if block.physics
        ]
        loop.stage = COMMISSIONED if commissioned else UNTRAINED
        self._build_law()
        self._configure(settings)
        self._carried = Carried({"loop": loop} | self._law_parts())
        self._reset_loop()

    def _reset_loop(self) -> None:
        loop, start = self._loop, self._start_input
        loop.u[:] = np.nan if start is None else per_channel(start, "u", len(loop.u))
        reset(loop)

    # Commissioning

    def _shows_plant(self, probed: bool) -> bool:
        arrays = self._arrays()
        span = self._loop.u_span if self._built else arrays["u_max"] - arrays["u_min"]
        y_scale = None if self._settings.y_scale is None else arrays["y_scale"]
        return readiness.shows_plant(self._model, span, y_scale, probed)

    def _commission(self) -> None:
        model = self._model
        model.drop_rests()
        on_backbone = len(model.describe().blocks[0].readouts)  # it stores no samples
        self._commissioned = model if on_backbone else copy.deepcopy(model)
        self._build(self._find_timing(model, True))
        for kalman in self._loop.filters:
            for cache in kalman.block.caches:
                cover(cache)

    def _review_log(self) -> None:
        model = self._model
        if model.n_samples and self._shows_plant(False):
            return self._commission()
        description, span = model.describe(), np.ptp([*self._limits()], axis=0)
        on_backbone = len(description.blocks[0].readouts)
        if model.n_samples:
            tested = (description.high - description.low)[model.channels["y"] :][: len(span)]
            self._gentle = np.clip(tested, *np.outer(_GENTLE, span))
            warnings.warn(
                "the model does not show how the plant answers its inputs, so the controller will "
                "first probe it gently"
                + (", for a new model of its own" if on_backbone else "")
                + ". Set probe= to choose how far, or fit the model to a log with larger moves",
                stacklevel=4,
            )
        if on_backbone:
            names: State = {f"{signal}_names": model.given_names[signal] for signal in "yud"}
            self._model = NARX(delay=model.delay, dt=model.dt, **names)
        self._open(*(model.channels[signal] for signal in "yud"))

    def _start_again(self) -> None:
        """After giving up. The samples of the failed probing would spoil the next."""
        if self._gentle is None:
            self._model.clear()
        self._failure, self._waited = "", 0
        self._build(self._timing)

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        arrays = self._arrays()
        return arrays["u_min"], arrays["u_max"]

    def _review_running(self) -> None:
        loop, probe = self._loop, self._loop.probe
        self._waited += 1
        probing = bool(loop.learn and probe.amplitude.any() and not loop.manual)
        if loop.stage == REFUSED or self._waited % _REVIEW_PERIOD:
            return
        if probing and probe.steps < _LEAST_PROBING:
            return
        if self._shows_plant(probing):
            self._take_control()
        elif probe.steps >= _MOST_PROBING:
            loop.stage = REFUSED
            self._failure = (
                f"{probe.steps} steps of probing showed no effect of the inputs: check the "
                "actuators, sensors and delay, or raise probe, and call reset"
            )
        elif probing:  # the plant may be slow
            probe.longest_hold = min(1.5 * probe.longest_hold, _LONGEST_HOLD)

    def _take_control(self) -> None:
        """Change to a commissioned loop between two steps, or stay with this one if refused."""
        old, timing, before = self._loop, self._timing, Carried({"": self._loop.sensors})
        try:
            self._commission()
        except ValueError as refusal:
            self._commissioned, self._failure = None, str(refusal)
            self._build(timing)
            Carried({"": self._loop}).restore(Carried({"": old}).snapshot())
            self._loop.stage = REFUSED
            return
        loop = self._loop
        Carried({"": loop.sensors}).restore(before.snapshot() | {".noise": loop.sensors.noise})
        past = min(loop.tape.now, old.tape.now)
        loop.tape.drivers[:] = old.tape.drivers[:, [old.tape.now]]
        loop.tape.drivers[:, : loop.tape.now - past] = old.tape.drivers[:, :1]
        loop.tape.drivers[:, loop.tape.now - past : loop.tape.now] = old.tape.drivers[
            :, old.tape.now - past : old.tape.now
        ]
        loop.steps, loop.flags, loop.probe.steps = old.steps, old.flags, old.probe.steps
        for name in ("u", "u_rest", "dwelt", "last_setpoint"):
            getattr(loop, name)[:] = getattr(old, name)

    # Saving

    def _callables(self) -> dict[str, Any]:
        names = [name for name in self._callable_names if name != "physics"]
        given = {name: getattr(self, name) for name in names} | self._model._callables()
        return {name: value for name, value in given.items() if value is not None}

    def _check_callables(self) -> None:
        self._model._check_callables()

    def _format_version(self) -> int:
        return 2

    def _state(self) -> State:
        served = dataclasses.asdict(self._settings).items()
        options = {k: v for k, v in served if hasattr(type(self), k) or k in ("max_fits", "seed")}
        state: State = {
            "model": self._model._state(),
            "options": options | self._law_options(),
            "start_input": copy.copy(self._start_input),
            "failure": self._failure,
        }
        if not self._built:
            return state
        loop, commissioned = self._loop, self._commissioned
        if commissioned and commissioned is not self._model:
            state["commissioned"] = commissioned._state()
        state["progress"] = {
            "stage": ("untrained", "commissioned", "refused")[loop.stage],
            "waited": self._waited,
            "gentle": copy.copy(self._gentle),
            "probe": {name: getattr(loop.probe, name) for name in _PROBING},
            "u": loop.u.copy(),
            "loads": estimated_loads(loop, self._timing).u,
        }
        state["running"] = {
            "version": RUNNING_STATE,
            "timing": dataclasses.asdict(self._timing),
            "horizon": loop.horizon,
            "fields": self._carried.snapshot(),
            "models": self._carried.cached_models(),
        }
        return state

    def _take_over(self, saved: Self) -> None:
        """Take all that another controller has learned, and keep these settings."""
        state, ours = saved._state(), self._state()
        if any(state["options"][k] != ours["options"][k] for k in ("max_fits", "load_periods")):
            state.pop("running", None)  # they size it
        state["options"] = ours["options"]
        vars(self).update(vars(self._restore(state, **self._callables())))

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        state = from_version_1(state) if "parts" in state else state
        options, physics = state["options"], callables.pop("physics", None)

        def model_of(saved: State) -> Model:
            if "correction" in saved:
                return SemiPhysical._restore(saved, physics=physics)
            return NARX._restore(saved)

        # Built around an empty model and open limits, so that set-up's checks don't run again.
        opened: State = {"u_min": 0, "u_max": 1, "learn": True}
        opened |= {name: None for name in ("u_safe", "u_target", "u_levels") if name in options}
        make: Any = cls
        self = make(NARX(), **(options | opened), **callables)
        self._configure(dataclasses.replace(self._settings, **{k: options[k] for k in opened}))
        self._model, self._start_input = model_of(state["model"]), state["start_input"]
        if "progress" in state:
            if state["progress"]["stage"] == "commissioned":
                if not self._model.n_samples:
                    raise ValueError("the memory is empty")
                own = "commissioned" in state
                self._commissioned = model_of(state["commissioned"]) if own else self._model
            self._resume(state["progress"], state.get("running", {}))
        self._failure = str(state["failure"])
        return self

    def _resume(self, progress: State, running: State) -> None:
        self._waited, self._gentle = int(progress["waited"]), progress["gentle"]
        if running.get("version") == RUNNING_STATE:
            self._build(Timing(**running["timing"]), running["horizon"])
            self._carried.restore(running["fields"])
            self._carried.restore_models(running["models"])
            return
        trained = self._commissioned is not None
        self._build(self._find_timing(self._commissioned or self._model, trained))
        loop = self._loop
        loop.stage = ("untrained", "commissioned", "refused").index(progress["stage"])
        for name in _PROBING:
            setattr(loop.probe, name, progress["probe"][name])
        restore_array(loop.u, progress["u"])
        assume_loads(loop, self._timing, progress["loads"])
