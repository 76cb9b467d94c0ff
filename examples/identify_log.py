"""From a plant's CSV log to a validated model, a report and a closed loop, with nothing to tune."""

import tempfile
from pathlib import Path

import pandas as pd

import lazyctl


def main(rows: int = 1500, effort: float = 1.0, steps: int = 400) -> None:
    # A stand-in for a historian's export: a heater with seven samples of dead time.
    plant = lazyctl.make_plant("heater")
    u, y, _ = lazyctl.record(plant, steps=rows, seed=0)
    times = pd.date_range("2024-03-15", periods=rows, freq=f"{plant.metadata['dt']}s", name="Time")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "heater.csv")
        pd.DataFrame({"Power": u.ravel(), "Temperature": y.ravel()}, times).to_csv(path)
        log = lazyctl.read_log(path)

    power, temperature = log["power"], log["temperature"]
    model = lazyctl.identify(power, temperature, groups=log.groups, dt=log.dt, effort=effort)
    print(model.diagnosis)
    lazyctl.write_report(model.diagnosis, "identify_log.html")

    limits = plant.action_space
    controller = lazyctl.OptimalController(model, u_min=limits.low, u_max=limits.high)
    run = lazyctl.run_loop(plant, controller, steps=steps, seed=1)
    print(f"Settled error in closed loop: {run.scores.settled:.2%} of the set-points' span")
    run.plot().savefig("identify_log.png")
    print("Saved identify_log.html and identify_log.png")


if __name__ == "__main__":
    main()
