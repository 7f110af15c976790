"""python.py [TASK...]: the Python package beside grpcio. Run it with an interpreter that has both.

Each task has a fresh client process, with a grpcio server in another. The two kinds of channel take
turns, and each figure is the median over the turns. CPU is that of all the client's threads.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import redial

LARGE = 64 << 20
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
# grpcio's quickest recovery.
FLOOR = [(f"grpc.{name}_reconnect_backoff_ms", 100) for name in ("initial", "max")]
OUTAGE_TURNS = 3
RESTARTS = 25
DOWN_FOR = 3.0
# The turns, and the steps in each.
REPEATS = {
    "small call": (100, 40),
    "upload": (45, 1),
    "download": (45, 1),
    "new channel and a call": (30, 10),
    "new channel beside one": (30, 20),  # which stays open, and whose socket it shares
}
TASKS = [*REPEATS, *(f"asyncio {task}" for task in REPEATS), "lag", "server down"]

KEPT_OPEN: list[object] = []

Figures = dict[str, float]
Turns = list[list[Figures]]  # in each, those of redial and of grpcio


class Server:
    """A server in another process, which can stop and start again on the same port."""

    def __init__(self) -> None:
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.target = f"127.0.0.1:{self._holder.getsockname()[1]}"
        command = [sys.executable, __file__, "--serve", self.target]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def tell(self, order: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{order}\n".encode())

    def answer(self) -> float:
        assert self._process.stdout
        return float(self._process.stdout.readline())


def serve(target: str) -> None:
    """Each line is "stop", or a delay before starting. Each answer is the time that it was done."""
    weights = b"w" * LARGE
    ask = grpc.unary_unary_rpc_method_handler(
        lambda request, _: weights if request == b"download" else b""
    )
    handlers = [grpc.method_handlers_generic_handler("bench", {"Ask": ask})]
    server: Any = None
    for order in sys.stdin:
        if order == "stop\n":
            server.stop(0).wait()
        else:
            server = grpc.server(ThreadPoolExecutor(2), handlers, options=OPTIONS)
            time.sleep(float(order))
            server.add_insecure_port(target)
            server.start()
        print(time.monotonic(), flush=True)
    if server:
        server.stop(0).wait()


def request_for(task: str) -> bytes:
    return {"upload": b"w" * LARGE, "download": b"download"}.get(task, b"hello")


def options_for(task: str) -> list[tuple[str, int]]:
    return OPTIONS[:1] if task.endswith("beside one") else OPTIONS


def clocks() -> tuple[float, float]:
    gc.freeze()  # so that the next collection has little to look at
    return time.process_time(), time.perf_counter()


def per_step(began: tuple[float, float], steps: int) -> Figures:
    gc.collect()  # or one kind of channel would pay for the other's garbage
    cpu, wall = (1000 * (now - then) / steps for now, then in zip(clocks(), began))
    return {"CPU ms": cpu, "time ms": wall}


def measure_blocking(task: str, target: str) -> Turns:
    request, options, (turns, steps) = request_for(task), options_for(task), REPEATS[task]

    def make_step(module: Any) -> Callable[[bytes], object]:
        def new_channel(request: bytes) -> None:
            with module.insecure_channel(target, options) as channel:
                channel.unary_unary("/bench/Ask")(request)

        channel = module.insecure_channel(target, options)
        KEPT_OPEN.append(channel)
        ask: Callable[[bytes], object] = channel.unary_unary("/bench/Ask")
        ask(request)
        return new_channel if task.startswith("new") else ask

    def take_turn(step: Callable[[bytes], object]) -> Figures:
        began = clocks()
        for _ in range(steps):
            step(request)
        return per_step(began, steps)

    both = [make_step(module) for module in (redial, grpc)]
    return [[take_turn(step) for step in both] for _ in range(turns)]


async def measure_asyncio(task: str, target: str) -> Turns:
    request, options, (turns, steps) = request_for(task), options_for(task), REPEATS[task]

    async def make_step(module: Any) -> Callable[[bytes], Awaitable[object]]:
        async def new_channel(request: bytes) -> None:
            async with module.aio.insecure_channel(target, options) as channel:
                await channel.unary_unary("/bench/Ask")(request)

        channel = module.aio.insecure_channel(target, options)
        KEPT_OPEN.append(channel)
        ask: Callable[[bytes], Awaitable[object]] = channel.unary_unary("/bench/Ask")
        await ask(request)
        return new_channel if task.startswith("new") else ask

    async def take_turn(step: Callable[[bytes], Awaitable[object]]) -> Figures:
        began = clocks()
        for _ in range(steps):
            await step(request)
        return per_step(began, steps)

    both = [await make_step(module) for module in (redial, grpc)]
    return [[await take_turn(step) for step in both] for _ in range(turns)]


def measure_outage(module: Any, task: str, server: Server) -> Figures:
    """A call waits throughout. The lag is from the server's start to that call's answer."""
    options = OPTIONS + FLOOR if module is grpc else OPTIONS
    channel = module.insecure_channel(server.target, options)
    ask, draw, lags = channel.unary_unary("/bench/Ask"), random.Random(), []
    ask(b"")
    for _ in range(RESTARTS if task == "lag" else 1):
        server.tell("stop")
        server.answer()
        time.sleep(0.01)
        server.tell(str(draw.uniform(0.2, 0.4) if task == "lag" else DOWN_FOR))
        cpu = time.process_time()
        while True:
            try:
                ask(b"", wait_for_ready=True)
                break
            except grpc.RpcError:  # an old grpcio notices the break only now
                continue
        lags.append(time.monotonic() - server.answer())
    share = (time.process_time() - cpu) / DOWN_FOR
    channel.close()
    return {"mean ms": 1000 * statistics.mean(lags)} if task == "lag" else {"CPU %": 100 * share}


def measure(task: str) -> Turns:
    server = Server()
    server.tell("0")
    server.answer()
    if task.startswith("asyncio "):
        return asyncio.run(measure_asyncio(task.removeprefix("asyncio "), server.target))
    if task in REPEATS:
        return measure_blocking(task, server.target)
    return [
        [measure_outage(module, task, server) for module in (redial, grpc)]
        for _ in range(OUTAGE_TURNS)
    ]


def report(task: str, turns: Turns) -> None:
    for unit in turns[0][0]:
        ours, theirs = (statistics.median(turn[i][unit] for turn in turns) for i in (0, 1))
        ratio = statistics.median(turn[0][unit] / turn[1][unit] for turn in turns)
        print(f"{task:32}{unit:8} redial {ours:8.3f}  grpcio {theirs:8.3f}  ratio {ratio:.2f}")


if __name__ == "__main__":
    logging.getLogger("redial").addHandler(logging.NullHandler())
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    elif len(sys.argv) == 2:
        report(sys.argv[1], measure(sys.argv[1]))
    else:
        print(f"grpcio {grpc.__version__}", flush=True)
        for name in sys.argv[1:] or TASKS:
            subprocess.run([sys.executable, __file__, name], check=True)
