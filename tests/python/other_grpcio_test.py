"""redial on copies of grpcio in which names have been added, removed or renamed."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

import grpc
from echo import run_python, serve
from servers import reserve_port, self_signed

# The server is on the other address family. `counters` is None unless the core is at work.
PROGRAM = """
import asyncio, sys, grpc, redial
target, tls = sys.argv[1], redial.Tls(ca_file=sys.argv[2])
def report(channel, *replies):
    print(b"".join(replies).decode(), "supervised" if redial.counters(channel) else "plain")
async def main():
    async with redial.aio.insecure_channel(target, tls=tls) as channel:
        unary = await channel.unary_unary("/echo/Unary")(b"h", timeout=20)
        chat = channel.stream_stream("/echo/Chat")(iter([b"i"]), timeout=20)
        report(channel, unary, *[reply async for reply in chat])
with redial.insecure_channel(target, tls=tls) as channel:
    unary = channel.unary_unary("/echo/Unary")(b"h", timeout=20)
    report(channel, unary, *channel.stream_stream("/echo/Chat")(iter([b"i"]), timeout=20))
asyncio.run(main())
"""

# As upstream has it after 1.83. A handle is good only on the channel that gave it.
REGISTERED_METHODS = """
class _WithRegisteredMethods(cygrpc.AioChannel):
    def get_registered_call_handle(self, method):
        return id(self) + len(method)

    def call(self, method, deadline, credentials, wait_for_ready, registered_call_handle):
        assert registered_call_handle == self.get_registered_call_handle(method)
        return super().call(method, deadline, credentials, wait_for_ready)

cygrpc.AioChannel = _WithRegisteredMethods
"""

ADDED_TO_BLOCKING_CHANNEL = """
class _Newer(cygrpc.Channel):
    def added_method(self):
        return "added"

    def segregated_call(self, *arguments, added_argument):
        assert added_argument == "added"
        return super().segregated_call(*arguments)

cygrpc.Channel = _Newer
"""

# The call fails unless the added method has been passed on to it.
ADDED_TO_ASYNCIO_CALL = """
class _NewerCall(cygrpc._AioCall):
    added_field = None

    def added_method(self, argument):
        self._argument = argument

    def unary_unary(self, *arguments):
        assert self._argument == 1
        return super().unary_unary(*arguments)

class _NewerChannel(cygrpc.AioChannel):
    def call(self, method, deadline, credentials, wait_for_ready):
        credentials = credentials and credentials._credentials
        return _NewerCall(self, deadline, method, credentials, wait_for_ready)

cygrpc._AioCall, cygrpc.AioChannel = _NewerCall, _NewerChannel
"""


class OtherGrpcioTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(
            Path(grpc.__file__).parent,
            self.folder / "grpc",
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=os.symlink,
        )

    def alter(self, file, pattern, replacement):
        path = self.folder / "grpc" / file
        text, count = re.subn(pattern, replacement, path.read_text())
        self.assertGreater(count, 0, f"this grpcio has no {pattern} in {file}")
        path.unlink()
        path.write_text(text)

    def append(self, file, code):
        self.alter(file, r"\Z", code)

    def expect(self, blocking, asyncio):
        port, certificate = reserve_port(self), self_signed(self.folder, "IP:127.0.0.1")
        paths = os.pathsep.join([str(self.folder), os.environ.get("PYTHONPATH", "")])
        with serve(f"[::1]:{port}", certificate):
            arguments = f"127.0.0.1:{port}", f"{certificate}.pem"
            done = run_python(PROGRAM, *arguments, env={**os.environ, "PYTHONPATH": paths})
        self.assertEqual(done.stdout, f"hi {blocking}\nhi {asyncio}\n", done.stderr)
        warnings = done.stderr.count("running without its core")
        self.assertEqual(warnings, "plain" in (blocking, asyncio), done.stderr)

    def register_asyncio_methods(self, how):
        self.append("aio/_call.py", REGISTERED_METHODS)
        call = r"channel\.call\(\s*method,\s*deadline,\s*credentials,\s*wait_for_ready"
        self.alter("aio/_call.py", call, rf"\g<0>, {how}channel.get_registered_call_handle(method)")
        self.expect("supervised", "supervised")

    def test_asyncio_gains_registered_methods(self):
        self.register_asyncio_methods("")

    def test_asyncio_gains_registered_methods_by_keyword(self):
        self.register_asyncio_methods("registered_call_handle=")

    def test_the_blocking_channel_gains_a_method_and_an_argument(self):
        self.append("_channel.py", ADDED_TO_BLOCKING_CHANNEL)
        self.alter(
            "_channel.py",
            r"self\._channel\.segregated_call\(",
            "functools.partial(self._channel.segregated_call, "
            "added_argument=self._channel.added_method())(",
        )
        self.expect("supervised", "supervised")

    def test_a_call_gains_a_method_and_a_field(self):
        self.append("aio/_call.py", ADDED_TO_ASYNCIO_CALL)
        self.alter(
            "aio/_call.py",
            r"( +)self._cython_call = cython_call\n",
            r"\g<0>\1cython_call.added_method(1)\n\1assert cython_call.added_field is None\n",
        )
        self.expect("supervised", "supervised")

    def test_a_channel_gains_a_field(self):
        self.alter("_channel.py", r"( +)self._call_state = .*", r"\g<0>\n\1self._added = 1")
        self.alter("_channel.py", r"( +)return _UnaryUnaryMultiC", r"\1assert self._added\n\g<0>")
        self.expect("supervised", "supervised")

    def test_a_name_that_redial_does_not_use_is_renamed(self):
        self.alter("_channel.py", "_start_unary_request", "_begin_unary_request")
        self.expect("supervised", "supervised")

    def test_a_name_that_redial_uses_is_renamed(self):
        self.alter("_channel.py", "_channel_managed_call_management", "_manage_calls")
        self.expect("plain", "plain")

    def test_a_name_that_redial_uses_is_removed(self):
        self.append("_channel.py", "\nChannel._close = lambda self: self._channel.close(1, '')\n")
        self.append("_channel.py", "del Channel._unsubscribe_all\n")
        self.expect("plain", "plain")

    def test_a_change_to_asyncio_alone_leaves_blocking_channels_supervised(self):
        self.alter("aio/_channel.py", r"self\._channel\b", "self._core_channel")
        self.expect("supervised", "plain")


if __name__ == "__main__":
    unittest.main()
