"""Calls that meet the end of a connection, and that redial or gRPC then starts again."""

import asyncio
import collections
import contextlib
import itertools
import os
import socket
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import redial
from channel_case import ChannelTest
from echo import RETRY_POLICY, ageing, eventually, failure, say, serve, wrote_too_late
from servers import PATIENCE

os.environ["REDIAL_LOG"] = "off"
SETTINGS = b"\0\0\0\4\0\0\0\0\0"
GOAWAY_WITH_NO_STREAM_TAKEN = b"\0\0\x08\7\0\0\0\0\0" + bytes(8)
GOAWAY_WITH_ONE_STREAM_TAKEN = b"\0\0\x08\7\0\0\0\0\0" + b"\0\0\0\1" + bytes(4)
# A SETTINGS and a WINDOW_UPDATE frame that let the client send 1 GiB without waiting.
WIDE_WINDOWS = b"\0\0\6\4\0\0\0\0\0\0\4\x40\0\0\0" + b"\0\0\4\x08\0\0\0\0\0\x40\0\0\0"


def begin_at_the_break(channel):
    """The next call goes to gRPC at once, as one does that begins as the connection ends."""
    connection = channel._channel.connection

    def route(call):
        del connection.route
        connection.start()
        connection.calls.prepare(call)
        return call.put_on(connection.channels.current, 1)

    connection.route = route


@contextlib.contextmanager
def unless_it_wrote_too_late():
    try:
        yield
    except grpc.RpcError as error:
        if not wrote_too_late(error):
            raise


