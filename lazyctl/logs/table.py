"""The cells of a text, sheet or frame, under their names and indexed by line number."""

import io
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lazyctl.logs import damage, names
from lazyctl.logs.formats import Columns
from lazyctl.logs.increments import Increment, stated_in
from lazyctl.logs.layout import Layout, cell_text, find_layout, find_separator, split
from lazyctl.logs.names import at_lines
from lazyctl.logs.numbers import decimal_mark, readings, to_numbers
from lazyctl.logs.options import Options
from lazyctl.logs.sections import SPARE, repeated_headers, under_names
from lazyctl.logs.sources import Sheet
from lazyctl.logs.stamps import is_stamp

_HEAD_LINES, _HEAD_CHARACTERS = 1000, 300_000
_EMPTY = ["", "NaN", "nan", "NA", "null", "NULL"]  # how programs write "no reading in this row"
_INVISIBLE = re.compile(r"\ufeff|\x1a|\x1b\[[\d;]*m")  # byte-order and end-of-file marks, colours
_POINT_OR_THOUSAND = re.compile(r"\.(?<=\d\.)(?<!:\d\d\.)\d{3}(?![\d.])")
_SUMMARY = re.compile(
    r"((grand )?totals?|sum(me)?|average|avg|mean|min(imum)?|max(imum)?|count|std ?dev)\W*", re.I
)


@dataclass
class Table:
    cells: pd.DataFrame
    units: dict[str, str]
    increments: list[Increment]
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
            spread = cells.iloc[:: len(cells) // 50 + 1]
            self._samples[name] = [cell.strip() for cell in spread.astype(str)]
        return self._samples[name]


def read_table(sheet: Sheet, options: Options, notes: list[str]) -> Table:
    if isinstance(sheet, Columns):
        return _from_columns(sheet, options, notes)
    wanted = (*options.columns, *(options.time or ()))
    if isinstance(sheet, str):
        layout, cells, usual = _from_text(sheet, wanted, options.decimal, notes)
    else:
        layout, cells, usual = _from_rows(sheet, wanted, notes)
    cells = _without_overflow(_without_footer(cells, notes), notes).infer_objects()
    unnamed = [name for name in cells if name.startswith("column ") and cells[name].isna().all()]
    units = {name: names.unit_in(name) for name in cells}
    units |= zip(layout.names, layout.units, strict=True)
    return Table(
        cells.drop(columns=unnamed), units, layout.increments, options.decimal, usual, notes
    )


def _from_text(
    text: str, wanted: tuple[str, ...], decimal: str | None, notes: list[str]
) -> tuple[Layout, pd.DataFrame, str | None]:
    """The layout, the named cells, and the decimal mark that they show."""
    text = _INVISIBLE.sub("", text.replace("\0", ""))
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    lines = text.split("\n")
    continued = damage.join_quoted(lines) if '"' in text else []
    head = lines[: min(_HEAD_LINES, text.count("\n", 0, _HEAD_CHARACTERS) + 2)]
    separator = find_separator(head)
    layout = find_layout(split(head, separator), wanted, notes)
    if damage.GARBLED.search("".join(layout.names + layout.units)):
        raise damage.not_text("the header")
    damage.free_headers(lines, layout, separator, notes)
    damage.blank_garbled(lines, layout.start, notes)
    damage.blank_cut_short(lines, layout.start, separator, notes)
    body = "\n".join(lines[layout.start :]).rstrip("\n")
    usual = decimal_mark(map(readings, _spread_cells(body, separator)))
    doubtful = not (decimal or usual) and bool(_POINT_OR_THOUSAND.search(body))
    if doubtful and separator == ",":  # whoever parts cells with commas writes decimal points
        usual, doubtful = ".", False
    form = {"decimal": decimal or usual or ".", "dtype": object if doubtful else None}
    cells = _parse(body, separator, len(layout.names), form)
    if headers := repeated_headers(cells, layout):
        widest = max(map(len, split([lines[layout.start + i] for i in headers], separator)))
        if widest > len(layout.names):
            cells = _parse(body, separator, widest, form)
            headers = repeated_headers(cells, layout)
    cells.index += layout.start + 1
    cells = under_names(cells, layout, headers, notes)
    cells = cells.drop(index=[i + 1 for i in continued], errors="ignore")
    # A row of NaN, or a lone "", is a sample that was lost.
    blank = cells.index[cells.isna().all(axis=1)]
    empty = [line for line in blank if not re.search(r'\w|^""$', lines[line - 1])]
    return layout, _without_empty_rows(cells, empty, notes), usual


def _from_rows(
    rows: list[list[Any]], wanted: tuple[str, ...], notes: list[str]
) -> tuple[Layout, pd.DataFrame, str | None]:
    layout = find_layout([list(map(cell_text, row)) for row in rows[:_HEAD_LINES]], wanted, notes)
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object).iloc[layout.start :]
    cells = under_names(cells, layout, repeated_headers(cells, layout), notes)
    filled = cells.index[cells.notna().any(axis=1)]
    cells = cells.loc[: filled[-1]]
    cells = _without_empty_rows(cells, cells.index.difference(filled).tolist(), notes)
    return layout, cells.where(~cells.isin(_EMPTY), None), _mark_in_texts(cells)


