"""The loop's log: a CSV file that grows by a row each period, and that `read_log` reads."""

import copy
import csv
import io
import logging
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyctl.realtime.messages import Counts, Cycle
from lazyctl.realtime.worker import Worker
from lazyctl.storage.csv_output import as_text

_LONGEST_BACKLOG = 100_000  # rows held for a disk that has stalled
logger = logging.getLogger("lazyctl.realtime")


class Journal:
    """A row holds y[t] and the u[t] that acted after it, so it is complete one period later."""

    def __init__(
        self, path: str | os.PathLike[str], names: dict[str, Sequence[str]], counts: Counts
    ) -> None:
        columns = ["time", *names["y"], *names["u"], *names["d"]]
        columns += [f"{name}_setpoint" for name in names["setpoint"]]
        columns += [*(f"{name}_command" for name in names["u"]), "acting", "remarks"]
        if len(set(columns)) < len(columns):
            raise ValueError(f"the log would repeat a column: rename one of {columns}")
        header = _line(map(as_text, columns))
        if not header.isascii():  # as in write_csv, for Excel
            header = "\ufeff".encode() + header
        with open(path, "a+b") as file:
            file.seek(0)
            if file.read(len(header)) not in (header, b""):
                raise ValueError(
                    f"{path} is not a log with the columns {columns}: log to another file"
                )
        self._path, self._header, self._counts = os.path.abspath(path), header, counts
        self._open_row: Cycle | None = None
        self._failing = False
        self._worker = Worker("log")

    def add(self, cycle: Cycle | None, applied: np.ndarray) -> None:
        """Start a row for `cycle`, and complete the one before with the input `applied` since."""
        finished, self._open_row = self._open_row, copy.deepcopy(cycle)  # the user gets it too
        if finished is None:
            return
        if self._worker.backlog >= _LONGEST_BACKLOG:
            self._counts.lost_log_rows += 1
            return
        reading = finished.reading
        present = [ahead[0] for ahead in (reading.d, reading.setpoint) if ahead is not None]
        numbers = np.concatenate([reading.y, applied, *present, finished.command]).tolist()
        flags = [str(flag.name).lower() for flag in finished.status.flags]
        remarks = ", ".join(filter(None, [finished.trouble, *flags])) or "ok"
        stamp = finished.time.isoformat(timespec="microseconds")
        self._worker.submit(self._append, _line([stamp, *numbers, int(finished.acting), remarks]))

    def close(self, timeout: float) -> None:
        if self._open_row is not None:
            self.add(None, np.full_like(self._open_row.command, np.nan))
        self._worker.settle(timeout)
        self._worker.close()

    def _append(self, line: bytes) -> None:
        try:
            with open(self._path, "a+b") as file:  # each time, so that the file can be rotated
                file.seek(max(file.tell() - 1, 0))
                # A power cut or a full disk may have left half a line.
                file.write({b"": self._header, b"\n": b""}.get(file.read(1), b"\n") + line)
            self._failing = False
        except OSError as error:
            self._counts.lost_log_rows += 1
            if not self._failing:
                logger.warning("cannot write the log: %s", error)
            self._failing = True


def _line(cells: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()
