"""Identify and control the two coupled heaters of the TCLab simulator. Needs tclab."""

import contextlib
import io
import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from tclab import TCLabModel

import lazyctl

PERIOD = 10.0  # s
HOLD = 60  # steps per set-point


class Lab(gymnasium.Env):
    """Heater powers in, sensor readings out: all that `record` and `run_loop` need of a plant."""

    def __init__(self) -> None:
        self.action_space = Box(0, 100, (2,), np.float64)
        self.observation_space = Dict({"y": Box(-np.inf, np.inf, (2,), np.float64)})
        units = {"Q1": "%", "Q2": "%", "T1": "°C", "T2": "°C"}
        self.metadata = {"dt": PERIOD, "inputs": ["Q1", "Q2"], "outputs": ["T1", "T2"]}
        self.metadata |= {"units": units, "y_scale": [20, 20], "hold": HOLD}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        random.seed(seed)  # tclab draws its noise from the global generator
        with contextlib.redirect_stdout(io.StringIO()):
            self.lab, self.time = TCLabModel(synced=False), 0.0
        self.lab.tlast = 0.0  # it starts from the wall clock, even when not synced
        return {"y": np.array([self.lab.T1, self.lab.T2])}, {}

    def step(self, powers: np.ndarray) -> tuple:
        self.lab.U1, self.lab.U2 = powers.tolist()
        self.time += PERIOD
        self.lab.update(self.time)
        return {"y": np.array([self.lab.T1, self.lab.T2])}, 0.0, False, False, {}


def setpoints(count: int, seed: int) -> np.ndarray:
    """Pairs that the heaters can hold; the second is half as strong as the first."""
    return np.random.default_rng(seed).uniform([35, 35], [60, 50], (count, 2)).repeat(HOLD, axis=0)


def learned_controller(rows: int, effort: float = 1.0, seed: int = 0) -> lazyctl.OptimalController:
    u, y, _ = lazyctl.record(Lab(), steps=rows, seed=seed)
    model = lazyctl.identify(u, y, dt=PERIOD, effort=effort)
    return lazyctl.OptimalController(model, u_min=0, u_max=100)


def main(rows: int = 1000, effort: float = 1.0, count: int = 6) -> None:
    schedule = setpoints(count, seed=1)
    controllers = {
        "lazyctl": learned_controller(rows, effort),
        "tuned PI": lazyctl.tune_pid(Lab(), setpoint=schedule, terms="pi"),
    }
    runs = []
    for name, controller in controllers.items():
        run = lazyctl.run_loop(Lab(), controller, setpoint=schedule, label=name)
        print(f"{name}: mean absolute error {np.abs(run.response - schedule).mean():.2f} °C")
        runs.append(run)
    runs[0].plot(runs[1]).savefig("two_heaters.png")
    print("Saved two_heaters.png")


if __name__ == "__main__":
    main()
