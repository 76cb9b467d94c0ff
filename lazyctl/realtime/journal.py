"""The loop's log: a CSV file that grows by a row each period, and that `read_log` reads."""

import copy
import csv
import io
import logging
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from lazyctl.controllers.base import Controller
from lazyctl.realtime.messages import Counts, Cycle
from lazyctl.realtime.worker import Worker
from lazyctl.storage.csv_output import as_text

_LONGEST_BACKLOG = 100_000  # rows held for a disk that has stalled
logger = logging.getLogger("lazyctl.realtime")


class Journal:
    """A row holds y[t] and the u[t] that acted after it, so it is complete one period later."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        controller: Controller,
        names: dict[str, Sequence[str]],
        counts: Counts,
    ) -> None:
        columns = ["time", *names["y"], *names["u"], *names["d"]]
        columns += [f"{name}_setpoint" for name in names["setpoint"]]
        columns += [*(f"{name}_command" for name in names["u"]), "acting", "remarks"]
        if len(set(columns)) < len(columns):
            raise ValueError(f"the log would repeat a column: rename one of {columns}")
        estimates = [f"{name}_load" for name in (*names["u"], *names["y"])]
        estimates += [*(f"{name}_prediction_error" for name in names["y"]), "model_in_use"]
        # The columns by header, preferred first. A file begun without the estimates stays so.
        self._widths = {
            _header(form): len(form)
            for form in (columns + estimates, columns)
            if len(set(form)) == len(form)
        }
        self._path, self._controller, self._counts = os.path.abspath(path), controller, counts
        with open(path, "a+b") as file:
            header = self._header_of(file)
        if header is None:
            raise ValueError(
                f"{path} is not a log with the columns {columns + estimates}: log to another file"
            )
        if self._widths[header] == len(columns):
            logger.warning(
                "%s has no columns for the controller's estimates. For those, begin a new log, "
                "with no signal named as one of %s",
                path,
                estimates,
            )
        self._estimates: list[Any] = []  # of the open row
        self._open_row: Cycle | None = None
        self._failing = False
        self._worker = Worker("log")

    def add(self, cycle: Cycle | None, applied: np.ndarray) -> None:
        """Start a row for `cycle`, and complete the one before with the input `applied` since."""
        finished, self._open_row = self._open_row, copy.deepcopy(cycle)  # the user gets it too
        estimates, self._estimates = self._estimates, _estimates(self._controller) if cycle else []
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
        self._worker.submit(
            self._append, [stamp, *numbers, int(finished.acting), remarks, *estimates]
        )

    def close(self, timeout: float) -> None:
        if self._open_row is not None:
            self.add(None, np.full_like(self._open_row.command, np.nan))
        self._worker.settle(timeout)
        self._worker.close()

    def _header_of(self, file: BinaryIO) -> bytes | None:
        """The header that the file has or, if empty, should get. None for some other file."""
        file.seek(0)
        head = file.read(max(map(len, self._widths)))
        return next((h for h in self._widths if head.startswith(h) or not head), None)

    def _append(self, cells: list[Any]) -> None:
        try:
            with open(self._path, "a+b") as file:  # each time, so that the file can be rotated
                if (header := self._header_of(file)) is None:
                    raise OSError(f"{self._path} has been replaced by a file with other columns")
                line = _line(cells[: self._widths[header]])
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                # A power cut or a full disk may have left half a line.
                file.write({b"": header, b"\n": b""}.get(file.read(1), b"\n") + line)
            self._failing = False
        except OSError as error:
            self._counts.lost_log_rows += 1
            if not self._failing:
                logger.warning("cannot write the log: %s", error)
            self._failing = True


def _estimates(controller: Controller) -> list[Any]:
    loads, errors = controller.loads, controller.prediction_error
    assert loads is not None and errors is not None  # the pilot has opened its channels
    numbers = np.concatenate([loads.u, loads.y, errors]).tolist()
    return [*numbers, controller.model_in_use]


def _header(columns: list[str]) -> bytes:
    header = _line(map(as_text, columns))
    return header if header.isascii() else "\ufeff".encode() + header  # as in write_csv, for Excel


def _line(cells: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()
