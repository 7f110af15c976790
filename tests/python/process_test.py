"""Signals, exit, fork and gevent, each in an interpreter of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import grpc
from echo import eventually, run_python, serve
from servers import PATIENCE, reserve_port, self_signed

OWN_NETWORK = Path(__file__).parents[1] / "support/own_network.sh"
# On a busy machine, gRPC 1.51's own fork handlers hang or crash in about one fork in 30 that
# closely follows a call or a close. They do so with a plain channel as with redial's.
FORK_TRIES = 4 if grpc.__version__.startswith("1.51.") else 1
PRELUDE = """
import os, signal, sys, threading, time
import grpc, redial
target = sys.argv[1]
def say(channel): return channel.unary_unary("/echo/Unary")(b"hi", timeout=20).decode()
def fork():
    signal.alarm(5)
    pid = os.fork()
    signal.alarm(0)
    return pid
"""


def loop_is_at_rest(pid):
    """Whether redial's loop in that process sleeps through a while. Only then can it see a stop."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # that thread has just ended
            if "redial-loop" in (before := (thread / "status").read_text()):
                time.sleep(0.3)
                after = (thread / "status").read_text()
                return "S (sleeping)" in after and before.split()[-4:] == after.split()[-4:]
    return False


def lacks_own_network():
    if "REDIAL_TEST_NO_SKIPS" in os.environ:
        return False
    return subprocess.run([OWN_NETWORK, "true"], capture_output=True, check=False).returncode != 0


class ProcessTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"

    def run_script(self, script):
        return run_python(PRELUDE + script, self.v4)

    def test_warnings_are_seen_with_no_set_up(self):
        done = self.run_script("redial.connect(target, timeout=0)")
        self.assertIn(f"redial: attempt_failed target={self.v4} cause=refused", done.stderr)

    def test_worker_that_was_stopped_follows_a_server_that_moved_meanwhile(self):
        script = (
            PRELUDE
            + """
channel = redial.connect(target, outage_timeout=10)
print(flush=True)
sys.stdin.read()
while redial.counters(channel).connections < 2 and time.monotonic() < float(sys.argv[2]):
    time.sleep(0.01)
print(redial.counters(channel).connections)"""
        )
        command = [sys.executable, "-c", script, self.v4, str(time.monotonic() + PATIENCE)]
        with serve(self.v4):
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.addCleanup(worker.kill)
            worker.stdout.readline()
            eventually(lambda: loop_is_at_rest(worker.pid))
            worker.send_signal(signal.SIGSTOP)
            os.waitpid(worker.pid, os.WUNTRACED)
        with serve(self.v6):
            worker.send_signal(signal.SIGCONT)
            self.assertEqual(worker.communicate()[0], b"2\n")

    def test_interrupt_ends_any_wait(self):
        for wait in (
            "redial.connect(target, timeout=float('inf'), on_event=interrupt)",
            "channel().unary_unary('/a/b')(b'')",
            "channel().unary_unary('/a/b').future(b'').result()",
            "next(channel().unary_stream('/a/b')(b''))",
            "channel().stream_unary('/a/b')(iter([b'']))",
        ):
            done = self.run_script(f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(_): threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
def channel(): return redial.insecure_channel(target, on_event=interrupt)
{wait}""")
            self.assertEqual(done.returncode, -signal.SIGINT, wait + done.stderr)

    def test_exit_is_clean_with_calls_waiting_and_callbacks_running(self):
        closed = f"127.0.0.1:{reserve_port(self)}"
        with serve(self.v4):
            for _ in range(5):
                done = self.run_script(f"""
def spin(_):
    while True: time.sleep(0.001)
def call_for_ever(channel):
    while True: say(channel)
live, busy = redial.connect(target), redial.insecure_channel(target, on_connect=spin, on_event=spin)
down = redial.insecure_channel("{closed}")
future = down.unary_unary("/a/b").future(b"")
stream = live.stream_stream("/echo/Chat")(iter(lambda: time.sleep(0.001) or b"a", None))
for channel in (live, down):
    threading.Thread(target=call_for_ever, args=(channel,), daemon=True).start()
next(stream)
sys.exit(7)""")
                self.assertEqual(done.returncode, 7, done.stderr)

    def test_close_works_in_a_signal_handler_and_after_a_ready_future(self):
        done = self.run_script("""
channel = redial.insecure_channel(target)
try: grpc.channel_ready_future(channel).result(0.05)
except grpc.FutureTimeoutError: pass
signal.signal(signal.SIGALRM, lambda *_: channel.close())
signal.setitimer(signal.ITIMER_REAL, 0.05)
try: say(channel)
except (grpc.RpcError, ValueError) as error: print("closed" in str(error))""")
        self.assertEqual(done.stdout, "True\n", done.stderr)

    def test_call_with_a_token_works_as_the_interpreter_exits(self):
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
        script = f"""
import atexit
atexit.register(lambda: print(say(channel)))
{PRELUDE}
tls = grpc.ssl_channel_credentials(open("{certificate}.pem", "rb").read())
token = grpc.access_token_call_credentials("a")
channel = redial.secure_channel(target, grpc.composite_channel_credentials(tls, token))"""
        with serve(self.v4, certificate):
            done = run_python(script, self.v4)
        self.assertEqual(done.stdout, "hi\n", done.stderr)

    def test_exit_does_not_wait_for_a_reader_of_standard_error(self):
        done = self.run_script("""
import fcntl
_, full = os.pipe()
os.write(full, bytes(fcntl.fcntl(full, 1032)))  # F_GETPIPE_SZ
os.dup2(full, 2)
try: redial.connect(target, timeout=0)
except redial.ConnectError: sys.exit(7)""")
        self.assertEqual(done.returncode, 7)

    def test_stuck_log_handler_takes_one_thread_and_lets_the_process_exit(self):
        done = self.run_script("""
import logging
class Slow(logging.Handler):
    def emit(self, record): go.wait()
go, failed = threading.Event(), threading.Semaphore(0)
logging.getLogger("redial").addHandler(Slow())
keywords = {"timeout": 0, "on_event": lambda _: failed.release()}
channels = [redial.insecure_channel(target, **keywords) for _ in range(20)]
for _ in range(40): failed.acquire()
while threading.active_count() > 3: time.sleep(0.001)""")
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_greenlets_wait_and_call_side_by_side(self):
        script = f"""
from gevent import monkey; monkey.patch_all()
import gevent, grpc.experimental.gevent; grpc.experimental.gevent.init_gevent()
{PRELUDE}
channel = redial.insecure_channel(target, on_connect=say)
blocked = gevent.spawn(channel.unary_unary("/echo/Unary"), b"block")
print(*(one.get() for one in [gevent.spawn(say, channel) for _ in range(3)]), blocked.ready())
down = redial.insecure_channel("127.0.0.1:{reserve_port(self)}", timeout=0.2)
waiting = gevent.spawn(lambda: down.unary_unary("/a/b").future(b"").details())
print(say(channel), "refused" in waiting.get(), flush=True)
os._exit(0)"""
        with serve(self.v4):
            done = run_python(script, self.v4)
        self.assertEqual(
            done.stdout.split(), ["hi", "hi", "hi", "False", "hi", "True"], done.stderr
        )

    @unittest.skipIf(lacks_own_network(), "this machine cannot make a network namespace")
    def test_proxy_variables_count_as_they_were_when_the_channel_was_made(self):
        def details(before="", after=""):
            script = f"""
{before}
channel = redial.insecure_channel(target)
{after}
print(channel.unary_unary("/a/b").future(b"").details())"""
            variables = {key: one for key, one in os.environ.items() if "proxy" not in key.lower()}
            variables["REDIAL_TIMEOUT"] = "0"
            return run_python(
                PRELUDE + script, "192.0.2.10:1", launcher=[OWN_NETWORK], env=variables
            ).stdout

        add, remove = "os.environ[{!r}] = 'http://127.0.0.1:2'", "del os.environ[{!r}]"
        for name, expected in {"https_proxy": "127.0.0.1:2", "HTTPS_PROXY": "HTTPS_PROXY"}.items():
            self.assertIn(expected, details(add.format(name), remove.format(name)))
        direct = details(after=add.format("https_proxy"))
        self.assertIn("refused", direct)
        self.assertNotIn("proxy", direct)

    def test_forked_child_gets_a_supervised_channel_wherever_grpcio_works(self):
        script = """
maker = {maker}
channel = maker.insecure_channel(target, [("grpc.use_local_subchannel_pool", 1)])
say(channel)
{before}
if fork() == 0:
    signal.alarm(3 if maker is grpc else 20)
    own = maker.insecure_channel("{own}", [("grpc.use_local_subchannel_pool", 1)])
    try: print(say(own), flush=True)
    except grpc.RpcError as error: print(error.code().name, "forked" in error.details(), flush=True)
    os._exit(0)
os.wait()
print(say(maker.insecure_channel(target)))"""
        for before in ("", "channel.close()"):
            with self.subTest(before), serve(self.v6):
                plain = run_python(
                    PRELUDE + script.format(maker="grpc", before=before, own=self.v6), self.v6
                )
                # Only a supervised channel falls back to ::1.
                program = PRELUDE + script.format(maker="redial", before=before, own=self.v4)
                for _ in range(FORK_TRIES):
                    ours = run_python(program, self.v6)
                    if len(ours.stdout.splitlines()) == 2:  # both processes have survived
                        break
                allowed = ["hi\nhi\n"] + ["FAILED_PRECONDITION True\nhi\n"] * (
                    plain.stdout != "hi\nhi\n"
                )
                self.assertIn(ours.stdout, allowed, ours.stderr)

    def test_first_channel_does_not_sit_through_a_backoff_in_the_self_test(self):
        script = """
from redial._supervised import self_test, service
self_test._BACKOFF_MS, self_test._PATIENCE = 3_600_000, 3600
print(say(redial.insecure_channel(target)), *service.current().abilities)"""
        with serve(self.v4):
            done = run_python(PRELUDE + script, self.v4)
        self.assertEqual(done.stdout, "hi True True\n", done.stderr)

    def test_inherited_channel_works_or_says_why_and_the_parent_goes_on(self):
        script = (
            PRELUDE
            + """
channel = redial.connect(target)
if fork() == 0:
    try: print(say(channel), flush=True)
    except grpc.RpcError as error: print("forked" in error.details() and "forked", flush=True)
    channel.close()
    os._exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), say(channel))"""
        )
        # With the variable on, some builds of grpcio end every child by themselves, with status 64.
        for support, expected in (("1", "(hi|forked)\n3|64"), ("0", "forked\n3")):
            with serve(self.v4):
                variables = {**os.environ, "GRPC_ENABLE_FORK_SUPPORT": support}
                for _ in range(FORK_TRIES):
                    done = run_python(script, self.v4, env=variables)
                    if done.returncode != -signal.SIGALRM:  # fork() has returned
                        break
            self.assertRegex(done.stdout, f"^({expected}) hi\n$", done.stderr)


if __name__ == "__main__":
    unittest.main()
