"""Random programs against random servers, on grpcio and on redial, blocking and with asyncio.

The two may differ only as the manual says. REDIAL_SEED replays one trial.
"""

import asyncio
import contextlib
import dataclasses
import os
import random
import socket
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import redial
from echo import ageing
from servers import PATIENCE, reserve_port

os.environ["REDIAL_LOG"] = "off"
TRIALS = 120
KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
TEXTS = (
    "no such round",
    "failed to connect to all addresses",
    "Socket closed",
    "ipv4:255.255.255.255:1",
    "model endpoint missing",
    "Deadline Exceeded",
    "redial ended this call while it waited",
    "50% \N{CHECK MARK}",
)
OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.initial_reconnect_backoff_ms", 100)]
SHORT = 0.15


class Trial:
    def __init__(self, seed):
        draw = random.Random(seed)
        self.kind = draw.choice(KINDS)
        self.wait_for_ready = draw.choice((None, True, False))
        # What the server does once it has the call. One that is late has not started.
        self.behaviour = draw.choice(("answers", "is late", "is cut off", "drains", "ages"))
        # It comes when the call is stuck, at the server or waiting for it.
        self.interruption = draw.choice((None, None, None, "deadline", "cancel", "close"))
        self.code = draw.choice([grpc.StatusCode.OK, draw.choice(list(grpc.StatusCode))])
        self.text = draw.choice(TEXTS)
        self.blocks = draw.random() < 0.5 and self.interruption in (None, "deadline")


@dataclasses.dataclass
class Outcome:
    code: grpc.StatusCode
    details: str
    answers: list
    runs: int = 0
    never_sent: bool = False
    is_explained: bool = False


class Scene:
    """One trial on one channel, with a server of its own that holds the call until it is let go."""

    def __init__(self, trial, port):
        self.trial, self.port, self.target = trial, port, f"127.0.0.1:{port}"
        self.arrived, self.let_go = threading.Event(), threading.Event()
        self.runs, self.server = 0, None
        if trial.behaviour != "is late":
            self.start_server()

    def start_server(self):
        def answer(requests, context):
            request = b"".join(requests)
            self.runs += 1
            self.arrived.set()
            self.let_go.wait(PATIENCE)
            if self.trial.code != grpc.StatusCode.OK:
                context.abort(self.trial.code, self.trial.text)
            yield request

        methods = {
            "Call": grpc.stream_stream_rpc_method_handler(answer),
            "Ping": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        }
        self.server = grpc.server(
            ThreadPoolExecutor(2),
            [grpc.method_handlers_generic_handler("t", methods)],
            options=ageing(20) if self.trial.behaviour == "ages" else [],
        )
        self.server.add_insecure_port(self.target)
        self.server.start()

    def direct(self, is_stuck, is_done, interrupt):
        """Runs on a thread of its own, while the call is under way."""
        while not (self.arrived.wait(0.002) or is_done() or (not self.server and is_stuck())):
            pass
        if self.trial.interruption:
            return None if self.trial.interruption == "deadline" or is_done() else interrupt()
        if self.trial.behaviour == "is late" and not is_done():
            self.start_server()
        if self.trial.behaviour == "is cut off":
            return self.cut()
        if self.trial.behaviour == "drains":
            self.server.stop(PATIENCE)
        self.let_go.set()

    def cut(self):
        """Shuts the server's sockets down, as its death would."""
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                    with socket.socket(fileno=os.dup(int(name))) as one:
                        if one.getpeername()[1:] and one.getsockname()[1] == self.port:
                            one.shutdown(socket.SHUT_RDWR)

    def arguments(self):
        request = iter([b"a", b"b"]) if self.trial.kind.startswith("stream") else b"ab"
        timeout = SHORT if self.trial.interruption == "deadline" else PATIENCE
        return request, {"timeout": timeout, "wait_for_ready": self.trial.wait_for_ready}

    def is_stuck(self, channel):
        if counters := redial.counters(channel):
            return self.trial.wait_for_ready is not False and counters.calls_waiting > 0
        return bool(self.trial.wait_for_ready)

    def outcome(self, error, answers):
        self.let_go.set()
        if self.server:
            self.server.stop(0).wait()
        if error is None:
            return Outcome(grpc.StatusCode.OK, "", answers, self.runs)
        if not isinstance(error, grpc.RpcError):
            return Outcome(grpc.StatusCode.CANCELLED, "", [], self.runs)
        return Outcome(
            error.code(),
            error.details(),
            [],
            self.runs,
            redial.never_sent(error),
            bool(redial.get_diagnosis(error)),
        )


