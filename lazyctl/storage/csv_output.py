"""Results as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from lazyctl.storage.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet may also split at a semicolon, a tab or a line end, and start a cell there.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+@-])""")


def write_csv(
    frame: pd.DataFrame,
    path: str | os.PathLike[str] | None,
    *,
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> None:
    """Write `frame` in UTF-8 to `path` in one move, or to standard output if `path` is None.

    A named index becomes the first column, and NaN an empty cell. Text that a spreadsheet would
    run as a formula gets an apostrophe, which `read_log` ignores when it matches names.
    `path` may not be one of `inputs`, the files that the result was made from.
    """
    table = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            table.isetitem(i, table.iloc[:, i].astype(object).map(as_text))
    header = [as_text(str(name)) for name in table.columns]
    if path is None:
        sys.stdout.flush()
        stream = getattr(sys.stdout, "buffer", sys.stdout)  # as bytes, past Windows' code page
        table.to_csv(stream, header=header, index=False, lineterminator="\n", encoding="utf-8")
        return
    if os.path.exists(path) and any(os.path.samefile(path, source) for source in inputs):
        raise ValueError(f"{path} is an input, and would be lost. Write to another file.")
    # Excel reads "°C" correctly only after a byte-order mark; plain files do without one.
    encoding = "utf-8" if all(str(name).isascii() for name in header) else "utf-8-sig"
    with replacing(path) as temporary:
        table.to_csv(temporary, header=header, index=False, encoding=encoding)


def as_text(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
