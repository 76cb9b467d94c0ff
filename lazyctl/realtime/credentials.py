"""An OPC UA address and its secrets, taken apart. No message here repeats what it was given."""

import dataclasses
import os
import re
from typing import Any
from urllib.parse import unquote

_DEFAULT_PORT = 4840
_HOST = r"(?:\[[\w:.%]+\]|[\w.-]+)"
# A password may hold any character, so it runs to the last @. urlsplit would cut it at / ? or #.
_URL = re.compile(
    rf"opc\.tcp://(?:(?P<login>.*)@)?(?P<host>{_HOST})(?::(?P<port>\d{{1,5}}))?(?P<path>[/?].*)?",
    re.IGNORECASE,
)
_ADDRESS_AND_PATH = re.compile(rf"([^/]*@)?{_HOST}(:\d+)?/")
_SECURITY_FORM = 'write it as "Policy,Mode,certificate,private_key[,server_certificate]"'


@dataclasses.dataclass(frozen=True)
class Endpoint:
    server: str  # host:port
    path: str
    username: str | None = dataclasses.field(repr=False)
    password: str | None = dataclasses.field(repr=False)

    @property
    def url(self) -> str:
        return f"opc.tcp://{self.server}{self.path}"


def parse_endpoint(url: str, username: str | None, password: str | None) -> Endpoint:
    _check_text(url=url, username=username, password=password)
    parts = _URL.fullmatch(url.strip())
    if not parts or not 0 < (port := int(parts["port"] or _DEFAULT_PORT)) < 2**16:
        raise ValueError('url must be like "opc.tcp://host:4840"')
    if login := parts["login"]:
        if _ADDRESS_AND_PATH.match(login):
            raise ValueError(
                "url has a / before an @, which leaves its host in doubt: "
                "pass username= and password= instead"
            )
        user, colon, secret = login.partition(":")
        if username is not None or (colon and password is not None):
            raise ValueError("give the user and password in the url or as arguments, not both")
        username, password = unquote(user), unquote(secret) if colon else password
    if password is not None and not username:
        raise ValueError("a password needs a user: pass username=")
    return Endpoint(f"{parts['host']}:{port}", parts["path"] or "", username, password)


def parse_security(security: str | None, key_password: str | None) -> dict[str, Any]:
    """The arguments of asyncua's `set_security`; none for an open channel."""
    from asyncua import ua
    from asyncua.crypto import security_policies

    _check_text(security=security, key_password=key_password)
    if not security:
        if key_password is not None:
            raise ValueError(f"key_password needs security: {_SECURITY_FORM}")
        return {}
    fields = security.split(",")
    if len(fields) not in (4, 5):
        raise ValueError(
            f"security has {len(fields)} fields: {_SECURITY_FORM}, and pass key_password= apart"
        )
    fields[3], marked, secret = fields[3].partition("::")
    policy, mode, *paths = (field.strip() for field in fields)
    if not hasattr(security_policies, f"SecurityPolicy{policy}") or not policy:
        raise ValueError(f"security must begin with a policy, as Basic256Sha256: {_SECURITY_FORM}")
    if mode not in ua.MessageSecurityMode.__members__:
        raise ValueError(f"security's mode must be Sign or SignAndEncrypt: {_SECURITY_FORM}")
    files = dict(zip(("certificate", "private_key", "server_certificate"), paths, strict=False))
    for role, path in files.items():
        if not os.path.isfile(path):
            raise FileNotFoundError(f"security's {role} is not a file: {_SECURITY_FORM}")
    return files | {
        "policy": getattr(security_policies, f"SecurityPolicy{policy}"),
        "mode": ua.MessageSecurityMode[mode],
        "private_key_password": secret if marked and key_password is None else key_password,
    }


def _check_text(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise TypeError(f"{name} must be a str; got {type(value).__name__}")
