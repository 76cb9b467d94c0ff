"""Calls that may block, made where they cannot block the loop."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any


class Worker:
    """One thread that makes calls in order. Unlike an executor's, it never holds up an exit."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._last: Future[Any] = Future()
        self._last.set_result(None)
        threading.Thread(target=self._serve, name=f"lazyctl {name}", daemon=True).start()

    @property
    def busy(self) -> bool:
        return not self._last.done()

    @property
    def backlog(self) -> int:
        return self._calls.qsize()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._last = Future()
        self._calls.put((self._last, function, arguments))
        return self._last

    def call(self, timeout: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result. It never queues: by its turn, a command could be stale."""
        if self.busy:
            raise TimeoutError("an earlier call has not returned")
        future = self.submit(function, *arguments)
        if not self.settle(timeout):
            future.cancel()  # if it has not even begun
            raise TimeoutError(f"no answer within {timeout:g} s")
        return future.result()

    def settle(self, timeout: float) -> bool:
        """Wait for the calls made so far, and say if they have ended."""
        return not self.busy or bool(wait([self._last], timeout).done)

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for future, function, arguments in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*arguments))
                except BaseException as error:
                    future.set_exception(error)
