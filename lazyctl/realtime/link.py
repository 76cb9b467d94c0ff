"""The user's read, write and heartbeat functions, made safe to call from a loop."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyctl.realtime.messages import Counts, Reading
from lazyctl.realtime.worker import Worker

_RETRY_PAUSE = 0.05  # seconds
logger = logging.getLogger("lazyctl.realtime")


class Link:
    """All calls share one thread, as they often share a port that only one may use at a time."""

    def __init__(
        self,
        read: Callable[[], Reading],
        write: Callable[[np.ndarray, np.ndarray], object],
        heartbeat: Callable[[bool], object] | None,
        timeout: float,
        counts: Counts,
    ) -> None:
        self._functions: dict[str, Any] = {"read": read, "write": write, "heartbeat": heartbeat}
        self._timeout, self._counts = timeout, counts
        self._worker = Worker("plant")
        self._failing: set[str] = set()
        self._latest, self._level = "", False  # the last kind of call begun; the heartbeat

    def call_once(self, function: Callable[[], Any], timeout: float) -> Any:
        """For the start, where a failure is most likely a mistake, and so raises."""
        return self._worker.call(timeout, function)

    def read(self) -> Reading | None:
        return self._attempt("read")[1]

    def write(self, u: np.ndarray, where: np.ndarray) -> bool:
        return self._attempt("write", u.copy(), where.copy())[0]

    def beat(self) -> None:
        if self._functions["heartbeat"] and self._attempt("heartbeat", not self._level)[0]:
            self._level = not self._level

    def leave(
        self,
        u: np.ndarray,
        u_safe: np.ndarray,
        permitted: np.ndarray,
        among: np.ndarray,
        timeout: float,
    ) -> np.ndarray:
        """Write `u`, on the way to `u_safe`, until it succeeds or the permission is withdrawn.

        `permitted` is the last word heard on each input, which stands while the plant cannot be
        read. Only inputs `among` those given can gain permission. Returns the inputs written.
        """
        deadline, patience = time.monotonic() + timeout, max(timeout / 4, self._timeout)

        def call(kind: str, *arguments: Any) -> Any:
            # Now, reaching the actuator matters more than keeping to one call at a time.
            if self._worker.busy:
                if self._latest == "write" and permitted.any():  # the stuck one may yet land
                    self._worker.submit(self._functions["write"], u_safe.copy(), permitted.copy())
                self._worker.close()
                self._worker = Worker("exit")
            self._latest = kind
            return self._worker.call(patience, self._functions[kind], *arguments)

        self._worker.settle(timeout / 4)
        while True:
            with contextlib.suppress(Exception):
                permitted = among & call("read").permissive
            try:
                if permitted.any():
                    call("write", u.copy(), permitted.copy())
                return permitted
            except Exception as error:
                if time.monotonic() > deadline:
                    raise RuntimeError(
                        f"could not leave the actuator at u_safe={u_safe.tolist()} ({error!r}): "
                        "it may still hold the last command"
                    ) from error
            time.sleep(_RETRY_PAUSE)

    def close(self) -> None:
        self._worker.close()

    def _attempt(self, kind: str, *arguments: Any) -> tuple[bool, Any]:
        if not self._worker.busy:
            self._latest = kind
        try:
            result = self._worker.call(self._timeout, self._functions[kind], *arguments)
        except Exception as error:
            counter = f"failed_{kind}s"
            setattr(self._counts, counter, getattr(self._counts, counter) + 1)
            if kind not in self._failing:
                logger.warning("%s failed: %r", kind, error)
            self._failing.add(kind)
            return False, None
        if kind in self._failing:
            logger.warning("%s works again", kind)
            self._failing.remove(kind)
        return True, result
