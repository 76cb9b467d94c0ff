"""The cells of a text, under their names and indexed by line number."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lazyctl.logs.layout import Layout, find_layout
from lazyctl.logs.numbers import decimal_mark, readings, to_numbers
from lazyctl.logs.options import Options
from lazyctl.logs.stamps import is_stamp

_EMPTY = ["", "NaN", "nan", "NA", "null", "NULL"]  # how programs write "no reading in this row"
_SUMMARY = re.compile(
    r"((grand )?totals?|sum(me)?|average|avg|mean|min(imum)?|max(imum)?|count|std ?dev)\W*", re.I
)


@dataclass
class Table:
    cells: pd.DataFrame
    units: dict[str, str]
    stated_decimal: str | None
    usual_decimal: str | None
    notes: list[str]
    _samples: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def numbers(self, name: str) -> NDArray[np.float64]:
        return to_numbers(self.cells[name], self.stated_decimal, self.usual_decimal)

    def sample(self, name: str) -> list[str]:
        """Up to 50 cells that are not empty, from all over the column."""
        if name not in self._samples:
            cells = self.cells[name].dropna()
            self._samples[name] = [
                str(cell).strip() for cell in cells.iloc[:: len(cells) // 50 + 1]
            ]
        return self._samples[name]


def at_lines(lines: Sequence[int] | NDArray[np.int64]) -> str:
    shown = ", ".join(map(str, lines[:3]))
    rest = f" and {len(lines) - 3} more" if len(lines) > 3 else ""
    return f"line {shown}" if len(lines) == 1 else f"lines {shown}{rest}"


def read_table(text: str, options: Options, notes: list[str]) -> Table:
    text = text.replace("\0", "").removeprefix("\ufeff")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    layout = find_layout(text, (*options.columns, *(options.time or ())))
    notes += layout.notes
    body = text.split("\n", layout.start)[-1].rstrip("\n")
    usual = decimal_mark(map(readings, _spread_cells(body, layout.separator)))
    cells = _parse(body, layout, options.decimal or usual or ".")
    cells = _without_footer(_without_empty_rows(cells, body, notes), notes)
    cells = _without_overflow(cells, notes)
    units = dict(zip(layout.names, layout.units, strict=True))
    unnamed = [name for name in cells if name.startswith("column ") and cells[name].isna().all()]
    return Table(cells.drop(columns=unnamed), units, options.decimal, usual, notes)


def _spread_cells(body: str, separator: str) -> list[str]:
    """Whole cells from twenty places in the text, since a log often starts with round numbers."""
    found = []
    for at in range(0, len(body), max(len(body) // 20, 2000)):
        lines = body[at : at + 2000].split("\n")[bool(at) : -1 if at + 2000 < len(body) else None]
        found += re.findall(rf'"[^"\n]*"|[^"\n{separator}]+', "\n".join(lines))
    return [cell.strip('"') for cell in found]


def _parse(body: str, layout: Layout, decimal: str) -> pd.DataFrame:
    """The cells, with one spare column that catches the rows that are too long."""
    columns = range(len(layout.names) + 1)
    header = layout.separator.join(map(str, columns))
    try:
        cells = pd.read_csv(
            io.BytesIO(f"{header}\n{body}".encode()),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal=decimal,
            usecols=columns,
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            na_values=_EMPTY,
            keep_default_na=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"a quotation mark is never closed ({str(error).strip()}).") from error
    cells.columns = pd.Index([*layout.names, ""])
    cells.index += layout.start + 1
    return cells


def _without_empty_rows(cells: pd.DataFrame, body: str, notes: list[str]) -> pd.DataFrame:
    empty = cells.isna().all(axis=1).to_numpy(copy=True)
    if empty.any():  # a row of NaN, or a lone "", is a sample that was lost
        lines = body.split("\n")
        empty[empty] = [not re.search(r'\w|^""$', lines[i]) for i in np.flatnonzero(empty)]
    if not empty.any():
        return cells
    notes.append(f"Skipped {empty.sum()} empty row(s): {at_lines(cells.index[empty])}.")
    return cells[~empty]


def _without_footer(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Cut off closing remarks, and totals that would pass for samples."""
    end = len(cells)
    while end > max(len(cells) - 50, 1):
        above, row = ([str(c).strip() for c in cells.iloc[i].dropna()] for i in (end - 2, end - 1))
        remark = len(row) == 1 < cells.shape[1] - 1 and not (readings(row[0]) or is_stamp(row[0]))
        total = any(_SUMMARY.fullmatch(cell) and cell not in above for cell in row[:1] + row[-1:])
        if not (remark or total):
            break
        end -= 1
    if end == len(cells):
        return cells
    notes.append(f"Skipped totals or remarks below the data: {at_lines(cells.index[end:])}.")
    return cells.iloc[:end]


def _without_overflow(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A row with a number too many may have its cells under the wrong names."""
    spare = cells[""].dropna()
    lines = spare.index[np.isfinite(to_numbers(spare, ".", None))]
    cells = cells.drop(columns="")
    if 10 * len(lines) > len(cells):
        raise ValueError(
            f"there are more cells than the header's {cells.shape[1]} names on {at_lines(lines)}. "
            "Name every column; if the numbers have decimal commas, save with semicolons or tabs."
        )
    if len(lines):
        notes.append(f"{len(lines)} row(s) with too many cells became gaps: {at_lines(lines)}.")
        cells = cells.mask(np.broadcast_to(cells.index.isin(lines)[:, None], cells.shape))
    if len(spare) > len(lines):
        notes.append(f"Ignored text beyond the last column: {at_lines(spare.index.drop(lines))}.")
    return cells
