"""Which calls wait, and how a call that does not wait fares."""

import contextlib
import gc
import math
import os
import socketserver
import sys
import threading
import time
import unittest

import grpc
import redial
from channel_case import ChannelTest
from echo import RETRY_POLICY, eventually, failure, run_python, say, serve
from process_test import PRELUDE
from servers import PATIENCE

os.environ["REDIAL_LOG"] = "off"
REDIAL_RUN = (sys.executable, "-m", "redial._run")
NEVER_AGAIN = redial.Backoff(3600, 1, 3600, 0)
# Prints whether each call waits. One that does can end only at its deadline.
WHICH_WAIT = """
def waits(channel, method, **settings):
    try: channel.unary_unary(method)(b"", timeout=1, **settings)
    except grpc.RpcError as error: return "deadline passed" in error.details()
taken_over, own = grpc.insecure_channel(target), redial.insecure_channel(target)
print(*(int(waits(one, method)) for one in (taken_over, own) for method in ("/a/Step", "/a/Beat")))
"""


class WhichCallsWaitTest(ChannelTest):
    def run_script(self, script, launcher=(), **variables):
        environment = {**os.environ, "REDIAL_LOG": "text", **variables}
        return run_python(PRELUDE + script, self.v4, launcher=launcher, env=environment)

    def test_channel_that_was_taken_over_waits_only_where_it_is_told(self):
        for install, variables, expected in (
            ("", {}, "0 0 1 1"),
            ("", {"REDIAL_TARGETS": "127.0.0.1"}, "0 0 1 1"),
            ("", {"REDIAL_WAIT_FOR": "127.0.0.1:*,!*/Beat"}, "1 0 1 0"),
            ("", {"REDIAL_WAIT_FOR": "other", "REDIAL_TIMEOUT": "60"}, "0 0 1 1"),
            ("", {"REDIAL_WAIT_FOR": "!*/Beat", "REDIAL_OUTAGE_TIMEOUT": "60"}, "1 0 1 0"),
            ("", {"REDIAL_WAIT_FOR": "*", "REDIAL_CALLS_WAIT": "off"}, "0 0 0 0"),
            ("wait_for=['*/Beat']", {"REDIAL_WAIT_FOR": "*/Step"}, "0 1 1 1"),
        ):
            with self.subTest(install, **variables):
                done = self.run_script(f"redial.install({install})" + WHICH_WAIT, **variables)
                self.assertEqual(done.stdout.strip(), expected, done.stderr)

    def test_redial_run_takes_the_patterns_as_flags(self):
        flags = ("--wait-for", "127.0.0.1", "--wait-for=!*/Beat", "--")
        done = self.run_script(WHICH_WAIT, (*REDIAL_RUN, *flags), REDIAL_WAIT_FOR="!*")
        self.assertEqual(done.stdout.strip(), "1 0 1 0", done.stderr)

    def test_keyword_with_a_positive_pattern_leaves_out_other_calls(self):
        channel = self.open(wait_for="*/echo/Unary")
        self.assertIn("refused", failure(channel.unary_unary("/echo/Other"), b"").details())
        waiting = channel.unary_unary("/echo/Unary").future(b"hi")
        eventually(lambda: redial.counters(channel).calls_waiting == 1)
        with serve(self.v4):
            self.assertEqual(waiting.result(), b"hi")

    def test_bad_pattern_is_an_error_that_names_it(self):
        for function in (redial.install, self.open):
            with self.assertRaisesRegex(ValueError, r'wait_for.*"ps-\[0"'):
                function(wait_for=["good", "ps-[0"])
            with self.assertRaisesRegex(TypeError, "wait_for"):
                function(wait_for=[1])
        for flags, variables, named in (
            (["--wait-for", "a,!"], {}, '--wait-for has the bad pattern "!"'),
            (["--wait-for", ""], {}, "--wait-for needs a pattern"),
            ([], {"REDIAL_WAIT_FOR": "/a/b"}, 'REDIAL_WAIT_FOR has the bad pattern "/a/b"'),
        ):
            done = self.run_script("", (*REDIAL_RUN, *flags), **variables)
            self.assertEqual(done.returncode, 2)
            self.assertIn(named, done.stderr)

    def test_failure_on_a_channel_that_was_taken_over_says_how_to_wait(self):
        script = """
channel = grpc.insecure_channel(target)
for asked in None, None, False:
    try: channel.unary_unary("/a/b")(b"", wait_for_ready=asked)
    except grpc.RpcError as error: print(error.details())"""
        done = self.run_script(script, REDIAL_RUN)
        advice = f"add the pattern '{self.v4}' to --wait-for"
        self.assertEqual([advice in one for one in done.stdout.splitlines()], [True, True, False])
        self.assertEqual(done.stderr.count(advice), 1)

    def test_call_that_is_held_for_long_is_named_once(self):
        done = self.run_script("""
method = redial.insecure_channel(target).unary_unary("/a/Slow")
[one.exception() for one in [method.future(b"", 6.5), method.future(b"", 6.5)]]""")
        self.assertEqual(done.stderr.count("add the pattern '!*/a/Slow' to"), 1, done.stderr)

    def test_no_call_waits_while_the_interpreter_exits(self):
        done = self.run_script("""
import atexit
def call():
    try: method(b"")
    except grpc.RpcError as error: os.write(1, f"{error.code().name} ".encode())
channel = redial.insecure_channel(target, timeout=float("inf"))
method = channel.unary_unary("/a/b")
(held := threading.Thread(target=call, daemon=True)).start()
while not redial.counters(channel).calls_waiting: time.sleep(0.01)
atexit.register(held.join)
atexit.register(call)""")
        self.assertEqual(done.stdout.split(), ["UNAVAILABLE"] * 2, done.stderr)

    def test_thread_that_outlives_the_main_one_still_waits(self):
        done = self.run_script("""
def work():
    threading.main_thread().join()
    try: channel.unary_unary("/a/b")(b"", timeout=1)
    except grpc.RpcError as error: print(error.details())
channel = redial.insecure_channel(target)
threading.Thread(target=work).start()""")
        self.assertIn("deadline passed waiting", done.stdout, done.stderr)


