"""Voltage control of a 20 kV network by a tap changer and a solar park. Needs pandapower.

A town pulls one feeder down while the park lifts the other. Every voltage must stay in its zone.
The tap has whole positions and wears, and the park should give reactive power only when needed.
"""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pandapower as pp
from gymnasium.spaces import Box, Dict

import lazyctl

BUSES = ["substation", "town", "solar park"]
LOWEST, HIGHEST = 0.97, 1.03  # pu
TAPS = list(range(-9, 10))  # of 1.5% each, on the 110 kV side
REACTIVE = 3.0  # Mvar, either way
NOISE = 0.0003  # pu
DAY = 288  # samples of five minutes


class Network(gymnasium.Env):
    """The tap and the park's reactive power in; three voltages out. Load and sun are unmeasured.

    Given an `hour`, the day stands still there, as it nearly does during a quick step test.
    """

    def __init__(self, hour: float | None = None) -> None:
        self.hour, self.net = hour, pp.create_empty_network()
        grid, substation, town, park = pp.create_buses(self.net, 4, [110, 20, 20, 20])
        pp.create_ext_grid(self.net, grid)
        pp.create_transformer(self.net, grid, substation, "25 MVA 110/20 kV")
        for end, km in ((town, 7), (park, 12)):
            pp.create_line(self.net, substation, end, km, "149-AL1/24-ST1A 20.0")
        pp.create_load(self.net, town, p_mw=7, q_mvar=2)
        pp.create_sgen(self.net, park, p_mw=0)
        limits = np.array([TAPS[-1], REACTIVE])
        self.action_space = Box(-limits, limits, dtype=np.float64)
        self.observation_space = Dict({"y": Box(0, np.inf, (3,), np.float64)})
        self.metadata = {"dt": 300.0, "inputs": ["tap", "reactive_power"], "outputs": BUSES}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.samples = 0
        return self._solve(np.zeros(2))

    def step(self, action: np.ndarray) -> tuple:
        self.samples += 1
        observation, info = self._solve(np.array([np.round(action[0]), action[1]]))
        return observation, 0.0, False, False, info

    def _solve(self, u: np.ndarray) -> tuple[dict, dict]:
        hour = 24 * (self.samples % DAY) / DAY if self.hour is None else self.hour
        peaks = np.exp(-(((hour - np.array([9, 19])) / 3) ** 2))
        self.net.load["scaling"] = 0.35 + peaks @ [0.4, 0.65]
        self.net.sgen["p_mw"] = 9 * max(np.cos(np.pi * (hour - 12.5) / 13), 0) ** 2
        self.net.trafo["tap_pos"], self.net.sgen["q_mvar"] = u
        pp.runpp(self.net, numba=False)  # too small a network to repay compiling
        voltages = self.net.res_bus.vm_pu.to_numpy()[1:].copy()
        return {"y": voltages + self.np_random.normal(0, NOISE, 3)}, {"y": voltages, "applied": u}


class Relay:
    """The usual tap changer's relay: it holds the substation within 1% of its set-point."""

    def reset(self, u: np.ndarray) -> None:
        self.tap = u[0]

    def step(self, y: np.ndarray, setpoint: np.ndarray) -> np.ndarray:
        error = y[0] - setpoint[0]
        self.tap = np.clip(self.tap + np.sign(error) * (abs(error) > 0.01), TAPS[0], TAPS[-1])
        return np.array([self.tap, 0.0])


def learned_model(rows: int, effort: float) -> lazyctl.NARX:
    test = lazyctl.random_steps(rows, u_min=[-2, -1.5], u_max=[2, 1.5], hold=(2, 10), seed=0)
    u, y, _ = lazyctl.record(Network(hour=8), test)  # u holds the whole taps that were applied
    return lazyctl.identify(u, y, dt=300.0, effort=effort)


def main(rows: int = 300, effort: float = 1.0, steps: int = DAY) -> None:
    controller = lazyctl.OptimalController(
        learned_model(rows, effort),
        u_min=[TAPS[0], -REACTIVE],
        u_max=[TAPS[-1], REACTIVE],
        du_max=[1, REACTIVE],
        u_levels=[TAPS, None],
        min_dwell=3,
        u_target=[np.nan, 0],
        y_weights=0,  # zones only
        y_min=LOWEST + 0.002,  # a margin for what load and sun do within a sample
        y_max=HIGHEST - 0.002,
    )
    figure, axes = plt.subplots(3, sharex=True, figsize=(8, 7), layout="constrained")
    (volts, taps, reactive), hours = axes, 24 * np.arange(steps) / DAY
    for name, law, colour in (("lazyctl", controller, "C0"), ("relay", Relay(), "C1")):
        run = lazyctl.run_loop(Network(), law, setpoint=1.0, steps=steps, seed=1)
        outside = ((run.response < LOWEST) | (run.response > HIGHEST)).any(axis=1)
        changes = np.count_nonzero(np.diff(run.u[:, 0]))
        print(f"{name}: {outside.sum() / 12:.1f} hours outside the zone, {changes} tap changes")
        volts.plot(hours, run.response[:, 1:], color=colour)
        taps.step(hours, run.u[:, 0], color=colour, label=name)
        reactive.plot(hours, run.u[:, 1], color=colour)
    volts.axhspan(LOWEST, HIGHEST, color="0.92")
    volts.set(ylabel="town and solar park (pu)")
    taps.set(ylabel="tap")
    taps.legend()
    reactive.set(ylabel="reactive power (Mvar)", xlabel="hour")
    figure.savefig("voltage_control.png")
    print("Saved voltage_control.png")


if __name__ == "__main__":
    main()
