"""Opens a grpcio channel by the route that the redial command found.

    channel = redial_channel.connect("127.0.0.1:39889", timeout=60)

Users of version 0.1 copied this file into their projects, so it must keep working as it is.

The channel keeps the loopback fallback, the verified name, the proxy rule and the message limits.
After `connect` returns it is a plain gRPC channel: gRPC's own backoff reconnects it, calls wait
only with `wait_for_ready=True`, and nothing bounds, diagnoses or logs an outage.
"""

from __future__ import annotations

import json
import math
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

_BAD_USAGE = 2
# A first address that drops packets costs gRPC one attempt, of 5 s.
_LEAST_SECONDS_TO_CONNECT = 10.0


class ConnectError(ConnectionError):
    """The server is not ready. `report` is the command's whole JSON object."""

    def __init__(self, report: dict[str, Any]) -> None:
        super().__init__(f"{report['target']}: {report['cause']}: {report['hint']}")
        self.report = report
        self.cause: str = report["cause"]
        self.hint: str = report["hint"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)  # so that it can cross between processes


def connect(
    target: str,
    *,
    timeout: float = 120.0,
    flags: Sequence[str] = (),
    options: Sequence[tuple[str, int | str]] = (),
    command: str = "redial",
) -> grpc.Channel:
    """Blocks until `target` is ready, and returns a connected channel.

    `timeout` is in seconds, and may be `math.inf`. `flags` go to `redial wait`, for example
    `["--ca", "ca.pem"]`. `options` are further gRPC channel options, and win over redial's.
    Raises ValueError for a bad target or flag, and ConnectError if the server is not ready.
    """
    deadline = time.monotonic() + timeout
    report = _wait(command, target, timeout, flags)
    route = report["grpc"]
    if route is None:
        raise ValueError("a target that holds a secret cannot be passed on")
    merged = list({**dict(route["options"]), **dict(options)}.items())
    if route["tls"] is None:
        channel = grpc.insecure_channel(route["target"], merged)
    else:
        files = (route["tls"][name] for name in ("ca_file", "key_file", "cert_file"))
        pems = (Path(file).read_bytes() if file else None for file in files)
        channel = grpc.secure_channel(route["target"], grpc.ssl_channel_credentials(*pems), merged)

    left = max(deadline - time.monotonic(), _LEAST_SECONDS_TO_CONNECT)
    try:
        grpc.channel_ready_future(channel).result(None if math.isinf(left) else left)
    except grpc.FutureTimeoutError:
        channel.close()
        report = _wait(command, target, 0, flags)  # raises if the server has gone again
        hint = "The command can connect but grpcio cannot. Check `options` and grpcio's version."
        raise ConnectError({**report, "ready": False, "cause": "unknown", "hint": hint}) from None
    return channel


def _wait(command: str, target: str, timeout: float, flags: Sequence[str]) -> dict[str, Any]:
    if target.startswith("-"):
        raise ValueError("a target is host:port, and cannot begin with '-'")
    done = subprocess.run(
        [command, "wait", target, "--json", "--timeout", f"{timeout:f}", *flags],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == _BAD_USAGE:
        raise ValueError(done.stderr.strip())
    if not done.stdout:
        raise RuntimeError(f"{command} ended with status {done.returncode}: {done.stderr.strip()}")
    report: dict[str, Any] = json.loads(done.stdout)
    if not report["ready"]:
        raise ConnectError(report)
    return report
