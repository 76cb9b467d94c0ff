"""Learn to swing up and balance gymnasium's pendulum, from nothing and without its equations."""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import lazyctl


def cost(y: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The environment's reward, negated. It observes the cosine, the sine and the speed."""
    angle = np.arctan2(y[..., 1], y[..., 0])
    return angle**2 + 0.1 * y[..., 2] ** 2 + 0.001 * u[..., 0] ** 2


def make_agent(seed: int) -> lazyctl.Agent:
    model = lazyctl.NARX(y_lags=1, u_lags=1)
    planner = lazyctl.Planner(model, cost, u_min=-2, u_max=2, seed=seed)
    return lazyctl.Agent(gymnasium.make("Pendulum-v1"), planner)


def main(episodes: int = 3, trials: int = 10) -> None:
    # Returns depend much on where the pendulum starts, so every point uses the same starts.
    agent, scores = make_agent(seed=0), []
    for episode in range(episodes + 1):
        if episode:
            agent.controller.learn = True
            agent.run(seed=100 + episode)
        agent.controller.learn = False
        scores.append(agent.run(trials, seed=0))
        print(f"After {200 * episode} steps: mean return {scores[-1].mean():.0f}")

    figure, axes = plt.subplots(layout="constrained")
    steps = 200 * np.arange(episodes + 1)
    axes.plot(steps, scores, ".", color="silver")
    axes.plot(steps, np.mean(scores, axis=1), "o-", label=f"mean of {trials} starts")
    axes.set(title="Pendulum-v1", xlabel="steps learned from", ylabel="return with learning off")
    axes.set_xticks(steps)
    axes.legend()
    figure.savefig("pendulum.png")
    print("Saved pendulum.png")


if __name__ == "__main__":
    main()
