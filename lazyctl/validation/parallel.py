"""Run independent tasks through joblib, with a progress bar."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import numpy as np

Result = TypeVar("Result")

_PATIENCE = 2.0  # seconds before a terminal gets a progress bar that nobody asked for


class Runner:
    """Maps a function over tasks. Results keep the tasks' order, whatever the number of workers.

    `jobs` counts workers as joblib does: -1 is every core. They are threads, since the kernels
    release the GIL, unless `joblib.parallel_config` names a backend such as Dask. A task that
    draws random numbers must carry its own seed. By default `progress` shows on a terminal once
    the work has lasted a while. Inside `with runner:`, all maps share one bar.
    """

    def __init__(
        self, description: str = "Working", *, jobs: int = -1, progress: bool | None = None
    ) -> None:
        if not isinstance(jobs, int | np.integer) or jobs == 0:
            raise ValueError(f"jobs must count the workers, or be -1 for all cores; got {jobs!r}")
        self.description, self.jobs, self.progress = description, jobs, progress
        self._began = time.monotonic()
        self._bar: Any = None
        self._done = self._total = self._users = 0

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *error: object) -> None:
        self._users -= 1
        if not self._users:
            if self._bar:
                self._bar.stop()
            self._bar, self._done, self._total = None, 0, 0

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> list[Result]:
        """`[function(*task) for task in tasks]`."""
        tasks, results = list(tasks), []
        with self:
            self._total += len(tasks)
            self._show()
            for result in self._start(function, tasks):
                results.append(result)
                self._done += 1
                self._show()
        return results

    def _show(self) -> None:
        if not self._bar and self._total and self._wants_bar():
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            transient = sys.stderr.isatty()
            self._bar = Progress(*columns, console=Console(stderr=True), transient=transient)
            self._bar.add_task(self.description)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total)

    def _start(self, function: Callable[..., Any], tasks: list[tuple]) -> Iterable[Any]:
        if self.jobs == 1 or not tasks:
            return (function(*task) for task in tasks)
        from joblib import Parallel, delayed

        parallel = Parallel(self.jobs, prefer="threads", return_as="generator")
        return parallel(delayed(function)(*task) for task in tasks)

    def _wants_bar(self) -> bool:
        if self.progress is None:
            return time.monotonic() - self._began > _PATIENCE and sys.stderr.isatty()
        return self.progress