class DrainingTest(ChannelTest):
    def test_call_that_grpc_has_refused_waits_and_is_known_to_be_unsent(self):
        channel = self.open(timeout=0.3)
        begin_at_the_break(channel)
        error = failure(say, channel, timeout=None)
        self.assertRegex(error.details(), "refused: Nothing listens.*out of time")
        self.assertTrue(redial.never_sent(error))

    def test_every_kind_of_call_that_grpc_has_refused_is_made_again(self):
        for kind, method, make_request in (
            ("unary_unary", "Unary", lambda: b"ab"),
            ("unary_stream", "Split", lambda: b"a b"),
            ("stream_unary", "Join", lambda: iter([b"a", b"b"])),
            ("stream_stream", "Chat", lambda: iter([b"a", b"b"])),
        ):
            with self.subTest(kind), self.open() as channel, ThreadPoolExecutor(1) as caller:
                begin_at_the_break(channel)
                call = getattr(channel, kind)(f"/echo/{method}")
                answer = caller.submit(call, make_request(), PATIENCE)
                eventually(lambda: redial.counters(channel).calls_waiting == 1)
                with serve(self.v4):
                    result = answer.result()
                    self.assertEqual(result if kind.endswith("y") else b"".join(result), b"ab")

    def test_stream_that_begins_on_a_connection_that_has_just_ended_never_hangs(self):
        for _ in range(150):
            with self.open(calls_wait=False) as channel:
                with serve(self.v4):
                    say(channel)
                    channel._channel.connection.supervisor.has_ended = lambda: False
                call = channel.stream_stream("/echo/Chat")(iter([b"a", b"b"]))
                self.assertEqual(failure(list, call).code(), grpc.StatusCode.UNAVAILABLE)

    def test_call_that_grpc_keeps_for_its_retry_policy_ends_with_the_budget(self):
        channel = self.open(timeout=0.3, service_config=RETRY_POLICY)
        begin_at_the_break(channel)
        error = failure(say, channel, timeout=None)
        self.assertRegex(error.details(), "refused: Nothing listens.*out of time")
        self.assertFalse(redial.never_sent(error))

    def write_on_after_a_refusal(self, start, **keywords):
        """A GOAWAY refuses a stream that has written, and the program writes on."""

        def requests():
            yield from (b"a", b"b")
            first.sendall(GOAWAY_WITH_NO_STREAM_TAKEN)
            self.await_event("lost")
            first.close()
            is_queued.set()
            yield from (b"c", b"d")

        with socket.create_server(("127.0.0.1", int(self.v4.split(":")[1]))) as listener:
            channel, is_queued = self.open(**keywords), threading.Event()
            first = self.enterContext(listener.accept()[0])
        first.sendall(SETTINGS)
        self.await_event("ready")
        call = start(channel.stream_unary("/echo/Gather"), requests())
        is_queued.wait(PATIENCE)
        return call

    def test_stream_that_the_server_did_not_take_is_sent_again_whole(self):
        caller = self.enterContext(ThreadPoolExecutor(1))
        for start in (
            lambda method, requests: method.future(requests, PATIENCE),
            lambda method, requests: caller.submit(method, requests, PATIENCE),
        ):
            self.setUp()
            call = self.write_on_after_a_refusal(start)
            with serve(self.v4):
                self.assertEqual(call.result(), b"abcd")

    def test_stream_with_a_retry_policy_does_not_wait_if_it_could_lose_a_message(self):
        call = self.write_on_after_a_refusal(
            lambda method, requests: method.future(requests, PATIENCE), service_config=RETRY_POLICY
        )
        self.assertIn("Stream removed", call.details())

    def test_stream_that_grpc_restarts_never_succeeds_with_a_message_missing(self):
        call = self.write_on_after_a_refusal(
            lambda method, requests: method.future(requests, PATIENCE), service_config=RETRY_POLICY
        )
        with serve(self.v4):
            self.assertIn(
                call.code().name if call.exception() else call.result(), ("UNAVAILABLE", b"abcd")
            )

    def test_no_call_is_lost_or_repeated_on_a_server_that_ages_its_connections(self):
        def call_until_aged(channel, caller, waits):
            said = []
            while redial.counters(channel).connections < 12:
                said.append(say(channel, b"%d %d" % (caller, len(said)), wait_for_ready=waits))
                future = channel.unary_unary("/echo/Unary").future(b"f" + said[-1], PATIENCE)
                said.append(future.result())
                upload = channel.stream_unary("/echo/Gather")
                with unless_it_wrote_too_late():
                    assert upload(iter([b"a", b"b"]), PATIENCE, wait_for_ready=waits) == b"ab"
            return said

        for waits in (None, False):
            with (
                serve(self.v4, options=ageing(30)) as requests,
                self.open() as channel,
                ThreadPoolExecutor(3) as callers,
            ):
                said = list(callers.map(call_until_aged, [channel] * 3, range(3), [waits] * 3))
            self.assertEqual(
                collections.Counter(requests), collections.Counter(itertools.chain(*said))
            )

    def test_no_asyncio_call_is_lost_on_a_server_that_ages_its_connections(self):
        async def call_until_aged(channel):
            while redial.counters(channel).connections < 12:
                self.assertEqual(await say(channel, wait_for_ready=False), b"hi")
                with unless_it_wrote_too_late():
                    upload = channel.stream_unary("/echo/Gather")([b"a", b"b"])
                    self.assertEqual(await upload, b"ab")
                for call in (
                    channel.unary_stream("/echo/Split")(b"a b"),
                    channel.stream_stream("/echo/Chat")([b"a", b"b"]),
                ):
                    with unless_it_wrote_too_late():
                        self.assertEqual([one async for one in call], [b"a", b"b"])

        async def main():
            async with redial.aio.insecure_channel(self.v4) as channel:
                await asyncio.gather(*(call_until_aged(channel) for _ in range(3)))

        with serve(self.v4, options=ageing(30)):
            asyncio.run(main())

    def test_asyncio_stream_that_a_goaway_meets_before_its_headers_are_written_is_made_again(self):
        async def main():
            loop = asyncio.get_running_loop()
            async with redial.aio.insecure_channel(self.v4) as channel:
                with socket.create_server(("127.0.0.1", int(self.v4.split(":")[1]))) as listener:
                    # This call fills the socket's buffers, so gRPC can write nothing after it.
                    large = channel.unary_unary("/echo/Unary")(bytes(32 << 20))
                    first = (await loop.run_in_executor(None, listener.accept))[0]
                with first:
                    first.sendall(WIDE_WINDOWS)
                    await loop.run_in_executor(None, first.recv, 1 << 20, socket.MSG_WAITALL)
                    stream = channel.stream_unary("/echo/Gather")([b"a", b"b"], timeout=PATIENCE)
                    await asyncio.sleep(0)  # the stream's task gives it to gRPC
                    first.sendall(GOAWAY_WITH_ONE_STREAM_TAKEN)
                    await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
                with serve(self.v4):
                    self.assertEqual(await stream, b"ab")
                self.assertEqual(await large.code(), grpc.StatusCode.UNAVAILABLE)

        asyncio.run(main())

    def test_call_that_grpc_has_queued_gets_a_connection_that_is_still_young(self):
        # gRPC asks for a socket each 0.1 s.
        channel = self.open(backoff=redial.Backoff(0.13, 1, 0.13, 0), service_config=RETRY_POLICY)
        self.await_event("attempt_failed")
        begin_at_the_break(channel)
        queued = channel.unary_unary("/echo/Unary").future(b"a", PATIENCE)
        eventually(lambda: redial.counters(channel).calls_waiting == 1)
        with serve(self.v4, options=ageing(30)):
            self.assertEqual(queued.result(), b"a")

    def test_no_call_gets_ahead_of_on_connect_when_the_server_is_back_at_once(self):
        def call_until_stopped():
            while not is_over.is_set():
                with contextlib.suppress(grpc.RpcError):
                    say(channel)

        is_over = threading.Event()
        channel = self.open(on_connect=lambda own: say(own, b"register"))
        with ThreadPoolExecutor(3) as callers:
            self.addCleanup(is_over.set)
            for _ in range(3):
                callers.submit(call_until_stopped)
            first_requests = []
            for restart in range(40):
                with serve(self.v4, grace=PATIENCE * (restart % 2)) as requests:
                    eventually(lambda requests=requests: len(requests) > 5)
                first_requests.append(requests[0])
            is_over.set()
            channel.close()
        self.assertEqual(first_requests, [b"register"] * 40)

    def test_channel_that_stays_ready_without_a_socket_is_replaced(self):
        with serve(self.v4):
            channel = self.open()
            say(channel)
            stuck = channel._channel.connection.channels.current
            stuck.state = lambda wake=False: grpc.ChannelConnectivity.READY.value[0]
        self.await_event("lost")
        with serve(self.v4):
            self.assertEqual(say(channel), b"hi")


if __name__ == "__main__":
    unittest.main()
