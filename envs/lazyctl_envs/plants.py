"""What each plant is: its equations, signals, limits and working range."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lazyctl_envs import equations
from lazyctl_envs.equations import Array

Values = tuple[float, ...]
SAMPLES_PER_DAY = 96


@dataclass(frozen=True)
class Conditions:
    """Measured surroundings, which reach a plant's equations after its inputs."""

    signals: dict[str, str]  # name: unit
    usual: Values
    draw: Callable[[np.random.Generator, Array], Array]  # sample numbers -> (samples, signals)


@dataclass(frozen=True, kw_only=True)
class Plant:
    advance: Callable[[Array, Array, bool], Array]
    measure: Callable[[Array], Array] = equations.first_state
    dt: float = 1.0  # seconds
    inputs: dict[str, str]  # name: unit
    outputs: dict[str, str]
    x0: Values  # near the state that u0 holds
    u0: Values
    u_bounds: tuple[Values, Values]
    setpoint_bounds: tuple[Values, Values]
    hold: int  # steps per set-point
    structure: dict[str, int]  # lags that describe the plant, and a horizon that covers it
    demands: dict[str, str] = field(default_factory=dict)  # loads that bypass the actuator
    conditions: Conditions | None = None

    @property
    def load_spans(self) -> Array:
        """What each load is a share of: the span of the input with the same number."""
        return np.ptp(self.u_bounds, axis=0)[: len(self.demands or self.inputs)]

    def drive(self, u: Array, load: Array, conditions: Array) -> Array:
        """The input vector of `advance`."""
        if self.demands:
            return np.concatenate([u, load, conditions])
        return np.concatenate([u + load, conditions])

    def rest_state(self) -> Array:
        """Where the healthy plant settles under `u0`."""
        usual = np.array(self.conditions.usual if self.conditions else ())
        x, drive = np.array(self.x0), self.drive(np.array(self.u0), 0 * self.load_spans, usual)
        for _ in range(20 * self.hold):
            x = self.advance(x, drive, False)
        return x


def wander(rng: np.random.Generator, samples: int, memory: float) -> Array:
    """Noise of unit variance that forgets its past over `memory` samples."""
    keep = np.exp(-1 / memory)
    noise = rng.normal(size=samples)
    for t in range(1, samples):
        noise[t] = keep * noise[t - 1] + np.sqrt(1 - keep**2) * noise[t]
    return noise


def demand_and_ambient(rng: np.random.Generator, samples: Array) -> Array:
    """Days from midnight on: demand peaks in the morning and the evening, ambient at 15:00."""
    angle = 2 * np.pi * samples / SAMPLES_PER_DAY
    daily = 0.15 * np.cos(angle - 4.2) + 0.1 * np.cos(2 * angle - 4.2)
    demand = 0.7 + daily + 0.07 * wander(rng, len(samples), 16)
    ambient = 20 + 6 * np.cos(angle - 1.25 * np.pi) + 4 * wander(rng, len(samples), 200)
    return np.column_stack([demand, ambient])


def structure(y_lags: int, u_lags: int, *, delay: int = 1, horizon: int = 15) -> dict[str, int]:
    return {"y_lags": y_lags, "u_lags": u_lags, "delay": delay, "horizon": horizon}