def run_blocking(module, scene):
    trial, done, error, answers = scene.trial, threading.Event(), None, []
    with (
        module.insecure_channel(scene.target, OPTIONS) as channel,
        ThreadPoolExecutor(1) as director,
    ):
        if scene.server:
            channel.unary_unary("/t/Ping")(b"", PATIENCE, wait_for_ready=True)
        method, (request, keywords) = getattr(channel, trial.kind)("/t/Call"), scene.arguments()
        is_unary = trial.kind.endswith("unary")
        call = (
            None
            if is_unary and trial.blocks
            else (method.future if is_unary else method)(request, **keywords)
        )
        interrupt = channel.close if trial.interruption == "close" else lambda: call.cancel()
        directed = director.submit(
            scene.direct, lambda: scene.is_stuck(channel), done.is_set, interrupt
        )
        try:
            answers = (
                [method(request, **keywords)]
                if call is None
                else [call.result()]
                if is_unary
                else list(call)
            )
        except (grpc.RpcError, grpc.FutureCancelledError) as raised:
            error = raised
        done.set()
        directed.result()
    return scene.outcome(error, answers)


async def run_asyncio(module, scene):
    trial, done, error, answers = scene.trial, threading.Event(), None, []
    loop = asyncio.get_running_loop()
    async with module.aio.insecure_channel(scene.target, OPTIONS) as channel:
        if scene.server:
            await channel.unary_unary("/t/Ping")(b"", timeout=PATIENCE, wait_for_ready=True)
        request, keywords = scene.arguments()
        call = getattr(channel, trial.kind)("/t/Call")(request, **keywords)

        async def interrupt():
            if trial.interruption == "close":
                await channel.close()
            call.cancel()  # an old grpc.aio does not find every call when it closes

        def interrupt_from_thread():
            asyncio.run_coroutine_threadsafe(interrupt(), loop).result()

        directed = loop.run_in_executor(
            None, scene.direct, lambda: scene.is_stuck(channel), done.is_set, interrupt_from_thread
        )
        try:
            answers = [await call] if trial.kind.endswith("unary") else [one async for one in call]
        except (grpc.RpcError, asyncio.CancelledError) as raised:
            error = raised
        done.set()
        await directed
    return scene.outcome(error, answers)


class DifferentialTest(unittest.TestCase):
    def compare(self, run):
        seeds = [int(os.environ["REDIAL_SEED"])] if "REDIAL_SEED" in os.environ else range(TRIALS)
        for seed in seeds:
            trial = Trial(seed)
            with self.subTest(seed=seed, **vars(trial)):
                self.judge(
                    trial,
                    *(run(module, Scene(trial, reserve_port(self))) for module in (grpc, redial)),
                )

    def judge(self, trial, plain, ours):
        self.assertLessEqual(ours.runs, 1)
        self.assertFalse(ours.never_sent and ours.runs)
        is_late, codes = trial.behaviour == "is late", grpc.StatusCode
        if (
            not trial.interruption
            and trial.behaviour != "is cut off"
            and not (is_late and trial.wait_for_ready is False)
        ):
            text = "" if trial.code == codes.OK else trial.text
            said = Outcome(trial.code, text, [b"ab"] if trial.code == codes.OK else [], 1)
            # To gRPC's own words for a break, a cause may be added if the connection has ended too.
            is_stock = (trial.code, text) == (codes.UNAVAILABLE, "Socket closed")
            if is_stock and trial.behaviour in ("drains", "ages"):
                ours = dataclasses.replace(
                    ours, details=ours.details.split(" (")[0], is_explained=False
                )
            self.assertEqual(ours, said)
            # grpc.aio 1.51 fails a stream, unsent, if a GOAWAY comes before its headers are out.
            plain_met_goaway = (plain.details, plain.runs) == ("GOAWAY received", 0)
            if (not is_late or trial.wait_for_ready) and not plain_met_goaway:
                self.assertEqual(plain, said)
        elif is_late and trial.wait_for_ready is None and trial.interruption != "deadline":
            self.assertEqual(
                ours.code, codes.CANCELLED
            )  # it was waiting, where the plain one had failed
        elif is_late:
            expected = codes.UNAVAILABLE
            if trial.wait_for_ready:
                expected = (
                    codes.DEADLINE_EXCEEDED if trial.interruption == "deadline" else codes.CANCELLED
                )
            self.assertEqual(ours.code, expected)
            # grpc.aio can take its own failed write for an error in the user's iterator.
            self.assertIn(plain.code, (expected, codes.CANCELLED, codes.INTERNAL))
            self.assertTrue(ours.code == codes.CANCELLED or (ours.never_sent and ours.is_explained))
        elif trial.interruption == "deadline":
            # The server has the deadline too. If it is ageing, it then closes the connection.
            possible = [codes.DEADLINE_EXCEEDED] + [codes.UNAVAILABLE] * (trial.behaviour == "ages")
            self.assertIn(ours.code, possible)
        else:
            self.assertEqual(ours.code, plain.code)
            if not trial.interruption:
                self.assertEqual((ours.runs, ours.is_explained), (1, True), ours.details)

    def test_blocking(self):
        self.compare(run_blocking)

    def test_asyncio(self):
        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        self.compare(lambda module, scene: loop.run_until_complete(run_asyncio(module, scene)))


if __name__ == "__main__":
    unittest.main()
