"""Your own loop: start with no model, and call `step` once a sample."""

import matplotlib.pyplot as plt
import numpy as np

import lazyctl


def main(steps: int = 600) -> None:
    rng = np.random.default_rng(0)
    level, valve = 1.0, 40.0  # m and %: a tank with a curved valve and a free outflow

    controller = lazyctl.OptimalController(lazyctl.NARX(), u_min=0, u_max=100, du_max=20)
    controller.reset(u=valve)
    rows = []
    for t in range(steps):
        setpoint = (1.0, 2.5, 0.6, 1.8)[t // 60 % 4]
        reading = level + rng.normal(0, 0.005)
        (valve,) = controller.step(reading, setpoint)
        rows.append((setpoint, reading, valve, lazyctl.Flag.PROBING in controller.status.flags))
        level = max(level + 0.5 * (valve / 100) ** 1.5 - 0.2 * np.sqrt(level), 0.0)

    setpoints, levels, valves, probing = np.transpose(rows)
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(10, 5), layout="constrained")
    top.axvspan(0, probing.sum(), color="0.92", label="probing")
    top.plot(setpoints, "k--", lw=0.9, label="set-point")
    top.plot(levels, label="level")
    top.set(ylabel="level (m)")
    top.legend()
    bottom.plot(valves, drawstyle="steps-post")
    bottom.set(xlabel="sample", ylabel="valve (%)")
    figure.savefig("own_loop.png")
    print(f"Probed for {probing.sum():.0f} samples, and saved own_loop.png")
    print(f"Median error since then, in m: {np.median(abs(levels - setpoints)[probing == 0]):.4f}")


if __name__ == "__main__":
    main()
