"""Lines that were garbled or cut short on their way to the file. Each costs only itself."""

import re
from collections.abc import Sequence

import numpy as np

from lazyctl.logs.layout import NUMBER, STAMP, TEXT, Layout, kind_of, kinds_of, split
from lazyctl.logs.names import at_lines
from lazyctl.logs.numbers import readings

# Control characters, and bytes that the stated encoding has no character for.
GARBLED = re.compile("[\x01-\x08\x0e-\x1f\udc80-\udcff]")
_GARBLE = "\x15"
_LOST = "NaN"  # a row that keeps its place, in case the rows are the only clock
_OPENS = re.compile(r'(^|[\t;|,]) *"([^"]|"")*$')
_CLOSES = re.compile(r'([^"]|"")*" *($|[\t;|,])')
_LONGEST_CELL = 100  # lines


def join_quoted(lines: list[str]) -> list[int]:
    """Move each cell that spans lines onto its first, and give the lines that this empties.

    A quotation mark that nothing closes would swallow the rows below it, so it counts as garbled.
    """
    odd = [i for i, line in enumerate(lines) if line.count('"') % 2]
    emptied: list[int] = []
    for i in odd:
        while _OPENS.search(lines[i]):
            after = max([i, *emptied[-1:]]) + 1
            below = range(after, min(i + _LONGEST_CELL, len(lines)))
            end = next((j for j in below if '"' in lines[j].replace('""', "")), None)
            if end is None or GARBLED.search(lines[i]) or not _CLOSES.match(lines[end]):
                lines[i] = lines[i].replace('"', _GARBLE)
            else:
                lines[i] = " ".join([lines[i], *lines[after : end + 1]])
                lines[after : end + 1] = [""] * (end + 1 - after)
                emptied += range(after, end + 1)
            if lines[i].count('"') % 2 == 0:
                break
    return emptied


def free_headers(lines: list[str], layout: Layout, separator: str, notes: list[str]) -> None:
    """A file with no last line end runs into the header of the file that is joined to it."""
    words = [label for label in layout.labels if kind_of(label) == TEXT]
    label = f'"?(?:{"|".join(map(re.escape, words))})"?'
    header = re.compile(rf'(?<=[\d"]){label}(?:{re.escape(separator)} *{label})+$')
    endings = (*words, *(f'{word}"' for word in words))
    glued = []
    for i in range(layout.start, len(lines)):
        found = header.search(lines[i]) if lines[i].endswith(endings) else None
        if found and {NUMBER, STAMP} & set(
            kinds_of(*split([lines[i][: found.start()]], separator))
        ):
            lines[i] = found[0]
            glued.append(i + 1)
    if glued:
        notes.append(f"Dropped {len(glued)} row(s) that run into a header: {at_lines(glued)}.")


def blank_garbled(lines: list[str], start: int, notes: list[str]) -> None:
    garbled = [i for i in range(start, len(lines)) if GARBLED.search(lines[i])]
    if 2 * len(garbled) > len(lines) - start:
        raise not_text(f"line {garbled[0] + 1}, like most others,")
    _blank(lines, garbled, "garbled, or with a quotation mark that is never closed", notes)


def not_text(what: str) -> ValueError:
    return ValueError(
        f"{what} holds bytes that are not text, or a quotation mark that is never closed. Mend it, "
        "or set the `encoding` option, for example to utf-16-le, cp1251 or shift_jis."
    )


def blank_cut_short(lines: list[str], start: int, separator: str, notes: list[str]) -> None:
    """A logger that stops in the middle of 1245.5 leaves 12, which would pass for a reading."""
    filled = [i for i in range(start, len(lines)) if lines[i] and lines[i] != _LOST]
    if len(filled) < 3:
        return
    parted_by = None if separator == " " else separator
    counts = np.array([len(lines[i].split(parted_by)) for i in filled])
    short = 1 + np.flatnonzero(counts[1:] < np.minimum(counts[:-1], np.r_[counts[2:], np.inf]))
    if len(short) > max(len(filled) / 20, 1):  # this writer leaves out empty cells at the end
        short = short[:0]
    cut = [
        filled[n]
        for n in short
        if _ends_early(*split([lines[filled[n - 1]], lines[filled[n]]], separator))
    ]
    if filled[-1] == len(lines) - 1:  # it has no line end
        *above, last = split([lines[i] for i in filled[-50:]], separator)
        if filled[-1] not in cut and _ends_in_a_stump(above, last):
            cut.append(filled[-1])
    _blank(lines, cut, "cut short", notes)
    if filled[-1] in cut:
        del lines[filled[-1] :]


def _ends_early(above: Sequence[str], row: Sequence[str]) -> bool:
    """Whether a row begins like the one above, and stops inside one of its cells."""
    return (
        0 < len(row) < len(above)
        and (kind_of(row[0]) == kind_of(above[0]) or above[0].startswith(row[0]))
        and 0 < len(row[-1]) < len(above[len(row) - 1])
    )


def _ends_in_a_stump(above: Sequence[Sequence[str]], row: Sequence[str]) -> bool:
    """Whether the last cell is shorter than all those above it, and of another magnitude."""
    column = [cells[len(row) - 1] for cells in above if len(cells) >= len(row) > 0]
    column = [cell for cell in column if kind_of(cell) in (NUMBER, STAMP)]
    if len(column) < 3 or not row[-1].lstrip("+-")[:1].isdecimal():
        return False
    if len(row[-1]) >= min(map(len, column)):
        return False
    sizes = [min(map(abs, readings(cell).values()), default=np.nan) for cell in (*column, row[-1])]
    largest = 3 * np.max(sizes[:-1]) if "e-" in column[-1].lower() else np.inf  # a lost exponent
    return not np.min(sizes[:-1]) / 3 <= sizes[-1] <= largest


def _blank(lines: list[str], which: list[int], why: str, notes: list[str]) -> None:
    for i in which:
        lines[i] = _LOST
    if which:
        notes.append(f"Dropped {len(which)} row(s), {why}: {at_lines([i + 1 for i in which])}.")
