"""The long format of historians: each row holds one reading of one tag."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lazyctl.logs import names
from lazyctl.logs.clock import Clock
from lazyctl.logs.numbers import readings
from lazyctl.logs.options import Options
from lazyctl.logs.table import Table, at_lines

_TAG = re.compile(
    r"(tag|var(iable)?|signal|point|sensor|channel|item|metric|parameter|node|entity)"
    r" ?(name|id|path)?|name|id"
)
_VALUE = re.compile(r"(var|tag)? ?(value|val|wert|valeur|valor|reading)")
_QUALITY = re.compile(r"quality|status( ?code)?")
_UNITS = ("unit", "units", "uom")


def tag_and_value(
    table: Table, others: list[str], options: Options, clock: Clock | None
) -> tuple[str, str] | None:
    """The tag and value columns among `others`; None if the table has a column for each tag."""
    numeric = [name for name in others if any(map(readings, table.sample(name)))]
    values = [name for name in numeric if _VALUE.fullmatch(names.stem(name))] or numeric
    if options.value:
        values = [names.find(options.value, others)]
    if options.tag:
        tags = [names.find(options.tag, others)]
    else:
        tags = _tag_columns(table, [n for n in others if n not in values], numeric, clock)
    values = [name for name in values if name not in tags]
    if not (options.tag or options.value):
        if not tags or not values or any(names.matches(n, numeric) for n in options.columns):
            return None
        if len(values) > 1 and not names.stem(tags[0]).startswith("tag"):
            return None  # the name of a batch, say, beside several signals
    if len(tags) != 1 or len(values) != 1:
        raise ValueError(
            "each row seems to be one reading, but the columns of the tag and the value are not "
            f"clear. Set the `tag` and `value` options to two of {names.listing(others)}."
        )
    if clock is None:
        raise ValueError(
            f"tags need times. Set the `time` option to one of {names.listing(others)}."
        )
    return tags[0], values[0]


def _tag_columns(
    table: Table, candidates: list[str], numeric: list[str], clock: Clock | None
) -> list[str]:
    """Columns of recurring labels: those named like tags, else those that explain the clock."""
    labels = {name: table.cells[name].nunique() for name in candidates}
    recurring = [name for name in candidates if 0 < 2 * labels[name] <= table.cells[name].count()]
    named = [name for name in recurring if _TAG.fullmatch(names.stem(name))]
    if named or clock is None:
        named = [name for name in named if clock or labels[name] > 1]
        return [name for name in named if name not in numeric] or named
    steps = np.diff(clock.seconds)
    return [
        name
        for name in recurring
        if name not in numeric
        and not _QUALITY.fullmatch(names.stem(name))
        and names.stem(name) not in _UNITS
        and labels[name] > 1
        and (np.mean(steps == 0) > 0.2 or np.sum(steps < 0) == labels[name] - 1)
    ]


def values_of(table: Table, column: str) -> tuple[NDArray[np.float64], pd.Series]:
    """Each row's value, NaN if its quality is bad, and the text to quote if it is lost."""
    values = table.numbers(column)
    cells = table.cells[column].astype(object)
    cells[cells.isna()] = "empty"
    for name in table.names:
        if _QUALITY.fullmatch(names.stem(name)):
            bad = _bad_quality(table.cells[name])
            values[bad] = np.nan
            cells[bad] = "quality " + table.cells[name][bad].astype(str)
    return values, cells


def unit_of(table: Table, row: int) -> str:
    cells = (table.cells[name].iloc[row] for name in table.names if names.stem(name) in _UNITS)
    return next((cell.strip() for cell in cells if isinstance(cell, str)), "")


def tags_of(table: Table, column: str) -> NDArray[np.object_]:
    """Each row's tag, in the first spelling seen; None if it has none."""
    codes, distinct = pd.factorize(table.cells[column])
    if (codes < 0).any():
        lines = table.cells.index[codes < 0]
        table.notes.append(f"Dropped {len(lines)} row(s) with no tag: {at_lines(lines)}.")
    first: dict[str, str] = {}
    texts = [f"{tag:.15g}" if isinstance(tag, float) else str(tag).strip() for tag in distinct]
    return np.array([*(first.setdefault(names.plain(t), t) for t in texts), None])[codes]


def _bad_quality(cells: pd.Series) -> NDArray[np.bool_]:
    if pd.api.types.is_numeric_dtype(cells):  # OPC DA: 192 and up is good. OPC UA: 0 is good
        codes = cells.to_numpy()
        return codes < 192 if (codes == 192).any() else codes >= 1 << 30
    bad = [c for c in cells.dropna().unique() if re.match(r"bad|uncert|question", str(c), re.I)]
    return cells.isin(bad).to_numpy()
