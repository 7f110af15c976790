"""Signals, exit, fork and redial-run, each in an interpreter of its own."""

import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from echo import run_python, serve
from grpc._cython import cygrpc
from redial import _native
from servers import reserve_port

REDIAL_RUN = (sys.executable, "-m", "redial._run")
OWN_NETWORK = Path(__file__).parents[1] / "support/own_network.sh"
PRELUDE = """
import os, signal, sys, threading, time
import grpc, redial
target = sys.argv[1]
def say(channel): return channel.unary_unary("/echo/Unary")(b"hi", timeout=20).decode()
"""
UNEDITED = """
import sys, grpc
print(grpc.insecure_channel(sys.argv[1]).unary_unary("/echo/Unary")(b"hi", timeout=20).decode())
"""


def shares_grpc():
    modules = (cygrpc, _native)
    return all(b"libgrpc" in subprocess.check_output(["ldd", one.__file__]) for one in modules)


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

    def test_exit_is_clean_as_an_unused_channel_opens(self):
        done = self.run_script("""
opening, open_connection = threading.Event(), redial._native.Connection
def slowly(*arguments):
    opening.set()
    time.sleep(0.2)
    print(type(open_connection(*arguments)).__name__)
redial._native.Connection = slowly
channel = redial.insecure_channel(target)
opening.wait()""")
        self.assertEqual((done.returncode, done.stdout), (0, "Connection\n"), done.stderr)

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

    def test_forked_child_gets_an_error_and_the_parent_goes_on(self):
        with serve(self.v4):
            done = self.run_script("""
channel = redial.connect(target)
pending = channel.unary_unary("/echo/Unary").future(b"block")
if os.fork() == 0:
    uses = (lambda: say(channel), lambda: say(redial.insecure_channel(target)), pending.result,
            lambda: redial.connect(target), lambda: redial.check(target))
    for use in uses:
        try: use()
        except Exception as error: print("forked" in str(error), flush=True)
    channel.close()
    del channel, pending
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), say(channel))""")
        self.assertEqual(done.stdout.split(), ["True"] * 5 + ["3", "hi"], done.stderr)

    def test_install_leaves_to_grpcio_what_redial_cannot_serve(self):
        with serve(self.v4):
            done = self.run_script("""
aio = grpc.aio.insecure_channel
redial.install()
redial.install()
local = [grpc.secure_channel(target, grpc.local_channel_credentials()) for _ in range(2)]
channels = grpc.insecure_channel(target), grpc.insecure_channel("::1:80"), local[0]
print(*(type(one).__module__ for one in channels))
print(say(channels[0]), aio is grpc.aio.insecure_channel)
""")
        expected = ["redial._channel", "grpc._channel", "grpc._channel", "hi", "True"]
        self.assertEqual(done.stdout.split(), expected, done.stderr)
        self.assertEqual(done.stderr.count("leaving channels to grpcio"), 2)

    def test_install_leaves_to_grpcio_what_is_refused_only_as_it_opens(self):
        done = self.run_script("""
redial.install()
channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(b"not PEM"))
print(type(channel.unary_unary("/a/b").future(b"")).__module__)""")
        self.assertEqual(done.stdout, "grpc._channel\n", done.stderr)
        self.assertEqual(done.stderr.count("leaving channels to grpcio"), 1)

    @unittest.skipIf(shares_grpc(), "grpcio is forked in mid-use if the two share one gRPC")
    def test_install_leaves_a_forked_childs_channels_to_grpcio(self):
        with serve(self.v4):
            done = self.run_script("""
redial.install()
made_at_import = grpc.insecure_channel(target)
if os.fork() == 0:
    print(say(made_at_import), say(grpc.insecure_channel(target)), flush=True)
    os._exit(0)
os.wait()""")
        self.assertEqual(done.stdout, "hi hi\n", done.stderr)
        self.assertEqual(done.stderr.count("leaving channels to grpcio"), 1)

    def test_redial_run_reaches_children_and_keeps_the_users_sitecustomize(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        Path(folder, "sitecustomize.py").write_text("print('mine', flush=True)")
        paths = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
        parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"
        with serve(self.v6):
            for script in (UNEDITED, "import redial" + UNEDITED):
                environment = {**os.environ, "PYTHONPATH": paths}
                done = run_python(parent, script, self.v4, launcher=REDIAL_RUN, env=environment)
                self.assertEqual(done.stdout.split(), ["mine"] * 3 + ["hi"], done.stderr)

    def test_redial_run_passes_on_the_exit_status_and_imports_nothing_unasked(self):
        script = "import sys; sys.exit(5 + ('grpc' in sys.modules))"
        self.assertEqual(run_python(script, launcher=REDIAL_RUN).returncode, 5)
        self.assertEqual(run_python("", launcher=(*REDIAL_RUN, "/no/such")).returncode, 127)
        self.assertEqual(run_python("", launcher=(*REDIAL_RUN, "--what")).returncode, 2)


if __name__ == "__main__":
    unittest.main()
