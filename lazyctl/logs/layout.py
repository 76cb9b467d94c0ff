"""Where the table is in a text: its separator, its header and its first row of data."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from lazyctl.logs import names
from lazyctl.logs.numbers import readings
from lazyctl.logs.stamps import is_stamp

Row = list[str]
NUMBER, STAMP, TEXT, BLANK = "n", "s", "t", "_"

_HEAD_LINES = 1000
_SEPARATORS = "\t;|, "  # a comma or a space may be part of a cell, so they are tried last
_NO_READING = re.compile(r"|bad( .*)?|nan|n/?a|null|none|#.*[!?]|#n/a|[+-]?inf(inity)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    units: list[str]
    start: int  # lines before the data
    notes: list[str]


def find_layout(text: str, wanted: Sequence[str]) -> Layout:
    """Study the first lines. `wanted` names help to pick the header among rows of text."""
    lines = [line + "\n" for line in text[:300_000].split("\n", _HEAD_LINES)[:_HEAD_LINES]]
    separator = _separator(lines)
    rows = _split(lines, separator)
    kinds = list(map(_kinds, rows))
    data = Counter(kind for kind in kinds if _has_data(kind))
    if not data:
        raise ValueError("the file holds no rows of numbers." if text.strip() else "it is empty.")
    usual = max(data, key=lambda kind: data[kind] * len(kind))
    start, candidates = _top_of_data(rows, kinds, usual)
    width = len(usual)
    header = max(candidates, key=lambda i: (*_merit(rows[i], wanted, width), i), default=None)
    if header is None or not _spans(rows[header], width):
        width = max(map(len, kinds[start:]))
        note = "There is no header, so the columns are named 'column 1', 'column 2' and so on."
        notes = [note, *_skipped(rows, range(start), "above the data")]
        return Layout(
            separator, [f"column {i + 1}" for i in range(width)], [""] * width, start, notes
        )
    return _headed(separator, rows, header, start)


def _kind(cell: str) -> str:
    if _NO_READING.fullmatch(cell.lower()):
        return BLANK
    return NUMBER if readings(cell) else STAMP if is_stamp(cell) else TEXT


def _kinds(row: Row) -> str:
    return "".join(map(_kind, row)).rstrip(BLANK)


def _has_data(kinds: str) -> bool:
    return NUMBER in kinds or STAMP in kinds


def _split(lines: list[str], separator: str) -> list[Row]:
    """One row for each line; the lines that continue a quoted cell are left empty."""
    if separator == " ":
        lines = [line.strip().replace("\t", " ") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for row in reader:
            rows.append([" ".join(cell.split()) for cell in row])
            rows += [[]] * (reader.line_num - len(rows))
    except csv.Error as error:
        raise ValueError(f"line {len(rows) + 1} is not a row of a table ({error}).") from error
    return rows


def _separator(lines: list[str]) -> str:
    """The first separator that parts the data; if several do, the first that fits a header too."""
    filled = [line for line in lines if line.strip()]
    sample = filled[-50:]
    single = sum(_kind(line.strip('" \n')) == NUMBER and " " not in line.strip() for line in sample)
    # "1,5" is one number under the heading "y", and two under "u,y".
    heading = next((line for line in reversed(filled) if _kind(line.strip()) == TEXT), "")
    if 2 * single > len(sample) and not re.search(r"[,;\t]", heading):
        return "\t"
    widths = {separator: _data_widths(_split(sample, separator)) for separator in _SEPARATORS}
    most = max(map(len, widths.values()))
    parting = [separator for separator in _SEPARATORS if 2 * len(widths[separator]) >= most]
    for separator in parting:
        width = statistics.mode(widths[separator] or [2])
        head = map(_kinds, _split(filled[:100], separator))
        if any(len(kinds) >= width and not _has_data(kinds) for kinds in head):
            return separator
    return parting[0]


def _data_widths(rows: list[Row]) -> list[int]:
    kinds = (_kinds(row) for row in rows if len(row) > 1)
    return [max(len(kind), 2) for kind in kinds if _has_data(kind)]


def _top_of_data(rows: list[Row], kinds: list[str], usual: str) -> tuple[int, list[int]]:
    """Walk up from a typical row to the first row of data, then through the rows above it."""
    typical = [i for i, kind in enumerate(kinds) if kind == usual]
    start = typical[0]
    for above, below in pairwise(typical[:4]):  # settings above the table may look like data
        if "" in kinds[above:below] and TEXT * len(usual) in kinds[above:below] and typical[8:]:
            start = below
    candidates: list[int] = []
    for i in reversed(range(start)):
        if not any(rows[i]):
            continue
        if not candidates and _is_data(kinds[i], usual):
            start = i
        elif _has_data(kinds[i]) and not all(_has_data(kinds[j]) for j in candidates):
            break
        else:
            candidates.append(i)
    return start, candidates


def _is_data(kinds: str, usual: str) -> bool:
    pairs = [(kind, due) for kind, due in zip(kinds, usual, strict=False) if _has_data(due)]
    if not pairs:
        return TEXT not in kinds
    return _has_data(pairs[0][0]) or (STAMP, STAMP) in pairs or TEXT not in dict(pairs)


def _spans(row: Row, width: int) -> bool:
    return len(row) >= min(width, 2)


def _merit(row: Row, wanted: Sequence[str], width: int) -> tuple[float, ...]:
    """How much a row looks like column names, rather than a title, groups or units."""
    cells = [cell for cell in row if cell]
    units = sum(map(names.is_unit, cells)) / len(cells)
    return (
        2 * len(cells) > width,
        sum(bool(names.matches(name, cells)) for name in wanted),
        units <= 0.5,
        any(map(names.names_a_clock, cells)),
        not _has_data(_kinds(cells)),
        len(set(cells)),
        -units,
    )


def _headed(separator: str, rows: list[Row], header: int, start: int) -> Layout:
    labels = rows[header]
    if labels[0] == "#" and separator == " ":  # as numpy.savetxt writes it
        labels = labels[1:]
    labels = [labels[0].removeprefix("# "), *labels[1:]]
    units = [names.unit_in(label) for label in labels]
    between = [i for i in range(header + 1, start) if any(rows[i])]
    notes = _skipped(rows, range(header), "above the header")
    texts = (i for i in between if not _has_data(_kinds([c for c in rows[i] if c != "1"])))
    if unit_row := next((i for i in texts if any(map(names.is_unit, rows[i]))), None):
        for column, cell in enumerate(rows[unit_row][: len(units)]):
            units[column] = names.unit_in(cell) or cell or units[column]
        notes.append(f"Took line {unit_row + 1} as the units.")
        between.remove(unit_row)
    notes += _skipped(rows, between, "below the header")
    if header:
        labels = _grouped(labels, rows[header - 1])
    labels = [label or f"column {i + 1}" for i, label in enumerate(labels)]
    return Layout(separator, names.numbered(labels), units, start, notes)


def _grouped(labels: Row, groups: Row) -> Row:
    """Put the group's name, which a merged cell gives only once, before each repeated name."""
    result, group = [], ""
    for i, label in enumerate(labels):
        group = groups[i] if i < len(groups) and groups[i] else group
        repeated = label and labels.count(label) > 1 and sum(map(bool, groups)) > 1
        result.append(f"{group} {label}".strip() if repeated else label)
    return result


def _skipped(rows: list[Row], which: Sequence[int], where: str) -> list[str]:
    filled = [i for i in which if any(rows[i])]
    if not filled:
        return []
    first = " ".join(filter(None, rows[filled[0]]))[:60]
    return [f"Skipped {len(filled)} line(s) {where}, from line {filled[0] + 1}: {first!r}."]
