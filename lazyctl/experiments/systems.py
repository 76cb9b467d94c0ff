"""A python-control system as a plant that is stepped one sample at a time."""

from collections import deque
from functools import partial
from typing import Any

import control
import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy.integrate import LSODA
from scipy.linalg import block_diag

from lazyctl.arguments import (
    finite_record,
    input_limits,
    per_channel,
    positive_number,
    whole_number,
)

MAX_SOLVER_STEPS = 10_000  # per sample
Observation = dict[str, np.ndarray]


class SystemEnv(gymnasium.Env[Any, np.ndarray]):
    """Any python-control system, linear or not, continuous or discrete, behind a zero-order hold.

    `y[t]` is read before `u[t]` is chosen, so with no `delay` a direct feedthrough sees `u[t-1]`.

    Parameters
    ----------
    dt : the sample time. A discrete system brings its own.
    x0, u0 : the state and the input at the start; zero by default. They also give the sizes
        that an `nlsys` leaves unstated.
    u_min, u_max : the actuator's range.
    delay : whole samples of dead time added to the inputs, one number or one per input.
    noise : standard deviation of the sensors, in the outputs' units.
    disturbance : (steps, k) values for the system's last k inputs; the last row is held.
    measure_load : put the disturbance in the observation.
    """

    def __init__(
        self,
        system: Any,
        *,
        dt: float | None = None,
        x0: ArrayLike | None = None,
        u0: ArrayLike | None = None,
        u_min: ArrayLike = -np.inf,
        u_max: ArrayLike = np.inf,
        delay: ArrayLike = 0,
        noise: ArrayLike = 0.0,
        disturbance: ArrayLike | None = None,
        measure_load: bool = False,
    ) -> None:
        if not isinstance(system, control.NonlinearIOSystem | control.TransferFunction):
            raise ValueError(
                "plant must be a name, a model, a gymnasium environment or a python-control "
                f"system with a time response; got {type(system).__name__}"
            )
        self.dt = _sample_time(system, dt)
        self.system = _steppable(system, self.dt)
        self._loads = (
            np.empty((1, 0)) if disturbance is None else finite_record(disturbance, "disturbance")
        )
        loads = self._loads.shape[1]
        inputs = _size(system.ninputs, u0, "input", "u0") - (loads if system.ninputs else 0)
        if inputs < 1:
            raise ValueError(
                f"disturbance must leave one of the {system.ninputs} inputs to control"
            )
        states = _size(self.system.nstates, x0, "state", "x0")
        self._x0 = per_channel(0.0 if x0 is None else x0, "x0", states)
        self._u0 = per_channel(0.0 if u0 is None else u0, "u0", inputs)
        outputs = system.noutputs or np.size(
            self.system.output(0.0, self._x0, np.r_[self._u0, self._loads[0]])
        )
        input_labels = system.input_labels or [f"u[{i}]" for i in range(inputs + loads)]
        self._low, self._high, _ = input_limits(u_min, u_max, None, inputs)
        for samples in np.atleast_1d(delay):
            whole_number(samples, "delay", 0)
        self._delay = per_channel(delay, "delay", inputs).astype(int)
        self._noise = per_channel(noise, "noise", outputs)
        if (self._noise < 0).any():
            raise ValueError(f"noise is a standard deviation, so cannot be negative: {noise!r}")
        self._measure_load = measure_load and disturbance is not None

        self.metadata = {
            "render_modes": [],
            "dt": self.dt,
            "inputs": input_labels[:inputs],
            "outputs": system.output_labels or [f"y[{i}]" for i in range(outputs)],
            "disturbances": input_labels[inputs:] if self._measure_load else [],
        }
        self.action_space = spaces.Box(self._low, self._high, dtype=np.float64)
        sizes = {"y": outputs, "disturbance": len(self.metadata["disturbances"])}
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (n,), np.float64) for key, n in sizes.items() if n}
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._t, self._x = 0, self._x0.copy()
        depth = int(self._delay.max()) + 1
        self._past = deque([self._u0] * depth, maxlen=depth)  # newest first
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._past.appendleft(
            np.clip(per_channel(action, "action", len(self._u0)), self._low, self._high)
        )
        self._x = self._advance(self._t * self.dt, self._inputs(self._delay))
        self._t += 1
        observation, info = self._observe()
        return observation, 0.0, not np.isfinite(self._x).all(), False, info

    def _load(self) -> np.ndarray:
        return self._loads[min(self._t, len(self._loads) - 1)]

    def _inputs(self, ages: np.ndarray) -> np.ndarray:
        return np.concatenate([[self._past[age][i] for i, age in enumerate(ages)], self._load()])

    def _advance(self, time: float, inputs: np.ndarray) -> np.ndarray:
        if not len(self._x):
            return self._x
        if self.system.isdtime(strict=True):
            return np.array(self.system.dynamics(time, self._x, inputs), dtype=float)
        rate = partial(self.system.dynamics, u=inputs)
        # LSODA copes with stiffness, but left to itself it never gives up on a singularity.
        solver = LSODA(rate, time, self._x, time + self.dt, rtol=1e-8, atol=1e-11)
        for _ in range(MAX_SOLVER_STEPS):
            solver.step()
            if solver.status != "running":
                break
        return solver.y if solver.status == "finished" else np.full_like(self._x, np.nan)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        inputs = self._inputs(np.maximum(self._delay - 1, 0))
        y = np.array(self.system.output(self._t * self.dt, self._x, inputs), dtype=float)
        observation = {"y": y + self.np_random.normal(0, self._noise)}
        if self._measure_load:
            observation["disturbance"] = self._load().copy()
        return observation, {"applied": self._past[0].copy(), "y": y, "state": self._x.copy()}


def _size(stated: int | None, start: ArrayLike | None, signal: str, option: str) -> int:
    if stated is None and start is None:
        raise ValueError(
            f"the system does not say how many {signal}s it has: make it with "
            f"nlsys(..., {signal}s=), or pass {option}= with a number for each"
        )
    return int(np.size(start)) if stated is None else stated  # type: ignore[arg-type]


def _sample_time(system: Any, dt: float | None) -> float:
    if dt is not None:
        positive_number(dt, "dt", "sample time")
    if system.dt is True:  # discrete, with no stated period
        return float(dt or 1.0)
    if not system.dt:
        if dt is None:
            raise ValueError("a continuous system needs a sample time: make_plant(system, dt=...)")
        return float(dt)
    if dt is not None and not np.isclose(dt, system.dt, atol=0):
        raise ValueError(f"dt={dt} differs from the discrete system's own, {system.dt}; omit it")
    return float(system.dt)


def _steppable(system: Any, dt: float) -> Any:
    """The system with a state, and sampled exactly if it is linear."""
    if isinstance(system, control.TransferFunction):
        system = _realise(system)
    if isinstance(system, control.StateSpace) and system.nstates and system.isctime():
        return system.sample(dt)
    return system


def _realise(system: Any) -> Any:
    """Realise each entry by itself: python-control needs Slycot to do a whole matrix."""
    rows, columns = system.noutputs, system.ninputs
    parts = [control.ss(system[i, j]) for i in range(rows) for j in range(columns)]
    a, b, c, d = (block_diag(*(getattr(part, name) for part in parts)) for name in "ABCD")
    spread, gather = np.tile(np.eye(columns), (rows, 1)), np.repeat(np.eye(rows), columns, axis=1)
    return control.ss(a, b @ spread, gather @ c, gather @ d @ spread, system.dt)
