"""Control a tank over OPC UA in real time, and ride out the death of its server.

Needs: pip install ".[opcua]". The server is opc_ua_server.py, on loopback.
"""

import logging
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lazyctl

NODES = {"y": "Level", "u": "Command", "position": "Position"}
NODES |= {"permissive": "Permit", "heartbeat": "Beat", "pulse": "Scans"}


def main(hold: int = 50, period: float = 0.1) -> None:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # lazyctl reports the outage itself
    # A stand-in for a step test of the tank
    u, y = lazyctl.random_steps(500, u_min=0, u_max=100, hold=(1, 10), seed=0).ravel(), [5.0]
    for valve in u[:-1]:
        y.append(valve**0.5 + (y[-1] - valve**0.5) * np.exp(-period / 0.5))
    model = lazyctl.NARX(y_lags=1, u_lags=1, dt=period, y_names="level", u_names="valve").fit(u, y)
    controller = lazyctl.OptimalController(model, u_min=0, u_max=90, du_max=10, u_safe=0)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, Path(__file__).with_name("opc_ua_server.py"), str(port)]
    servers = [subprocess.Popen(command, stdout=subprocess.PIPE)]
    acted = []

    def script(cycle):
        acted.extend([cycle] * cycle.acting)
        loop.setpoint = (7, 4, 8, 6)[min(len(acted) // hold, 3)]
        if len(acted) == 2 * hold and len(servers) == 1:
            servers[0].kill()
            servers.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        if len(acted) == 4 * hold:
            loop.stop()

    try:
        servers[0].stdout.readline()
        nodes = {role: f"nsu=urn:example:tank;s={name}" for role, name in NODES.items()}
        with (
            lazyctl.OPCUAPlant(f"opc.tcp://127.0.0.1:{port}", **nodes) as plant,
            tempfile.TemporaryDirectory() as folder,
        ):
            loop = lazyctl.RealTimeLoop(
                controller,
                read=plant.read,
                write=plant.write,
                heartbeat=plant.heartbeat,
                period=period,
                pulse_timeout=1.0,
                setpoint=7,
                on_cycle=script,
                log=Path(folder, "tank.csv"),
                checkpoint=Path(folder, "tank.lazy"),
            )
            print(loop.run(steps=4 * hold + round(120 / period)))
            log = pd.read_csv(Path(folder, "tank.csv"), index_col="time", parse_dates=True)
    finally:
        for server in servers:
            server.kill()
            server.communicate()

    written = log["valve_command"][log["acting"] == 1]
    print(f"Seconds without control: {np.diff(written.index).max().total_seconds():.1f}")
    print(f"Lowest and highest command: {written.min():.1f} {written.max():.1f}")
    print(f"Final error: {(log['level'] - log['level_setpoint'])[-10:].abs().median():.4f}")
    log.index = (log.index - log.index[0]).total_seconds().rename("time (s)")
    panels = [("level", "level_setpoint"), ("valve",), ("acting",)]
    log[[name for panel in panels for name in panel]].plot(subplots=panels, figsize=(10, 6))
    plt.savefig("opc_ua.png")


if __name__ == "__main__":
    main()
