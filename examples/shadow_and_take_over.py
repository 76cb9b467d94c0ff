"""Learn a reactor by watching its PID, then take over, with the PID as the fallback."""

import matplotlib.pyplot as plt
import numpy as np

import lazyctl


def main(shadow: int = 800, active: int = 400) -> None:
    plant = lazyctl.make_plant("reactor", steps=shadow + active)
    limits = {"u_min": 90, "u_max": 109, "du_max": 3}
    gains = {"kp": 40, "ki": 25}  # cautious, as in service: this is no contest with a tuned PID
    pid = lazyctl.PID(**gains, **limits)
    controller = lazyctl.OptimalController(
        lazyctl.NARX(y_lags=4, u_lags=4),
        manual=True,
        probe=0,
        fallback=lazyctl.PID(**gains, **limits),
        **limits,
    )

    seen, info = plant.reset(seed=0)
    u, rows = info["applied"], []
    for t in range(shadow + active):
        y, setpoint = seen["y"], seen["setpoint"]
        ready = lazyctl.Flag.POORLY_EXCITED not in controller.status.flags
        if controller.manual and ready and t >= shadow - 5:  # just before a set-point change
            controller.manual, handover = False, t
        proposed = controller.step(y, setpoint, applied=u)
        u = pid.step(y, setpoint, applied=u) if controller.manual else proposed
        rows.append((setpoint[0], y[0], u[0]))
        seen, *_ = plant.step(u)
    if controller.manual:
        raise SystemExit("The PID's moves did not show how the plant answers: shadow for longer")

    setpoints, y, u = np.transpose(rows)
    alone = lazyctl.run_loop(plant, pid, seed=0).y[:, 0]
    print(f"First move, in % of span: {100 * abs(u[handover] - u[handover - 1]) / 19:.2f}")
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(11, 5), layout="constrained")
    for label, output in (("the PID left on", alone), ("lazyctl", y)):
        error = 1000 * np.abs(output - setpoints)[handover:].mean()
        print(f"Mean error of {label}, in mmol/L: {error:.2f}")
        top.plot(range(handover, len(y)), output[handover:], label=label)
    top.plot(y[: handover + 1], "C0")
    top.plot(setpoints, "k--", lw=0.9, label="set-point")
    top.axvspan(0, handover, color="0.92", label="shadowing")
    top.set(ylabel="concentration (mol/L)")
    top.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    bottom.plot(u, "0.3", drawstyle="steps-post")
    bottom.set(xlabel="sample", ylabel="coolant flow (L/min)")
    figure.savefig("shadow_and_take_over.png")


if __name__ == "__main__":
    main()
