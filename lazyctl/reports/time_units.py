"""Rows of a log as time, in the unit that suits their number."""

from typing import NamedTuple

# Each unit, its seconds, and the fewest of it that read well
_UNITS = (
    ("days", 86_400, 3),
    ("h", 3600, 3),
    ("min", 60, 3),
    ("s", 1, 0.1),
    ("ms", 1e-3, 0.1),
    ("µs", 1e-6, 0),
)


class TimeUnit(NamedTuple):
    name: str
    per_row: float

    @property
    def single(self) -> str:
        return {"samples": "sample", "days": "day"}.get(self.name, self.name)


def time_unit(dt: float | None, rows: float) -> TimeUnit:
    """The largest unit that suits so many rows. `dt` is in seconds."""
    if not dt:
        return TimeUnit("samples", 1.0)
    span = abs(rows) * dt
    return next(TimeUnit(name, dt / size) for name, size, few in _UNITS if span >= few * size)


def duration(dt: float | None, rows: float) -> str:
    unit = time_unit(dt, rows or 1)
    return f"{float(f'{rows * unit.per_row:.3g}'):g} {unit.name}"
