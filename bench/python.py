"""The Python package beside grpcio. Run it with an interpreter that has both.

Each measurement is a fresh client process, against one grpcio server in another. The two kinds take
turns, and each figure is the median over the turns. CPU is that of all the client's threads.
"""

from __future__ import annotations

import importlib
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

LARGE = 64 << 20
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
TURNS = 5
SETTLE = 1  # seconds, for redial to connect the channels that are left open
REPEATS = {
    "small call": 3000,
    "upload": 8,
    "download": 8,
    "new channel": 2000,
    "new channel left open": 200,
    "new channel and a call": 200,
}


def measure(module_name: str, task: str, target: str) -> dict[str, float]:
    module = importlib.import_module(module_name)
    ask = module.insecure_channel(target, OPTIONS).unary_unary("/bench/Ask")
    weights = b"w" * LARGE if task == "upload" else b""

    def new_channel(then_call: bool) -> None:
        with module.insecure_channel(target, OPTIONS) as channel:
            if then_call:
                channel.unary_unary("/bench/Ask")(b"")

    def left_open() -> None:
        kept.append(module.insecure_channel(target, OPTIONS))
        if len(kept) == 1 + REPEATS[task]:
            time.sleep(SETTLE)

    kept: list[grpc.Channel] = []
    steps: dict[str, Callable[[], object]] = {
        "small call": lambda: ask(b"hello"),
        "upload": lambda: ask(weights),
        "download": lambda: ask(b"download"),
        "new channel": lambda: new_channel(False),
        "new channel left open": left_open,
        "new channel and a call": lambda: new_channel(True),
    }
    ask(b"")
    steps[task]()
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(REPEATS[task]):
        steps[task]()
    return {
        "CPU ms": 1000 * (time.process_time() - cpu) / REPEATS[task],
        "time ms": 1000 * (time.perf_counter() - wall) / REPEATS[task],
        "peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def serve() -> None:
    weights = b"w" * LARGE
    ask = grpc.unary_unary_rpc_method_handler(
        lambda request, _: weights if request == b"download" else b""
    )
    handlers = [grpc.method_handlers_generic_handler("bench", {"Ask": ask})]
    server = grpc.server(ThreadPoolExecutor(2), handlers, options=OPTIONS)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    sys.stdin.read()


def compare(tasks: list[str]) -> None:
    this = [sys.executable, __file__]
    with subprocess.Popen(
        [*this, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdout is not None
        target = f"127.0.0.1:{int(server.stdout.readline())}"
        print(f"grpcio {grpc.__version__}")
        for task in tasks:
            turns = [
                [
                    json.loads(subprocess.check_output([*this, "--measure", kind, task, target]))
                    for kind in ("redial", "grpc")
                ]
                for _ in range(TURNS)
            ]
            for unit in turns[0][0]:
                ours, theirs = (statistics.median(turn[i][unit] for turn in turns) for i in (0, 1))
                ratio = statistics.median(turn[0][unit] / turn[1][unit] for turn in turns)
                print(
                    f"{task:24}{unit:9} redial {ours:8.3f}  grpcio {theirs:8.3f}  ratio {ratio:.2f}"
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve()
    elif sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        compare(sys.argv[1:] or list(REPEATS))
