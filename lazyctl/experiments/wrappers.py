"""What an environment says of itself holds inside its wrappers. This finds what holds outside."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import wrappers


class Wrapping(NamedTuple):
    """An action `u` reaches the environment as `gain * u + offset`; None if nobody can tell."""

    gain: np.ndarray | None
    offset: np.ndarray
    keeps_outputs: bool
    restarts: bool  # a wrapper resets the environment when an episode ends
    time_limit: int | None  # a wrapper truncates here, unknown to the environment


def wrapping_of(env: Any) -> Wrapping:
    size = env.action_space.low.size
    gain: np.ndarray | None = np.ones(size)
    offset, keeps_outputs, restarts, time_limit = np.zeros(size), True, False, None
    while isinstance(env, gymnasium.Wrapper):
        space: Any = env.action_space
        if isinstance(env, wrappers.RescaleAction) and gain is not None:
            zero, one = (np.ravel(env.action(np.full(space.shape, u))) for u in (0.0, 1.0))
            gain, offset = (one - zero) * gain, (one - zero) * offset + zero
        elif not isinstance(env, wrappers.ClipAction) and (
            isinstance(env, gymnasium.ActionWrapper) or space != env.env.action_space
        ):
            gain = None
        if not isinstance(env, wrappers.FilterObservation) and (
            isinstance(env, gymnasium.ObservationWrapper)
            or env.observation_space != env.env.observation_space
        ):
            keeps_outputs = False
        restarts |= isinstance(env, wrappers.Autoreset)
        if isinstance(env, wrappers.TimeLimit):
            time_limit = min(filter(None, [time_limit, env._max_episode_steps]))
        env = env.env
    return Wrapping(gain, offset, keeps_outputs, restarts, time_limit)
