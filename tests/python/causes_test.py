"""A call that fails on a live connection says why. The rules themselves are tested in C++."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import grpc
import redial
from echo import failure, records_of, say, serve
from servers import reserve_port, self_signed


class CausesTest(unittest.TestCase):
    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"

    def expect(self, error, code, cause, pattern):
        self.assertEqual((error.code().name, redial.get_diagnosis(error).cause), (code, cause))
        self.assertRegex(error.details(), pattern)
        self.assertFalse(redial.never_sent(error))

    def test_limits_on_size_say_whose_they_are_and_are_logged_once(self):
        options = [("grpc.max_receive_message_length", 500)]
        self.enterContext(serve(self.address, options=[("grpc.max_receive_message_length", 99)]))
        with (
            self.assertLogs("redial", "WARNING") as logs,
            redial.insecure_channel(self.address, options) as channel,
        ):
            self.expect(
                failure(say, channel, bytes(200)),
                "RESOURCE_EXHAUSTED",
                "too_large",
                r"\(200 vs. 99\) .* is the server's",
            )
            self.expect(
                channel.unary_unary("/echo/Unary").future(b"large").exception(),
                "RESOURCE_EXHAUSTED",
                "too_large",
                "This client has a limit of 500",
            )
            self.expect(
                failure(say, channel, metadata=[("b", "b" * 20000)]),
                "RESOURCE_EXHAUSTED",
                "too_large",
                "over the server's limit",
            )
        self.assertEqual(
            [(one.event, one.cause) for one in records_of(logs)], [("call_failed", "too_large")]
        )

    def test_asyncio_call_is_explained_too(self):
        async def call():
            async with redial.aio.insecure_channel(
                self.address, max_send_message_bytes=1
            ) as channel:
                await say(channel)

        with serve(self.address), self.assertLogs("redial"):
            self.expect(
                failure(asyncio.run, call()),
                "RESOURCE_EXHAUSTED",
                "too_large",
                "max_send_message_bytes",
            )

    def test_stuck_credentials_are_told_from_a_slow_server(self):
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
        tls = grpc.ssl_channel_credentials(Path(f"{certificate}.pem").read_bytes())
        unanswered = []
        stuck = grpc.metadata_call_credentials(lambda _, answer: unanswered.append(answer))
        self.addCleanup(lambda: [answer((), None) for answer in unanswered])
        quick = grpc.access_token_call_credentials("a")
        with serve(self.address, certificate), self.assertLogs("redial"):
            for of_channel, of_call in ((stuck, None), (quick, stuck)):
                with redial.connect(
                    self.address, credentials=grpc.composite_channel_credentials(tls, of_channel)
                ) as channel:
                    error = failure(say, channel, timeout=0.5, credentials=of_call)
                self.expect(error, "DEADLINE_EXCEEDED", "credentials_stuck", "still being fetched")
            with redial.connect(self.address, credentials=tls, call_credentials=quick) as channel:
                self.assertIsNone(
                    redial.get_diagnosis(failure(say, channel, b"block", timeout=0.5))
                )

    def test_relayed_status_of_redials_is_the_servers(self):
        with self.assertLogs("redial"), redial.insecure_channel(self.address, timeout=0) as down:
            text = failure(say, down).details()
        with serve(self.address), redial.insecure_channel(self.address) as channel:
            error = failure(say, channel, f"status UNAVAILABLE {text}".encode())
        self.assertEqual(
            (error.details(), redial.get_diagnosis(error), redial.never_sent(error)),
            (text, None, False),
        )


class BrokenOpenSslTest(unittest.TestCase):
    """As on a FIPS host, the configuration names a provider that this process cannot load."""

    def test_costs_only_the_particulars_of_tls(self):
        configuration = Path(self.enterContext(tempfile.TemporaryDirectory()), "openssl.cnf")
        configuration.write_text(
            "openssl_conf = start\n[start]\nproviders = all\nalg_section = wanted\n"
            "[all]\nfips = missing\n[missing]\nactivate = 1\n"
            "[wanted]\ndefault_properties = fips=yes\n"
        )
        target = f"127.0.0.1:{reserve_port(self)}"
        commands = [
            [sys.executable, "-m", "redial"],
            *([["redial"]] if shutil.which("redial") else []),
        ]
        with serve(target):
            for command in commands:
                done = subprocess.run(
                    [*command, "check", target],
                    env={**os.environ, "OPENSSL_CONF": str(configuration)},
                    capture_output=True,
                    check=False,
                )
                self.assertEqual(done.returncode, 0, done)


if __name__ == "__main__":
    unittest.main()
