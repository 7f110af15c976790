"""Real servers for the tests of the command and of the Python module."""

import contextlib
import os
import socket
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

PATIENCE = 30

if not hasattr(unittest.TestCase, "enterContext"):  # before Python 3.11

    def _enter_context(test, manager):
        result = manager.__enter__()
        test.addCleanup(manager.__exit__, None, None, None)
        return result

    unittest.TestCase.enterContext = _enter_context


def reserve_port(test):
    """A port that the system picked. It refuses connections until a server binds it."""
    holder = test.enterContext(socket.socket(socket.AF_INET6))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("::", 0))
    return holder.getsockname()[1]


@contextlib.contextmanager
def serve(address, certificate=None, serving=True, token=None):
    """A stock server with /test/Echo and a health service. `certificate` has no suffix."""

    def check(_, context):
        given = dict(context.invocation_metadata()).get("authorization")
        if given != token:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad token {given}")
        return b"\x08\x01" if serving else b"\x08\x02"

    handlers = {
        "test": ("Echo", lambda request, _: request),
        "grpc.health.v1.Health": ("Check", check),
    }
    server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", -1)])
    for service, (method, function) in handlers.items():
        methods = {method: grpc.unary_unary_rpc_method_handler(function)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
    if certificate:
        pair = (Path(f"{certificate}.key").read_bytes(), Path(f"{certificate}.pem").read_bytes())
        server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(address)
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


def run_in_own_network():
    """Runs this file's tests where 192.0.2.10 is this machine, and nothing else can be reached."""
    own_network = str(Path(__file__).with_name("own_network.sh"))
    if "REDIAL_TEST_OWN_NETWORK" in os.environ:
        unittest.main()
    if "REDIAL_TEST_NO_SKIPS" not in os.environ and subprocess.call([own_network, "true"]) != 0:
        print("SKIPPED: this needs ip, and permission to run: unshare -rnm")
        sys.exit()
    os.execv(own_network, [own_network, sys.executable, "-B", *sys.argv])


def require_own_network():
    """Stops tests that were started without run_in_own_network(), as by `python -m unittest`.

    They rewrite /etc/hosts and the firewall's rules, which would then be the machine's real ones.
    """
    if "REDIAL_TEST_OWN_NETWORK" not in os.environ:
        raise RuntimeError("these tests need a network of their own: run their file as a script")


def self_signed(directory, names):
    stem = f"{directory}/server"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.pem"]
    subprocess.run(
        [*command.split(), "-addext", f"subjectAltName={names}", *files],
        check=True,
        capture_output=True,
    )
    return stem
