"""From settings to the arguments of a plain channel, and to the rule for which calls wait."""

from __future__ import annotations

import contextvars
import json
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from .._base.settings import Keywords, Settings, check_backoff, read_patterns
from .._base.threads import is_exiting
from .._types import Backoff, Diagnosis, Tls
from .patterns import Patterns
from .target import Target
from .variables import read_variables

# redial.install() replaces functions such as grpc.insecure_channel with wrappers that open redial's
# channels. This module calls those same functions to get a plain grpcio channel. This variable is
# True during such a call, and tells the wrapper to go straight to grpcio instead of recursing.
IS_OPENING = contextvars.ContextVar("is_opening", default=False)
HEALTH_CHECK = "/grpc.health.v1.Health/Check"

_DEFAULT_BUDGET = 120.0
_DEFAULT_ATTEMPT_TIMEOUT = 5.0
_LARGEST_INT = 2**31 - 1
_GRPCS_SHORTEST_BACKOFF_MS = 100
# The least time between DNS lookups. With gRPC's default, a changed address could go unnoticed for
# 30 s.
_LOOK_UP_AGAIN_AFTER_MS = 1000
# This module runs when redial's C++ library is unavailable, so these features cannot work. Each
# keyword maps to the value that turns its feature off. Any other value raises ValueError.
_NEED_THE_CORE = {
    "max_attempts": 0,
    "stop_on_tls_error": False,
    "health_service": None,
    "on_event": None,
    "on_connect": None,
    "follow_health": False,
    "reconnect": True,
    "dead_peer_timeout": math.inf,
}


