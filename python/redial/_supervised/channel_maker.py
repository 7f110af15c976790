"""Makes grpcio's channels for one target, with the arguments and credentials that it needs."""

from __future__ import annotations

import base64
import contextlib

import grpc

from .._base.settings import Settings
from .._compat import credentials as _credentials
from .._compat.real_channel import IDLE, BlockingRealChannel, OpenRealChannel, Pointer, RealChannel
from .plan import Plan
from .service import Service
from .supervisor import Supervisor

_AWAIT_REASON_FOR = 1.0


class UnusableChannelError(ValueError):
    """The channel's arguments are so wrong that even plain grpcio fails every call, with `code`."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def _tls_credentials(pems: list[str]) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(*(base64.b64decode(one) or None for one in pems))


class ChannelMaker:
    """Makes the real grpcio channels for one target."""

    def __init__(self, service: Service, settings: Settings, plan: Plan) -> None:
        self._service = service
        self._settings = settings
        self._plan = plan
        self.supervisor = Supervisor(plan)
        self.plugins: list[_credentials.TimedPlugin] = []
        self._pems: list[str] | None = None
        self._credentials = self._prepare(settings.credentials)

    def has_new_certificates(self) -> bool:
        """Whether the certificate or key files named by the `tls` keyword have changed.

        An existing grpcio channel keeps its old certificates, so it would have to be replaced.
        """
        return self._plan.has_tls_files and self.supervisor.ask("pems") != self._pems

    def make(self, open_real_channel: OpenRealChannel) -> RealChannel:
        """Returns a new grpcio channel to carry the user's calls. The user never sees it.

        Only the newest channel may connect. From now on, if a channel that this method made earlier
        tries to dial, its socket mutator fails the dial.
        """
        if self._plan.has_tls_files and (pems := self.supervisor.ask("pems")) != self._pems:
            self._pems, self._credentials = pems, self._prepare(_tls_credentials(pems))
        plan, credentials, channels = self._plan, self._credentials, self._service.channels
        if not plan.has_mutator:
            return open_real_channel(plan.uri, plan.options, credentials)
        mutator = self.supervisor.make_mutator()
        options = [*plan.options, ("grpc.socket_mutator", mutator)]

        def make_with_mutator() -> RealChannel:
            real_channel = open_real_channel(plan.uri, options, credentials)
            real_channel.mutator = mutator
            real_channel.has_service_config = plan.has_service_config
            channels.add(real_channel)
            return real_channel

        supervised = make_with_mutator()
        supervised.make_twin = make_with_mutator
        return supervised

    def make_probe(self, uri: str, mutator: int) -> BlockingRealChannel:
        """Returns a channel for probing one address.

        `mutator` is the memory address of the socket mutator that supplies its socket, or 0 for
        none.
        """
        credentials = self._credentials
        # Fetch the current certificates, but do not store them in `self._credentials`. This runs on
        # the probe's own thread, which must not change that field.
        if self._plan.has_tls_files:
            credentials = self._with_token(_tls_credentials(self.supervisor.ask("pems")))
        options = self._settings.options_with(dict(self.supervisor.ask("probe_arguments")))
        if mutator:
            options.append(("grpc.socket_mutator", Pointer(mutator)))
        return BlockingRealChannel.open(uri, options, credentials)

    def explain_unusable_channel(self) -> ValueError:
        """Returns the error to raise when gRPC has made a channel that fails every call.

        The result is an UnusableChannelError if a plain channel with the user's arguments fails
        too.
        """
        settings = self._settings
        plain = BlockingRealChannel.open(settings.target, settings.options, settings.credentials)
        with contextlib.closing(plain):
            probe = plain if plain.state() != IDLE else self.make_probe("unix:/", 0)
            with contextlib.closing(probe):
                call = probe.channel.unary_unary("/redial/Unusable").future(b"", _AWAIT_REASON_FOR)
                code, reason = call.code(), call.details() or ""
        message = self.supervisor.ask("describe_unusable", reason=reason)
        return UnusableChannelError(code, message) if probe is plain else ValueError(message)

    def _with_token(self, credentials: grpc.ChannelCredentials) -> grpc.ChannelCredentials:
        token = self._settings.call_credentials
        return (
            credentials if token is None else grpc.composite_channel_credentials(credentials, token)
        )

    def _prepare(
        self, credentials: grpc.ChannelCredentials | None
    ) -> grpc.ChannelCredentials | None:
        """Adds the user's call credentials, and wraps each metadata plugin so that it is timed."""
        if credentials is None:
            return None
        credentials, self.plugins = self._with_token(credentials), []
        timed = _credentials.with_timed_plugins(credentials._credentials, self.plugins)
        return grpc.ChannelCredentials(timed) if self.plugins else credentials
