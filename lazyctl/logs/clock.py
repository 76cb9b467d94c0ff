"""Which columns tell the time, and what time they tell."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lazyctl.logs import names, stamps
from lazyctl.logs.names import at_lines, seconds_in
from lazyctl.logs.numbers import readings
from lazyctl.logs.options import Options
from lazyctl.logs.stamps import NO_TIME, SECOND
from lazyctl.logs.table import Table

_COMPACT = re.compile(r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d{4}|\d{6})?")  # 20240131134500
_SERIAL_1970 = 25_569  # spreadsheets count days from 1899-12-30
_ROUND_PERIODS = np.array([1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600])


@dataclass(frozen=True)
class Clock:
    """Each row's time, or NaN. Dates are seconds after `origin`, which keeps their precision."""

    name: str
    seconds: NDArray[np.float64]
    origin: pd.Timestamp | None = None

    def labels(self, seconds: NDArray[np.float64]) -> pd.Index:
        if self.origin is None:
            return pd.Index(seconds, name=self.name)
        elapsed = np.round(seconds * SECOND).astype("m8[ns]")
        return pd.Index(self.origin + pd.TimedeltaIndex(elapsed), name=self.name)


def find_clocks(table: Table, options: Options) -> list[tuple[str, ...]]:
    """The time columns: none, one clock (perhaps as date and time), or a clock for each tag."""
    if options.time is not None:
        stated = tuple(names.find(name, table.names) for name in options.time)
        return [stated] if stated else []
    stamped = [name for name in table.names if _mostly_stamps(table, name)]
    counted = [
        name for name in table.names if name not in stamped and _counts_time(table, name, options)
    ]
    rising = [name for name in counted if not (np.diff(table.numbers(name)) < 0).any()]
    for found in (stamped, rising):
        if len(found) > 1 and found == table.names[:: max(len(table.names) // len(found), 2)]:
            return [(name,) for name in found]
    dated = [name for name in stamped if any(map(stamps.has_date, table.sample(name)))]
    timed = [
        name
        for name in stamped
        if table.cells[name].dtype.kind == "m" or any(":" in cell for cell in table.sample(name))
    ]
    if dated and timed and not set(dated) & set(timed):
        return [(dated[0], timed[0])]
    # Beside the clock may stand the times of the query, the batch or the export.
    moments = sorted(
        (name for name in dated if name in timed),
        key=lambda name: (len(set(table.sample(name))) == 1, not names.names_a_clock(name)),
    )
    found = moments + timed + counted + dated
    # A wall clock may tick more slowly than the samples come, while a counter beside it keeps up.
    if (
        counted
        and timed
        and table.cells[counted[0]].nunique() > 1.2 * table.cells[found[0]].nunique()
    ):
        found = counted
    unread = [name for name in table.names if names.names_a_clock(name)]
    if not found and unread and not any(map(readings, table.sample(unread[0]))):
        raise _unreadable(table, unread[0])
    found = found or [name for name in table.names if _is_unnamed_clock(table, name, options)]
    return [(found[0],)] if found else []


def _mostly_stamps(table: Table, name: str) -> bool:
    if (kind := table.cells[name].dtype.kind) != "O":
        return kind in "Mm"
    sample = table.sample(name)
    return 2 * sum(map(stamps.is_stamp, sample)) > len(sample)


def _counts_time(table: Table, name: str, options: Options) -> bool:
    if not names.names_a_clock(name):
        return False
    values = table.numbers(name)
    steps = np.diff(values[np.isfinite(values)])
    steps = steps[steps != 0]
    if not len(steps):
        return False
    if names.stem(name) in ("t", "ts"):  # a temperature, unless it rises like a clock
        return _rises_evenly(steps) and not _is_wanted(table, name, options)
    return True


def _is_unnamed_clock(table: Table, name: str, options: Options) -> bool:
    """A column that rises evenly in a unit of time, or the first if it counts stated increments."""
    has_unit, first = bool(seconds_in(table.units[name])), name == table.names[0]
    if _is_wanted(table, name, options) or not (has_unit or (first and table.increments)):
        return False
    values = table.numbers(name)
    steps = np.diff(values[np.isfinite(values)])
    if not (
        len(steps) and np.mean(steps > 0) >= 0.9 and ((first and has_unit) or _rises_evenly(steps))
    ):
        return False
    if not (has_unit or _stated_scale(table, name, values)):
        return False
    table.notes.append(f"Took {name!r} as the time. If it is a signal, set `time` to none.")
    return True


def _rises_evenly(steps: NDArray[np.float64]) -> bool:
    usual = np.percentile(steps, 50, method="lower")
    return bool(np.mean(abs(steps / usual - 1) < 0.25) >= 0.8)


def _is_wanted(table: Table, name: str, options: Options) -> bool:
    return any(name in names.matches(column, table.names) for column in options.columns)


def _stated_scale(table: Table, name: str, values: NDArray[np.float64]) -> float | None:
    """The seconds in one count, if the column steps by a stated increment or numbers the rows."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    if not (table.increments and len(steps)):
        return None
    step = np.median(steps)
    for increment in table.increments:
        if np.isclose(step, increment.size, rtol=0.01, atol=0):
            return increment.unit
    return table.increments[0].seconds if step == 1 and not names.names_a_clock(name) else None


def _unreadable(table: Table, name: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds no times that can be read; it has "
        f"{names.listing(table.sample(name)[:2]) or 'only empty cells'}. Write times as seconds or "
        "as 2024-01-31 13:45:00, or set the `time` option to another column, or to none."
    )


def read_clock(table: Table, columns: tuple[str, ...], options: Options) -> Clock:
    name = columns[-1]
    if len(columns) == 1 and not _mostly_stamps(table, name):
        clock = _counted(table, name)
    else:
        clock = _stamped(table, columns, options.dayfirst)
    unread = np.isnan(clock.seconds) & table.cells[name].notna().to_numpy()
    if 2 * unread.sum() >= table.cells[name].count():
        raise _unreadable(table, name)
    return clock


def _stamped(table: Table, columns: tuple[str, ...], dayfirst: bool | None) -> Clock:
    name = columns[-1]
    typed = [table.cells[column] for column in columns]
    kinds = "".join(cells.dtype.kind for cells in typed)
    if kinds in ("M", "Mm"):
        moments = typed[0] if kinds == "M" else typed[0].ffill() + typed[1]
        zone = "UTC" if moments.dt.tz else None
        return _from_ticks(name, stamps.ticks_of(pd.to_datetime(moments, utc=True)), zone)
    cells = typed[0] if kinds == "m" else table.cells[name].astype("string")
    if len(columns) > 1:  # a date may be written only where it changes
        cells = table.cells[columns[0]].astype("string").ffill() + " " + cells
    sample = cells.dropna().iloc[:: len(cells) // 50 + 1].tolist()
    if kinds == "m" or not any(map(stamps.has_date, sample)):
        ticks = stamps.read_times_of_day(cells, table.notes)
        return Clock(name, np.where(ticks == NO_TIME, np.nan, ticks / SECOND))
    zone = "UTC" if any(map(stamps.has_zone, sample)) else None
    return _from_ticks(name, stamps.read_dated(cells, dayfirst, table.notes), zone)


def _from_ticks(name: str, ticks: NDArray[np.int64], zone: str | None) -> Clock:
    known = ticks != NO_TIME
    first = ticks[known.argmax()]
    origin = pd.Timestamp(first, tz=zone)
    return Clock(name, np.where(known, (ticks - first) / SECOND, np.nan), origin)


def _counted(table: Table, name: str) -> Clock:
    values = table.numbers(name)
    known = np.unique(values[np.isfinite(values)])
    unit = table.units[name] or re.split(r"\W+", names.stem(name))[-1]
    if scale := seconds_in(unit):
        if scale != 1:
            table.notes.append(f"Converted {name!r} from {unit} to seconds.")
        return Clock(name, values * scale)
    if scale := _stated_scale(table, name, values):
        if scale != 1:
            table.notes.append(f"{name!r} counts in steps of {scale:g} s, by the stated increment.")
        return Clock(name, values * scale)
    if len(known) > 1 and _are_serial_dates(known, name):
        table.notes.append(
            f"Read {name!r} as spreadsheet dates. If it counts seconds, call it '{name} (s)'."
        )
        seconds = np.round((values - _SERIAL_1970) * 86_400, 3)
        first = np.nanmin(seconds) // 1
        return Clock(name, np.round(seconds - first, 3), pd.Timestamp(first, unit="s"))
    if len(known) and all(_COMPACT.fullmatch(f"{end:.15g}") for end in known[[0, -1]]):
        digits = pd.Series(values, table.cells.index).map("{:0<14.0f}".format)
        cells = digits.str.replace(r"(....)(..)(..)(..)(..)(..)", r"\1-\2-\3 \4:\5:\6", regex=True)
        return _from_ticks(name, stamps.read_dated(cells, None, table.notes), None)
    for scale, unit in ((1e-3, "milliseconds"), (1e-6, "microseconds"), (1e-9, "nanoseconds")):
        if len(known) and known[0] * scale > 1e9 and known[-1] * scale < 4e9:
            table.notes.append(f"Read {name!r} as {unit} since 1970.")
            origin = pd.Timestamp(round(known[0]) * round(scale * SECOND), tz="UTC")
            return Clock(name, (values - known[0]) * scale, origin)
    return Clock(name, values)


def _are_serial_dates(days: NDArray[np.float64], name: str) -> bool:
    """Days between 1982 and 2064, in steps that are a round number of seconds."""
    step = np.median(np.diff(days)) * 86_400
    round_step = np.isclose(step, _ROUND_PERIODS, rtol=0.01).any() or step < 1
    return bool(days[0] > 30_000 and days[-1] < 60_000 and (round_step or "dat" in name.lower()))


def timed_rows(table: Table, clock: Clock, filled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows with a time, noting the `filled` ones that are lost for want of it."""
    timed = np.isfinite(clock.seconds)
    lost = table.cells.index[filled & ~timed]
    if len(lost):
        table.notes.append(
            f"Dropped {len(lost)} row(s) with no readable time in {clock.name!r}: {at_lines(lost)}."
        )
    return timed
