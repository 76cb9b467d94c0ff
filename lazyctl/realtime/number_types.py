"""How a PLC holds a number: what fits, and what it is rounded to."""

import dataclasses
import math
from typing import Any

import numpy as np

_SLACK = 1e-6  # of a count: 0.7 / 0.1 is just below 7


@dataclasses.dataclass(frozen=True)
class NumberType:
    """A value is `raw * scale + offset`, where `raw` has the numpy type `name`."""

    name: str
    scale: float = 1.0
    offset: float = 0.0

    @property
    def whole(self) -> bool:
        return np.dtype(self.name).kind != "f"

    def decode(self, raw: float) -> float:
        return raw * self.scale + self.offset

    def encode(self, value: float, tag: str) -> Any:
        """The nearest raw number. `tag` names the place, should the value not fit."""
        raw = self._unscaled(value)
        raw = round(raw) if self.whole and math.isfinite(raw) else raw
        least, most = self._raw_range()
        if not least <= raw <= most:
            low, high = sorted(map(self.decode, (least, most)))
            raise ValueError(
                f"{tag} cannot hold {value:g}: as {self.name}, it takes {low:g} to {high:g}. "
                "Narrow u_min and u_max, or change its type or scale"
            )
        return bool(raw) if self.name == "bool" else raw

    def inner_bounds(self, low: float, high: float) -> tuple[float, float]:
        """The least and greatest values within the bounds that rounding leaves as they are."""
        first, last = sorted(map(self._unscaled, (low, high)))
        ends = self.decode(self._round_up(first)), self.decode(-self._round_up(-last))
        return ends if self.scale > 0 else ends[::-1]

    def _unscaled(self, value: float) -> float:
        return (float(value) - self.offset) / self.scale

    def _round_up(self, raw: float) -> float:
        if self.whole:
            return math.ceil(raw - _SLACK)
        nearest = np.dtype(self.name).type(raw)
        return float(nearest if float(nearest) >= raw else np.nextafter(nearest, np.inf))

    def _raw_range(self) -> tuple[float, float]:
        if self.name == "bool":
            return 0, 1
        if self.whole:
            return np.iinfo(self.name).min, np.iinfo(self.name).max
        return float(np.finfo(self.name).min), float(np.finfo(self.name).max)
