"""The package where it has no core. It is imported from a zip, as on a system other than Linux."""

import asyncio
import os
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from unittest import mock

import grpc
import redial
from echo import failure, run_python, say, serve
from retry_test import AsyncioGroupTest, GroupTest, RetryTest  # noqa: F401 (they run here too)
from servers import PATIENCE, reserve_port, self_signed

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
WARNING = "running without its core"


class WithoutCoreTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"

    def open(self, **keywords):
        return self.enterContext(redial.insecure_channel(self.v4, **keywords))

    def test_each_kind_of_call_begins_without_blocking_and_waits_for_a_late_server(self):
        channel = self.open()
        unary = channel.unary_unary("/echo/Unary").future(b"a", PATIENCE)
        split = channel.unary_stream("/echo/Split")(b"b c", PATIENCE)
        join = channel.stream_unary("/echo/Join").future(iter([b"d", b"e"]), PATIENCE)
        chat = channel.stream_stream("/echo/Chat")(iter([b"f"]), PATIENCE)
        with serve(self.v6):
            replies = [unary.result(), *split, join.result(), *chat]
        self.assertEqual(replies, [b"a", b"b", b"c", b"de", b"f"])

    def test_asyncio_calls_wait_for_a_late_server(self):
        async def main():
            async with redial.aio.insecure_channel(self.v4) as channel:
                unary = say(channel)
                chat = channel.stream_stream("/echo/Chat")(iter([b"f"]), timeout=PATIENCE)
                while channel.get_state() != grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                    await channel.wait_for_state_change(channel.get_state())
                with serve(self.v6):
                    return [await unary, *[reply async for reply in chat]]

        self.assertEqual(asyncio.run(main()), [b"hi", b"f"])

    def test_a_stub_works_again_after_a_restart(self):
        channel = self.open()
        with serve(self.v4):
            under_way = channel.unary_stream("/echo/Split")(b"a block")
            next(under_way)
        self.assertEqual(failure(next, under_way).code(), UNAVAILABLE)
        with serve(self.v4):
            self.assertEqual(redial.retry(lambda _: say(channel)), b"hi")

    def test_a_wait_ends_with_its_budget_its_deadline_or_its_cancellation(self):
        self.assertEqual(failure(say, self.open(timeout=0.2), timeout=None).code(), UNAVAILABLE)
        self.assertIn(failure(say, self.open(), timeout=0.2).code().value[0], (4, 14))
        future = self.open().unary_unary("/echo/Unary").future(b"")
        self.assertTrue(future.cancel())
        self.assertRaises(grpc.FutureCancelledError, future.result)

    def test_a_call_that_was_sent_outlives_the_budget(self):
        with serve(self.v4):
            channel = self.enterContext(redial.connect(self.v4, timeout=PATIENCE, outage_timeout=0))
            error = failure(say, channel, b"block", timeout=0.5)
        self.assertEqual(error.code(), grpc.StatusCode.DEADLINE_EXCEEDED)

    def test_calls_that_are_not_to_wait_fail_at_once(self):
        for channel, settings in (
            (self.open(), {"wait_for_ready": False}),
            (self.open(calls_wait=False), {}),
            (self.open(wait_for=["!*/Unary"]), {}),
        ):
            self.assertEqual(failure(say, channel, timeout=None, **settings).code(), UNAVAILABLE)

    def test_loopback_avoids_a_proxy(self):
        proxy = {"grpc_proxy": f"http://127.0.0.1:{reserve_port(self)}", "no_proxy": ""}
        with serve(self.v4), mock.patch.dict(os.environ, proxy):
            self.assertEqual(say(self.open()), b"hi")

    def test_tls_verifies_the_name_that_was_dialled(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        for names, works in ("IP:127.0.0.1", True), ("IP:::1", False):
            certificate = self_signed(folder, names)
            channel = self.open(tls=redial.Tls(ca_file=f"{certificate}.pem"), calls_wait=works)
            with serve(self.v6, certificate) as requests:
                channel.unary_unary("/echo/Unary").future(b"hi", PATIENCE).exception()
            self.assertEqual(requests, [b"hi"] * works)

    def test_a_keyword_that_needs_the_core_raises(self):
        for name, value in ("on_connect", print), ("health_service", ""), ("reconnect", False):
            with self.assertRaisesRegex(ValueError, f"{name} .*core"):
                self.open(**{name: value})
        self.assertRaisesRegex(RuntimeError, "core", redial.check, self.v4)

    def test_it_never_goes_direct_in_place_of_a_proxy(self):
        with mock.patch.dict(os.environ, {"REDIAL_PROXY": "socks5://127.0.0.1:1"}):
            channel = self.enterContext(redial.insecure_channel("192.0.2.10:1"))
        self.assertEqual(failure(say, channel).code(), grpc.StatusCode.INVALID_ARGUMENT)

    def test_on_another_system_it_warns_once_and_imports_nothing_that_only_linux_has(self):
        script = """
import asyncio, os, sys, grpc
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)  # first, since asyncio goes by sys.platform too
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["ctypes", "fcntl", "resource", "termios"]))
del os.register_at_fork, os.fork
import redial
redial.install(wait_for=["*"])
async def main():
    return await grpc.aio.insecure_channel(sys.argv[1]).unary_unary("/echo/Unary")(b"h")
first = loop.run_until_complete(main())
print(first + grpc.insecure_channel(sys.argv[1]).unary_unary("/echo/Unary")(b"i"))
"""
        with serve(self.v6):
            done = run_python(script, self.v4)
        self.assertEqual((done.stdout, done.stderr.count(WARNING)), ("b'hi'\n", 1), done.stderr)

    def test_the_command_says_that_it_needs_the_core(self):
        command = [sys.executable, "-m", "redial", "check", self.v4]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(done.returncode, 1)
        self.assertIn("needs redial's core", done.stderr)


def run_again_from_a_zip():
    package = Path(redial.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(f"{folder}/redial.zip", "w") as archive:
            for path in package.rglob("*.py"):
                archive.write(path, path.relative_to(package.parent))
        paths = os.pathsep.join([archive.filename, os.environ.get("PYTHONPATH", "")])
        return subprocess.call(
            [sys.executable, "-B", *sys.argv], env={**os.environ, "PYTHONPATH": paths}
        )


if __name__ == "__main__":
    if Path(redial.__file__).with_name("libredial-core.so").exists():
        sys.exit(run_again_from_a_zip())
    unittest.main()
