"""Secondary frequency control of the IEEE 14-bus grid, as andes simulates it. Needs andes."""

import andes
import gymnasium
import numpy as np
from andes.rl import AndesEnv
from gymnasium.spaces import Box, Dict

import lazyctl

NOMINAL = 60.0  # Hz
RESERVE = 0.2  # pu of 100 MVA, up or down
NOISE = 0.001  # Hz


class Grid(gymnasium.Wrapper):
    """A power order, shared by the five governors, in; the frequency out, once a second.

    An unmeasured `load` (pu) joins bus 3 after ten seconds.
    """

    def __init__(self, load: float = 0.0) -> None:
        andes.config_logger(stream_level=40)
        grid = AndesEnv(
            andes.get_case("ieee14/ieee14_full.xlsx"),
            obs=[("GENROU", "omega")],
            acts=[("SynGen", "paux")],
            reward_fn=lambda *_: 0.0,
            dt=1.0,
            tf=np.inf,
            tds_config={"tstep": 0.1},
        )
        super().__init__(grid)
        self.system, self.load = grid.ss, load
        self.conductance = self.system.PQ.get("Req", "PQ_2")  # andes runs loads as impedances
        self.action_space = Box(-RESERVE, RESERVE, (1,), np.float64)
        self.observation_space = Dict({"y": Box(0, np.inf, (1,), np.float64)})
        units = {"power_order": "pu", "frequency": "Hz"}
        self.metadata = {"inputs": ["power_order"], "outputs": ["frequency"], "units": units}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self.seconds = 0
        return self._measure(self.env.reset(seed=seed)[0])

    def step(self, order: np.ndarray) -> tuple:
        load = self.load if self.seconds >= 10 else 0.0
        self.system.PQ.set("Req", "PQ_2", value=self.conductance + load)
        self.seconds += 1
        droop = self.system.TGOV1.R.v  # a governor divides its order by it
        speeds, _, collapsed, _, _ = self.env.step(order * droop / len(droop))
        observation, info = self._measure(speeds)
        return observation, 0.0, collapsed, False, info

    def _measure(self, speeds: np.ndarray) -> tuple[dict, dict]:
        frequency = NOMINAL * np.average(speeds, weights=self.system.GENROU.M.v, keepdims=True)
        return {"y": frequency + self.np_random.normal(0, NOISE)}, {"y": frequency}


def learned_controller(rows: int, effort: float = 1.0, seed: int = 0) -> lazyctl.OptimalController:
    u, y, _ = lazyctl.record(Grid(), steps=rows, seed=seed)
    model = lazyctl.identify(u, y, dt=1.0, effort=effort)
    return lazyctl.OptimalController(model, u_min=-RESERVE, u_max=RESERVE)


def main(rows: int = 300, effort: float = 1.0, steps: int = 60) -> None:
    controllers = {
        "lazyctl": learned_controller(rows, effort),
        "governors alone": lazyctl.PID(kp=0, u_min=-RESERVE, u_max=RESERVE),
    }
    grid, runs = Grid(load=0.1), []
    for name, controller in controllers.items():
        run = lazyctl.run_loop(grid, controller, setpoint=NOMINAL, steps=steps, seed=1, label=name)
        error = np.abs(run.response[:, 0] - NOMINAL)
        print(f"{name}: integrated error {error.sum():.3f} Hz s, final {1000 * error[-1]:.1f} mHz")
        runs.append(run)
    runs[0].plot(runs[1]).savefig("grid_frequency.png")
    print("Saved grid_frequency.png")


if __name__ == "__main__":
    main()
