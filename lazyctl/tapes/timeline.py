"""Continue a pandas index into the future, from a description plain enough to save."""

import dataclasses
import datetime
from typing import Any, Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Clock:
    kind: str  # "time", "duration", "period" or "number"
    last: Any  # the last label seen: text or a number
    step: Any  # a number, a pandas frequency's name, or the parts of one that has no name
    regular: bool  # the step is a frequency that every label kept to, such as business days
    zone: str | None = None
    name: str | None = None
    elapsed: int = 0  # unlabelled samples since `last`

    @classmethod
    def of(cls, values: Any, known: Self | None = None) -> Self | None:
        """The clock of a pandas object, if its labels have one. `known` serves a short index."""
        if not hasattr(values, "iloc") or not len(values):
            return None
        index = values.index
        kinds = {"M": "time", "m": "duration"} | dict.fromkeys("iuf", "number")
        kind = "period" if index.inferred_type == "period" else kinds.get(index.dtype.kind)
        if kind is None:
            return None
        step, regular = _step(index, kind)
        if known and known.kind == kind and (step is None or known._fits(index)):
            step, regular = known.step, regular or known._fits(index)
        if step is None:
            return None
        zone = getattr(index, "tz", None)
        return cls(
            kind=kind,
            last=np.asarray(index[-1]).item() if kind == "number" else str(index[-1]),
            step=step,
            regular=regular,
            zone=getattr(zone, "key", None) or getattr(zone, "zone", None),
            name=index.name if isinstance(index.name, str) else None,
        )

    def advanced(self, samples: int) -> Self:
        return dataclasses.replace(self, elapsed=self.elapsed + samples)

    def next(self, count: int) -> Any:
        """A pandas index of the next `count` labels."""
        return self._labels(self.last, 1 + self.elapsed + count)[1 + self.elapsed :]

    def offset(self, label: Any) -> float:
        """By how many steps a label comes after the next one due."""
        due = self.next(2)
        if self.kind == "period":
            return float(label.ordinal - due[0].ordinal)
        return float((label - due[0]) / (due[1] - due[0]))

    def _fits(self, index: Any) -> bool:
        return self.kind != "number" and bool((self._labels(index[0], len(index)) == index).all())

    def _labels(self, first: Any, count: int) -> Any:
        import pandas

        step = _offset_from(self.step) if isinstance(self.step, dict) else self.step
        options = {"periods": count, "freq": step, "name": self.name}
        if self.kind == "number":
            return pandas.Index(first + self.step * np.arange(count), name=self.name)
        if self.kind == "period":
            return pandas.period_range(first, **options)
        if self.kind == "duration":
            return pandas.timedelta_range(first, **options)
        first = pandas.Timestamp(first)
        return pandas.date_range(first.tz_convert(self.zone) if self.zone else first, **options)


def _frequency(index: Any) -> str | dict[str, Any] | None:
    from pandas.tseries.frequencies import to_offset

    if index.freq is None:
        return type(index)(index, freq="infer").freqstr
    # A name such as "C" leaves out the holidays, and `DateOffset(months=1)` has none.
    named = index.dtype.kind != "M" or not (
        index.freqstr.startswith("<")
        or index.freq.kwds.get("calendar")
        or index.freq.kwds.get("offset")
        or to_offset(index.freqstr) != index.freq
    )
    return index.freqstr if named else _parts_of(index.freq)


def _parts_of(offset: Any) -> dict[str, Any]:
    parts = {"n": offset.n, "normalize": offset.normalize, **offset.kwds}
    if calendar := parts.pop("calendar", None):
        parts["weekmask"] = "".join(str(int(day)) for day in calendar.weekmask)
        parts["holidays"] = calendar.holidays.astype(str).tolist()
    for key, value in parts.items():
        if isinstance(value, datetime.timedelta):
            parts[key] = value.total_seconds()
        elif key in ("start", "end"):
            parts[key] = [f"{time:%H:%M}" for time in value]
        elif hasattr(value, "weekday"):  # such as dateutil's MO(2)
            parts[key] = [value.weekday, value.n]
    return {"type": type(offset).__name__, **parts}


def _offset_from(saved: dict[str, Any]) -> Any:
    import pandas
    from dateutil.relativedelta import weekday

    parts = dict(saved)
    if "offset" in parts:
        parts["offset"] = datetime.timedelta(seconds=parts["offset"])
    if isinstance(parts.get("weekday"), list):
        parts["weekday"] = weekday(*parts["weekday"])
    return getattr(pandas.offsets, parts.pop("type"))(**parts)


def _step(index: Any, kind: str) -> tuple[Any, bool]:
    """The index's step, or None; and whether pandas vouches that no label is skipped."""
    if kind != "number" and (frequency := _frequency(index)):
        return frequency, kind != "period"
    if kind == "time" and (frequency := _frequency(index[-12:])):  # months have no one length
        return frequency, False
    if len(index) < 2:
        return None, False
    steps = (index[1:] - index[:-1]).sort_values()
    middle = steps[(len(steps) - 1) // 2]
    return (np.asarray(middle).item() if kind == "number" else f"{middle.value}ns"), False