PLANTS = {
    "Cubic": Plant(
        advance=equations.cubic,
        inputs={"u": ""},
        outputs={"y": ""},
        x0=(0.0,),
        u0=(0.0,),
        u_bounds=((-1.5,), (1.5,)),
        setpoint_bounds=((-2.0,), (2.0,)),
        hold=20,
        structure=structure(2, 2, horizon=5),
    ),
    "Rational": Plant(
        advance=equations.rational,
        inputs={"u": ""},
        outputs={"y": ""},
        x0=(0.0,) * 4,
        u0=(0.0,),
        u_bounds=((-1.0,), (1.0,)),
        setpoint_bounds=((-0.6,), (0.45,)),
        hold=20,
        structure=structure(4, 3, horizon=5),
    ),
    "Reactor": Plant(
        advance=equations.reactor,
        dt=6.0,
        inputs={"coolant_flow": "L/min"},
        outputs={"concentration": "mol/L"},
        x0=(0.1, 438.5),
        u0=(103.0,),
        u_bounds=((90.0,), (109.0,)),
        setpoint_bounds=((0.07,), (0.12,)),
        hold=50,
        structure=structure(4, 4),
    ),
    "PH": Plant(
        advance=equations.neutraliser,
        measure=equations.ph,
        dt=15.0,
        inputs={"base_flow": "mL/s"},
        outputs={"pH": ""},
        x0=(-4.3e-4, 5.3e-4),
        u0=(15.6,),
        u_bounds=((8.0,), (24.0,)),
        setpoint_bounds=((5.0,), (9.5,)),
        hold=40,
        structure=structure(3, 3),
    ),
    "FourTanks": Plant(
        advance=equations.four_tanks,
        measure=equations.first_two_states,
        dt=10.0,
        inputs={"pump_1": "V", "pump_2": "V"},
        outputs={"level_1": "cm", "level_2": "cm"},
        x0=(12.4, 12.7, 1.8, 1.4),
        u0=(3.0, 3.0),
        u_bounds=((0.5, 0.5), (6.0, 6.0)),
        setpoint_bounds=((10.0, 10.0), (15.0, 15.0)),
        hold=40,
        structure=structure(3, 3),
    ),
    "VanDeVusse": Plant(
        advance=equations.van_de_vusse,
        dt=10.8,
        inputs={"dilution_rate": "1/h"},
        outputs={"product": "mol/L"},
        x0=(1.1, 3.0),
        u0=(34.0,),
        u_bounds=((4.0,), (70.0,)),
        setpoint_bounds=((0.7,), (1.2,)),
        hold=50,
        structure=structure(3, 3, horizon=20),
    ),
    "Heater": Plant(
        advance=equations.heater,
        inputs={"steam_valve": ""},
        outputs={"outlet": "°C"},
        x0=(35.0, 35.0) + (0.5,) * 5,
        u0=(0.5,),
        u_bounds=((0.0,), (1.0,)),
        setpoint_bounds=((27.0,), (55.0,)),
        hold=80,
        structure=structure(3, 2, delay=7, horizon=25),
    ),
    "Generator": Plant(
        advance=equations.generator,
        measure=equations.terminal_voltage,
        dt=0.2,
        inputs={"field_voltage": "pu"},
        outputs={"terminal_voltage": "pu"},
        x0=(0.4, 0.0, 1.1),
        u0=(1.6,),
        u_bounds=((0.0,), (4.0,)),
        setpoint_bounds=((0.98,), (1.12,)),
        hold=40,
        structure=structure(4, 3),
    ),
    "Drum": Plant(
        advance=equations.drum,
        inputs={"feed_valve": ""},
        outputs={"level": ""},
        x0=(0.5, 0.5),
        u0=(0.5,),
        u_bounds=((0.0,), (1.0,)),
        setpoint_bounds=((0.2,), (0.8,)),
        hold=50,
        structure=structure(3, 3),
    ),
    "TwoArea": Plant(
        advance=equations.two_area,
        measure=equations.area_control_errors,
        inputs={"order_1": "pu", "order_2": "pu"},
        outputs={"ace_1": "pu", "ace_2": "pu"},
        demands={"demand_1": "pu", "demand_2": "pu"},
        x0=(0.0,) * 7,
        u0=(0.0, 0.0),
        u_bounds=((-0.02, -0.02), (0.02, 0.02)),
        setpoint_bounds=((-0.01, -0.01), (0.01, 0.01)),
        hold=60,
        structure=structure(4, 3),
    ),
    "Transformer": Plant(
        advance=equations.transformer,
        dt=900.0,
        inputs={"extra_load": "pu"},
        outputs={"top_oil": "°C"},
        conditions=Conditions({"demand": "pu", "ambient": "°C"}, (0.7, 20.0), demand_and_ambient),
        x0=(56.0,),
        u0=(0.0,),
        u_bounds=((-0.5,), (0.8,)),
        setpoint_bounds=((55.0,), (90.0,)),
        hold=48,
        structure=structure(2, 2, horizon=16),
    ),
    "Fractionator": Plant(
        advance=equations.fractionator,
        measure=equations.fractionator_outputs,
        dt=120.0,
        inputs={"top_draw": "", "side_draw": "", "bottom_duty": ""},
        outputs={
            "top_end_point": "",
            "side_end_point": "",
            "top_temperature": "",
            "upper_reflux_temperature": "",
            "side_draw_temperature": "",
            "middle_reflux_temperature": "",
            "bottom_reflux_temperature": "",
        },
        demands={"middle_duty": "", "upper_duty": ""},
        x0=(0.0,) * equations.SHELL_STATES,
        u0=(0.0,) * 3,
        u_bounds=((-0.5,) * 3, (0.5,) * 3),
        setpoint_bounds=((-0.5,) * 7, (0.5,) * 7),
        hold=200,
        structure=structure(1, 16, horizon=60),
    ),
    "Swing": Plant(
        advance=equations.swing,
        dt=0.05,
        inputs={"battery_power": "pu"},
        outputs={"speed_deviation": "rad/s"},
        x0=(0.0, np.arcsin(0.8 / 1.3)),
        u0=(0.0,),
        u_bounds=((-0.05,), (0.05,)),
        setpoint_bounds=((-0.5,), (0.5,)),
        hold=100,
        structure=structure(2, 2, horizon=20),
    ),
}
