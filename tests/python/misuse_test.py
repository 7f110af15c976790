"""Mistakes on this side. The error keeps gRPC's code and reason, and gains the remedy."""

import os
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import redial
from echo import eventually, failure, records_of, run_python, say, serve
from servers import PATIENCE, reserve_port, self_signed


class MisuseTest(unittest.TestCase):
    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.certificate = self_signed(self.folder, "IP:127.0.0.1")

    def expect_remedy(self, open_channel, remedy, **settings):
        """`open_channel` is given grpc, and then redial."""
        errors = []
        for module in grpc, redial:
            with open_channel(module) as channel:
                errors.append(failure(say, channel, **settings))
        plain, explained = errors
        self.assertEqual(explained.code(), plain.code())
        self.assertIn(plain.details().strip(": ").split(": ")[-1], explained.details())
        self.assertRegex(explained.details(), remedy)

    def test_a_token_on_a_plaintext_channel(self):
        with serve(self.address):
            self.expect_remedy(
                lambda module: module.insecure_channel(self.address),
                "misconfigured: .*without TLS",
                credentials=grpc.access_token_call_credentials("a"),
            )

    def test_a_files_name_in_place_of_its_contents(self):
        credentials = grpc.ssl_channel_credentials(f"{self.certificate}.pem".encode())
        with serve(self.address, self.certificate):
            self.expect_remedy(
                lambda module: module.secure_channel(self.address, credentials),
                "misconfigured: .*root_certificates: .*not its name",
            )
        with self.assertRaisesRegex(ValueError, "root_certificates: .*not its name"):
            redial.connect(self.address, credentials=credentials)

    def test_a_service_config_that_is_not_json(self):
        options = [("grpc.service_config", str({"methodConfig": []}))]
        self.expect_remedy(
            lambda module: module.insecure_channel(self.address, options), "must be JSON text"
        )

    def test_an_argument_of_the_wrong_type(self):
        with serve(self.address):
            self.expect_remedy(
                lambda module: module.insecure_channel(
                    self.address, [("grpc.default_authority", 5)]
                ),
                "misconfigured: .*argument",
                wait_for_ready=False,
            )

    def test_a_cipher_list_that_cannot_be_used_ends_the_first_wait(self):
        script = """
import redial, sys
try: redial.connect(sys.argv[1], tls=redial.Tls(ca_file=sys.argv[2]))
except redial.ConnectError as error: print(error.diagnosis.stopped, error.cause, error.hint)"""
        environment = {**os.environ, "GRPC_SSL_CIPHER_SUITES": "nonsense"}
        with serve(self.address, self.certificate):
            done = run_python(script, self.address, f"{self.certificate}.pem", env=environment)
        self.assertRegex(done.stdout, "^incurable misconfigured .*GRPC_SSL_CIPHER_SUITES")

    def test_a_target_made_from_variables_that_were_not_as_expected(self):
        for target, remedy in (
            ("None:None", "may be unset"),
            ("${HOST}:80", "placeholder"),
            ("hub:tcp://10.0.0.1:80", "NAME_SERVICE_PORT"),
        ):
            with redial.insecure_channel(target) as channel:
                self.assertIn(remedy, failure(say, channel).details())

    def test_an_asyncio_channel_made_outside_its_loop(self):
        script = """
import asyncio, redial, sys
asyncio.set_event_loop(asyncio.new_event_loop())
channel = redial.aio.insecure_channel(sys.argv[1])
async def main(): await channel.unary_unary("/echo/Unary")(b"")
asyncio.run(main())"""
        self.assertIn("make it in a coroutine", run_python(script, self.address).stderr)

    def test_a_token_that_the_server_echoes_is_not_printed(self):
        tls = grpc.ssl_channel_credentials(Path(f"{self.certificate}.pem").read_bytes())
        for status in "UNAUTHENTICATED no hunter", "NOT_FOUND hunter2", "INTERNAL Bearer hunter":
            with (
                serve(self.address, self.certificate),
                self.assertLogs("redial") as logs,
                self.assertRaises(redial.ConnectError) as raised,
            ):
                redial.connect(
                    self.address,
                    credentials=tls,
                    call_credentials=grpc.access_token_call_credentials("hunter2"),
                    on_connect=lambda one, status=status: say(one, f"status {status}".encode()),
                    max_attempts=1,
                )
            self.assertIn(status.split()[0], raised.exception.hint)
            self.assertNotIn("hunter", f"{raised.exception.diagnosis} {logs.output}")


class ServersGrpcTest(unittest.TestCase):
    """Statuses that the server's gRPC gives, for calls that its application never sees."""

    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"

    def test_a_server_at_its_limit_of_calls(self):
        has_begun, may_end = threading.Event(), threading.Event()
        block = grpc.unary_unary_rpc_method_handler(
            lambda *_: (has_begun.set(), may_end.wait(PATIENCE), b"")[-1]
        )
        handlers = [grpc.method_handlers_generic_handler("echo", {"Unary": block})]
        server = grpc.server(ThreadPoolExecutor(1), handlers, maximum_concurrent_rpcs=1)
        server.add_insecure_port(self.address)
        server.start()
        self.addCleanup(server.stop, 0)
        self.addCleanup(may_end.set)
        with self.assertLogs("redial"), redial.insecure_channel(self.address) as channel:
            first = channel.unary_unary("/echo/Unary").future(b"")
            has_begun.wait(PATIENCE)
            self.assertEqual(redial.get_diagnosis(failure(say, channel)).cause, "out_of_resources")
            first.cancel()

    def test_a_cancellation_that_could_be_the_applications_is_told_only_in_the_log(self):
        with (
            serve(self.address),
            self.assertLogs("redial", "WARNING") as logs,
            redial.insecure_channel(self.address) as channel,
        ):
            error = failure(say, channel, b"status CANCELLED CANCELLED")
            eventually(lambda: records_of(logs))
        self.assertEqual((error.details(), redial.get_diagnosis(error)), ("CANCELLED", None))
        self.assertIn("in its queue when it stops", records_of(logs)[0].getMessage())

    def test_the_end_of_an_outage_is_logged_at_the_level_of_its_start(self):
        with self.assertLogs("redial", "WARNING") as logs:
            with serve(self.address):
                channel = redial.connect(self.address)
            with channel:
                eventually(lambda: records_of(logs))
                with serve(self.address):
                    say(channel)
                    channel.close()
        events = [record.event for record in records_of(logs)]
        self.assertEqual((events[0], events[-1]), ("lost", "recovered"))


if __name__ == "__main__":
    unittest.main()
