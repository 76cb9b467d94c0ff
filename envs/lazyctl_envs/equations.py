"""The plants' equations, compiled. docs/plants.md gives their sources.

A step maps (state, input, worn) to the next state, with the input held for one sample. A sensor
maps the state to the outputs. All of them share this file because numba's cache does not notice
a change to a callee in another one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

Array = np.ndarray


def compiled(function: Callable[..., Array]) -> Any:
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # no writable cache folder
        return njit(function)


@njit(inline="always")  # a function passed to one that is not inlined defeats the cache
def runge_kutta(rate: Callable, x: Array, u: Array, worn: bool, dt: float, substeps: int) -> Array:
    h = dt / substeps
    for _ in range(substeps):
        a = rate(x, u, worn)
        b = rate(x + h / 2 * a, u, worn)
        c = rate(x + h / 2 * b, u, worn)
        d = rate(x + h * c, u, worn)
        x = x + h / 6 * (a + 2 * b + 2 * c + d)
    return x


@compiled
def first_state(x: Array) -> Array:
    return x[:1].copy()


@compiled
def first_two_states(x: Array) -> Array:
    return x[:2].copy()


@compiled
def cubic(x: Array, u: Array, worn: bool) -> Array:
    """State: the output."""
    return x / (1 + x**2) + (0.8 if worn else 1.0) * u**3


@compiled
def rational(x: Array, u: Array, worn: bool) -> Array:
    """State: the last three outputs, newest first, and the last input."""
    drive = (0.8 if worn else 1.0) * u[0]
    y = (x[0] * x[1] * x[2] * x[3] * (x[2] - 1) + drive) / (1 + x[1] ** 2 + x[2] ** 2)
    return np.array([y, x[0], x[1], drive])


@compiled
def reactor_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: concentration (mol/L) and temperature (K). Rates are per minute."""
    reaction = (6.84e10 if worn else 7.2e10) * x[0] * np.exp(-1e4 / x[1])
    cooling = 0.01 * u[0] * (1 - np.exp(-700 / u[0])) * (350 - x[1])
    return np.array([1 - x[0] - reaction, 350 - x[1] + 200 * reaction + cooling])


