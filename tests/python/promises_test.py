"""What redial adds to a grpcio channel."""

import dataclasses
import gc
import json
import math
import os
import pickle
import queue
import shutil
import tempfile
import threading
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import redial
from channel_case import ChannelTest
from echo import eventually, failure, records_of, run_python, say, serve
from servers import PATIENCE, reserve_port, self_signed

# Adding a variable can crash a thread of gRPC's that is reading one, so all are added beforehand.
os.environ.update(REDIAL_LOG="off", REDIAL_TIMEOUT="", REDIAL_FALLBACK="")


class PromisesTest(ChannelTest):
    def set_variables(self, **variables):
        self.addCleanup(os.environ.update, {name: os.environ[name] for name in variables})
        os.environ.update(variables)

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
            self.assertIs(type(raised.exception), grpc._channel._InactiveRpcError)
            self.assertEqual(redial.get_diagnosis(raised.exception).cause, "refused")
            self.assertTrue(redial.never_sent(raised.exception))

    def test_calls_own_wait_for_ready_stands(self):
        method = {"name": [{"service": "patient"}], "waitForReady": True, "timeout": "0.01s"}
        config = json.dumps({"methodConfig": [method]})
        channel = self.open(timeout=0, service_config=config)
        self.await_event("gave_up")
        self.assertEqual(
            failure(channel.unary_unary("/patient/A"), b"").code().name, "DEADLINE_EXCEEDED"
        )
        self.assertEqual(
            failure(say, self.open(), wait_for_ready=False, timeout=None).code().name, "UNAVAILABLE"
        )
        patient = channel.unary_unary("/echo/Unary").future(b"a", wait_for_ready=True)
        with serve(self.v4):
            self.assertEqual(patient.result(PATIENCE), b"a")

    def test_close_and_cancel_end_a_waiting_call(self):
        channel = self.open()
        cancelled, closed = (
            channel.unary_unary("/echo/Unary").future(b"", wait_for_ready=True) for _ in range(2)
        )
        self.await_event("attempt_failed")
        called_back = threading.Event()
        cancelled.add_done_callback(lambda _: called_back.set())
        self.assertTrue(
            cancelled.cancel() and called_back.wait(PATIENCE) and redial.never_sent(cancelled)
        )
        channel.close()
        self.assertEqual(
            (closed.code().name, redial.get_diagnosis(closed).cause), ("CANCELLED", "refused")
        )

    def test_follow_health_holds_calls_while_the_server_does_not_serve(self):
        serving = threading.Event()
        with serve(self.v4, health=serving.is_set):
            channel = self.open(health_service="", follow_health=True)
            for outage in ("attempt_failed", "lost"):
                self.assertEqual(self.await_event(outage).cause, "not_serving")
                waiting = channel.unary_unary("/echo/Unary").future(b"a")
                eventually(lambda: redial.counters(channel).calls_waiting == 1)
                serving.set()
                self.assertEqual(waiting.result(PATIENCE), b"a")
                serving.clear()

    def test_renewed_roots_reach_a_call_that_is_waiting(self):
        old, new = (
            self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
            for _ in range(2)
        )
        with serve(self.v4, old):
            channel = self.open(tls=redial.Tls(ca_file=f"{old}.pem"))
            say(channel)
        self.await_event("lost")
        waiting = channel.unary_unary("/echo/Unary").future(b"a")
        with serve(self.v4, new):
            while self.await_event("attempt_failed").cause != "tls_untrusted":
                pass
            shutil.copy(f"{new}.pem", f"{old}.pem")
            self.assertEqual(waiting.result(PATIENCE), b"a")

    def test_exception_from_the_request_iterator_is_the_cause_of_the_error(self):
        def requests():
            yield b"a"
            raise KeyError("mine")

        with serve(self.v4), self.assertLogs("grpc"):
            channel = self.open()
            join, chat = channel.stream_unary("/echo/Join"), channel.stream_stream("/echo/Chat")
            for call in (join, lambda one: join.future(one).result(), lambda one: list(chat(one))):
                self.assertIsInstance(failure(call, requests()).__cause__, KeyError)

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

    def test_any_credentials_will_do(self):
        with serve(self.v4, grpc.local_server_credentials()):
            channel = self.enterContext(
                redial.secure_channel(self.v4, grpc.local_channel_credentials())
            )
            self.assertEqual((say(channel), redial.counters(channel).connections), (b"hi", 1))
        for credentials in (None, "a"):
            self.assertRaisesRegex(
                TypeError, "credentials", redial.secure_channel, self.v4, credentials
            )

    def test_users_balancing_policy_waits_and_spreads_its_calls(self):
        other = f"127.0.0.1:{reserve_port(self)}"
        options = [("grpc.lb_policy_name", "round_robin")]
        channel = self.enterContext(
            redial.insecure_channel(f"ipv4:{self.v4},{other}", options, on_event=self.events.put)
        )
        waiting = channel.unary_unary("/echo/Unary").future(b"a")
        self.assertEqual(self.await_event("attempt_failed").cause, "refused")
        with serve(self.v4) as first, serve(other) as second:
            self.assertEqual(waiting.result(PATIENCE), b"a")
            eventually(lambda: say(channel) and first and second)

    def test_unix_socket_is_waited_for(self):
        address = f"unix:{self.enterContext(tempfile.TemporaryDirectory())}/socket"
        channel = self.enterContext(redial.insecure_channel(address, on_event=self.events.put))
        waiting = channel.unary_unary("/echo/Unary").future(b"a")
        self.assertEqual(self.await_event("attempt_failed").cause, "refused")
        with serve(address):
            self.assertEqual(waiting.result(PATIENCE), b"a")

    def test_events_are_logged_with_fields_and_keywords_win_over_variables(self):
        self.set_variables(REDIAL_LOG="text", REDIAL_TIMEOUT="inf", REDIAL_FALLBACK="perhaps")
        with self.assertLogs("redial") as logs:
            self.assertRaises(redial.ConnectError, redial.connect, self.v4, timeout=0)
        ignored, *_, last = records_of(logs)
        self.assertIn("REDIAL_FALLBACK", ignored.getMessage())
        self.assertEqual((last.levelname, last.event, last.cause), ("ERROR", "gave_up", "refused"))

    def test_channel_without_keywords_is_idle_until_it_is_used(self):
        with serve(self.v4), redial.insecure_channel(self.v4) as channel:
            redial.connect(self.v4).close()
            self.assertEqual(channel._channel.check_connectivity_state(False), 0)
            self.assertEqual(redial.counters(channel).attempts, 0)

    def test_first_calls_from_many_threads_share_one_connection(self):
        threads = self.enterContext(ThreadPoolExecutor(8))
        with serve(self.v4), redial.insecure_channel(self.v4) as channel:
            self.assertEqual(set(threads.map(say, [channel] * 8)), {b"hi"})
            self.assertEqual(redial.counters(channel).connections, 1)

    def test_new_channel_for_each_call_leaves_nothing_behind(self):
        def call_once(_):
            with redial.insecure_channel(self.v4) as channel:
                return say(channel)

        threads = self.enterContext(ThreadPoolExecutor(2))
        with serve(self.v4):
            call_once(0)
            before = len(os.listdir("/proc/self/fd"))
            self.assertEqual(set(threads.map(call_once, range(200))), {b"hi"})
            eventually(lambda: len(os.listdir("/proc/self/fd")) < before + 10)

    def test_close_delivers_the_events_so_far(self):
        self.set_variables(REDIAL_LOG="text")

        def events_of_one_call(level, request):
            with (
                self.assertLogs("redial", level) as logs,
                redial.insecure_channel(self.v4, [("grpc.max_receive_message_length", 9)]) as one,
            ):
                one.unary_unary("/echo/Unary").future(request).exception()
            return [record.event for record in records_of(logs)]

        with serve(self.v4):
            for _ in range(50):
                self.assertEqual(events_of_one_call("INFO", b"hi"), ["ready"])
                self.assertEqual(events_of_one_call("WARNING", b"large"), ["call_failed"])

    def test_closed_channel_is_freed_without_a_collection(self):
        script = """
import gc, sys, threading, weakref, redial
gc.disable()
freed = threading.Event()
with redial.insecure_channel(sys.argv[1]) as channel:
    channel.unary_unary("/echo/Unary")(b"")
    weakref.finalize(channel._channel.connection, freed.set)
del channel
freed.wait()
print("freed")"""
        with serve(self.v4):
            self.assertEqual(run_python(script, self.v4).stdout, "freed\n")

    def test_methods_of_a_generated_stub_outlive_their_connection(self):
        channel = self.open()
        unary = channel.unary_unary("/echo/Unary", _registered_method=True)
        split = channel.unary_stream("/echo/Split", _registered_method=True)
        join = channel.stream_unary("/echo/Join", _registered_method=True)
        for _ in range(3):
            with serve(self.v4):
                self.assertEqual((unary(b"a"), unary.future(b"b").result()), (b"a", b"b"))
                self.assertEqual(list(split(b"c d")), [b"c", b"d"])
                self.assertEqual(join(iter([b"e", b"f"])), b"ef")
            self.await_event("lost")

    def test_channel_may_be_closed_from_a_calls_callback_while_it_follows_health(self):
        closed = threading.Event()
        with serve(self.v4, health=lambda: True):
            channel = redial.connect(self.v4, health_service="", follow_health=True)
            future = channel.unary_unary("/echo/Unary").future(b"block")
            future.add_done_callback(lambda _: (channel.close(), closed.set()))
            future.cancel()
            self.assertTrue(closed.wait(PATIENCE))

    def test_channel_may_be_closed_from_each_of_its_callbacks(self):
        for name in ("on_event", "on_connect"):
            channels, closed = queue.SimpleQueue(), threading.Event()

            def close(_, channels=channels, closed=closed):
                if not closed.is_set():
                    channels.get().close()
                    closed.set()

            with serve(self.v4):
                channels.put(channel := redial.insecure_channel(self.v4, **{name: close}))
                self.assertTrue(closed.wait(PATIENCE))
                self.assertRaisesRegex(ValueError, "closed", say, channel)

    def test_channel_and_its_callbacks_go_when_it_is_dropped(self):
        with serve(self.v4):
            channel = redial.connect(self.v4, on_connect=say)
            channel.unary_unary("/echo/Unary").future(b"").result()
            gone = weakref.ref(channel)
            del channel
            eventually(lambda: gc.collect() >= 0 and gone() is None)

    def test_first_channel_of_a_process_goes_without_a_collection(self):
        script = """
import gc, sys, weakref, redial
gc.disable()
for module in (redial, redial.aio):
    print(weakref.ref(module.insecure_channel(sys.argv[1]))())"""
        self.assertEqual(run_python(script, self.v4).stdout.split(), ["None", "None"])


if __name__ == "__main__":
    unittest.main()