class CallThatDoesNotWaitTest(ChannelTest):
    def test_finds_a_server_that_restarted_while_the_worker_computed(self):
        for settings in ({"calls_wait": False}, {"outage_timeout": 0.05}):
            self.setUp()
            with serve(self.v4):
                channel = self.open(backoff=NEVER_AGAIN, **settings)
                say(channel)
            self.await_event("gave_up" if "outage_timeout" in settings else "lost")
            with serve(self.v4):
                self.assertEqual(say(channel), b"hi")

    def test_goes_through_on_loopback_if_the_server_is_listening_when_it_begins(self):
        channel = self.open(calls_wait=False)
        for _ in range(5):
            for _ in range(3):
                self.assertEqual(failure(say, channel).code(), grpc.StatusCode.UNAVAILABLE)
            with serve(self.v4):
                self.assertEqual(say(channel), b"hi")

    def test_is_retried_by_the_service_configs_policy(self):
        channel = self.open(calls_wait=False, service_config=RETRY_POLICY)
        call = channel.unary_unary("/echo/Unary").future(b"hi", PATIENCE)
        eventually(lambda: redial.counters(channel).calls_waited == 1)
        eventually(lambda: redial.counters(channel).calls_waiting == 0)
        with serve(self.v4):
            self.assertEqual(call.result(), b"hi")

    def test_never_shows_the_address_that_grpc_believes_it_dials(self):
        policy = RETRY_POLICY.replace('"1s"', '"0.01s"')
        channel = self.open(calls_wait=False, service_config=policy)
        made_up = channel._channel.connection.supervisor.plan.uri.removeprefix("ipv4:")
        errors = [failure(say, channel)]
        self.assertIn("refused: Nothing listens", errors[0].details())
        with serve(self.v4):
            errors.append(failure(say, channel, b"fail"))
        self.assertNotIn(made_up, str(errors))

    def test_does_not_redial_a_peer_that_is_slow_to_refuse_the_handshake(self):
        connections = []

        class RefusesSlowly(socketserver.BaseRequestHandler):
            def handle(self):
                connections.append(self.client_address)
                # This outlasts gRPC's own backoff, so gRPC asks for a new socket straight away.
                time.sleep(0.15)
                with contextlib.suppress(OSError):
                    self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                    while self.request.recv(65536):
                        pass

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), RefusesSlowly)
        server.daemon_threads = True
        self.enterContext(server)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        target = f"127.0.0.1:{server.server_address[1]}"
        with redial.insecure_channel(target, calls_wait=False, backoff=NEVER_AGAIN) as channel:
            self.assertEqual(redial.get_diagnosis(failure(say, channel)).cause, "not_grpc")
        # The attempt and the probe make three, and now and then a fourth on a busy machine. Taking
        # the refusal for a brief connection would make redial dial five more times.
        self.assertLess(len(connections), 6)

    def test_absent_server_is_dialled_seldom_until_something_waits(self):
        began, channel = time.monotonic(), self.open(calls_wait=False)
        eventually(lambda: redial.counters(channel).attempts >= 4)
        self.assertGreater(time.monotonic() - began, 0.2)  # at the quick pace it is under 0.08 s
        ready = grpc.channel_ready_future(channel)
        eventually(lambda: redial.counters(channel).attempts > 100)  # which would take minutes
        ready.cancel()


