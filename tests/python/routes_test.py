"""Proxies and source addresses, in a network of the test's own, with real proxies.

Each route is taken by the Python package, and by the C++ library through the command.
"""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import grpc
import redial
from echo import eventually, failure, run_python, say, serve
from servers import PATIENCE, require_own_network, reserve_port, run_in_own_network, self_signed

os.environ["REDIAL_LOG"] = "off"
HOST, OTHER_HOST = "192.0.2.10", "192.0.2.11"
# The first is the C++ one, except where the wheel is tested by itself.
COMMANDS = [["redial"]] * bool(shutil.which("redial")) + [[sys.executable, "-m", "redial"]]
ESTABLISHED = b"HTTP/1.1 200 OK\r\n\r\n"


def is_listening(port):
    return bool(subprocess.check_output(["ss", "-Hltn", f"sport = {port}"]))


def run_command(command, *arguments):
    """Gives its report."""
    done = subprocess.run(
        [*command, *arguments, "--json"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert "hunter2" not in done.stdout + done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def copy(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


def setUpModule():
    require_own_network()


class RouteTest(unittest.TestCase):
    def setUp(self):
        self.port, self.proxy_port = reserve_port(self), reserve_port(self)
        self.address, self.named = f"{HOST}:{self.port}", f"hub.test:{self.port}"
        self.gate = f"127.0.0.1:{self.proxy_port}"
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        Path("/etc/hosts").write_text(f"127.0.0.1 localhost\n{HOST} hub.test\n")

    def start(self, *command):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.enterContext(process)
        self.addCleanup(process.kill)
        eventually(lambda: is_listening(self.proxy_port))

    def start_configured(self, command, *lines):
        path = Path(self.folder, "proxy.conf")
        path.write_text("".join(f"{line}\n" for line in lines))
        self.start(*command, path)

    def start_socks(self, *flags):
        self.start("microsocks", "-i", "127.0.0.1", "-p", str(self.proxy_port), *flags)

    def start_own_proxy(self, answer):
        """`answer` is given each client's socket once it has asked. Gives the list of requests."""

        def serve_client(client):
            with client, contextlib.suppress(OSError):
                if request := client.recv(65536):
                    requests.append(request)
                    answer(client)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    client = listener.accept()[0]
                    threading.Thread(target=serve_client, args=(client,), daemon=True).start()

        requests = []
        listener = self.enterContext(socket.create_server(("127.0.0.1", self.proxy_port)))
        self.addCleanup(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=accept, daemon=True).start()
        return requests

    def open_tunnel(self, client):
        """The server's first frames go out in the same packet as the proxy's reply."""
        with socket.create_connection((HOST, self.port)) as server:
            client.sendall(ESTABLISHED + server.recv(65536))
            threading.Thread(target=copy, args=(client, server), daemon=True).start()
            copy(server, client)

    def variables(self, **values):
        self.enterContext(mock.patch.dict(os.environ, values))

    def assert_works(self, target, *flags, **keywords):
        async def say_with_asyncio():
            async with redial.aio.insecure_channel(target, **keywords) as channel:
                return await say(channel)

        with redial.insecure_channel(target, **keywords) as channel:
            self.assertEqual(say(channel), b"hi")
        self.assertEqual(asyncio.run(say_with_asyncio()), b"hi")
        self.assertIsNone(redial.check(target, **keywords).cause)
        for command in COMMANDS:
            for verb in ("wait", "check"):
                report = run_command(command, verb, target, *flags)
                self.assertEqual((report["ready"], report["cause"]), (True, None), report)

    def assert_cause(self, target, cause, words, **keywords):
        with redial.insecure_channel(target, calls_wait=False, **keywords) as channel:
            error = failure(say, channel)
        self.assertRegex(error.details(), f"{cause}: .*{words}")
        self.assertNotIn("hunter2", str(error))
        self.assertTrue(redial.never_sent(error))
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
        for verb in (["check"], ["wait", "--timeout=0"]):
            report = run_command(COMMANDS[0], *verb, target, *flags)
            self.assertRegex(f"{report['cause']}: {report['hint']}", f"{cause}: .*{words}")


class HttpProxyTest(RouteTest):
    def compare_with_plain_channel(self):
        with serve(self.address):
            with grpc.insecure_channel(self.named) as plain:
                self.assertEqual(say(plain), b"hi")
            self.assert_works(self.named)
        self.assert_cause(self.named, "no_backend", "cannot reach the server")

    def test_tinyproxy_with_a_password(self):
        settings = (f"Port {self.proxy_port}", "Listen 127.0.0.1", "BasicAuth user hunter2")
        self.start_configured(("tinyproxy", "-d", "-c"), *settings)
        self.variables(https_proxy=f"http://user:hunter2@{self.gate}")
        self.compare_with_plain_channel()
        wrong = f"http://user:hunter2x@{self.gate}"
        self.assert_cause(self.named, "proxy_failed", "rejected the user name", proxy=wrong)

    def test_squid(self):
        self.start_configured(
            # It will not run as root.
            ("unshare", "--map-user=1", "--map-group=1", "squid", "-N", "-f"),
            f"http_port {self.gate}",
            "http_access allow all",
            *("pid_filename none", "access_log none", "cache_log /dev/null", "pinger_enable off"),
            *("cache deny all", "visible_hostname gate", "netdb_filename none"),
        )
        self.variables(grpc_proxy=f"http://localhost:{self.proxy_port}")
        self.compare_with_plain_channel()

    def test_request_is_the_one_that_grpc_sends(self):
        requests = self.start_own_proxy(self.open_tunnel)
        options = [("grpc.http_connect_headers", "X-Site: a\nX-Key:b")]
        with serve(self.address):
            for login in ("", "user:p%41ss@"):
                self.variables(grpc_proxy=f"http://{login}{self.gate}")
                for module in (grpc, redial):
                    with module.insecure_channel(self.named, options) as channel:
                        self.assertEqual(say(channel), b"hi")
                self.assertEqual(requests[-1], requests[-2])

    def test_tunnel_may_take_longer_than_an_attempt(self):
        requests = self.start_own_proxy(lambda client: (time.sleep(11), self.open_tunnel(client)))
        with serve(self.address):
            report = run_command(COMMANDS[0], "wait", self.named, f"--proxy=http://{self.gate}")
        self.assertEqual((report["ready"], len(requests)), (True, 1), report)

    def test_refused_password_is_tried_no_faster_than_grpc_would_try_it(self):
        requests = self.start_own_proxy(lambda client: client.sendall(b"HTTP/1.1 407 No\r\n\r\n"))
        began = time.monotonic()
        with redial.insecure_channel(self.named, proxy=f"http://a:b@{self.gate}") as channel:
            while len(requests) < 3:
                failure(say, channel, wait_for_ready=False)
        self.assertGreater(time.monotonic() - began, 1 + 1.6)

    def test_no_call_reaches_a_new_server_with_reconnect_off(self):
        self.start_own_proxy(self.open_tunnel)
        for _ in range(20):
            with serve(self.address):
                channel = redial.connect(self.named, proxy=f"http://{self.gate}", reconnect=False)
                say(self.enterContext(channel))
            with serve(self.address) as requests:
                failure(say, channel)
            self.assertEqual(requests, [])

    def test_option_wins_over_the_variables_and_only_use_proxy_turns_it_off(self):
        requests = self.start_own_proxy(self.open_tunnel)
        self.variables(grpc_proxy="http://127.0.0.1:1", no_proxy="hub.test")
        self.variables(REDIAL_PROXY=f" HTTP://{self.gate}/ ")
        loopback = f"127.0.0.1:{self.port}"
        with serve(self.address), serve(loopback):
            for target, keywords in ((self.named, {"use_proxy": False}), (loopback, {})):
                with redial.insecure_channel(target, **keywords) as channel:
                    say(channel)
            self.assertEqual(requests, [])
            with redial.insecure_channel(self.named) as channel:
                say(channel)
            self.assertEqual(len(requests), 1)


class SocksTest(RouteTest):
    def test_carries_calls_and_probes_with_and_without_tls(self):
        self.start_socks("-u", "user", "-P", "hunter2@")
        certificate = self_signed(self.folder, "DNS:hub.test")
        for scheme in ("socks5", "socks5h"):
            proxy = f"{scheme}://user:hunter2%40@{self.gate}"
            with serve(self.address):
                self.assert_works(self.address, "--proxy", proxy, proxy=proxy)
            with serve(self.address, certificate):
                tls, flags = redial.Tls(ca_file=f"{certificate}.pem"), ("--proxy", proxy)
                self.assert_works(self.named, *flags, "--ca", tls.ca_file, proxy=proxy, tls=tls)
                wrong_name = redial.check(self.address, proxy=proxy, tls=tls)
                self.assertEqual(wrong_name.cause, "tls_name_mismatch")

    def test_call_waits_out_a_late_start_and_a_restart(self):
        self.start_socks()
        channel = self.enterContext(
            redial.insecure_channel(self.named, proxy=f"socks5h://{self.gate}")
        )
        for _ in range(2):
            call = channel.unary_unary("/echo/Unary").future(b"hi", PATIENCE)
            eventually(lambda: redial.counters(channel).calls_waiting == 1)
            with serve(self.address):
                self.assertEqual(call.result(), b"hi")
            eventually(
                lambda: redial.counters(channel).outages == redial.counters(channel).connections
            )

    def test_each_address_of_a_name_is_tried(self):
        self.start_socks()
        Path("/etc/hosts").write_text(f"{OTHER_HOST} hub.test\n{HOST} hub.test\n")
        for host in (HOST, OTHER_HOST):
            with serve(f"{host}:{self.port}"):
                self.assertIsNone(redial.check(self.named, proxy=f"socks5://{self.gate}").cause)

    def test_each_failure_has_its_cause(self):
        self.assert_cause(
            self.named, "proxy_failed", "cannot be reached", proxy=f"socks5://{self.gate}"
        )
        self.start_socks("-u", "user", "-P", "hunter2")
        for target, login, cause, words in (
            (self.named, "", "proxy_failed", "without a password"),
            (self.named, "user:hunter2x@", "proxy_failed", "rejected the user name"),
            (self.named, "user:hunter2@", "no_backend", "refuses its connection"),
            ("missing.test:1", "user:hunter2@", "dns_unavailable", "socks5h://"),
        ):
            self.assert_cause(target, cause, words, proxy=f"socks5://{login}{self.gate}")

    def test_http_proxy_is_not_taken_for_one(self):
        self.start_own_proxy(lambda client: client.sendall(b"HTTP/1.1 400 No\r\n\r\n"))
        self.assert_cause(
            self.named, "proxy_failed", "not speak SOCKS5", proxy=f"socks5://{self.gate}"
        )


class SourceAddressTest(RouteTest):
    def test_every_connection_leaves_from_it(self):
        def answer(request, context):
            peers.append(context.peer().split(":")[1])
            return b"\x08\x01" if request == b"" else request

        peers, handler = [], grpc.unary_unary_rpc_method_handler(answer)
        services = (("echo", "Unary"), ("grpc.health.v1.Health", "Check"))
        server = grpc.server(
            ThreadPoolExecutor(2),
            [grpc.method_handlers_generic_handler(one, {name: handler}) for one, name in services],
        )
        server.add_insecure_port(self.address)
        server.start()
        self.addCleanup(lambda: server.stop(0).wait())
        self.assert_works(self.named, "--source-address", OTHER_HOST, source_address=OTHER_HOST)
        self.assertEqual(set(peers), {OTHER_HOST})

    def test_each_failure_has_its_cause(self):
        with serve(self.address):
            for source, words in (("192.0.2.99", "cannot bind"), ("2001:db8::1", "families")):
                self.assert_cause(self.address, "unreachable", words, source_address=source)


class NeverDirectTest(RouteTest):
    def test_route_that_is_bad_or_cannot_be_honoured_fails_every_call(self):
        redial.install()
        balanced = [("grpc.lb_policy_name", "round_robin")]
        with serve(self.address) as requests:
            for name, value, options in (
                ("REDIAL_PROXY", "socks4://user:hunter2@gate", []),
                ("REDIAL_PROXY", "http://user:hunter2", []),
                ("REDIAL_PROXY", f"socks5://{self.gate}", balanced),
                ("REDIAL_SOURCE_ADDRESS", "eth0", []),
                ("REDIAL_SOURCE_ADDRESS", OTHER_HOST, balanced),
            ):
                with self.subTest(value), mock.patch.dict(os.environ, {name: value}):
                    for module, keywords in ((grpc, {}), (redial, {}), (redial, {"timeout": 5})):
                        with module.insecure_channel(self.address, options, **keywords) as channel:
                            error = failure(say, channel)
                        self.assertEqual(error.code(), grpc.StatusCode.INVALID_ARGUMENT)
                        self.assertIn(name.removeprefix("REDIAL_").lower(), error.details())
                        self.assertNotIn("hunter2", str(error))
                    if not options:
                        self.assertIsInstance(run_command(COMMANDS[0], "check", self.address), str)
        self.assertEqual(requests, [])


class NameTest(RouteTest):
    def test_localhost_is_the_server_that_grpc_would_choose(self):
        script = """
import sys, grpc, redial
for module in grpc, redial: module.insecure_channel(sys.argv[1]).unary_unary("/echo/Unary")(b"")"""
        for resolver, hosts in itertools.product(
            ("ares", "native"), (["127.0.0.1"], ["::1"], ["127.0.0.1", "::1"])
        ):
            Path("/etc/hosts").write_text("".join(f"{host} localhost\n" for host in hosts))
            self.variables(GRPC_DNS_RESOLVER=resolver)
            with serve(f"127.0.0.1:{self.port}") as v4, serve(f"[::1]:{self.port}") as v6:
                run_python(script, f"localhost:{self.port}")
            self.assertIn((len(v4), len(v6)), ((2, 0), (0, 2)), (resolver, hosts))

    def test_first_connection_by_fallback_is_seen_with_no_set_up(self):
        self.variables(REDIAL_LOG="text")
        with serve(f"[::1]:{self.port}"):
            done = run_python(f"import redial; redial.connect('127.0.0.1:{self.port}')")
        self.assertIn("fallback_used", done.stderr)


if __name__ == "__main__":
    run_in_own_network()
