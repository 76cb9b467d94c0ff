"""When a loop steps, and when it stops."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

_ENDINGS = [getattr(signal, n) for n in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, n)]
_GRACE = 1.0  # seconds, after which a second signal interrupts a step that is stuck


class Clock:
    """Monotonic time, with a sleep that a stop request cuts short."""

    def __init__(self) -> None:
        self.stopped = False
        # A signal handler may put to this queue; setting an Event there can deadlock.
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()

    def now(self) -> float:
        return time.monotonic()

    def sleep_until(self, moment: float) -> None:
        while not self.stopped and (left := moment - self.now()) > 0:
            with contextlib.suppress(queue.Empty):
                self._alarm.get(timeout=min(left, 0.5))  # on Windows, signals wait for the end

    def stop(self) -> None:
        self.stopped = True
        self._alarm.put(None)


def ticks(clock: Clock, start: float, period: float) -> Iterator[tuple[int, int]]:
    """Wait for each moment `start + k * period`. Yields k, and how many before it were skipped.

    A moment that is over half a period past is skipped, since the model needs even samples.
    """
    last, tick = -1, 0
    while True:
        clock.sleep_until(start + tick * period)
        if clock.stopped:
            return
        nearest = round((clock.now() - start) / period)
        if nearest > tick:
            tick = nearest
        else:
            yield tick, tick - last - 1
            last, tick = tick, tick + 1


class Termination:
    """Holds back SIGTERM, SIGINT and SIGHUP until the loop has shut down."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._received, self._first_time = clock, 0, float("inf")
        self._handlers: dict[int, Any] = {}
        self.shutting_down = False

    def __enter__(self) -> "Termination":
        if threading.current_thread() is threading.main_thread():
            for number in _ENDINGS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # nohup ignores SIGHUP
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def _receive(self, number: int, frame: Any) -> None:
        self._received, self._first_time = number, min(self._first_time, time.monotonic())
        self._clock.stop()
        if time.monotonic() > self._first_time + _GRACE and not self.shutting_down:
            self.shutting_down = True
            raise SystemExit(128 + number)

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self._received and kind is None:
            if self._handlers[self._received] is signal.SIG_DFL:
                raise SystemExit(128 + self._received)  # lets the caller's `finally` blocks run
            signal.raise_signal(self._received)
