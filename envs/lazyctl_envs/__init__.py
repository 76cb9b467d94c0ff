"""Simulated process and power plants. Importing this package registers them with gymnasium.

>>> import gymnasium, lazyctl_envs
>>> env = gymnasium.make("lazyctl/PH-v0", load=0.1, measure_load=True)
"""

import gymnasium

_DEFAULT_OPTIONS: dict[str, dict[str, object]] = {
    "Cubic": {},
    "Rational": {},
    "Reactor": {},
    "PH": {},
    "FourTanks": {},
    "VanDeVusse": {},
    "Heater": {},
    "Generator": {},
    "Drum": {},
    "TwoArea": {"load": 0.1, "regulate": True, "rate": 0.04},  # orders at the turbines' pace
    "Transformer": {},
    "Fractionator": {"load": 0.5, "regulate": True},
    "Swing": {"load": 0.3, "regulate": True},
}

for _name, _options in _DEFAULT_OPTIONS.items():
    gymnasium.register(
        f"lazyctl/{_name}-v0",
        entry_point="lazyctl_envs.environment:PlantEnv",
        kwargs={"plant": _name, **_options},
    )
