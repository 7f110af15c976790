"""gRPC channels that wait for their server, stay connected, and say why when they cannot.

channel = redial.insecure_channel("aggregator:39889")  # was: grpc.insecure_channel
"""

# This comes first because, under redial-run, importing grpc imports the rest of this package.
import grpc as _grpc  # noqa: F401

from . import _service, aio
from ._functions import check, connect, counters, insecure_channel, prometheus_text, secure_channel
from ._install import install
from ._status import get_diagnosis, never_sent
from ._types import (
    AddressReport,
    Backoff,
    ConnectError,
    Counters,
    Diagnosis,
    Event,
    Keepalive,
    Step,
    Tls,
)

__all__ = [
    "AddressReport",
    "Backoff",
    "ConnectError",
    "Counters",
    "Diagnosis",
    "Event",
    "Keepalive",
    "Step",
    "Tls",
    "aio",
    "check",
    "connect",
    "counters",
    "get_diagnosis",
    "insecure_channel",
    "install",
    "never_sent",
    "prometheus_text",
    "secure_channel",
]
__version__: str = _service.current().core.ask("version")
