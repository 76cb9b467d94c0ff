"""The Shell heavy-oil fractionator, from a step test to its economic optimum.

Both end points must stay on specification, and the bottom reflux above its lowest temperature.
Whatever freedom is left should recover heat, which means the least bottom reflux duty.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linprog

import lazyctl
from lazyctl_envs.equations import SHELL_GAINS

NOISE = 0.005
COLDEST = -0.2  # all signals are scaled deviations from the usual operating point
HOLD = 400  # samples of two minutes between changes of the unmeasured loads


def learned_model(rows: int, effort: float) -> lazyctl.NARX:
    test = lazyctl.random_steps(rows, u_min=[-0.1] * 3, u_max=[0.1] * 3, hold=(20, 90), seed=0)
    u, y, _ = lazyctl.record(lazyctl.make_plant("fractionator", load=0, noise=NOISE), test)
    return lazyctl.identify(u, y, dt=120.0, effort=effort)


def controller_for(model: lazyctl.NARX, price: float) -> lazyctl.OptimalController:
    return lazyctl.OptimalController(
        model,
        u_min=-0.5,
        u_max=0.5,
        du_max=0.1,
        y_weights=[1, 1, 0, 0, 0, 0, 0],  # the temperatures have no set-points
        y_min=[-np.inf] * 6 + [COLDEST],
        u_cost=[0, 0, price],
    )


def least_duty(loads: np.ndarray) -> float:
    """The optimum, from the true gains and loads, which the controller never sees."""
    gains, offsets = SHELL_GAINS[:, :3], SHELL_GAINS[:, 3:] @ loads
    warm_enough, on_specification = (-gains[6:], offsets[6:] - COLDEST), (gains[:2], -offsets[:2])
    return linprog([0, 0, 1], *warm_enough, *on_specification, bounds=(-0.5, 0.5)).fun


def main(rows: int = 1200, effort: float = 1.0, loads: int = 3) -> None:
    model = learned_model(rows, effort)
    # The run records the loads. The model was given none, so the controller does not get them.
    plant = lazyctl.make_plant("fractionator", noise=NOISE, hold=HOLD, measure_load=True)
    figure, (ends, bottom, duty) = plt.subplots(
        3, sharex=True, figsize=(8, 7), layout="constrained"
    )
    hours, settled = np.arange(loads * HOLD) / 30, np.arange(loads * HOLD) % HOLD >= 0.8 * HOLD
    for name, price in {"with a price": 1.0, "without": 0.0}.items():
        run = lazyctl.run_loop(plant, controller_for(model, price), steps=loads * HOLD, seed=1)
        best = np.repeat([least_duty(load) for load in run.d[::HOLD]], HOLD)
        error = np.abs(run.response[:, :2]).max(axis=1)
        print(
            f"{name}: settled duty {np.abs(run.u[:, 2] - best)[settled].mean():.3f} from the "
            f"optimum, end-point error {error[settled].mean():.3f}"
        )
        ends.plot(hours, error, label=name)
        bottom.plot(hours, run.response[:, 6])
        duty.plot(hours, run.u[:, 2])
    bottom.axhline(COLDEST, color="black", linestyle="--", label="limit")
    duty.plot(hours, best, "k--", label="true optimum")
    ends.set(ylabel="larger end-point error")
    bottom.set(ylabel="bottom reflux temperature")
    duty.set(ylabel="bottom reflux duty", xlabel="hours")
    for axis in figure.axes:
        axis.legend()
    figure.savefig("fractionator.png")
    print("Saved fractionator.png")


if __name__ == "__main__":
    main()
