"""What redial adds to a grpcio channel."""

import dataclasses
import gc
import logging
import math
import os
import pickle
import queue
import tempfile
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler
from pathlib import Path
from unittest import mock

import grpc
import redial
from echo import run_python, say, serve
from redial import _native
from servers import PATIENCE, reserve_port, self_signed

# Adding a variable can crash a thread of gRPC's that is reading one, so all are added beforehand.
os.environ.update(REDIAL_LOG="off", REDIAL_TIMEOUT="", REDIAL_FALLBACK="")


class PromisesTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"
        self.events = queue.SimpleQueue()

    def set_variables(self, **variables):
        self.addCleanup(os.environ.update, {name: os.environ[name] for name in variables})
        os.environ.update(variables)

    def open(self, **keywords):
        return self.enterContext(
            redial.insecure_channel(self.v4, on_event=self.events.put, **keywords)
        )

    def await_event(self, kind):
        while (event := self.events.get(timeout=PATIENCE)).type != kind:
            pass
        return event

    def test_every_kind_of_call_waits_out_a_late_start_and_a_move(self):
        channel = self.open(timeout=math.inf)
        for address, outage in ((self.v4, "attempt_failed"), (self.v6, "lost")):
            self.assertEqual(self.await_event(outage).cause, "refused")
            unary = channel.unary_unary("/echo/Unary").future(b"a")
            split = channel.unary_stream("/echo/Split")(b"b c")
            join = channel.stream_unary("/echo/Join").future(iter([b"d", b"e"]))
            chat = channel.stream_stream("/echo/Chat")(iter([b"f"]))
            with serve(address):
                answers = [say(channel), unary.result(), *split, join.result(), *chat]
            self.assertEqual(answers, [b"hi", b"a", b"b", b"c", b"de", b"f"])

    def test_call_that_ends_while_waiting_has_the_diagnosis(self):
        channel = self.open()
        self.await_event("attempt_failed")
        for one in (channel, self.open(timeout=0)):
            with self.assertRaises(grpc.RpcError) as raised:
                say(one, timeout=0.01 if one is channel else None)
            self.assertEqual(raised.exception.code().name, "UNAVAILABLE")
            self.assertIn("refused: Nothing listens", raised.exception.details())
            self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).code().name, "UNAVAILABLE")

    def test_on_connect_comes_before_waiting_calls_and_fails_by_raising(self):
        def register(channel):
            runs.append(channel)
            if len(runs) == 1:
                raise KeyError("no rank")
            say(channel, b"register")

        runs = []
        channel = self.open(on_connect=register)
        waiting = channel.unary_unary("/echo/Unary").future(b"work")
        with serve(self.v4) as requests:
            waiting.result()
            while (event := self.await_event("attempt_failed")).cause != "on_connect_failed":
                pass
        self.assertRegex(event.hint, "KeyError.*no rank")
        self.assertEqual((requests, runs), ([b"register", b"work"], [channel, channel]))

    def test_connect_raises_an_error_that_can_be_pickled(self):
        with self.assertRaises(redial.ConnectError) as raised:
            redial.connect(self.v4, max_attempts=2, backoff=redial.Backoff(initial=0.01))
        error = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((error.cause, error.diagnosis.attempts), ("refused", 2))
        self.assertIn(error.hint, str(error))
        self.assertRaises(dataclasses.FrozenInstanceError, setattr, error.diagnosis, "hint", "")
        self.assertRaisesRegex(ValueError, "port", redial.connect, "no-port")

    def test_check_and_tls_files(self):
        self.assertEqual(redial.check(self.v4).addresses[0].steps[0].name, "connect")
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "DNS:a.test")
        tls = redial.Tls(ca_file=Path(f"{certificate}.pem"), server_name="a.test")
        with serve(self.v6, certificate), redial.connect(self.v4, tls=tls) as channel:
            self.assertEqual(say(channel), b"hi")
            self.assertEqual(redial.check(self.v4, tls=tls).address, self.v6)
            with redial.secure_channel(self.v4, grpc.ssl_channel_credentials()) as untrusting:
                self.assertRaisesRegex(
                    grpc.RpcError, "tls_untrusted.*handshake failed", say, untrusting
                )

    def test_bad_target_gives_a_channel_whose_calls_say_why(self):
        channel = redial.insecure_channel("::1:80", timeout=1)
        self.assertRaisesRegex(grpc.RpcError, r"write \[::1\]:80", say, channel)
        self.assertIn("brackets", channel.unary_unary("/a/b").future(b"").details())
        self.assertRaises(grpc.RpcError, list, channel.unary_stream("/a/b")(b""))

    def test_bad_keyword_raises_at_once_and_is_named(self):
        for name, value in {
            "timout": 1,
            "timeout": "1",
            "outage_timeout": -1,
            "attempt_timeout": math.nan,
            "max_attempts": 2**40,
            "backoff": redial.Backoff(jitter=2),
            "keepalive": 30,
            "fallback": "no",
            "tls": redial.Tls(ca_file="/no/such.pem"),
            "on_event": 3,
            "follow_health": True,
            "service_config": "{",
            "call_credentials": grpc.access_token_call_credentials("in the clear"),
        }.items():
            with self.subTest(name), self.assertRaisesRegex((TypeError, ValueError), name):
                redial.insecure_channel(self.v4, **{name: value})

    def test_default_roots_are_those_that_grpcs_variable_names(self):
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
        script = (
            "import sys, grpc, redial\n"
            "channel = redial.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())\n"
            "print(channel.unary_unary('/echo/Unary')(b'hi', timeout=20).decode())"
        )
        variables = {**os.environ, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": f"{certificate}.pem"}
        with serve(self.v4, certificate):
            done = run_python(script, self.v4, env=variables)
        self.assertEqual(done.stdout, "hi\n", done.stderr)

    def test_credentials_that_cannot_be_read_are_refused(self):
        for credentials in (
            grpc.local_channel_credentials(),
            grpc.ssl_channel_credentials(b""),
            None,
            "a",
        ):
            with self.assertRaisesRegex((TypeError, ValueError), "credentials"):
                redial.secure_channel(self.v4, credentials)

    def test_events_are_logged_with_fields_and_keywords_win_over_variables(self):
        self.set_variables(REDIAL_LOG="text", REDIAL_TIMEOUT="inf", REDIAL_FALLBACK="perhaps")
        with self.assertLogs("redial") as logs:
            self.assertRaises(redial.ConnectError, redial.connect, self.v4, timeout=0)
        ignored, *_, last = logs.records
        self.assertIn("REDIAL_FALLBACK", ignored.getMessage())
        self.assertEqual((last.levelname, last.event, last.cause), ("ERROR", "gave_up", "refused"))

    def test_channel_that_is_not_used_connects_by_itself(self):
        records = queue.SimpleQueue()
        logger = logging.getLogger("redial")
        self.enterContext(mock.patch.object(logger, "handlers", [QueueHandler(records)]))
        self.set_variables(REDIAL_LOG="text")
        with redial.insecure_channel(self.v4):
            record = records.get(timeout=PATIENCE)
        self.assertEqual((record.target, record.cause), (self.v4, "refused"))

    def test_first_calls_from_many_threads_share_one_connection(self):
        self.enterContext(mock.patch.object(_native, "Connection", wraps=_native.Connection))
        threads = self.enterContext(ThreadPoolExecutor(8))
        with serve(self.v4), redial.insecure_channel(self.v4) as channel:
            self.assertEqual(set(threads.map(say, [channel] * 8)), {b"hi"})
        self.assertEqual(_native.Connection.call_count, 1)

    def test_channel_that_is_closed_as_it_opens_leaves_no_connection(self):
        def close_and_open(*arguments):
            channel.close()
            opened.append(open_connection(*arguments))
            return opened[0]

        opened, open_connection = [], _native.Connection
        self.enterContext(mock.patch("redial._open.open_soon"))
        channel = redial.insecure_channel(self.v4)
        with mock.patch.object(_native, "Connection", close_and_open):
            self.assertRaisesRegex(ValueError, "closed", say, channel)
        self.assertEqual(opened[0].connectivity(), grpc.ChannelConnectivity.SHUTDOWN.value[0])

    def test_channel_and_its_callbacks_go_when_it_is_dropped(self):
        with serve(self.v4):
            channel = redial.connect(self.v4, on_connect=say)
            channel.unary_unary("/echo/Unary").future(b"").result()
            gone = weakref.ref(channel)
            del channel
            deadline = time.monotonic() + PATIENCE
            while gone() is not None and time.monotonic() < deadline:
                gc.collect()
        self.assertIsNone(gone())


if __name__ == "__main__":
    unittest.main()
