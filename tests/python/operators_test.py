"""Counters, Prometheus text, and warnings about settings that do nothing."""

import dataclasses
import logging
import shutil
import subprocess
import unittest

import grpc
import redial
from echo import eventually, failure, records_of, say, serve
from servers import reserve_port

logging.getLogger("redial").addHandler(logging.NullHandler())


class Pass(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, proceed, details, request):
        return proceed(details, request)


class OperatorsTest(unittest.TestCase):
    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"

    def sample(self, name, labels=""):
        start = f'redial_{name}{{target="{self.address}"{labels}}} '
        lines = [line for line in redial.prometheus_text().splitlines() if line.startswith(start)]
        return float(lines[0].removeprefix(start)) if lines else 0

    def test_counters_follow_a_channel_through_its_interceptors(self):
        channel = self.enterContext(
            grpc.intercept_channel(redial.insecure_channel(self.address), Pass())
        )
        self.assertTrue(redial.never_sent(failure(say, channel, timeout=0.3)))
        waiting = channel.unary_unary("/echo/Unary").future(b"")
        eventually(
            lambda: redial.counters(channel).calls_waiting == self.sample("calls_waiting") == 1
        )
        with serve(self.address):
            waiting.result()
            counters = redial.counters(channel)
            self.assertEqual(dataclasses.astuple(counters)[1:], (1, 0, 0, 2, 1, 0))
        self.assertRaises(dataclasses.FrozenInstanceError, setattr, counters, "attempts", 0)
        self.assertIsNone(redial.counters(self.enterContext(grpc.insecure_channel(self.address))))

    def test_text_sums_a_targets_channels_and_keeps_their_totals(self):
        self.assertRaises(redial.ConnectError, redial.connect, self.address, timeout=0)
        with serve(self.address), redial.connect(self.address), redial.connect(self.address):
            self.assertEqual(self.sample("up"), 2)
        self.assertEqual(self.sample("up"), 0)
        self.assertEqual(self.sample("connections_total"), 2)
        self.assertGreaterEqual(self.sample("attempts_failed_total", ',cause="refused"'), 1)
        if shutil.which("promtool"):
            subprocess.run(
                ["promtool", "check", "metrics"],
                input=redial.prometheus_text().encode(),
                check=True,
            )

    def test_argument_that_does_nothing_gets_one_warning(self):
        options = [
            ("grpc.max_send_msg_length", 1),
            ("grpc.max_metadata_size", 1e6),
            ("grpc.from_the_future", 1),
        ]
        with self.assertLogs("redial") as logs:
            for _ in range(2):
                redial.insecure_channel(self.address, options).close()
        warnings = [record.getMessage() for record in records_of(logs)]
        self.assertEqual(len(warnings), 2)
        self.assertRegex(" ".join(warnings), "max_send_msg_length.*max_send_message_length.*float")


if __name__ == "__main__":
    unittest.main()
