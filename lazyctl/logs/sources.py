"""A file's contents as delimited text, within the size limits."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path

import charset_normalizer
import python_calamine

from lazyctl.logs import options
from lazyctl.logs.options import too_big

_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Numbers give a detector too little to go on: left free, it reads "°C" as Chinese or Urdu.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_MAX_SHEET_CELLS = 50_000_000


def read_sheets(path: Path, encoding: str | None, notes: list[str]) -> dict[str, str]:
    """Each sheet's text by name. A text file is one sheet, with an empty name."""
    raw = _unpacked(path)
    if raw.startswith((_ZIP, _OLD_EXCEL)):
        return _workbook(raw)
    return {"": _decoded(raw, encoding, notes)}


def _unpacked(path: Path) -> bytes:
    if path.stat().st_size > options.MAX_BYTES:
        raise too_big(f"the file holds {path.stat().st_size / 1e9:.2f} GB")
    chunks, size, feeds, returns = [], 0, 0, 0
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        try:
            while chunk := stream.read(1 << 22):
                chunks.append(chunk)
                size += len(chunk)
                feeds += chunk.count(b"\n")
                returns += 0 if feeds else chunk.count(b"\r")
                if size > options.MAX_BYTES or max(feeds, returns) > options.MAX_ROWS + 1:
                    raise too_big("the file is too long")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"the gzip file is damaged ({error}). Copy it again.") from error
    return b"".join(chunks)


def _decoded(raw: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding:
        try:
            return raw.decode(encoding)
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"the `encoding` option does not fit: {error}.") from error
    match = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        raise ValueError(
            "this is not a workbook, or text in UTF-8, UTF-16 or Windows-1252. "
            "If it is text, set the `encoding` option, for example to cp1251 or shift_jis."
        )
    if match.encoding == "cp1252":
        notes.append("Read as Windows-1252 text. If names look wrong, set the `encoding` option.")
    return str(match)


def _workbook(raw: bytes) -> dict[str, str]:
    try:
        if raw.startswith(_ZIP):
            _check_workbook_size(raw)
        book = python_calamine.load_workbook(io.BytesIO(raw))
        return {name: _sheet_text(book.get_sheet_by_name(name)) for name in book.sheet_names}
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"this is not a readable workbook ({error}). Unpack it if it is a zip archive; "
            "otherwise save it again, without a password."
        ) from error


def _check_workbook_size(raw: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > options.MAX_BYTES:
            raise too_big(f"the workbook unpacks to {size / 1e9:.2f} GB")
        # A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory.
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > _MAX_SHEET_CELLS:
                    raise ValueError(
                        f"a sheet reaches cell {(corner[1] + corner[2]).decode()}, past the limit "
                        f"of {_MAX_SHEET_CELLS:,} cells. Delete the unused rows and columns."
                    )


def _sheet_text(sheet: python_calamine.CalamineSheet) -> str:
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        map(_cell_text, row) for row in rows
    )
    return text.getvalue()


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # 1.234 is written 1.2340, which no decimal convention can take for a thousand.
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
