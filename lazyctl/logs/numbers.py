"""Cells as numbers, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SPELLINGS = {
    ".": re.compile(r"[+-]?(\d*(\.\d*)?([eE][+-]?\d+)?|[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?)"),
    ",": re.compile(r"[+-]?(\d*(,\d+)?([eE][+-]?\d+)?|[1-9]\d{0,2}([. ']\d{3})+(,\d+)?)"),
}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_DRESSED_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_SUFFIX = re.compile(r" ?(%|°[CF]?)$")
_STATES = {"true": 1.0, "on": 1.0, "open": 1.0, "false": 0.0, "off": 0.0, "closed": 0.0}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("’", "'")
    if text.lower() in _STATES:
        return dict.fromkeys(_SPELLINGS, _STATES[text.lower()])
    text = _SUFFIX.sub("", text)
    if negative := _DRESSED_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not text.lstrip("+-.,")[:1].isdecimal():
        return {}
    return {
        mark: float(text.translate(_TO_PYTHON[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def _readings_of(cell: object) -> dict[str, float]:
    """A cell that is already a number needs no decimal mark."""
    if isinstance(cell, Real | Decimal | np.bool_):
        return dict.fromkeys(_SPELLINGS, float(cell))
    return readings(cell) if isinstance(cell, str) else {}


def decimal_mark(cells: Iterable[dict[str, float]]) -> str | None:
    """The mark used by nearly all cells that can be read only one way."""
    marks = [next(iter(cell)) for cell in cells if len(cell) == 1]
    return next((mark for mark in _SPELLINGS if marks.count(mark) > 0.9 * len(marks)), None)


def to_numbers(cells: pd.Series, stated: str | None, usual: str | None) -> NDArray[np.float64]:
    """The column's values, with NaN for a cell that holds no finite number.

    A cell such as "1,234" or "1.234" follows the `stated` decimal mark, else its column, else
    the mark that is `usual` in the file. The index of `cells` holds line numbers.
    """
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=np.float64)
    else:
        codes, distinct = pd.factorize(cells)
        known = _plain_numbers(distinct, stated or usual)
        if any(map(_readings_of, distinct[np.isnan(known)])):
            found = list(map(_readings_of, distinct.tolist()))
            mark = stated or decimal_mark(found) or usual
            if mark is None:
                _refuse_ambiguous(cells, distinct, found)
            known[:] = [c.get(mark or ".", next(iter(c.values()), math.nan)) for c in found]
        values = np.append(known, np.nan)[codes]  # an empty cell's code is -1
    return np.where(np.isfinite(values), values, np.nan)


def _plain_numbers(cells: pd.Index, mark: str | None) -> NDArray[np.float64]:
    """The quick way, for the common column of ordinary numbers and a few words."""
    texts = [cell if isinstance(cell, str) else "?" for cell in cells.tolist()]
    if mark != ".":
        texts = [text.replace(".", "?").replace(",", "." if mark else "?") for text in texts]
    return pd.to_numeric(np.array(texts, dtype=object), errors="coerce").astype(np.float64)


def _refuse_ambiguous(cells: pd.Series, distinct: pd.Index, found: list[dict[str, float]]) -> None:
    for text, cell in zip(distinct, found, strict=True):
        if len(set(cell.values())) > 1:
            raise ValueError(
                f"{text!r} in column {cells.name!r}, line {(cells == text).idxmax()}, could be "
                f"{min(cell.values()):g} or {max(cell.values()):g}. "
                "Set the `decimal` option to ',' or '.'."
            )
