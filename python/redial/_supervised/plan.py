"""What the C++ core concludes from a channel's target, settings and environment variables."""

from __future__ import annotations

from typing import NamedTuple

from .._base.log import warn_once
from .._base.settings import Settings
from .core import Core


class Abilities(NamedTuple):
    """What this grpcio can do, as the self-test (self_test.py) has found."""

    calls_mutator: bool = False
    # True if gRPC shares one subchannel between channels that have the same socket mutator.
    shares_subchannels: bool = False


class Rule(NamedTuple):
    """What the settings say of the calls to one method."""

    # When a call that does not set wait_for_ready stops waiting for a connection: after one failed
    # attempt (ONE_ATTEMPT), when the channel's `timeout` or `outage_timeout` runs out (BUDGET), or
    # at the call's deadline (OWN_DEADLINE).
    patience: int
    # True if gRPC may run a retry policy for this method.
    may_retry: bool
    # The timeout that the service config sets for this method, in seconds.
    timeout: float | None
    # Text that tells the user how to make these calls wait for a connection. It is empty if they
    # wait already, or if the user has explicitly chosen that they should not.
    advice: str
    # The warning to log when a call has waited a long time for a connection.
    warning: str


class Plan:
    """The checked settings of a connection. Connections with equal settings may use one Plan.

    The constructor raises ValueError for a bad target or setting. Times are in seconds, and None
    means no limit. Describe() in native/request.cc supplies the annotated fields.
    """

    # A pointer, as an int, to the copy of these settings that redial's C++ library holds.
    handle: int | None = None
    # The target as the user gave it, for messages.
    target: str
    # The target to give to grpcio.
    uri: str
    # True if redial connects the sockets and hands them to gRPC. False if gRPC opens its own.
    supplies_sockets: bool
    # True if later channels with the same settings may share the connection.
    is_shared: bool
    has_retry_policy: bool
    # True if a grpcio channel that has failed may be replaced with a new one.
    is_replaceable: bool
    # True if each grpcio channel is allowed only one connection in its life.
    is_single_use: bool
    # True if calls must also wait for on_connect or a health check, once there is a connection.
    calls_need_ready: bool
    # A warning is logged when a call has waited this long for a connection.
    warn_of_held_call_after: float
    # True if the keyword `tls` was given. redial then watches for changes to any certificate or key
    # files that the keyword names.
    has_tls_files: bool
    timeout: float | None
    attempt_timeout: float
    health_service: str
    # The metadata to send with health checks, from the flags of `python -m redial`.
    headers: list[list[str]]
    log_format: str
    log_level: str | None

    def __init__(self, core: Core, settings: Settings, abilities: Abilities) -> None:
        self.core = core
        self.has_mutator = abilities.calls_mutator and not settings.has_socket_hooks()
        # A cache of the Rule for each method that has been called.
        self.rules: dict[bytes, Rule] = {}
        reads_files = settings.credentials_kind is None
        core.has_threads |= reads_files
        fields = core.ask(
            "plan",
            blocks=reads_files,
            calls_mutator=abilities.calls_mutator,
            may_share=abilities.shares_subchannels and settings.may_share,
            **settings.make_request(),
        )
        arguments, warnings = fields.pop("arguments"), fields.pop("warnings")
        for name, value in fields.items():
            setattr(self, name, value)
        # Channels may share a connection only if their plans have equal keys.
        self.sharing_key = (settings.sharing_key(), core.environment()) if self.is_shared else None
        # True once gRPC has accepted this plan's target and options for one channel. Later channels
        # have the same ones, and so need no check.
        self.is_accepted_by_grpc = False
        # When redial supplies the sockets, gRPC is given a made-up address to dial. This is that
        # address. It is empty when gRPC connects its own sockets.
        self.placeholder = self.uri.removeprefix("ipv4:") if self.supplies_sockets else ""
        # The options to give to grpcio, apart from the socket mutator.
        self.options = settings.options_with(dict(arguments))
        self.has_service_config = "grpc.service_config" in dict(self.options)
        for warning in (*warnings, *settings.find_warnings()):
            warn_once(warning, self.log_format)

    def __del__(self) -> None:
        if self.handle and not self.core.is_inherited:
            self.core.free_plan(self.handle)
