"""gRPC channels that wait for their server, stay connected, and say why when they cannot.

channel = redial.insecure_channel("aggregator:39889")  # was: grpc.insecure_channel
"""

# This import must come first. redial-run adds an import hook that calls redial.install() as soon as
# grpc has been imported, and that call imports other modules of this package. If one of those
# modules were the first to import grpc, the hook would find that module only half initialized.
import grpc as _grpc  # noqa: F401

from . import aio
from ._base.attempt import Attempt
from ._compat.status import get_diagnosis, never_sent
from ._functions import (
    check,
    connect,
    connect_all,
    connect_any,
    counters,
    insecure_channel,
    prometheus_text,
    secure_channel,
)
from ._install import install
from ._retry import retry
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
    "Attempt",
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
    "connect_all",
    "connect_any",
    "counters",
    "get_diagnosis",
    "insecure_channel",
    "install",
    "never_sent",
    "prometheus_text",
    "retry",
    "secure_channel",
]
# A test checks that this equals the version in include/redial/version.h.
__version__ = "0.4.0"
