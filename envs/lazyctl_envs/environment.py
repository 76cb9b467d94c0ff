"""One gymnasium environment around any plant, with the faults that plants have in the field."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from lazyctl_envs.equations import Array
from lazyctl_envs.plants import PLANTS

SETPOINTS_PER_EPISODE = 16
TRAVEL_WEIGHT = 0.05
Observation = dict[str, Array]


class Schedule(NamedTuple):
    """What happens to the plant at each step of an episode; every array is (steps, channels)."""

    setpoint: Array
    noise: Array
    load: Array
    conditions: Array


class PlantEnv(gymnasium.Env[Any, Array]):
    """A sampled plant that follows random set-points, in physical units.

    The action is `u[t]`. The observation holds "y" (`y[t]`, with noise), "setpoint" (the target
    for `y[t+1]`) and, if any is measured, "disturbance" (`d[t]`, which acts along with `u[t]`).
    The info holds "applied" (the last action after bounds and rate limit) and what no controller
    should see: "y" without noise, "state", "valve" (its true position) and "worn" (during the
    coming step). The reward is minus the mean absolute tracking error and 0.05 of the mean
    absolute move, each as a share of its span. Stepping may go on after truncation; only a plant
    that diverges terminates.

    Parameters
    ----------
    noise : standard deviation of the sensors, as a share of the set-point span.
    wear : shares of the episode at which wear comes and goes, unannounced.
    load : size of the load steps, as a share of the input span; one comes with each set-point.
    measure_load : put the load in the observation.
    regulate : keep the set-point at the output at rest.
    stiction : the valve stays put until asked to move by more than this share of its span.
    rate : the largest move per step, as a share of the input span. None is no limit.
    drift : change in the actuator's gain about its resting input, reached linearly by the end of
        the episode; -0.4 loses 40%.
    hold, steps : steps per set-point and per episode. An episode has 16 set-points by default.
    """

    def __init__(
        self,
        plant: str,
        *,
        noise: float = 0.003,
        wear: float | Sequence[float] = (),
        load: float = 0.0,
        measure_load: bool = False,
        regulate: bool = False,
        stiction: float = 0.0,
        rate: float | None = None,
        drift: float = 0.0,
        hold: int | None = None,
        steps: int | None = None,
    ) -> None:
        self.plant = PLANTS[plant]
        self.noise = _number("noise", noise, 0, 1)
        self.wear = np.sort([_number("wear", share, 0, 1) for share in np.atleast_1d(wear)])
        self.load = _number("load", load, 0, 1)
        self.measure_load = _switch("measure_load", measure_load)
        self.regulate = _switch("regulate", regulate)
        self.stiction = _number("stiction", stiction, 0, 1)
        self.rate = None if rate is None else _number("rate", rate, 1e-6, 1)
        self.drift = _number("drift", drift, -1, 1)
        self.hold = _count("hold", self.plant.hold if hold is None else hold)
        self.steps = _count("steps", SETPOINTS_PER_EPISODE * self.hold if steps is None else steps)

        self._u0 = np.array(self.plant.u0)
        self._low, self._high = np.array(self.plant.u_bounds)
        self._u_span = self._high - self._low
        self._y_span = np.ptp(self.plant.setpoint_bounds, axis=0)
        self._rest = self.plant.rest_state()
        self.metadata = self._describe()
        self.action_space = spaces.Box(self._low, self._high, dtype=np.float64)
        self.observation_space = self._observation_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            # A stream of its own, or a test signal made from the same seed would echo the noise.
            self._np_random = np.random.default_rng([seed, 1])
        self._t, self._x = 0, self._rest
        self._applied = self._valve = self._u0
        self._y = self.plant.measure(self._x)
        self._schedule = self._draw_schedule()
        return self._observe()

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        row, applied = self._t % self.steps, self._limited(action)
        move, self._applied = applied - self._applied, applied
        drive = self.plant.drive(
            self._actuate(), self._schedule.load[row], self._schedule.conditions[row]
        )
        self._x = self.plant.advance(self._x, drive, self._worn())
        self._y = self.plant.measure(self._x)
        error = np.abs(self._y - self._schedule.setpoint[row]) / self._y_span
        travel = np.abs(move) / self._u_span
        cost = error.sum() / len(error) + TRAVEL_WEIGHT * travel.sum() / len(travel)

        self._t += 1
        if self._t % self.steps == 0:
            self._schedule = self._draw_schedule()
        observation, info = self._observe()
        diverged = not math.isfinite(cost)
        return observation, -float(cost), diverged, self._t >= self.steps, info

    def _limited(self, action: Array) -> Array:
        u = np.asarray(action, dtype=float).ravel()
        if u.shape != self._u0.shape or not np.isfinite(u).all():
            names = ", ".join(self.plant.inputs)
            raise ValueError(f"action must hold one finite number each for {names}; got {action}")
        u = np.minimum(np.maximum(u, self._low), self._high)
        if self.rate is None:
            return u
        move, largest = u - self._applied, self.rate * self._u_span
        too_fast = np.abs(move) > largest * (1 + 1e-9)  # a controller's rounding is no breach
        return np.where(too_fast, self._applied + np.sign(move) * largest, u)

    def _actuate(self) -> Array:
        """Move the valve, and return the input that the process feels."""
        if self.stiction:
            slips = np.abs(self._applied - self._valve) > self.stiction * self._u_span
            self._valve = np.where(slips, self._applied, self._valve)
        else:
            self._valve = self._applied
        if not self.drift:
            return self._valve
        return self._u0 + (1 + self.drift * self._elapsed()) * (self._valve - self._u0)

    def _elapsed(self) -> float:
        """The share of the episode that is over once the coming step is."""
        return min((self._t + 1) / self.steps, 1.0)

    def _worn(self) -> bool:
        return bool(self.wear.searchsorted(self._elapsed()) % 2)

    def _draw_schedule(self) -> Schedule:
        rng, periods, outputs = self.np_random, -(-self.steps // self.hold), len(self._y_span)
        levels = rng.uniform(*self.plant.setpoint_bounds, (periods, outputs))
        if self.regulate:
            levels[:] = self.plant.measure(self._rest)
        noise = rng.normal(0, self.noise * self._y_span, (self.steps, outputs))
        spans = self.plant.load_spans
        loads = rng.uniform(-self.load, self.load, (periods, len(spans))) * spans
        conditions = np.empty((self.steps, 0))
        if self.plant.conditions:
            conditions = self.plant.conditions.draw(rng, self._t + np.arange(self.steps))
        period = np.arange(self.steps) // self.hold
        return Schedule(levels[period], noise, loads[period], conditions)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        row, schedule = self._t % self.steps, self._schedule
        observation = {
            "y": self._y + schedule.noise[row],
            "setpoint": schedule.setpoint[row].copy(),
        }
        if self.metadata["disturbances"]:
            load = schedule.load[row] if self.measure_load else ()
            observation["disturbance"] = np.concatenate([schedule.conditions[row], load])
        info = {
            "applied": self._applied.copy(),
            "y": self._y.copy(),
            "state": self._x.copy(),
            "valve": self._valve.copy(),
            "worn": self._worn(),
        }
        return observation, info

    def _describe(self) -> dict[str, Any]:
        plant = self.plant
        measured = dict(plant.conditions.signals) if plant.conditions else {}
        if self.measure_load:
            measured |= plant.demands or {f"{u}_load": unit for u, unit in plant.inputs.items()}
        return {
            "render_modes": [],
            "dt": plant.dt,
            "inputs": list(plant.inputs),
            "outputs": list(plant.outputs),
            "disturbances": list(measured),
            "units": plant.inputs | plant.outputs | measured,
            "y_scale": self._y_span.tolist(),
            "du_max": None if self.rate is None else (self.rate * self._u_span).tolist(),
            "hold": self.hold,
            "steps": self.steps,
            "endless": True,
            **plant.structure,
        }

    def _observation_space(self) -> spaces.Dict:
        outputs = len(self._y_span)
        sizes = {"y": outputs, "setpoint": outputs}
        if self.metadata["disturbances"]:
            sizes["disturbance"] = len(self.metadata["disturbances"])
        # Gaussian noise has no bound.
        return spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (size,), np.float64) for key, size in sizes.items()}
        )


def _number(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise ValueError(f"{name} is a share, so must be from {low:g} to {high:g}; got {value}")
    return float(value)


def _count(name: str, value: Any) -> int:
    if not (isinstance(value, Integral) and 1 <= int(value) <= 10_000_000):
        raise ValueError(f"{name} must be a whole number of steps, 1 to 10,000,000; got {value}")
    return int(value)


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false; got {value!r}")
    return bool(value)
