"""Read a log, learn from it and close the loop, with nothing but the required packages."""

import tempfile
from pathlib import Path

import control
import numpy as np

import lazyctl

plant = lazyctl.make_plant(control.tf(2, [5, 1]), dt=1, u_min=-1, u_max=1)
u, y, _ = lazyctl.record(plant, steps=200)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "log.csv")
    np.savetxt(path, np.c_[np.arange(200), u, y], delimiter=",", header="time,u,y")
    log = lazyctl.read_log(path)

model = lazyctl.NARX(y_lags=1, u_lags=1).fit(log[["u"]], log[["y"]])
controller = lazyctl.OptimalController(model, u_min=-1, u_max=1)
run = lazyctl.run_loop(plant, controller, setpoint=1.2, steps=60)
np.testing.assert_allclose(run.response[-1], 1.2, atol=0.02)
