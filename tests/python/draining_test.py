"""Calls that meet the end of a connection, and that gRPC then queues or starts again."""

import os
import socket
import threading
import unittest

import grpc
import redial
from channel_case import ChannelTest
from echo import eventually, failure, say, serve
from servers import PATIENCE

os.environ["REDIAL_LOG"] = "off"


def ageing(milliseconds):
    return [
        ("grpc.max_connection_age_ms", milliseconds),
        ("grpc.max_connection_age_grace_ms", 1000 * PATIENCE),
    ]


class DrainingTest(ChannelTest):
    def test_call_that_grpc_has_queued_ends_with_the_budget(self):
        with serve(self.v4):
            channel = self.open(outage_timeout=0.3)
            say(channel)
            connection = channel._channel.connection
            inner = connection.channels.current
            connection.link.plan["is_replaceable"] = False
        self.await_event("lost")
        connection.route = lambda call: call.put_on(inner, 1)  # as if it began at the very break
        error = failure(say, channel, timeout=None)
        self.assertRegex(error.details(), "refused: Nothing listens.*out of time")
        self.assertFalse(redial.never_sent(error))

    def write_on_after_a_refusal(self):
        def requests():
            yield b"a"
            first.sendall(b"\0\0\x08\7\0\0\0\0\0" + bytes(8))  # GOAWAY: it has taken no stream
            self.await_event("lost")
            first.close()
            is_queued.set()
            yield from (b"b", b"c")

        with socket.create_server(("127.0.0.1", int(self.v4.split(":")[1]))) as listener:
            channel, is_queued = self.open(), threading.Event()
            first = self.enterContext(listener.accept()[0])
        first.sendall(b"\0\0\0\4\0\0\0\0\0")  # SETTINGS
        self.await_event("ready")
        call = channel.stream_unary("/echo/Gather").future(requests(), PATIENCE)
        is_queued.wait(PATIENCE)
        return call

    def test_stream_that_could_lose_a_message_does_not_wait(self):
        self.assertIn("Stream removed", self.write_on_after_a_refusal().details())

    def test_stream_that_grpc_restarts_never_succeeds_with_a_message_missing(self):
        call = self.write_on_after_a_refusal()
        with serve(self.v4):
            self.assertIn(
                call.code().name if call.exception() else call.result(), ("UNAVAILABLE", b"abc")
            )

    def test_no_call_is_lost_to_a_server_that_ages_its_connections(self):
        # A connection of under 100 ms may count as flapping, which fails a call that does not wait.
        for age, waits in ((30, None), (200, False)):
            with serve(self.v4, options=ageing(age)) as requests, self.open() as channel:
                calls = 0
                while redial.counters(channel).connections < 6:
                    calls += say(channel, wait_for_ready=waits) == b"hi"
            self.assertEqual(len(requests), calls)

    def test_call_that_grpc_has_queued_gets_a_connection_that_is_still_young(self):
        channel = self.open(backoff=redial.Backoff(0.13, 1, 0.13, 0))  # gRPC asks each 0.1 s
        connection = channel._channel.connection
        self.await_event("attempt_failed")
        connection.route = lambda call: call.put_on(connection.channels.current, 1)
        queued = channel.unary_unary("/echo/Unary").future(b"a", PATIENCE)
        eventually(lambda: redial.counters(channel).calls_waiting == 1)
        with serve(self.v4, options=ageing(30)):
            self.assertEqual(queued.result(), b"a")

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
