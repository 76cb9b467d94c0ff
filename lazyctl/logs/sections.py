"""Logs that were joined end to end: the rows below each header go by that header's names."""

import numpy as np
import pandas as pd

from lazyctl.logs import names
from lazyctl.logs.layout import TEXT, Layout, Row, cell_text, kinds_of

SPARE = ""  # the column past the last name, which catches the rows that are too long


def repeated_headers(cells: pd.DataFrame, layout: Layout) -> dict[int, Row]:
    """The labels of each header among the rows, by its position."""
    known = {names.plain(label) for label in layout.labels if label}
    words = [label for label in layout.labels if kinds_of([label]) == TEXT]
    spellings = {f(word) for word in words for f in (str, str.lower, str.upper, str.title)}
    suspect = np.zeros(len(cells), dtype=bool)
    for _, column in cells.select_dtypes(exclude="number").items():
        suspect |= column.isin(spellings).to_numpy()
    headers = {}
    for position, values in zip(np.flatnonzero(suspect), cells[suspect].to_numpy(), strict=True):
        row = _row(values)
        fresh = [cell for cell in row if cell and names.plain(cell) not in known]
        enough = sum(map(bool, row)) - len(fresh) >= 2 or len(row) >= len(layout.labels)
        if enough and kinds_of([*fresh, "end"]) == TEXT * (len(fresh) + 1):
            headers[int(position)] = row
    return headers


def under_names(
    cells: pd.DataFrame, layout: Layout, headers: dict[int, Row], notes: list[str]
) -> pd.DataFrame:
    """Columns by position become columns by name, and SPARE."""
    if not headers:
        return _named(cells, layout.names)
    orders = {tuple(layout.names): 0}
    order_of = np.zeros(len(cells), dtype=np.int64)
    for (position, row), end in zip(headers.items(), [*list(headers)[1:], None], strict=True):
        order_of[position:end] = orders.setdefault(_names(row, layout), len(orders))
    for position in headers:
        order_of[_heading(cells, position, layout)] = -1
    lines = cells.index[list(headers)]
    notes.append(
        f"The header comes again at {names.at_lines(lines)}; columns were matched by name."
    )
    parts = [_named(cells[order_of == i], list(order)) for order, i in orders.items()]
    return pd.concat([part.astype(object) for part in parts]).sort_index()


def _named(cells: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    return cells.reindex(columns=range(len(labels) + 1)).set_axis([*labels, SPARE], axis=1)


def _row(values: np.ndarray) -> Row:
    row = [cell_text(cell) for cell in values]
    while row and not row[-1]:
        row.pop()
    return row


def _names(row: Row, layout: Layout) -> tuple[str, ...]:
    """A header's labels as the first header spells them. Equal labels keep their order."""
    unused = list(zip(map(names.plain, layout.labels), layout.names, strict=True))
    found = []
    for i, label in enumerate(row + [""] * (len(layout.labels) - len(row))):
        match = next((pair for pair in unused if pair[0] == names.plain(label)), None)
        if match:
            unused.remove(match)
        found.append(match[1] if match else label or f"column {i + 1}")
    return tuple(names.numbered(found))


def _heading(cells: pd.DataFrame, header: int, layout: Layout) -> slice:
    """The header, with the titles and units around it that the first header had too."""

    def belongs(i: int) -> bool:
        row = _row(cells.iloc[i].to_numpy()) if 0 <= i < len(cells) else None
        if row is None or abs(i - header) > layout.start or kinds_of(row) == layout.usual:
            return False
        first = next(filter(None, row), "")
        return not first or (first in layout.preamble and kinds_of([first]) == TEXT)

    top, bottom = header, header + 1
    while belongs(top - 1):
        top -= 1
    while belongs(bottom):
        bottom += 1
    return slice(top, bottom)
