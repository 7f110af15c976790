"""Channels to one server share a socket where plain ones do, and are otherwise independent."""

import asyncio
import gc
import os
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import grpc
import redial
from echo import RETRY_POLICY, ageing, eventually, failure, run_python, say, serve
from servers import PATIENCE, reserve_port, self_signed

os.environ["REDIAL_LOG"] = "off"
CANCELLED, UNAVAILABLE = grpc.StatusCode.CANCELLED, grpc.StatusCode.UNAVAILABLE


def count_peers(channels):
    return len({say(channel, b"peer") for channel in channels})


def begin(channel, request=b"hi"):
    return channel.unary_unary("/echo/Unary").future(request, timeout=PATIENCE)


class SharingTest(unittest.TestCase):
    def setUp(self):
        self.port = reserve_port(self)
        self.target = f"127.0.0.1:{self.port}"

    def open(self, count=2, module=redial, options=None, **keywords):
        return [
            self.enterContext(module.insecure_channel(self.target, options, **keywords))
            for _ in range(count)
        ]

    def test_channels_share_exactly_where_plain_ones_do(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        stem, secure = self_signed(folder, "IP:127.0.0.1"), f"127.0.0.1:{reserve_port(self)}"
        roots = grpc.ssl_channel_credentials(Path(f"{stem}.pem").read_bytes())
        unix = f"unix:{folder}/socket"
        policy = [("grpc.service_config", RETRY_POLICY)]
        own_pool = [("grpc.use_local_subchannel_pool", 1)]
        spellings = [[("x", "a"), ("y", 1)], [("y", True), ("x", "a")], [(b"x", b"a"), ("y", 1)]]
        makers = {
            "the same": lambda module, _: module.insecure_channel(self.target),
            "a name": lambda module, _: module.insecure_channel(f"localhost:{self.port}"),
            "a retry policy": lambda module, _: module.insecure_channel(self.target, policy),
            "own pools": lambda module, _: module.insecure_channel(self.target, own_pool),
            "other arguments": lambda module, n: module.insecure_channel(self.target, [("x", n)]),
            "other spellings": lambda module, n: module.insecure_channel(self.target, spellings[n]),
            "TLS": lambda module, _: module.secure_channel(secure, roots),
        }
        with serve(self.target), serve(secure, stem), serve(unix):
            for name, make in makers.items():
                with self.subTest(name):
                    ours, plain = (
                        count_peers([self.enterContext(make(module, n)) for n in range(3)])
                        for module in (redial, grpc)
                    )
                    self.assertEqual(ours, plain)
            # The peers of a unix socket have no names to tell them apart.
            channels = [self.enterContext(redial.insecure_channel(unix)) for _ in range(3)]
            self.assertEqual([say(one) for one in channels], [b"hi"] * 3)
            self.assertEqual(len({one._channel.connection for one in channels}), 1)

    def test_a_keyword_or_another_setting_keeps_channels_apart(self):
        with serve(self.target):
            self.assertEqual(count_peers(self.open(timeout=5)), 2)
            for name, value in (("REDIAL_RECONNECT", "off"), ("REDIAL_MAX_ATTEMPTS", "3")):
                with mock.patch.dict(os.environ, {name: value}):
                    self.assertEqual(count_peers(self.open()), 2)
            before = self.open(1)
            with mock.patch.dict(os.environ, REDIAL_CALLS_WAIT="off"):
                self.assertEqual(count_peers(before + self.open()), 2)

    def test_channels_that_are_made_at_once_share(self):
        with serve(self.target), ThreadPoolExecutor(8) as pool:
            self.assertEqual(count_peers(pool.map(lambda _: self.open(1)[0], range(32))), 1)

    def test_they_wait_and_recover_on_one_socket(self):
        for options in (None, [("grpc.service_config", RETRY_POLICY)]):
            channels = self.open(20, options=options)
            for _ in range(3):
                futures = [begin(channel, b"peer") for channel in channels]
                with serve(self.target):
                    self.assertEqual(len({future.result() for future in futures}), 1)
                eventually(lambda last=channels[-1]: last._channel.check_connectivity_state() != 2)

    def test_all_recover_when_a_later_channel_is_the_first_to_dial_again(self):
        # gRPC dials a unix socket itself, when redial asks it to. With so long an attempt, calls
        # that were left to wait for the next attempt would stall for longer than the test waits.
        self.enterContext(mock.patch.dict(os.environ, REDIAL_ATTEMPT_TIMEOUT="3600"))
        self.target = f"unix:{self.enterContext(tempfile.TemporaryDirectory())}/socket"
        first, later = self.open(options=[("grpc.service_config", RETRY_POLICY)])
        for _ in range(40):
            future = later.unary_unary("/echo/Unary").future(b"hi", PATIENCE, wait_for_ready=True)
            with serve(self.target):
                self.assertEqual([future.result(), say(first), say(later)], [b"hi"] * 3)

    def test_an_ageing_server_costs_no_call(self):
        with serve(self.target, options=ageing(20)):
            channels, peers = self.open(3), set()
            while len(peers) < 20:
                peers.update(say(channel, b"peer") for channel in channels)

    def test_closing_one_cancels_its_own_calls_alone(self):
        for is_up in (True, False):
            for closed in (0, 1):
                with self.subTest(is_up=is_up, closed=closed):
                    self.close_one_of_two(is_up, closed)

    def close_one_of_two(self, is_up, closed):
        channels, server = self.open(), serve(self.target)
        requests = server.__enter__() if is_up else None
        futures = [begin(channel, b"block") for channel in channels]
        if is_up:
            eventually(lambda: len(requests) == 2)
        channels[closed].close()
        self.assertEqual(futures[closed].code(), CANCELLED)
        self.assertRaises(ValueError, say, channels[closed])
        if not is_up:
            server.__enter__()
        self.assertEqual(say(channels[1 - closed]), b"hi")
        self.assertFalse(futures[1 - closed].done())
        channels[1 - closed].close()
        server.__exit__(None, None, None)

    def test_the_socket_lasts_until_the_last_channel_has_gone(self):
        with serve(self.target):
            first, second = (redial.insecure_channel(self.target) for _ in range(2))
            peer, connection = say(first, b"peer"), first._channel.connection
            del first
            gc.collect()
            eventually(lambda: len(connection.members) == 1)
            self.assertEqual(say(second, b"peer"), peer)
            del second
            eventually(lambda: connection.is_closed)
            self.assertNotEqual(say(self.open(1)[0], b"peer"), peer)

    def test_a_channel_is_idle_until_it_is_used(self):
        with serve(self.target):
            first, second = self.open()
            say(first)
            self.assertEqual(second._channel.check_connectivity_state(False), 0)
            grpc.channel_ready_future(second).result(PATIENCE)

    def test_each_has_its_own_budget_from_its_first_use(self):
        with mock.patch.dict(os.environ, REDIAL_TIMEOUT="1"):
            first, second, third = self.open(3)
        self.assertEqual(redial.get_diagnosis(failure(say, first)).stopped, "timeout")
        late = redial.get_diagnosis(failure(say, second))
        self.assertEqual((late.stopped, late.elapsed, late.cause), ("timeout", 1, "refused"))
        waiting = begin(third)
        self.assertEqual(failure(say, second).code(), UNAVAILABLE)
        with serve(self.target):
            self.assertEqual(waiting.result(), b"hi")
            self.assertEqual(count_peers([first, second, third]), 1)

    def test_a_stuck_callback_holds_up_no_other_channel(self):
        with serve(self.target) as requests:
            for stuck in (0, 1):
                channels, began, release = self.open(), threading.Event(), threading.Event()
                future = begin(channels[stuck], b"block")
                future.add_done_callback(
                    lambda _, began=began, release=release: (began.set(), release.wait(PATIENCE))
                )
                eventually(lambda stuck=stuck: len(requests) > 2 * stuck)
                # The server can have the request before the thread that sent it has noted so.
                eventually(lambda future=future: future._call._real)
                future._call.cancel_in_grpc("so that grpcio's thread runs the callback")
                self.assertTrue(began.wait(PATIENCE))
                self.assertEqual(begin(channels[1 - stuck]).result(PATIENCE / 2), b"hi")
                release.set()
                for channel in channels:
                    channel.close()

    def test_each_keeps_its_own_rule_for_waiting(self):
        script = """if True:
            import sys, grpc, redial
            redial.install()
            ours, theirs = (one.insecure_channel(sys.argv[1]) for one in (redial, grpc))
            waits = ours.unary_unary("/a/b").future(b"")
            print(theirs.unary_unary("/a/b").future(b"").code().name, waits.done())
        """
        self.assertEqual(run_python(script, self.target).stdout, "UNAVAILABLE False\n")

    def test_asyncio_channels_share_within_a_loop_and_keep_their_interceptors(self):
        seen = []

        class Counting(grpc.aio.UnaryUnaryClientInterceptor):
            async def intercept_unary_unary(self, go_on, details, request):
                seen.append(self)
                return await go_on(details, request)

        async def main():
            ours = [Counting() for _ in range(3)]
            channels = [redial.aio.insecure_channel(self.target, None, None, [one]) for one in ours]
            peers = {await say(channel, b"peer") for channel in channels}
            self.assertEqual((len(peers), seen), (1, ours))
            calls = [say(channel, b"block") for channel in channels]
            while requests.count(b"block") < 3:
                await asyncio.sleep(0.002)
            for channel, call in zip(channels[:2], calls):
                await channel.close()
                self.assertEqual(await call.code(), CANCELLED)
            self.assertEqual({await say(channels[2], b"peer")}, peers)
            self.assertFalse(calls[2].done())
            await channels[2].close()

        with serve(self.target) as requests:
            asyncio.run(main())


if __name__ == "__main__":
    unittest.main()
