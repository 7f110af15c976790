"""install() and redial-run, and what happens where redial cannot serve."""

import itertools
import os
import sys
import tempfile
import unittest
from pathlib import Path

import redial
from echo import run_python, serve
from process_test import PRELUDE
from servers import reserve_port

REDIAL_RUN = (sys.executable, "-m", "redial._run")
UNEDITED = """
import asyncio, sys, grpc
async def main():
    async with grpc.aio.insecure_channel(sys.argv[1]) as channel:
        return await channel.unary_unary("/echo/Unary")(b"h", timeout=20)
blocking = grpc.insecure_channel(sys.argv[1]).unary_unary("/echo/Unary")(b"i", timeout=20)
print((asyncio.run(main()) + blocking).decode())
"""


class InstallTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"

    def run_script(self, script, **variables):
        return run_python(PRELUDE + script, self.v4, env={**os.environ, **variables})

    def test_install_leaves_to_grpcio_what_redial_cannot_serve(self):
        done = self.run_script("""
redial.install()
redial.install()
channels = [grpc.insecure_channel(target=target), grpc.insecure_channel("::1:80")]
print(*(type(one).__module__.split(".")[0] for one in channels))
try: grpc.insecure_channel(target, [("a",)])
except ValueError: print("raised")""")
        self.assertEqual(done.stdout.split(), ["redial", "grpc", "raised"], done.stderr)
        self.assertEqual(done.stderr.count("leaving channels to grpcio"), 1)

    def test_redial_targets_limits_install(self):
        script = """
redial.install()
for one in "hub-1:80", "dns:///HUB-2:80", "[::1]:9", "other:80", "1:9":
    print(redial.counters(grpc.insecure_channel(one)) is not None)"""
        done = self.run_script(script, REDIAL_TARGETS="hub-*:80, [::1]:*,")
        self.assertEqual((done.stdout.split(), done.stderr), (["True"] * 3 + ["False"] * 2, ""))

    def test_calls_still_wait_if_the_hand_off_fails(self):
        with serve(self.v6):
            done = self.run_script("""
from redial._compat.real_channel import Pointer
del Pointer.__int__
print(say(redial.insecure_channel(target)), say(redial.connect(target)))""")
        self.assertEqual(done.stdout, "hi hi\n", done.stderr)
        self.assertEqual(done.stderr.count("gRPC dials for itself"), 1)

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

    def test_a_tracer_sees_each_channel_once_whether_it_came_before_or_after(self):
        script = """
import asyncio
seen = []
def trace():
    for module in grpc, grpc.aio:
        def traced(target, *arguments, plain=module.insecure_channel, module=module, **keywords):
            seen.append(target)
            channel = plain(target, *arguments, **keywords)
            return channel if module is grpc.aio else grpc.intercept_channel(channel, Tracer())
        module.insecure_channel = traced
class Tracer(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, go_on, details, request):
        seen.append(details.method)
        return go_on(details, request)
async def call():
    channel = grpc.aio.insecure_channel(target)
    await channel.unary_unary("/echo/Unary")(b"")
    return channel
for step in STEPS: step()
channels = [grpc.insecure_channel(target), grpc.insecure_channel(target, timeout=20)]
print(*map(say, channels), seen == [target] * 2 + ["/echo/Unary"] * 2)
channels.append(asyncio.run(call()))
print(*(redial.counters(one).connections for one in channels), seen[4:] == [target])"""
        with serve(self.v6):
            for steps in ("trace, redial.install", "redial.install, trace"):
                done = self.run_script(script.replace("STEPS", steps))
                self.assertEqual(done.stdout, "hi hi True\n1 1 1 True\n", done.stderr)

    def test_redial_run_works_around_a_tool_that_puts_its_own_sitecustomize_first(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        tool = ("sh", "-c", f'PYTHONPATH={folder}:$PYTHONPATH exec "$@"', "tool")
        with serve(self.v6):
            for start, script in itertools.product(
                ("", "import grpc"), (UNEDITED, "import redial" + UNEDITED)
            ):
                Path(folder, "sitecustomize.py").write_text(f"{start}\nprint('tool')")
                done = run_python(script, self.v4, launcher=(*REDIAL_RUN, *tool))
                self.assertEqual(done.stdout.split(), ["tool", "hi"], done.stderr)

    def test_redial_run_says_its_version(self):
        done = run_python("", launcher=(*REDIAL_RUN, "--version"))
        self.assertEqual((done.returncode, done.stdout), (0, f"redial-run {redial.__version__}\n"))
        header = Path(__file__).parents[2] / "include/redial/version.h"
        self.assertIn(f'REDIAL_VERSION "{redial.__version__}"', header.read_text())

    def test_redial_run_passes_on_the_exit_status_and_imports_nothing_unasked(self):
        script = "import sys; sys.exit(5 + ('grpc' in sys.modules))"
        self.assertEqual(run_python(script, launcher=REDIAL_RUN).returncode, 5)
        self.assertEqual(run_python("", launcher=(*REDIAL_RUN, "/no/such")).returncode, 127)
        self.assertEqual(run_python("", launcher=(*REDIAL_RUN, "--what")).returncode, 2)


if __name__ == "__main__":
    unittest.main()
