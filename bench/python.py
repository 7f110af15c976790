"""python.py [TASK...]: the Python package beside grpcio. Run it with an interpreter that has both.

Each measurement is a fresh client process, with a grpcio server in another. The two kinds take
turns, and each figure is the median over the turns. CPU is that of all the client's threads.
"""

from __future__ import annotations

import asyncio
import importlib
import json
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

LARGE = 64 << 20
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
# grpcio's quickest recovery.
FLOOR = [(f"grpc.{name}_reconnect_backoff_ms", 100) for name in ("initial", "max")]
TURNS = 7
RESTARTS = 8
DOWN_FOR = 3.0
REPEATS = {"small call": 4000, "upload": 6, "download": 6, "new channel and a call": 300}
TASKS = [*REPEATS, *(f"asyncio {task}" for task in REPEATS), "lag", "server down"]

Figures = dict[str, float]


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


def per_step(began: tuple[float, float], steps: int) -> Figures:
    return {
        "CPU ms": 1000 * (time.process_time() - began[0]) / steps,
        "time ms": 1000 * (time.perf_counter() - began[1]) / steps,
    }


def measure_blocking(module: Any, task: str, target: str) -> Figures:
    ask, request = (
        module.insecure_channel(target, OPTIONS).unary_unary("/bench/Ask"),
        request_for(task),
    )

    def new_channel(request: bytes) -> None:
        with module.insecure_channel(target, OPTIONS) as channel:
            channel.unary_unary("/bench/Ask")(request)

    step = new_channel if task.startswith("new") else ask
    ask(request)
    began = time.process_time(), time.perf_counter()
    for _ in range(REPEATS[task]):
        step(request)
    return per_step(began, REPEATS[task])


async def measure_asyncio(module: Any, task: str, target: str) -> Figures:
    ask, request = (
        module.aio.insecure_channel(target, OPTIONS).unary_unary("/bench/Ask"),
        request_for(task),
    )

    async def new_channel(request: bytes) -> None:
        async with module.aio.insecure_channel(target, OPTIONS) as channel:
            await channel.unary_unary("/bench/Ask")(request)

    step: Callable[[bytes], Awaitable[object]] = new_channel if task.startswith("new") else ask
    await ask(request)
    began = time.process_time(), time.perf_counter()
    for _ in range(REPEATS[task]):
        await step(request)
    return per_step(began, REPEATS[task])


def measure_outage(module: Any, task: str, server: Server) -> Figures:
    """A call waits throughout. The lag is from the server's start to that call's answer."""
    options = OPTIONS + FLOOR if module is grpc else OPTIONS
    ask, draw, lags = (
        module.insecure_channel(server.target, options).unary_unary("/bench/Ask"),
        random.Random(),
        [],
    )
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
    if task == "lag":
        return {"mean ms": 1000 * statistics.mean(lags)}
    return {"CPU %": 100 * (time.process_time() - cpu) / DOWN_FOR}


def measure(module_name: str, task: str) -> Figures:
    logging.getLogger("redial").addHandler(logging.NullHandler())
    module, server = importlib.import_module(module_name), Server()
    server.tell("0")
    server.answer()
    if task.startswith("asyncio "):
        return asyncio.run(measure_asyncio(module, task.removeprefix("asyncio "), server.target))
    return (
        measure_blocking(module, task, server.target)
        if task in REPEATS
        else measure_outage(module, task, server)
    )


def compare(tasks: list[str]) -> None:
    print(f"grpcio {grpc.__version__}")
    for task in tasks:
        command = [sys.executable, __file__, "--measure", task]
        turns = [
            [json.loads(subprocess.check_output([*command, kind])) for kind in ("redial", "grpc")]
            for _ in range(TURNS if task.endswith("call") else 3)
        ]
        for unit in turns[0][0]:
            ours, theirs = (statistics.median(turn[i][unit] for turn in turns) for i in (0, 1))
            ratio = statistics.median(turn[0][unit] / turn[1][unit] for turn in turns)
            print(
                f"{task:32}{unit:8} redial {ours:8.3f}  grpcio {theirs:8.3f}  ratio {ratio:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    elif sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[3], sys.argv[2])))
    else:
        compare(sys.argv[1:] or TASKS)
