"""A connection to a server, kept up in a thread of its own. No call to it waits without end."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0  # seconds between attempts to reconnect, doubling
_CANCEL_PERIOD = 0.005  # seconds


class Connection:
    """Opened once, and closed once.

    `session()` is an async context that connects, checks the tags, gives a client and hangs up.
    """

    def __init__(
        self,
        session: Callable[[], contextlib.AbstractAsyncContextManager[Any]],
        server: str,
        timeout: float,
        logger: logging.Logger,
    ) -> None:
        self._session, self._server, self._timeout, self._logger = session, server, timeout, logger
        self._client: Any = None
        self._events = asyncio.new_event_loop()
        self._lost, self._closing = asyncio.Event(), asyncio.Event()
        self._opened: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="lazyctl connection", daemon=True)

    @property
    def connected(self) -> bool:
        return self._client is not None

    def open(self) -> None:
        """The first failure raises, since it is most likely a mistake."""
        self._thread.start()
        self._opened.result()

    def close(self) -> None:
        """Returns within the timeout, whatever the server and the client library do."""
        self._signal(self._closing)
        self._thread.join(0.75 * self._timeout)

    def request(self, work: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> Any:
        """The result of `work(client, *arguments)`. If it fails, the connection is made anew."""
        client = self._client
        if client is None:
            raise ConnectionError(f"not connected to {self._server}")
        future = asyncio.run_coroutine_threadsafe(work(client, *arguments), self._events)
        try:
            if not wait([future], self._timeout).done:
                raise TimeoutError(f"no answer from {self._server} within {self._timeout:g} s")
            return future.result()
        except Exception:
            future.cancel()
            if client is self._client:
                self._client = None
                self._signal(self._lost)
            raise

    def _signal(self, event: asyncio.Event) -> None:
        with contextlib.suppress(RuntimeError):  # the thread has ended already
            self._events.call_soon_threadsafe(event.set)

    # What follows runs in the connection's own thread.

    def _run(self) -> None:
        with contextlib.closing(self._events):
            self._events.run_until_complete(self._serve())

    async def _serve(self) -> None:
        keeper = asyncio.create_task(self._keep_connected())
        await self._closing.wait()
        self._lost.set()
        await asyncio.wait([keeper], timeout=self._timeout / 2)  # a PLC has few sessions to spare
        # Client libraries can swallow a cancellation, so it is repeated.
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=_CANCEL_PERIOD)

    async def _keep_connected(self) -> None:
        pause, last_cause = _FIRST_PAUSE, ""
        while not self._closing.is_set():
            try:
                async with self._session() as client:
                    pause, last_cause = _FIRST_PAUSE, ""
                    await self._offer(client)
            except (Exception, asyncio.CancelledError) as error:  # a library may cancel its own
                if not self._opened.done():
                    return self._opened.set_exception(error)
                if self._closing.is_set():
                    return
                if str(error) != last_cause:
                    self._logger.warning("still not connected: %s", error)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), pause)
                pause, last_cause = min(2 * pause, _LONGEST_PAUSE), str(error)

    async def _offer(self, client: Any) -> None:
        """Let requests use `client` until one fails, or the connection is closed."""
        if self._closing.is_set():
            return
        self._lost.clear()
        self._client = client
        if self._opened.done():
            self._logger.warning("connected to %s again", self._server)
        else:
            self._opened.set_result(None)
        try:
            await self._lost.wait()
        finally:
            self._client = None
