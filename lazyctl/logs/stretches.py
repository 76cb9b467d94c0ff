"""Each file as an experiment, and several experiments as one log."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from lazyctl.logs import names
from lazyctl.logs.log import Log
from lazyctl.logs.options import Options
from lazyctl.logs.sampling import sample
from lazyctl.logs.signals import read_signals
from lazyctl.logs.sources import read_sheets
from lazyctl.logs.spacing import same_period
from lazyctl.logs.table import read_table


def read_files(paths: Sequence[Path], sheets: Sequence[str], options: Options) -> Log:
    distinct = len({path.name for path in paths}) == len(paths)
    logs = []
    for path in paths:
        label = path.name if distinct else str(path)
        notes: list[str] = []
        with _blaming(label):
            texts = _chosen_sheets(
                read_sheets(path, options.encoding, notes), sheets, options, notes
            )
        for sheet, text in texts.items():
            source = f"{label}, sheet {sheet!r}" if sheet else label
            with _blaming(source):
                logs.append((source, _experiment(source, text, options, list(notes))))
    return logs[0][1] if len(logs) == 1 else _stacked(logs)


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (f"{source}: {error}",)
        raise


def _chosen_sheets(
    texts: dict[str, str], sheets: Sequence[str], options: Options, notes: list[str]
) -> dict[str, str]:
    if "" in texts:
        return texts
    if sheets:
        return {name: texts[name] for name in (names.find(s, list(texts), "sheet") for s in sheets)}
    # A sheet of remarks has few lines with a number in them, and lacks the wanted names.
    size = {name: len(re.findall(r"\d.*", text[:100_000])) for name, text in texts.items()}
    tables = [name for name in texts if size[name] >= min(10, max(size.values()))]
    wanted = [names.stem(column) for column in options.columns]
    tables = [
        name for name in tables if all(w in names.stem(texts[name][:100_000]) for w in wanted)
    ] or tables
    if len(tables) != 1:
        raise ValueError(f"set the `sheet` option to one or more of {names.listing(tables)}.")
    if len(texts) > 1:
        notes.append(
            f"Did not read the sheets {names.listing(n for n in texts if n != tables[0])}."
        )
    return {tables[0]: texts[tables[0]]}


def _experiment(source: str, text: str, options: Options, notes: list[str]) -> Log:
    signals = read_signals(read_table(text, options, notes), options)
    rows = sample(signals, options, notes)
    if signals.timed:
        index = signals.clock.labels(rows.seconds)
    else:
        index = pd.Index(rows.seconds, name="time") if rows.dt else pd.RangeIndex(len(rows.seconds))
    data = pd.DataFrame(rows.values, index, rows.names)
    groups = np.cumsum(rows.starts) - 1
    return Log(
        data=data[list(options.columns)] if options.columns else data,
        groups=groups,
        dt=rows.dt,
        units={name: signals.units[name] for name in rows.names if signals.units[name]},
        sources=(source,) * (groups[-1] + 1),
        notes=tuple(f"{source}: {note}" for note in notes),
    )


def _stacked(logs: list[tuple[str, Log]]) -> Log:
    first = logs[0][1]
    notes = [note for _, log in logs for note in log.notes]
    shared = [
        name
        for name in first.data
        if all(len(names.matches(name, list(log.data))) == 1 for _, log in logs)
    ]
    if not shared:
        held = "; ".join(f"{source} has {names.listing(log.data, 10)}" for source, log in logs)
        raise ValueError(f"Each file is an experiment, but they share no column: {held}.")
    frames, groups, count = [], [], 0
    for source, log in logs:
        own = [names.find(name, list(log.data)) for name in shared]
        with _blaming(source):
            _check_alike(log, first, dict(zip(own, shared, strict=True)), logs[0][0])
        if extra := [name for name in log.data if name not in own]:
            notes.append(f"{source}: Left out {names.listing(extra)}, which other files lack.")
        frames.append(log[own].set_axis(shared, axis=1).rename_axis(first.data.index.name))
        groups.append(log.groups + count)
        count += len(log.sources)
    return Log(
        data=pd.concat(frames),
        groups=np.concatenate(groups),
        dt=first.dt,
        units={name: unit for name, unit in first.units.items() if name in shared},
        sources=tuple(source for _, log in logs for source in log.sources),
        notes=tuple(notes),
    )


def _check_alike(log: Log, first: Log, renamed: dict[str, str], first_source: str) -> None:
    if log.dt != first.dt and not (log.dt and first.dt and same_period(log.dt, first.dt)):
        own, other = (f"{dt:g} s" if dt else "unknown" for dt in (log.dt, first.dt))
        raise ValueError(
            f"the period is {own}, but in {first_source} it is {other}. "
            "Set the `dt` option to bring the files to one period."
        )
    for own, name in renamed.items():
        units = log.units.get(own), first.units.get(name)
        if units[0] and units[1] and names.plain(units[0]) != names.plain(units[1]):
            raise ValueError(
                f"{name!r} is in {units[0]}, but in {first_source} it is in {units[1]}. "
                "Export the files in the same units."
            )
