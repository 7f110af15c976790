"""What little must be known of a target: its host, its port, and whether it is on loopback."""

from __future__ import annotations

import functools
import ipaddress
import re
import socket

_FORM = re.compile(
    r"(?:(?P<scheme>https?|grpcs?|tcp)://|dns:(?:///|/)?(?!\d+$)|ipv[46]:(?!\d+$))?"
    r"(?P<host>\[[\w:.%]+\]|[\w.~-]+)(?::(?P<port>\d{1,5}))?/?",
    re.IGNORECASE | re.ASCII,
)
_OF_GRPC = re.compile(r"(unix|unix-abstract|vsock|xds|ipv4|ipv6):.|[\w+.-]+://.")
# Pasted text can contain these invisible characters, and str.strip() does not remove them.
_ALSO_BLANK = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_V4, _V6 = "[::ffff:127.0.0.1]", "[::1]"


class Target:
    """A parsed target.

    If it is not of the form host:port, `host` is empty and gRPC interprets it.
    """

    def __init__(self, typed: str) -> None:
        self.text = typed.strip().strip(_ALSO_BLANK).strip()
        found = _FORM.fullmatch(self.text)
        parts = found.groupdict("") if found else dict.fromkeys(("scheme", "host", "port"), "")
        self.scheme, self.host = parts["scheme"].lower(), parts["host"].lower()
        self.port = int(parts["port"]) if parts["port"] else None
        self.asks_for_tls = self.scheme in ("https", "grpcs")

    def check(self, uses_tls: bool) -> None:
        """Raises ValueError for a target that cannot work.

        `connect` and its variants reject such a target at once. `insecure_channel` and
        `secure_channel` skip this check, because grpcio's functions of those names accept any
        target. The target may hold a secret, so the message quotes no more than its host.
        """
        if not self.host and not _OF_GRPC.match(self.text):
            raise ValueError("target is not of the form host:port")
        if self.host and self.port is None and not uses_tls:
            raise ValueError(f'target "{self.host}": the port is missing')
        if self.port is not None and not 0 < self.port < 2**16:
            raise ValueError(f'target "{self.host}": the port must be a number from 1 to 65535')

    def authority(self) -> str:
        return f"{self.host}:{self.port or 443}" if self.host else self.text

    def is_local(self) -> bool:
        if self.host.rstrip(".") == "localhost" or self.text.startswith("unix"):
            return True
        try:
            address = ipaddress.ip_address(self.host.strip("[]"))
        except ValueError:
            return False
        return address.is_loopback or address.is_unspecified

    def to_dial(self, fallback: bool) -> tuple[str, str | None]:
        """The target to give to gRPC, and the authority that it must then be told, if any."""
        order = {
            "127.0.0.1": (_V4, _V6),
            "0.0.0.0": (_V4, _V6),
            "[::1]": (_V6, _V4),
            "[::]": (_V6, _V4),
        }
        if not fallback or self.host not in order or not _has_ipv6_loopback():
            return (self.authority() if self.scheme else self.text), None
        # No gRPC target scheme can list both IPv4 and IPv6 addresses. So the IPv4 address is
        # written in its IPv4-mapped form, in an "ipv6:" list.
        addresses = ",".join(f"{host}:{self.port or 443}" for host in order[self.host])
        return f"ipv6:{addresses}", self.authority()


@functools.cache
def _has_ipv6_loopback() -> bool:
    try:
        with socket.socket(socket.AF_INET6) as test:
            test.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            test.bind(("::1", 0))
    except (AttributeError, OSError):
        return False
    return True
