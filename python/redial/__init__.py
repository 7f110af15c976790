"""gRPC channels that wait for their server, stay connected, and say why when they cannot.

channel = redial.insecure_channel("aggregator:39889")  # was: grpc.insecure_channel
"""

import atexit

from . import _native, _opener
from ._install import install
from ._open import check, connect, insecure_channel, secure_channel
from ._types import AddressReport, Backoff, ConnectError, Diagnosis, Event, Keepalive, Step, Tls

__all__ = [
    "AddressReport",
    "Backoff",
    "ConnectError",
    "Diagnosis",
    "Event",
    "Keepalive",
    "Step",
    "Tls",
    "check",
    "connect",
    "insecure_channel",
    "install",
    "secure_channel",
]
__version__: str = _native.version

atexit.register(_native.stop_calling_python)
atexit.register(_opener.stop)
