"""Against a real asyncua server on loopback."""

import asyncio
import socket
import threading
import time

import numpy as np
import pytest

import lazyctl
from live_plant import Tank, tank_controller

pytestmark = pytest.mark.extras
ua = pytest.importorskip("asyncua.ua")
sync = pytest.importorskip("asyncua.sync")
TAGS = {
    "y": "ns=2;s=Level",
    "u": "ns=2;s=Command",
    "position": "nsu=urn:tank;s=Position",
    "permissive": "ns=2;s=Permit",
    "heartbeat": "ns=2;s=Beat",
}


class ServedTank(Tank):
    """The tank runs on while its server is down, with the valve where it was."""

    def __init__(self):
        super().__init__()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.url = f"opc.tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.server, self.quality = None, ua.StatusCodes.Good

    def start(self, namespaces=("urn:tank",), configure=lambda server: None):
        from asyncua.common.callback import CallbackType

        server = sync.Server()
        server.set_endpoint(self.url)
        configure(server)
        values = {
            "Level": self.level,
            "Position": self.valve,
            "Command": ua.Variant(self.valve, ua.VariantType.Float),
            "Counts": ua.Variant(0, ua.VariantType.Int16),
            "Permit": True,
            "Beat": False,
            "Note": "text",
            "Trend": [1.0, 2.0],
        }
        for index in map(server.register_namespace, namespaces):  # the last is the tank's
            self.nodes = {
                name: server.nodes.objects.add_variable(ua.NodeId(name, index), name, value)
                for name, value in values.items()
            }
            for name in ("Command", "Counts", "Beat"):
                self.nodes[name].set_writable()
        server.aio_obj.subscribe_server_callback(CallbackType.PostWrite, self.on_write)
        server.start()
        self.server = server

    def halt(self):
        if self.server:
            self.server.stop()
        self.server = None

    def on_write(self, event, _):
        for item in event.request_params.NodesToWrite:
            if item.NodeId == self.nodes["Command"].nodeid:
                self.write([item.Value.Value.Value])
            if item.NodeId == self.nodes["Beat"].nodeid:
                self.beat(item.Value.Value.Value)

    def publish(self, name, value, quality=0):
        variant = ua.Variant(value if isinstance(value, bool) else float(value))
        self.nodes[name].write_value(ua.DataValue(variant, ua.StatusCode(quality)))

    def advance(self):
        super().advance()
        if self.server:
            self.publish("Level", self.level, self.quality)
            self.publish("Position", self.valve)

    def client(self, **options):
        return lazyctl.OPCUAPlant(self.url, **TAGS | options)

    def served_loop(self, plant, **options):
        return self.loop(read=plant.read, write=plant.write, heartbeat=plant.heartbeat, **options)


@pytest.fixture
def tank():
    tank = ServedTank()
    yield tank
    tank.halt()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_loop_rides_out_a_restart_within_limits_and_tracks_again(tank):
    tank.start()
    with tank.client() as plant:
        loop = tank.served_loop(plant, controller=tank_controller(u_max=70))

        def restart():
            tank.start(namespaces=("urn:another-unit", "urn:tank"))  # index 2 is now the wrong one
            eventually(lambda: plant.connected)
            loop.setpoint = 4

        tank.events = {3: tank.halt, 20: restart}
        counts = loop.run(steps=70)
    commands = np.array([25, *tank.commands.values()])
    assert list(tank.commands) == [t for t, _ in tank.beats] == [0, 1, 2, *range(20, 70)]
    assert commands.min() >= 0 and commands.max() <= 70
    assert np.abs(np.diff(commands)).max() <= 8 + 1e-5
    assert counts.failed_reads == 17 and tank.valve == 1.5
    assert tank.cycles[-1].reading.y == pytest.approx(4, abs=0.02)


def test_quality_that_is_not_good_is_a_fault(tank):
    tank.start()
    codes = ua.StatusCodes
    tank.events = {
        9: tank.set(quality=codes.BadSensorFailure),
        11: tank.set(quality=codes.UncertainLastUsableValue),
        13: tank.set(quality=codes.GoodLocalOverride),
        20: lambda: tank.publish("Permit", True, codes.UncertainLastUsableValue),
    }
    with tank.client() as plant:
        tank.served_loop(plant).run(steps=23)
    faulty = [t for t, c in enumerate(tank.cycles) if c.status.flags & lazyctl.Flag.SENSOR_FAULT]
    assert faulty == [10, 11, 12, 13]
    assert [t for t, _ in tank.writes] == list(range(20))


