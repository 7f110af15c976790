"""Random programs that know nothing of redial, each beside itself under install().

Nothing may differ but the text of a failure, an earlier success, and what the manual says of a
refused stream with a retry policy. REDIAL_SEED replays one.
"""

import asyncio
import contextlib
import functools
import json
import os
import random
import signal
import threading
import unittest
from unittest import mock

import grpc
import redial
from echo import ageing, serve, wrote_too_late
from servers import PATIENCE, reserve_port

os.environ["REDIAL_LOG"] = "off"
PROGRAMS, STEPS = 40, 12
METHODS = {
    "unary_unary": "/echo/Unary",
    "unary_stream": "/echo/Split",
    "stream_unary": "/echo/Join",
    "stream_stream": "/echo/Chat",
}
RETRIES = {
    "maxAttempts": 3,
    "initialBackoff": "0.02s",
    "maxBackoff": "0.02s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
RETRY_POLICY = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRIES}]})
SHORT_DEADLINE, YEAR = 0.1, 365 * 86400


class Step:
    def __init__(self, draw):
        # Whether the channel has a retry policy, and whether the server replaces old connections.
        self.retries = self.server_ages = False
        self.details = ""  # the text of the latest failure
        self.server = draw.choice(("stays",) * 4 + ("restarts", "is away"))
        self.kind = draw.choice(list(METHODS))
        self.is_future = draw.random() < 0.5
        self.timeout = draw.choice((None, PATIENCE, YEAR, 60 * YEAR))
        self.wait_for_ready = draw.choice((None, None, False))
        # What the server does with the call. It fails a stream at the first request.
        self.request = draw.choice((b"hi", b"hi", b"fail", b"block"))
        self.ending = draw.choice(("deadline", "interrupt")) if self.request == b"block" else None
        # On any channel, gRPC can leave a call unfinished for good if its deadline passes between
        # two retries. So only a call that can reach the server gets a short deadline.
        if self.ending == "deadline" and self.server != "is away":
            self.timeout = SHORT_DEADLINE

    def arguments(self):
        request = self.request
        if self.kind.startswith("stream"):
            request = iter([request, *[b""] * (50 if request == b"fail" else 0)])
        return request, {"timeout": self.timeout, "wait_for_ready": self.wait_for_ready}

    def name(self, error):
        self.details = error.details()
        if self.kind != "unary_unary" and self.server_ages and wrote_too_late(error):
            return "wrote too late"
        # If a server refuses a stream that has written, gRPC starts it again and can drop a
        # message. Under a retry policy redial cannot send it again whole, and so ends it.
        may_be_refused = self.server_ages and self.retries and self.kind.startswith("stream")
        if may_be_refused and "Stream removed by a GOAWAY" in error.details():
            return "ended by redial"
        return error.code().name

    def outcomes(self):
        return [*self._intended_outcomes(), "wrote too late", "ended by redial"]

    def _intended_outcomes(self):
        if self.server == "is away":
            return ["UNAVAILABLE"]
        if self.ending == "deadline":  # an ageing server has the deadline too, and then hangs up
            return ["DEADLINE_EXCEEDED"] + ["UNAVAILABLE"] * self.server_ages
        if self.ending == "interrupt":
            return ["interrupted"]
        return ["OK hi" if self.request == b"hi" else "NOT_FOUND"]


def run_server(target, draw):
    """Gives the steps of a program, with the server as each one wants it."""
    ages, is_up, has_been_lost = draw.random() < 1 / 3, False, False
    with contextlib.ExitStack() as server:
        for _ in range(STEPS):
            step = Step(draw)
            if step.server != "stays":
                server.close()
                is_up, has_been_lost = False, True
            if step.server != "is away" and not is_up:
                server.enter_context(serve(target, options=ageing(50) if ages else ()))
                is_up = True
            step.server_ages, step.follows_loss = ages, has_been_lost
            yield step


