"""A plant behind an OPC UA server, as the functions that a real-time loop takes."""

import asyncio
import contextlib
import logging
import numbers
import re
import threading
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_sample, positive_number
from lazyctl.realtime.messages import Reading

Nodes = str | Sequence[str]
_RETRY_PAUSE = 0.25  # seconds, doubling up to the longest
_LONGEST_PAUSE = 2.0
_SESSION_TIMEOUT = 30_000  # ms: a PLC has few sessions, and a lost one must soon expire
_NUMBER_TYPES = re.compile(r"Boolean|S?Byte|U?Int\d+|Float|Double")
logger = logging.getLogger("lazyctl.opcua")


class OPCUAPlant:
    """Reads and writes a plant's tags through asyncua, and reconnects in the background.

    Use it in a `with` block, and give `read`, `write` and `heartbeat` to a `RealTimeLoop`. While
    the server is away they raise at once. A value whose quality is not good reads as NaN.

    Parameters
    ----------
    url
        As "opc.tcp://host:4840", or "opc.tcp://user:password@host:4840".
    y, u, setpoint, d
        A node id per channel, as "ns=2;s=Level" or "nsu=urn:plant;s=Level". `u` takes the commands.
    position
        The actuators' real positions. Give `u` again only if nothing else measures them.
    permissive, heartbeat
        One node each.
    security
        asyncua's "Policy,Mode,certificate,private_key[,server_certificate]".
    application_uri
        The one in the client's certificate, which most servers compare.
    timeout
        Seconds after which a request fails, and the connection is made anew.
    """

    def __init__(
        self,
        url: str,
        *,
        y: Nodes,
        u: Nodes,
        position: Nodes,
        permissive: str,
        setpoint: Nodes = (),
        d: Nodes = (),
        heartbeat: str | None = None,
        security: str | None = None,
        application_uri: str | None = None,
        timeout: float = 4.0,
    ) -> None:
        try:
            import asyncua  # noqa: F401
        except ImportError as error:
            raise ImportError("OPC UA needs asyncua: pip install asyncua") from error
        given = {"y": y, "position": position, "permissive": permissive, "setpoint": setpoint}
        given |= {"d": d, "u": u, "heartbeat": heartbeat or ()}
        self._ids = {role: [i] if isinstance(i, str) else list(i) for role, i in given.items()}
        sizes = {role: len(ids) for role, ids in self._ids.items()}
        if not (sizes["y"] and sizes["u"] == sizes["position"] > 0 and sizes["permissive"] == 1):
            raise ValueError(
                f"give a node for each y, a position for each u, and one permissive; got {sizes}"
            )
        parts = urlsplit(url)
        if parts.scheme != "opc.tcp" or not parts.hostname:
            raise ValueError('url must be like "opc.tcp://host:4840"')
        positive_number(timeout, "timeout", "number of seconds")
        self._url, self._security, self._timeout = url, security, timeout
        self._application_uri = application_uri
        self._server = parts.netloc.rpartition("@")[2]  # for messages: no password
        self._namespaces: list[str] = []  # as at the first connection
        self._client: Any = None
        self._stale: Any = None  # a client whose request failed
        self._events: asyncio.AbstractEventLoop | None = None

    @property
    def connected(self) -> bool:
        return self._client is not None

    def __enter__(self) -> Self:
        """Connect, and check every node. A failure here raises."""
        self._events = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._events.run_forever, daemon=True)
        self._thread.start()
        try:
            self._wait(self._open())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if events := self._events:
            self._wait(self._close())
            self._events = None
            events.call_soon_threadsafe(events.stop)
            self._thread.join()
            events.close()

    def read(self) -> Reading:
        roles = ("y", "position", "permissive", "setpoint", "d")
        values = iter(self._wait(self._read(roles)))
        y, u, permissive, setpoint, d = (
            np.array([next(values) for _ in self._ids[role]]) if self._ids[role] else None
            for role in roles
        )
        return Reading(y=y, u=u, permissive=bool(permissive == 1), setpoint=setpoint, d=d)

    def write(self, u: ArrayLike) -> None:
        """Each value takes its node's data type; for an integer, it is rounded."""
        values = as_sample(u, "u", channels=len(self._ids["u"]))
        if not np.isfinite(values).all():
            raise ValueError(f"u must be finite; got {values}")
        self._wait(self._write("u", values.tolist()))

    def heartbeat(self, level: bool) -> None:
        if not self._ids["heartbeat"]:
            raise ValueError("this plant has no heartbeat node: pass heartbeat= to OPCUAPlant")
        self._wait(self._write("heartbeat", [level]))

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        if self._events is None:
            work.close()
            raise RuntimeError("not open: use the plant in a `with` block")
        return asyncio.run_coroutine_threadsafe(work, self._events).result()

    # What follows runs in the connection's own thread.

    async def _open(self) -> None:
        await self._connect()
        self._lost = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep_connected())

    async def _close(self) -> None:
        client, self._client = self._client, None
        if client:
            self._keeper.cancel()
            await self._hang_up(client)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _connect(self) -> None:
        from asyncua import Client

        client = Client(self._url, timeout=self._timeout, watchdog_intervall=self._timeout)
        client.application_uri = self._application_uri or client.application_uri
        client.session_timeout = max(_SESSION_TIMEOUT, int(4000 * self._timeout))
        try:
            await client.set_security_string(self._security or "")
            try:
                await client.connect()
            except OSError as error:
                raise ConnectionError(f"cannot reach {self._server}: {error!r}") from error
            self._nodes, self._types = await self._find_nodes(client)
        except BaseException:
            await self._hang_up(client)
            raise
        self._client = client

    async def _hang_up(self, client: Any) -> None:
        try:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.disconnect(), self._timeout)
        finally:
            client.disconnect_socket()

    async def _keep_connected(self) -> None:
        pause, last_cause = _RETRY_PAUSE, ""
        while True:
            await self._lost.wait()
            if self._stale:
                await self._hang_up(self._stale)
                self._stale = None
            try:
                await self._connect()
            except Exception as error:
                if str(error) != last_cause:
                    logger.warning("still not connected: %s", error)
                await asyncio.sleep(pause)
                pause, last_cause = min(2 * pause, _LONGEST_PAUSE), str(error)
            else:
                logger.warning("connected to %s again", self._server)
                pause, last_cause = _RETRY_PAUSE, ""
                self._lost.clear()

    async def _find_nodes(self, client: Any) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
        from asyncua import ua

        namespaces = await client.get_namespace_array()
        first = self._namespaces or namespaces
        nodes: dict[str, list[Any]] = {role: [] for role in self._ids}
        types: dict[str, list[Any]] = {role: [] for role in self._ids}
        for role, ids in self._ids.items():
            for text in ids:
                try:
                    # A restarted server may number its namespaces differently.
                    given = ua.NodeId.from_string(text)
                    uri = getattr(given, "NamespaceUri", None) or first[given.NamespaceIndex]
                    node = client.get_node(ua.NodeId(given.Identifier, namespaces.index(uri)))
                    kind = await node.read_data_type_as_variant_type()
                    access = await node.get_user_access_level()
                    now = (await node.read_data_value(raise_on_bad_status=False)).Value
                    array = bool(now and now.is_array)
                except (ua.UaError, LookupError, ValueError) as error:
                    raise ValueError(
                        f"{role}={text!r} is no variable on {self._server} ({error}). Write ids as "
                        f"'ns=2;s=Name'; the namespaces are {dict(enumerate(namespaces))}"
                    ) from error
                written = role in ("u", "heartbeat")
                abstract = kind is ua.VariantType.Variant and not written
                if array or not (abstract or _NUMBER_TYPES.fullmatch(kind.name)):
                    held = f"{kind.name}{' array' * array}"
                    raise ValueError(f"{role}={text!r} holds a {held}: name a node of one number")
                if written and ua.AccessLevel.CurrentWrite not in access:
                    raise ValueError(f"{role}={text!r} is read-only: allow this user to write it")
                nodes[role].append(node)
                types[role].append(kind)
        self._namespaces = first
        return nodes, types

    @contextlib.contextmanager
    def _request(self) -> Iterator[Any]:
        client = self._client
        if client is None:
            raise ConnectionError(f"not connected to {self._server}")
        try:
            yield client
        except Exception:
            if client is self._client:
                self._client, self._stale = None, client
                self._lost.set()
            raise

    async def _read(self, roles: Sequence[str]) -> list[float]:
        with self._request() as client:
            results = await client.read_attributes([n for role in roles for n in self._nodes[role]])
        return [_number(result) for result in results]

    async def _write(self, role: str, values: list[Any]) -> None:
        data = list(map(_data_value, values, self._types[role]))
        with self._request() as client:
            results = await client.write_values(
                self._nodes[role], data, raise_on_partial_error=False
            )
        for result in results:
            result.check()


def _number(result: Any) -> float:
    value = result.Value.Value if result.Value is not None else None
    good = result.StatusCode is None or result.StatusCode.is_good()
    return float(value) if good and isinstance(value, numbers.Real) else np.nan


def _data_value(value: float, kind: Any) -> Any:
    """With no time stamp, which many PLCs refuse to have written."""
    from asyncua import ua

    convert: Any = float if kind.name in ("Float", "Double") else round
    return ua.DataValue(ua.Variant(convert(value), kind))