def test_channels_types_mistakes_and_a_server_that_freezes(tank):
    tank.start()
    pair = ["ns=2;s=Position", "ns=2;s=Level"]
    wide = {"u": [TAGS["u"], "ns=2;s=Counts"], "position": pair, "d": pair, "setpoint": pair[0]}
    with tank.client(timeout=1, **wide) as plant:
        reading = plant.read()
        assert (reading.d.tolist(), reading.setpoint, reading.permissive) == ([25, 5], 25, True)
        plant.write([12.5, 99.7])
        assert (tank.valve, tank.nodes["Counts"].read_value()) == (12.5, 100)
        with pytest.raises(ValueError, match="finite"):
            plant.write([np.nan, 0])
        tank.nodes["Counts"].set_writable(False)
        with pytest.raises(ua.UaStatusCodeError):
            plant.write([12.5, 1])
        tank.nodes["Counts"].set_writable()

        thaw = threading.Event()
        tank.server.tloop.loop.call_soon_threadsafe(thaw.wait, 60)
        with pytest.raises(Exception):  # noqa: B017, asyncua wraps a timeout in a bare Exception
            plant.read()
        with pytest.raises(ConnectionError, match="not connected"):
            plant.write([99, 0])
        thaw.set()
        eventually(lambda: plant.connected)
        assert plant.read().y == 5 and tank.valve == 12.5
    with pytest.raises(RuntimeError, match="`with` block"):
        plant.read()

    for options, message in [
        ({"y": "ns=2;s=Levle"}, "Levle.* no variable"),
        ({"y": "Level"}, "Write ids as"),
        ({"y": "ns=9;s=Level"}, "urn:tank"),
        ({"y": "ns=2;s=Note"}, "holds a String"),
        ({"y": "ns=2;s=Trend"}, "array"),
        ({"u": "ns=2;s=Level"}, "read-only"),
        ({"position": pair}, "a position for each u"),
    ]:
        with pytest.raises(ValueError, match=message), tank.client(**options):
            pass


def test_an_absent_server_is_named_without_the_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        plant = lazyctl.OPCUAPlant(f"opc.tcp://operator:secret@{address}", **TAGS)
        with pytest.raises(ConnectionError, match=f"cannot reach {address}") as error, plant:
            pass
    assert "secret" not in str(error.value)


def test_an_encrypted_session_with_a_password(tank, tmp_path):
    from asyncua.crypto.cert_gen import setup_self_signed_certificate
    from asyncua.crypto.permission_rules import User, UserRole
    from cryptography.x509.oid import ExtendedKeyUsageOID as Use

    def certify(name, uri, use):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.der"
        asyncio.run(setup_self_signed_certificate(*files, uri, "localhost", [use], {}))
        return files

    class Users:
        def get_user(self, iserver, username=None, password=None, certificate=None):
            return User(UserRole.User) if (username, password) == ("op", "p@ss") else None

    def secure(server):
        key, certificate = certify("server", "urn:freeopcua:python:server", Use.SERVER_AUTH)
        server.load_certificate(str(certificate))
        server.load_private_key(str(key))
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.aio_obj.iserver.set_user_manager(Users())

    tank.start(configure=secure)
    key, certificate = certify("client", "urn:plant:lazyctl", Use.CLIENT_AUTH)
    security = f"Basic256Sha256,SignAndEncrypt,{certificate},{key},{tmp_path / 'server.der'}"
    tank.url = tank.url.replace("//", "//op:p%40ss@")
    with tank.client(security=security, application_uri="urn:plant:lazyctl") as plant:
        plant.write(40)
        assert (plant.read().y, tank.valve) == (5, 40)
    tank.url = tank.url.replace("p%40ss", "wrong")
    with pytest.raises(ua.UaError, match="Denied"), tank.client(security=security):
        pass
