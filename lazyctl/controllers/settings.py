"""The options that every controller takes, checked."""

import dataclasses
from typing import Any

import numpy as np

from lazyctl.arguments import as_numbers, one_of, per_channel, whole_number
from lazyctl.kernels.step.state import Loop

_PER_INPUT = {
    "u_min": np.nan,
    "u_max": np.nan,
    "du_max": np.inf,
    "u_safe": np.nan,
    "probe": np.inf,
}
_PER_OUTPUT = {"y_min": -np.inf, "y_max": np.inf, "y_scale": np.nan}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Limits and scales are None, one number, or one per channel. `Controller` explains each."""

    u_min: Any
    u_max: Any
    du_max: Any = None
    y_min: Any = None
    y_max: Any = None
    y_scale: Any = None
    u_safe: Any = None
    probe: Any = None
    learn: bool = True
    manual: bool = False
    ride_through: int = 10
    max_fits: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.probe is True:
            raise ValueError("probe is an amplitude, in the inputs' units: omit it for the default")
        for name in _PER_INPUT | _PER_OUTPUT:  # own copies, plain enough for JSON
            if (value := getattr(self, name)) is not None:
                value = as_numbers(value, name).tolist()
                object.__setattr__(self, name, tuple(value) if isinstance(value, list) else value)
        for name in ("learn", "manual"):
            one_of(getattr(self, name), name, (True, False))
            object.__setattr__(self, name, bool(getattr(self, name)))
        whole_number(self.ride_through, "ride_through", 0)
        whole_number(self.seed, "seed", 0)
        if self.max_fits is not None:
            whole_number(self.max_fits, "max_fits", 1)

    def channels(self) -> tuple[int, int]:
        """The numbers of outputs and inputs that the settings imply, at least."""
        return tuple(  # type: ignore[return-value]
            max(np.size(getattr(self, name)) for name in names)
            for names in (_PER_OUTPUT, _PER_INPUT)
        )

    def arrays(self, outputs: int, inputs: int) -> dict[str, np.ndarray]:
        """Each limit and scale per channel, with a neutral value where none was given."""
        a = {}
        for defaults, channels in ((_PER_INPUT, inputs), (_PER_OUTPUT, outputs)):
            for name, default in defaults.items():
                value = getattr(self, name)
                a[name] = (
                    np.full(channels, default)
                    if value is None
                    else per_channel(value, name, channels)
                )
        if not np.isfinite(a["u_max"] - a["u_min"]).all():
            raise ValueError(f"u_min and u_max must be finite; got {self.u_min} and {self.u_max}")
        for low, high in (("u_min", "u_max"), ("y_min", "y_max")):
            if np.any(a[low] > a[high]):
                raise ValueError(f"{low} must be below {high}; got {a[low]} and {a[high]}")
        if np.any(a["du_max"] <= 0):
            raise ValueError(f"du_max must be positive, or None for no limit; got {self.du_max}")
        if np.any(a["y_scale"] <= 0) or np.isinf(a["y_scale"]).any():
            raise ValueError(f"y_scale must be positive and finite; got {self.y_scale}")
        if np.any(a["probe"] < 0):
            raise ValueError(f"probe must be an amplitude, or 0 for none; got {self.probe}")
        return a

    def check_safe_value(self) -> None:
        a = self.arrays(*self.channels())
        if np.any((a["u_safe"] < a["u_min"]) | (a["u_safe"] > a["u_max"])):
            raise ValueError(f"u_safe must lie between u_min and u_max; got {self.u_safe}")

    def apply(self, loop: Loop) -> None:
        arrays = self.arrays(len(loop.y), len(loop.u))
        loop.probe.amplitude[:] = arrays.pop("probe")
        if self.y_scale is None:
            del arrays["y_scale"]
        for name, values in arrays.items():
            getattr(loop, name)[:] = values
        limited = np.isfinite([loop.y_min, loop.y_max]).any()
        loop.probe.ramp = 80 + 10 * loop.delay if limited else 30
        loop.fixed_scale = self.y_scale is not None
        loop.learn, loop.manual, loop.ride_through = self.learn, self.manual, self.ride_through
