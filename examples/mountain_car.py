"""Learn to rock an underpowered car out of a valley, from nothing and without its equations."""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import lazyctl


def cost(y: np.ndarray, u: np.ndarray) -> np.ndarray:
    """A shaped cost: the prize at the summit lies beyond any short horizon, so speed stands in.

    It counts as a share of the observation's bound, 0.07. The fuel term is the environment's own.
    """
    return 0.1 * u[..., 0] ** 2 - np.abs(y[..., 1]) / 0.07


def make_agent(seed: int) -> lazyctl.Agent:
    model = lazyctl.NARX(y_lags=1, u_lags=1)
    planner = lazyctl.Planner(model, cost, u_min=-1, u_max=1, seed=seed)
    return lazyctl.Agent(gymnasium.make("MountainCarContinuous-v0"), planner)


def main(episodes: int = 10) -> None:
    returns = make_agent(seed=0).run(episodes, seed=100)
    print("Returns:", *returns.round(1))

    figure, axes = plt.subplots(layout="constrained")
    numbers = np.arange(1, episodes + 1)
    axes.plot(numbers, returns, "o-", label="while learning")
    axes.axhline(90, color="grey", linestyle="--", label="counts as solved")
    axes.set(title="MountainCarContinuous-v0", xlabel="episode", ylabel="return", xticks=numbers)
    axes.legend()
    figure.savefig("mountain_car.png")
    print("Saved mountain_car.png")


if __name__ == "__main__":
    main()