class Plan:
    """One channel's settings, worked out for running without redial's C++ core.

    The constructor raises ValueError for a bad setting, or for a keyword that needs the core.
    """

    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        self._settings = settings
        self.target = Target(settings.target)
        variables = read_variables()
        self._values: dict[str, Any] = {**variables, **keywords}
        _check_keywords(keywords)
        self.timeout = float(self._values.get("timeout", _DEFAULT_BUDGET))
        self.outage_timeout = float(self._values.get("outage_timeout", _DEFAULT_BUDGET))
        # If not None, every call fails with this text. That happens when a proxy or source address
        # is set, which a plain channel would ignore.
        self.refusal = self._find_refusal(keywords)
        self._credentials = self._choose_credentials()
        if not settings.like_grpcio:
            self.target.check(uses_tls=self._credentials is not None)
        self._patterns, self._waits_by_default = _choose_patterns(settings, keywords, variables)
        self._dialled, self._options = self._choose_arguments()
        self._method_configs = _read_method_configs(dict(reversed(self._options)))

    def open(self, module: Any, theirs: Callable[..., Any] | None = None, **more: Any) -> Any:
        """Opens a plain channel with `module`, which is grpc or grpc.aio.

        redial.install() replaces the module's insecure_channel and secure_channel. If the program
        called one of the replacements, `theirs` is the original function.
        """
        credentials = self._credentials
        make = module.insecure_channel if credentials is None else module.secure_channel
        # Use `theirs` unless redial's settings have added TLS to a channel that had no credentials.
        # `theirs` is then an insecure_channel function, which cannot take credentials.
        if theirs and (credentials is None) == (self._settings.credentials is None):
            make = theirs
        security = () if credentials is None else (credentials,)
        token = IS_OPENING.set(True)
        try:
            return make(self._dialled, *security, self._options, self._settings.compression, **more)
        finally:
            IS_OPENING.reset(token)

    def changes_calls(self) -> bool:
        """Whether redial needs to intercept this channel's calls at all.

        It does if any call might have to wait for a connection. It also does if every call must
        fail, because a proxy or source address setting cannot be honoured (`self.refusal`).
        """
        may_wait = self._waits_by_default or self._patterns.has_positive
        return bool(self.refusal) or (may_wait and self._values.get("calls_wait", True))

    def waits(self, method: str, wait_for_ready: bool | None) -> bool:
        """Whether redial is to hold a call. One that sets wait_for_ready is left to gRPC."""
        if wait_for_ready is not None or "waitForReady" in self._find_config(method):
            return False
        if not self._values.get("calls_wait", True) or is_exiting():
            return False
        matched = self._patterns.include(self.target, method)
        if matched is None:
            return self._waits_by_default and not self._patterns.has_positive
        return matched

    def shorten(self, method: str, timeout: float | None) -> float:
        """Returns the lesser of `timeout` and the service config's timeout for `method`.

        gRPC would start the service config's timeout only when it got the call. redial applies that
        timeout itself, so that time spent waiting for a connection counts too.
        """
        configured = str(self._find_config(method).get("timeout", "inf")).rstrip("s")
        return min(math.inf if timeout is None else timeout, float(configured))

    def is_out_of_time(self, began: float, has_failed: bool) -> bool:
        """Whether a `connect` that started at `began` must give up.

        A zero timeout allows one attempt.
        """
        if self.timeout == 0 and has_failed:
            return True
        limit = self.timeout or self._values.get("attempt_timeout", _DEFAULT_ATTEMPT_TIMEOUT)
        return bool(time.monotonic() >= began + limit)

    def describe_failure(self, reason: str, elapsed: float) -> tuple[str, Diagnosis]:
        """Returns the message and diagnosis of a wait that timed out.

        `reason` is gRPC's own text.
        """
        target = self.target.authority() if self.target.host else "the target"
        hint = f"gRPC says: {ascii(reason)[1:-1]}" if reason else "gRPC has had no answer."
        diagnosis = Diagnosis(target, "", "unknown", hint, "", (), 0, elapsed, "timeout")
        return f"{target}: unknown: {hint} (out of time after {elapsed:.1f} s)", diagnosis

    def _find_config(self, method: str) -> dict[str, Any]:
        service, _, name = method.lstrip("/").partition("/")
        configs = self._method_configs
        return configs.get((service, name), configs.get((service, ""), configs.get(("", ""), {})))

    def _find_refusal(self, keywords: Keywords) -> str | None:
        for name in ("proxy", "source_address"):
            is_off = name == "proxy" and not self._values.get("use_proxy", True)
            if self._values.get(name, "").strip() and not is_off and not self.target.is_local():
                refusal = f"{name} cannot be honoured without redial's core"
                if name in keywords or not self._settings.like_grpcio:
                    raise ValueError(refusal)
                return f"redial: {refusal}"
        return None

    def _choose_credentials(self) -> grpc.ChannelCredentials | None:
        settings, tls = self._settings, self._values.get("tls")
        credentials = settings.credentials
        if credentials is None and (tls or (self.target.asks_for_tls and not settings.like_grpcio)):
            roots, key, chain = (_read_pem(tls or Tls(), part) for part in ("ca", "key", "cert"))
            if (key is None) != (chain is None):
                raise ValueError("tls must have both a certificate and its key, or neither")
            credentials = grpc.ssl_channel_credentials(roots, key, chain)
        if settings.call_credentials is None:
            return credentials
        if credentials is None:
            raise ValueError(
                "call_credentials is set: it needs TLS, or it would be sent in the clear"
            )
        return grpc.composite_channel_credentials(credentials, settings.call_credentials)

    def _choose_arguments(self) -> tuple[str, list[tuple[str, Any]]]:
        values, given = self._values, list(self._settings.options)
        names = {name for name, _ in given}
        # For a loopback target, redial normally gives gRPC a second address to fall back on, such
        # as [::1] for 127.0.0.1. A load-balancing policy would spread calls over both addresses. So
        # if the user has set a policy, the second address is not added.
        balances = "grpc.lb_policy_name" in names or any(
            "loadBalancing" in str(value)
            for value in (dict(given).get("grpc.service_config"), values.get("service_config"))
        )
        dialled, authority = self.target.to_dial(values.get("fallback", True) and not balances)
        server_name = values["tls"].server_name.strip() if values.get("tls") else ""
        overrides_name = bool(server_name) or "grpc.ssl_target_name_override" in names
        defaults = {
            "grpc.max_receive_message_length": values.get(
                "max_receive_message_bytes", _LARGEST_INT
            ),
            "grpc.max_send_message_length": values.get("max_send_message_bytes"),
            "grpc.service_config": values.get("service_config") or None,
            "grpc.ssl_target_name_override": server_name or None,
            "grpc.default_authority": None if overrides_name else authority,
            "grpc.dns_min_time_between_resolutions_ms": _LOOK_UP_AGAIN_AFTER_MS,
            **_timing_arguments(values, names),
        }
        ours = [one for one in defaults.items() if one[1] is not None and one[0] not in names]
        if self.target.is_local() or not values.get("use_proxy", True):
            given = [one for one in given if one[0] != "grpc.enable_http_proxy"]
            ours.append(("grpc.enable_http_proxy", 0))
        return dialled, ours + given