class NoHangTest(ChannelTest):
    def test_huge_timeout_disturbs_no_channel(self):
        channel = self.open()
        method = channel.unary_unary("/echo/Unary")
        calls = [method.future(b"hi", timeout) for timeout in (3e6, 1e9)]
        endless = method.future(b"hi", math.inf)
        eventually(lambda: redial.counters(channel).calls_waiting == 3)
        endless.cancel()
        with serve(self.v4):
            self.assertEqual([call.result(PATIENCE) for call in calls], [b"hi"] * 2)

    def test_held_calls_keep_their_deadlines_without_the_service_thread(self):
        done = run_python(
            PRELUDE
            + """
import asyncio
async def call_asyncio():
    return await redial.aio.insecure_channel(target).unary_unary("/a/b")(b"", timeout=0.1).code()
channel = redial.insecure_channel(target, timeout=float("inf"))
redial._supervised.service.current().post(threading.Event().wait)
method = channel.unary_unary("/a/b")
try: method(b"", 0.1)
except grpc.RpcError as error: print(error.code().name)
print(method.future(b"", 0.1).code().name, asyncio.run(call_asyncio()).name)""",
            self.v4,
        )
        self.assertEqual(done.stdout.split(), ["UNAVAILABLE"] * 3, done.stderr)

    def test_channel_whose_lock_is_never_released_holds_up_no_other_and_recovers(self):
        """A KeyboardInterrupt can leave that lock with the main thread."""
        for config in ("", RETRY_POLICY):
            self.setUp()
            with serve(self.v4):
                channel = self.open(service_config=config)
                say(channel)
                stream = channel.unary_stream("/echo/Split")(b"a block")
                next(stream)
                lock = find_lock(channel._channel.connection.channels.current.cython_channel)
                lock.acquire()
                self.addCleanup(lock.release)
                time.sleep(0.6)  # in which redial looks at that channel twice
                self.assertEqual(say(self.enterContext(redial.insecure_channel(self.v4))), b"hi")
            self.await_event("lost")
            with serve(self.v4):
                self.assertEqual(say(channel), b"hi")
            self.doCleanups()


def find_lock(core):
    """cygrpc keeps it out of Python's sight, but not out of the garbage collector's."""
    fields = gc.get_referents(*gc.get_referents(core))
    return next(one for one in fields if isinstance(one, threading.Condition))


if __name__ == "__main__":
    unittest.main()