@contextlib.contextmanager
def interrupt_soon():
    main = threading.main_thread().ident
    timer = threading.Timer(0.1, signal.pthread_kill, (main, signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def call_blocking(channel, step):
    method, call = getattr(channel, step.kind)(METHODS[step.kind]), None
    request, keywords = step.arguments()
    is_interrupted = step.ending == "interrupt" and step.server != "is away"
    try:
        with interrupt_soon() if is_interrupted else contextlib.nullcontext():
            if step.kind.endswith("stream"):
                answer = b"".join(call := method(request, **keywords))
            elif step.is_future:
                answer = (call := method.future(request, **keywords)).result()
            else:
                answer = method(request, **keywords)
        return f"OK {answer.decode()}"
    except grpc.RpcError as error:
        return step.name(error)
    except KeyboardInterrupt:
        if call:
            call.cancel()
        return "interrupted"


async def call_asyncio(channel, step):
    async def finish():
        call = getattr(channel, step.kind)(METHODS[step.kind])(request, **keywords)
        return await call if step.kind.endswith("unary") else b"".join([one async for one in call])

    request, keywords = step.arguments()
    is_interrupted = step.ending == "interrupt" and step.server != "is away"
    try:
        return f"OK {(await asyncio.wait_for(finish(), 0.1 if is_interrupted else None)).decode()}"
    except grpc.RpcError as error:
        return step.name(error)
    except asyncio.TimeoutError:
        return "interrupted"
    except asyncio.CancelledError:
        return "CANCELLED"


class TakenOverTest(unittest.TestCase):
    def setUp(self):
        redial.install()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def compare(self, module, call, close):
        seeds = [int(os.environ["REDIAL_SEED"])] if "REDIAL_SEED" in os.environ else range(PROGRAMS)
        for seed in seeds:
            draw, target = random.Random(seed), f"127.0.0.1:{reserve_port(self)}"
            options = draw.choice(([], [("grpc.service_config", RETRY_POLICY)]))
            ours = module.insecure_channel(target, options)
            with mock.patch.dict(os.environ, REDIAL_TARGETS="!*"):
                plain = module.insecure_channel(target, options)
            self.assertTrue(redial.counters(ours) and not redial.counters(plain))
            for step in run_server(target, draw):
                step.retries = bool(options)
                with self.subTest(seed=seed, **vars(step)):
                    self.assertIn(call(ours, step), step.outcomes(), step.details)
                    self.check_oracle(step, functools.partial(call, plain), module is grpc.aio)
            close(ours)
            close(plain)

    def check_oracle(self, step, call, is_asyncio):
        """The plain channel ends the step as redial must, but for the faults listed here."""
        # It may still be backing off, or may learn of the loss only from this call.
        faults = ["UNAVAILABLE"] * step.follows_loss
        if step.kind.startswith("stream"):
            faults += ["INTERNAL", "CANCELLED"] * is_asyncio  # for a write that came after the end
        # A simple call goes first in two cases, in each of which grpcio can hang for good. One is a
        # stream that is the first to meet a lost connection. The other is a deadline that passes
        # between two retries, so that step is left out if the channel is still backing off.
        has_short_deadline = step.timeout == SHORT_DEADLINE
        if step.server != "stays" or has_short_deadline:
            first = Step(random.Random(0))
            vars(first).update(kind="unary_unary", request=b"hi", ending=None, timeout=PATIENCE)
            if call(first) == "UNAVAILABLE" and has_short_deadline:
                return
        self.assertIn(call(step), [*step.outcomes(), *faults], step.details)

    def test_blocking(self):
        self.compare(grpc, call_blocking, lambda channel: channel.close())

    def test_asyncio(self):
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        self.addCleanup(loop.close)
        self.compare(
            grpc.aio,
            lambda channel, step: loop.run_until_complete(call_asyncio(channel, step)),
            lambda channel: loop.run_until_complete(channel.close()),
        )


if __name__ == "__main__":
    unittest.main()
