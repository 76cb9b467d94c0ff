"""Run independent tasks through joblib, with a progress bar."""

import numbers
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")

_PATIENCE = 2.0  # seconds before a terminal gets a progress bar that nobody asked for


class Runner:
    """Maps a function over tasks. Results keep the tasks' order, whatever the number of workers.

    `jobs` counts workers as joblib does: -1 is every core. They are threads, since the kernels
    release the GIL, unless `processes` is set or `joblib.parallel_config` names a backend such as
    Dask. A task that draws random numbers must carry its own seed. By default `progress` shows
    on a terminal once the work has lasted a while.
    """

    def __init__(
        self,
        description: str = "Working",
        *,
        jobs: int = -1,
        progress: bool | None = None,
        processes: bool = False,
    ) -> None:
        if not isinstance(jobs, numbers.Integral) or jobs == 0:
            raise ValueError(f"jobs must count the workers, or be -1 for all cores; got {jobs!r}")
        self.description, self.jobs, self.progress = description, jobs, progress
        self._prefer = "processes" if processes else "threads"
        self._began = time.monotonic()

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> list[Result]:
        """`[function(*task) for task in tasks]`."""
        tasks = list(tasks)
        pending, results = iter(self._start(function, tasks)), list[Result]()
        while len(results) < len(tasks) and not self._wants_bar():
            results.append(next(pending))
        if len(results) < len(tasks):
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=sys.stderr.isatty()) as bar:
                shown = bar.add_task(self.description, total=len(tasks), completed=len(results))
                for result in pending:
                    results.append(result)
                    bar.advance(shown)
        return results + list(pending)  # joblib tidies up when its generator ends

    def _start(self, function: Callable[..., Any], tasks: list[tuple]) -> Iterable[Any]:
        if self.jobs == 1 or not tasks:
            return (function(*task) for task in tasks)
        from joblib import Parallel, delayed

        parallel = Parallel(self.jobs, prefer=self._prefer, return_as="generator")
        return parallel(delayed(function)(*task) for task in tasks)

    def _wants_bar(self) -> bool:
        if self.progress is None:
            return time.monotonic() - self._began > _PATIENCE and sys.stderr.isatty()
        return self.progress