def _from_columns(columns: Columns, options: Options, notes: list[str]) -> Table:
    frame, index = columns.frame, columns.frame.index
    if frame.empty:
        raise ValueError("it is empty.")
    # An index without a name counts rows, unless it holds times or fractions of seconds.
    named = [name for name in index.names if name is not None and name not in frame.columns]
    timed = index.dtype.kind in "Mmf" or isinstance(index, pd.PeriodIndex)
    if timed and index.name is None and "time" not in map(names.stem, map(str, frame)):
        frame, named = frame.rename_axis("time"), ["time"]
    frame = frame.reset_index(named) if named else frame
    parts = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    written = [" ".join(map(str, part)).strip() for part in parts]
    labels = names.numbered(written)
    typed = {label: _plainly_typed(frame.iloc[:, i]) for i, label in enumerate(labels)}
    cells = pd.DataFrame(typed, range(1, len(frame) + 1)).infer_objects()
    units = dict(zip(labels, map(names.unit_in, written), strict=True)) | columns.units
    increments = stated_in(columns.settings)
    return Table(cells, units, increments, options.decimal, _mark_in_texts(cells), notes)


def _plainly_typed(column: pd.Series) -> Any:
    """Times, numbers or objects, whichever of pandas' many types the column has."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp().array
    if column.dtype.kind in "Mm":
        return (pd.DatetimeIndex if column.dtype.kind == "M" else pd.TimedeltaIndex)(column).array
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    cells = column.astype(object)
    cells = cells.where(cells.map(pd.api.types.is_scalar).astype(bool), "nested")
    return cells.where(cells.notna() & ~cells.isin(_EMPTY), None).to_numpy()


def _mark_in_texts(cells: pd.DataFrame) -> str | None:
    spread = cells.iloc[:: len(cells) // 500 + 1].to_numpy(object).ravel()
    return decimal_mark(readings(cell) for cell in spread if isinstance(cell, str))


def _spread_cells(body: str, separator: str) -> list[str]:
    """Whole cells from twenty places in the text, since a log often starts with round numbers."""
    found = []
    for at in range(0, len(body), max(len(body) // 20, 2000)):
        lines = body[at : at + 2000].split("\n")[bool(at) : -1 if at + 2000 < len(body) else None]
        found += re.findall(rf'"[^"\n]*"|[^"\n{separator}]+', "\n".join(lines))
    return [cell.strip('"') for cell in found]


def _parse(body: str, separator: str, width: int, form: dict[str, Any]) -> pd.DataFrame:
    """The cells, with one spare column that catches the rows that are too long."""
    header = separator.join(map(str, range(width + 1)))
    try:
        cells = pd.read_csv(
            io.BytesIO(f"{header}\n{body}".encode()),
            sep=r"\s+" if separator == " " else separator,
            usecols=range(width + 1),
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            na_values=_EMPTY,
            keep_default_na=False,
            low_memory=False,
            **form,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"a quotation mark is never closed ({str(error).strip()}).") from error
    return cells.set_axis(range(width + 1), axis=1)


def _without_empty_rows(cells: pd.DataFrame, empty: list[int], notes: list[str]) -> pd.DataFrame:
    if not empty:
        return cells
    notes.append(f"Skipped {len(empty)} empty row(s): {at_lines(empty)}.")
    return cells.drop(index=empty)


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
    spare = cells[SPARE].dropna()
    lines = spare.index[np.isfinite(to_numbers(spare, ".", None))]
    cells = cells.drop(columns=SPARE)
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
