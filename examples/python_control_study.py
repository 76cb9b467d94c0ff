"""A python-control study: linearise a learned model, design on it, and simulate closed loops."""

import control
import matplotlib.pyplot as plt
import numpy as np

import lazyctl


def oven(t, x, u, params):
    """An element heats a load. Power goes with the square of the drive, and so does the gain."""
    return [0.7 * x[0] + 0.3 * u[0] ** 2, 0.9 * x[1] + 0.1 * x[0]]


def main(rows: int = 1500, hold: int = 60) -> None:
    plant = control.nlsys(oven, lambda t, x, u, p: x[1], states=2, inputs="u", outputs="y", dt=1)
    limits = {"u_min": 0, "u_max": 3}
    log = lazyctl.record(lazyctl.make_plant(plant, **limits), steps=rows)
    model = lazyctl.NARX(y_lags=2, u_lags=1, delay=2, dt=1).fit(*log)

    figure, axes = plt.subplots(2, 2, figsize=(12, 6), layout="constrained")
    for level in (1, 3, 6):
        linear = model.linearize(y=level)
        print(f"Gain at y = {level}: {linear.dcgain():.3f}, truly {2 * np.sqrt(level):.3f}")
        control.bode_plot(
            linear, np.geomspace(0.01, 3), ax=axes[:, :1], label=f"y = {level}", title=""
        )

    # A PI with a gain margin of 4 where the plant's gain is highest
    shape = control.tf([1.1, -1], [1, -1], 1)
    kp = control.margin(control.frd(shape * linear, np.geomspace(0.01, 3, 200)))[0] / 4
    controllers = {
        "PI": lazyctl.PID(kp=kp, ki=0.1 * kp, **limits),
        "lazyctl": lazyctl.OptimalController(model, **limits),
    }
    setpoints = np.repeat([1.0, 6.0, 3.0, 0.5], hold)
    for label, controller in controllers.items():
        controller.reset(u=0)
        block = lazyctl.to_iosystem(controller, inputs=["y", "r"], outputs=["u"])
        loop = control.interconnect([plant, block], inputs="r", outputs=["y", "u"])
        y, u = control.input_output_response(loop, np.arange(len(setpoints)), setpoints).outputs
        print(f"Mean error of {label}: {np.abs(y - setpoints).mean():.3f}")
        axes[0, 1].plot(y, label=label)
        axes[1, 1].plot(u, drawstyle="steps-post")
    axes[0, 1].plot(setpoints, "k--", lw=0.9, label="set-point")
    axes[0, 1].set(ylabel="y")
    axes[0, 1].legend()
    axes[1, 1].set(xlabel="sample", ylabel="u")
    figure.savefig("python_control_study.png")


if __name__ == "__main__":
    main()
