"""A stand-in for a PLC with a tank, which opc_ua.py starts on a loopback port."""

import asyncio
import logging
import sys
import time

from asyncua import Server, ua

SCAN = 0.01  # seconds
WATCHDOG = 2.0  # seconds without a heartbeat, after which the PLC closes the valve


def advance(level: float, valve: float, seconds: float) -> float:
    return level + seconds * (valve**0.5 - level) / 0.5


async def serve(port: int) -> None:
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:example:tank")
    level, valve = 5.0, 25.0
    values = {"Level": level, "Position": valve, "Command": valve, "Permit": False, "Beat": False}
    values["Scans"], tags = 0, {}
    for name, value in values.items():
        tags[name] = await server.nodes.objects.add_variable(ua.NodeId(name, index), name, value)
        await tags[name].set_writable(name in ("Command", "Beat"))

    async with server:
        print("serving", flush=True)
        now, beat, last_beat = time.monotonic(), False, -float("inf")
        while True:
            await asyncio.sleep(SCAN)
            before, now = now, time.monotonic()
            level = advance(level, valve, min(now - before, 0.2))
            if beat != await tags["Beat"].read_value():
                beat, last_beat = not beat, now
            permit = now - last_beat < WATCHDOG
            if permit:
                valve = await tags["Command"].read_value()
            else:
                valve = max(valve - 10 * (now - before), 0.0)
                await tags["Command"].write_value(valve)  # so that a hand-over finds no old command
            await tags["Scans"].write_value(await tags["Scans"].read_value() + 1)  # the pulse
            for name, value in (("Level", level), ("Position", valve), ("Permit", permit)):
                await tags[name].write_value(value)


if __name__ == "__main__":
    logging.getLogger("asyncua").setLevel(logging.ERROR)  # it warns that it is not encrypted
    asyncio.run(serve(int(sys.argv[1])))
