"""Whatever can stand as a plant, as a gymnasium environment of one form."""

import importlib
import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyctl.models.base import Model
from lazyctl.storage.saveable import load

if TYPE_CHECKING:
    import gymnasium

NAMESPACE = "lazyctl"
_LOAD_OPTIONS = ("physics", "fallback", "cost")


def make_plant(plant: Any, **options: Any) -> "gymnasium.Env":
    """Make an environment for `record`, `run_loop` and `tune_pid`.

    `plant` is one of these:

    - A built-in plant's name, such as "ph" or "four_tanks". The options are `noise`, `wear`,
      `load`, `measure_load`, `regulate`, `stiction`, `rate`, `drift`, `hold` and `steps`.
    - The gymnasium id of an environment that observes a dictionary with "y" and "setpoint".
    - A python-control system. The options are `dt`, `x0`, `u0`, `u_min`, `u_max`, `delay`,
      `noise`, `disturbance` and `measure_load`.
    - A `NARX` or `SemiPhysical`, or the path of a saved model or controller, with what `load`
      needs for it. The options are `gain_error`, `delay_error`, `noise`, `u0`, `y0`, `u_min`,
      `u_max`, `disturbance`, `regulate`, `hold` and `steps`.
    """
    import gymnasium

    if isinstance(plant, gymnasium.Env):
        if options:
            raise ValueError(f"{', '.join(options)} cannot be set on a finished environment")
        return _checked(plant)
    if names_file(plant):
        needed = {key: options.pop(key) for key in _LOAD_OPTIONS if key in options}
        saved = load(plant, **needed)
        if not isinstance(model := getattr(saved, "model", saved), Model):
            raise ValueError(f"{plant} holds a {type(saved).__name__}; expected a plant's model")
        plant = model
    if isinstance(plant, Model):
        from lazyctl.experiments.model_plant import ModelEnv

        return ModelEnv(plant, **options)
    if isinstance(plant, str):
        try:
            return _checked(gymnasium.make(_gymnasium_id(plant), **options))
        except (gymnasium.error.Error, ModuleNotFoundError) as error:
            names = ", ".join(built_in_plants())
            raise ValueError(f"no plant {plant!r}: {error} The built-in ones: {names}") from error
    from lazyctl.experiments.systems import SystemEnv

    return SystemEnv(plant, **options)


def names_file(plant: Any) -> bool:
    """A built-in name prevails over a file that happens to have it."""
    if not isinstance(plant, str):
        return isinstance(plant, os.PathLike)
    return plant.endswith(".lazy") or (os.path.isfile(plant) and _gymnasium_id(plant) == plant)


def built_in_plants() -> dict[str, str]:
    """The gymnasium id of each short name."""
    import gymnasium

    importlib.import_module("lazyctl_envs")  # registers them, as an id "module:name" would
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", spec.name).lower(): spec.id
        for spec in gymnasium.registry.values()
        if spec.namespace == NAMESPACE
    }


def _gymnasium_id(name: str) -> str:
    ids = {short.replace("_", ""): full for short, full in built_in_plants().items()}
    return ids.get(re.sub("[-_ ]", "", name).lower(), name)


def _checked(env: "gymnasium.Env") -> "gymnasium.Env":
    from gymnasium.spaces import Box, Dict

    observed, action = env.observation_space, env.action_space
    if not (isinstance(observed, Dict) and "y" in observed.spaces and isinstance(action, Box)):
        raise ValueError(
            'a plant must take a Box action and observe a Dict with the outputs under "y" '
            f'(and targets under "setpoint"); {env} observes {type(observed).__name__}. '
            "gymnasium.wrappers.TransformObservation can convert it"
        )
    return env


@dataclass(frozen=True)
class Description:
    """What an environment's spaces and metadata say of it. None is unknown, or unlimited."""

    dt: float
    inputs: list[str]
    outputs: list[str]
    disturbances: list[str]
    units: dict[str, str]
    u_min: np.ndarray
    u_max: np.ndarray
    du_max: np.ndarray | None
    y_scale: np.ndarray | None
    hold: int | None  # steps per set-point
    steps: int | None  # steps per episode


def describe(env: Any) -> Description:
    from lazyctl.experiments.wrappers import wrapping_of

    metadata, observed, wrapping = env.metadata, env.observation_space.spaces, wrapping_of(env)

    def names(key: str, letter: str, space: Any) -> list[str]:
        size = 0 if space is None else int(np.prod(space.shape))
        stated = list(metadata.get(key, ()))
        return stated if len(stated) == size else [f"{letter}[{i}]" for i in range(size)]

    def array(key: str) -> np.ndarray | None:
        return None if metadata.get(key) is None else np.array(metadata[key], dtype=float)

    episode = [metadata.get("steps"), wrapping.time_limit]
    du_max, gain = array("du_max"), wrapping.gain
    converted = [] if gain is not None and (gain == 1).all() else list(metadata.get("inputs", ()))
    converted += [] if wrapping.keeps_outputs else metadata.get("outputs", ())
    return Description(
        dt=metadata.get("dt", 1.0),
        inputs=names("inputs", "u", env.action_space),
        outputs=names("outputs", "y", observed["y"]),
        disturbances=names("disturbances", "d", observed.get("disturbance")),
        units={k: unit for k, unit in metadata.get("units", {}).items() if k not in converted},
        u_min=env.action_space.low.astype(float).ravel(),
        u_max=env.action_space.high.astype(float).ravel(),
        du_max=None if du_max is None or gain is None else du_max / gain,
        y_scale=array("y_scale") if wrapping.keeps_outputs else None,
        hold=metadata.get("hold"),
        steps=min(filter(None, episode), default=None),
    )