@compiled
def reactor(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(reactor_rate, x, u, worn, 0.1, 20)


@compiled
def neutraliser_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: the charge and carbonate reaction invariants (mol/L). Flows are in mL/s."""
    acid, buffer = 16.6, 0.275 if worn else 0.55
    charge = acid * (3e-3 - x[0]) + buffer * (-3e-2 - x[0]) + u[0] * (-3.05e-3 - x[0])
    carbonate = acid * -x[1] + buffer * (3e-2 - x[1]) + u[0] * (5e-5 - x[1])
    return np.array([charge, carbonate]) / 2900


@compiled
def neutraliser(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(neutraliser_rate, x, u, worn, 15, 2)


@compiled
def ph(x: Array) -> Array:
    """Solve the charge balance by bisection."""
    low, high = 0.0, 14.0
    for _ in range(45):
        p = (low + high) / 2
        carbonate = (1 + 2 * 10 ** (p - 10.25)) / (1 + 10 ** (6.35 - p) + 10 ** (p - 10.25))
        if x[0] + 10 ** (p - 14) - 10**-p + x[1] * carbonate > 0:
            high = p
        else:
            low = p
    return np.array([p])


@compiled
def four_tanks_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: the two lower levels, then the two upper ones (cm)."""
    out = np.array([0.071, 0.057, 0.071, 0.057]) * np.sqrt(2 * 981 * np.maximum(x, 0.0))
    left, right = (2.664 if worn else 3.33) * u[0], 3.35 * u[1]
    inflow = np.array([out[2] + 0.7 * left, out[3] + 0.6 * right, 0.4 * right, 0.3 * left])
    return (inflow - out) / np.array([28.0, 32.0, 28.0, 32.0])


@compiled
def four_tanks(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(four_tanks_rate, x, u, worn, 10, 4)


@compiled
def van_de_vusse_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: the concentrations of product and reactant (mol/L). Rates are per hour."""
    product = 50 * x[1] - (90 if worn else 100) * x[0] - u[0] * x[0]
    return np.array([product, -50 * x[1] - 10 * x[1] ** 2 + u[0] * (10 - x[1])])


@compiled
def van_de_vusse(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(van_de_vusse_rate, x, u, worn, 0.003, 4)


@compiled
def heater(x: Array, u: Array, worn: bool) -> Array:
    """State: outlet and wall temperatures (°C), then the last five valve positions."""
    heat = (42.0 if worn else 70.0) * 25 ** (x[6] - 1)
    outlet = x[0] + 0.25 * (x[1] - x[0])
    wall = x[1] + 0.15 * (20 + heat - x[1])
    return np.array([outlet, wall, u[0], x[2], x[3], x[4], x[5]])


@compiled
def generator_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: rotor angle (rad), speed deviation and transient voltage (pu)."""
    angle, slip, flux = x[0], x[1], x[2]
    field = (0.8 if worn else 1.0) * u[0]
    current = (flux - np.cos(angle)) / 0.7
    power = flux * np.sin(angle) / 0.7
    return np.array(
        [314.16 * slip, (0.6 - power - 15 * slip) / 7, (field - flux - 1.5 * current) / 6]
    )


@compiled
def generator(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(generator_rate, x, u, worn, 0.2, 10)


@compiled
def terminal_voltage(x: Array) -> Array:
    return np.array([np.hypot(0.4 * x[2] + 0.3 * np.cos(x[0]), 0.3 * np.sin(x[0])) / 0.7])


@compiled
def drum(x: Array, u: Array, worn: bool) -> Array:
    """State: level and feed flow, as shares of their ranges."""
    width = np.sqrt(max(x[0] * (1 - x[0]), 0.02))
    level = min(max(x[0] + 0.02 * (x[1] - 0.5) / width, 0.0), 1.0)
    return np.array([level, x[1] + 0.4 * ((0.8 if worn else 1.0) * u[0] - x[1])])


NOMINAL_FREQUENCY = 60.0  # Hz
INERTIA = (5.0, 4.0)  # s
LOAD_DAMPING = (0.6, 0.9)
DROOP = (0.05, 0.0625)
GOVERNOR_LAG = (0.2, 0.3)  # s
TURBINE_LAG = (0.5, 0.6)  # s
SYNCHRONISING_POWER = 2.0
DEAD_BAND = 0.018 / NOMINAL_FREQUENCY  # either side of nominal
RAMP_LIMIT = 0.1 / 60  # pu/s


@compiled
def two_area_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: each area's frequency (Hz), valve and turbine power, then the flow from 1 to 2 (pu).

    All are deviations from schedule. `u` holds the two power orders, then the two demands.
    """
    rate = np.empty(7)
    ramp = RAMP_LIMIT / 2 if worn else RAMP_LIMIT
    for area in range(2):
        speed, valve, power = x[area] / NOMINAL_FREQUENCY, x[2 + area], x[4 + area]
        export = x[6] if area == 0 else -x[6]
        surplus = power - u[2 + area] - export - LOAD_DAMPING[area] * speed
        sensed = speed - min(max(speed, -DEAD_BAND), DEAD_BAND)
        rate[area] = NOMINAL_FREQUENCY * surplus / (2 * INERTIA[area])
        rate[2 + area] = (u[area] - sensed / DROOP[area] - valve) / GOVERNOR_LAG[area]
        rate[4 + area] = min(max((valve - power) / TURBINE_LAG[area], -ramp), ramp)
    rate[6] = SYNCHRONISING_POWER * (x[0] - x[1]) / NOMINAL_FREQUENCY
    return rate


@compiled
def two_area(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(two_area_rate, x, u, worn, 1.0, 10)


@compiled
def area_control_errors(x: Array) -> Array:
    bias = 1 / np.array(DROOP) + np.array(LOAD_DAMPING)
    return bias * x[:2] / NOMINAL_FREQUENCY + np.array([x[6], -x[6]])


@compiled
def transformer(x: Array, u: Array, worn: bool) -> Array:
    """State: top-oil temperature (°C). `u` holds extra load and demand (pu), then ambient (°C).

    The oil moves towards its final temperature with a time constant of 180 minutes. The lag is
    linear, so this step of 15 minutes is exact.
    """
    load = max(u[0] + u[1], 0.0)
    final = u[2] + (66.0 if worn else 55.0) * ((1 + 6 * load**2) / (1 + 6)) ** 0.8
    return np.array([final + (x[0] - final) * np.exp(-15 / 180)])


# A row per output; the columns are three inputs, then two loads. Lags and delays are in minutes.
# fmt: off
SHELL_GAINS = np.array([
    [4.05, 1.77, 5.88, 1.20, 1.44], [5.39, 5.72, 6.90, 1.52, 1.83], [3.66, 1.65, 5.53, 1.16, 1.27],
    [5.92, 2.54, 8.10, 1.73, 1.79], [4.13, 2.38, 6.23, 1.31, 1.26], [4.06, 4.18, 6.53, 1.19, 1.17],
    [4.38, 4.42, 7.20, 1.14, 1.26]])
SHELL_LAGS = np.array([
    [50, 60, 50, 45, 40], [50, 60, 40, 25, 20], [9, 30, 40, 11, 6], [12, 27, 20, 5, 19],
    [8, 19, 10, 2, 22], [13, 33, 9, 19, 24], [33, 44, 19, 27, 32]])
SHELL_DELAYS = np.array([
    [27, 28, 27, 27, 27], [18, 14, 15, 15, 15], [2, 20, 2, 0, 0], [11, 12, 2, 0, 0],
    [5, 7, 2, 0, 0], [8, 4, 1, 0, 0], [20, 22, 0, 0, 0]])
# fmt: on
SHELL_STATES = SHELL_GAINS.size + 5 * (int(SHELL_DELAYS.max()) + 1)


@compiled
def fractionator(x: Array, u: Array, worn: bool) -> Array:
    """State: the output of each of the 35 paths, then `u` in each past minute, newest first.

    `u` holds the inputs, then the loads. Two exact steps of a minute make a sample.
    """
    x = x.copy()
    paths, past = x[:35].reshape(7, 5), x[35:]
    for _ in range(2):
        for i in range(len(past) - 1, -1, -1):
            past[i] = past[i - 5] if i >= 5 else u[i] * (0.8 if worn and i == 2 else 1.0)
        for o in range(7):
            for i in range(5):
                final = SHELL_GAINS[o, i] * past[5 * SHELL_DELAYS[o, i] + i]
                paths[o, i] = final + (paths[o, i] - final) * np.exp(-1 / SHELL_LAGS[o, i])
    return x


@compiled
def fractionator_outputs(x: Array) -> Array:
    return x[:35].copy().reshape(7, 5).sum(axis=1)


@compiled
def swing_rate(x: Array, u: Array, worn: bool) -> Array:
    """State: speed deviation (rad/s) and rotor angle (rad), at 50 Hz with an inertia of 4 s."""
    surplus = 0.8 + u[0] - (1.1 if worn else 1.3) * np.sin(x[1])
    return np.array([314.16 / 8 * surplus - 0.13 * x[0], x[0]])


@compiled
def swing(x: Array, u: Array, worn: bool) -> Array:
    return runge_kutta(swing_rate, x, u, worn, 0.05, 4)