def _check_keywords(keywords: Any) -> None:
    for name, asks_for_nothing in _NEED_THE_CORE.items():
        if keywords.get(name, asks_for_nothing) != asks_for_nothing:
            raise ValueError(f"{name} cannot be honoured without redial's core")
    for name in ("timeout", "outage_timeout"):
        if keywords.get(name, 0) < 0:
            raise ValueError(f"{name} is {keywords[name]}: it must be zero or more")
    for name in ("attempt_timeout", "max_send_message_bytes", "max_receive_message_bytes"):
        if not 0 < keywords.get(name, 1) < math.inf:
            raise ValueError(f"{name} is {keywords[name]}: it must be above zero and finite")
    if backoff := keywords.get("backoff"):
        check_backoff(backoff)
        if backoff != Backoff(initial=backoff.initial, max=backoff.max):
            raise ValueError(
                "backoff.multiplier and .jitter cannot be honoured without redial's core"
            )


def _timing_arguments(values: dict[str, Any], given: set[str]) -> dict[str, int]:
    def milliseconds(seconds: float, least: int = 1) -> int:
        return max(least, round(min(1000 * seconds, _LARGEST_INT)))

    arguments = {}
    backoff = values.get("backoff") or Backoff(
        initial=values.get("backoff_initial", Backoff.initial),
        max=values.get("backoff_max", Backoff.max),
    )
    pace = ("grpc.initial_reconnect_backoff_ms", "grpc.max_reconnect_backoff_ms")
    if given.isdisjoint(pace):
        for name, seconds in zip(pace, (backoff.initial, max(backoff.initial, backoff.max))):
            arguments[name] = milliseconds(seconds, _GRPCS_SHORTEST_BACKOFF_MS)
    # Despite its name, grpc.min_reconnect_backoff_ms is the timeout of a connection attempt.
    if "attempt_timeout" in values:
        arguments["grpc.min_reconnect_backoff_ms"] = milliseconds(
            values["attempt_timeout"], _GRPCS_SHORTEST_BACKOFF_MS
        )
    if keepalive := values.get("keepalive"):
        arguments["grpc.keepalive_time_ms"] = milliseconds(keepalive.interval)
        arguments["grpc.keepalive_timeout_ms"] = milliseconds(keepalive.timeout)
        arguments["grpc.http2.ping_timeout_ms"] = milliseconds(keepalive.timeout)
        arguments["grpc.keepalive_permit_without_calls"] = int(keepalive.while_idle)
        # Without this, gRPC stops pinging after two pings with no data sent between them.
        arguments["grpc.http2.max_pings_without_data"] = 0
    return arguments


def _choose_patterns(
    settings: Settings, keywords: Keywords, variables: dict[str, Any]
) -> tuple[Patterns, bool]:
    """Returns the patterns that choose which calls wait for a connection, and a default.

    Calls that match a pattern such as "aggregator:*" wait. A leading "!" excludes, so calls that
    match "!*/Heartbeat" do not.

    The default says whether a call waits if nothing matches it. If any pattern lacks a "!", the
    default is ignored and such a call does not wait.
    """
    if "wait_for" in keywords:
        return Patterns("wait_for", read_patterns("wait_for", keywords["wait_for"])), True
    installed = settings.take_over.wait_for if settings.take_over else None
    of_process = variables.get("wait_for", []) if installed is None else installed
    if not settings.is_taken_over:
        return Patterns("wait_for", ["*", *of_process]), True
    # If REDIAL_WAIT_FOR is set but malformed, it was probably meant to limit which calls wait. So
    # calls do not then wait by default.
    has_bad_list = "wait_for" not in variables and os.environ.get("REDIAL_WAIT_FOR", "").strip()
    asks_for_waiting = variables.get("calls_wait") or variables.keys() & {
        "timeout",
        "outage_timeout",
    }
    return Patterns("wait_for", of_process), bool(asks_for_waiting and not has_bad_list)


def _read_pem(tls: Tls, part: str) -> bytes | None:
    text, path = getattr(tls, f"{part}_pem"), getattr(tls, f"{part}_file")
    if text and path:
        raise ValueError(f"tls.{part}_pem is set: it must be empty when tls.{part}_file is set")
    try:
        return Path(path).read_bytes() if path else os.fsencode(text) or None
    except OSError as error:
        raise ValueError(f"tls.{part}_file {os.fspath(path)!a}: {error.strerror}") from None


def _read_method_configs(arguments: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """Returns the service config's method configs, keyed by (service, method).

    For a malformed config this returns an empty dict, and leaves it to gRPC to report the error.
    """
    try:
        configs = json.loads(arguments.get("grpc.service_config", "{}")).get("methodConfig", [])
        for config in configs:
            float(str(config.get("timeout", "inf")).rstrip("s"))
        return {
            (name.get("service") or "", name.get("method") or ""): config
            for config in configs
            for name in config.get("name", [])
        }
    except (AttributeError, TypeError, ValueError):
        return {}
