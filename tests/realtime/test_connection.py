"""Closing and reconnecting, against clients that misbehave as libraries do."""

import asyncio
import contextlib
import logging
import threading

import pytest

from lazyctl.realtime.connection import Connection
from live_plant import eventually


async def fail(client):
    raise OSError("the cable is out")


def broken(trouble, timeout=0.2):
    """A connection whose first request has failed, and whose reconnection has met `trouble`."""
    attempts, reached = [], threading.Event()

    @contextlib.asynccontextmanager
    async def session():
        attempts.append(None)
        if len(attempts) == 2:
            reached.set()
            await trouble()
        yield len(attempts)

    connection = Connection(session, "plc", timeout, logging.getLogger("lazyctl"))
    connection.open()
    with pytest.raises(OSError, match="cable"):
        connection.request(fail)
    assert reached.wait(60)
    return connection, attempts


def test_a_cancellation_that_is_swallowed_leads_to_no_new_connection():
    async def deaf():
        for _ in range(3):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    connection, attempts = broken(deaf)
    connection.close()
    eventually(lambda: not connection._thread.is_alive())
    assert len(attempts) == 2 and not connection.connected


def test_closing_does_not_wait_for_a_library_that_blocks():
    release = threading.Event()

    async def block():
        release.wait(60)

    connection, _ = broken(block)
    connection.close()
    assert connection._thread.is_alive()
    release.set()
    eventually(lambda: not connection._thread.is_alive())


def test_reconnecting_outlives_a_library_that_cancels_itself_and_a_silent_request_ends():
    async def cancel():
        raise asyncio.CancelledError

    connection, attempts = broken(cancel)
    eventually(lambda: connection.connected)
    with pytest.raises(TimeoutError, match="no answer from plc"):
        connection.request(lambda client: asyncio.Event().wait())
    eventually(lambda: connection.connected)
    assert len(attempts) == 4
    connection.close()
