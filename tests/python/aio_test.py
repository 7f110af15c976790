"""What redial adds to a channel of grpc.aio's."""

import asyncio
import contextlib
import itertools
import os
import socket
import tempfile
import unittest

import grpc
import redial
from echo import RETRY_POLICY, say, serve
from servers import PATIENCE, reserve_port, self_signed

os.environ["REDIAL_LOG"] = "off"


class AioTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"
        self.events = asyncio.Queue()

    def open(self, **keywords):
        channel = redial.aio.insecure_channel(self.v4, on_event=self.events.put, **keywords)
        self.addAsyncCleanup(channel.close)
        return channel

    async def await_event(self, kind):
        while (event := await asyncio.wait_for(self.events.get(), PATIENCE)).type != kind:
            pass
        return event

    async def test_every_kind_of_call_waits_out_a_late_start_and_a_move(self):
        async def write(call):
            await call.write(b"g")
            await call.done_writing()
            return await call.read()

        channel = self.open()
        self.assertIsInstance(channel, grpc.aio.Channel)
        for address, outage in ((self.v4, "attempt_failed"), (self.v6, "lost")):
            self.assertEqual((await self.await_event(outage)).cause, "refused")
            unary = say(channel, b"a")
            split = channel.unary_stream("/echo/Split")(b"b c")
            join = channel.stream_unary("/echo/Join")(iter([b"d", b"e"]))
            empty = channel.stream_unary("/echo/Join")(iter([]))
            chat = asyncio.create_task(write(channel.stream_stream("/echo/Chat")()))
            with serve(address):
                answers = [
                    await unary,
                    *[one async for one in split],
                    await join,
                    await empty,
                    await chat,
                ]
            self.assertEqual(answers, [b"a", b"b", b"c", b"de", b"", b"g"])

    async def test_call_that_ends_while_waiting_has_the_diagnosis(self):
        call = say(self.open(timeout=0))
        with self.assertRaises(grpc.aio.AioRpcError) as raised:
            await call
        self.assertIn("refused: Nothing listens", raised.exception.details())
        self.assertEqual(await call.details(), raised.exception.details())
        self.assertEqual(redial.get_diagnosis(raised.exception).cause, "refused")
        self.assertTrue(redial.never_sent(raised.exception))

    async def test_cancelled_task_and_closed_channel_leave_no_call_waiting(self):
        channel = self.open()
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(say(channel), 0.01)
        stream = channel.stream_stream("/echo/Chat")()
        await self.await_event("attempt_failed")
        await channel.close()
        self.assertEqual(await stream.code(), grpc.StatusCode.CANCELLED)
        self.assertEqual(redial.counters(channel).calls_waiting, 0)
        self.assertEqual(channel.get_state(), grpc.ChannelConnectivity.SHUTDOWN)
        self.assertRaises(grpc.aio.UsageError, say, channel)

    async def test_on_connect_and_the_health_check_come_before_waiting_calls(self):
        class Stamp(grpc.aio.UnaryUnaryClientInterceptor):
            async def intercept_unary_unary(self, proceed, details, request):
                methods.append(details.method.split(b"/")[-1])
                return await proceed(details, request)

        async def register(channel):
            await asyncio.gather(say(channel, b"register"))

        methods = []
        channel = self.open(
            on_connect=register, interceptors=[Stamp()], health_service="", follow_health=True
        )
        waiting = say(channel, b"work")
        with serve(self.v4, health=lambda: True) as requests:
            await waiting
        self.assertEqual(requests, [b"register", b"work"])
        self.assertIn(b"Check", methods)

    async def test_connect_and_check(self):
        with self.assertRaisesRegex(redial.ConnectError, "refused"):
            await redial.aio.connect(self.v4, timeout=0)
        with self.assertRaisesRegex(ValueError, "port"):
            await redial.aio.connect("no-port")
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
        tls = redial.Tls(ca_file=f"{certificate}.pem")
        with serve(self.v6, certificate):
            self.assertEqual((await redial.aio.check(self.v4, tls=tls)).address, self.v6)
            async with await redial.aio.connect(self.v4, tls=tls) as channel:
                self.assertEqual(channel.get_state(), grpc.ChannelConnectivity.READY)
            async with redial.aio.secure_channel(
                self.v4, grpc.ssl_channel_credentials()
            ) as channel:
                self.assertIn("tls_untrusted", await say(channel).details())

    async def test_token_on_a_plaintext_channel_is_treated_as_in_grpcio(self):
        async def attempt(module):
            async with module.aio.insecure_channel(self.v4) as channel:
                try:
                    return await say(
                        channel, credentials=grpc.access_token_call_credentials("a")
                    ).code()
                except grpc.aio.UsageError as error:
                    return str(error)

        with serve(self.v4):
            self.assertEqual(await attempt(redial), await attempt(grpc))

    async def write_on_after_a_refusal(self, **keywords):
        async def requests():
            yield b"a"
            first.sendall(b"\0\0\x08\7\0\0\0\0\0" + bytes(8))  # GOAWAY: it has taken no stream
            await self.await_event("lost")
            first.close()
            is_queued.set()
            yield b"b"
            yield b"c"

        with socket.create_server(("127.0.0.1", int(self.v4.split(":")[1]))) as listener:
            channel, is_queued = self.open(**keywords), asyncio.Event()
            first = self.enterContext(listener.accept()[0])
        first.sendall(b"\0\0\0\4\0\0\0\0\0")  # SETTINGS
        await self.await_event("ready")
        call = channel.stream_unary("/echo/Gather")(requests(), timeout=PATIENCE)
        await is_queued.wait()
        return call

    async def test_stream_that_the_server_did_not_take_is_sent_again_whole(self):
        call = await self.write_on_after_a_refusal()
        with serve(self.v4):
            self.assertEqual(await call, b"abc")

    async def test_upload_that_the_server_refuses_keeps_its_status(self):
        async def requests():
            yield b"status INVALID_ARGUMENT bad tensor"
            for _ in range(1000):
                yield b"more"

        async def write(call):
            with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                async for request in requests():
                    await call.write(request)

        channel = self.open()
        with serve(self.v4):
            for _ in range(50):
                for method in (
                    channel.stream_unary("/echo/Join"),
                    channel.stream_stream("/echo/Chat"),
                ):
                    fed, written = method(requests()), method()
                    await write(written)
                    for call in fed, written:
                        status = (await call.code()).name, await call.details()
                        self.assertEqual(status, ("INVALID_ARGUMENT", "bad tensor"))

    async def test_responses_that_came_before_a_failed_write_can_still_be_read(self):
        channel = self.open()
        with serve(self.v4):
            call = channel.stream_stream("/echo/Chat")()
            with self.assertRaisesRegex(grpc.aio.AioRpcError, "as asked"):
                for request in itertools.chain([b"a", b"b", b"fail"], itertools.repeat(b"more")):
                    await call.write(request)
            self.assertEqual([await call.read(), await call.read()], [b"a", b"b"])
            with self.assertRaisesRegex(grpc.aio.AioRpcError, "as asked"):
                await call.read()

    async def test_metadata_that_is_not_text_fails_only_its_own_call(self):
        channel = self.open()
        with serve(self.v4):
            await say(channel)
            call = say(channel, metadata=[("x", 1)])
            with self.assertRaises(TypeError):
                await call
            await channel.close()

    async def test_fault_in_explaining_leaves_the_call_its_own_status(self):
        channel = self.open()
        with serve(self.v4), self.assertLogs("redial", "ERROR"):
            await say(channel)
            channel._channel.connection.endings.explain = None
            self.assertEqual((await say(channel, b"fail").code()).name, "NOT_FOUND")

    async def test_stream_with_a_retry_policy_does_not_wait_if_it_could_lose_a_message(self):
        call = await self.write_on_after_a_refusal(service_config=RETRY_POLICY)
        self.assertIn("Stream removed", await call.details())

    async def test_stream_that_grpc_restarts_never_succeeds_with_a_message_missing(self):
        call = await self.write_on_after_a_refusal(service_config=RETRY_POLICY)
        with serve(self.v4):
            code = await call.code()
            self.assertIn(await call if code.name == "OK" else code.name, ("UNAVAILABLE", b"abc"))

    async def test_channel_is_idle_until_it_is_asked_to_connect(self):
        with serve(self.v4):
            async with redial.aio.insecure_channel(self.v4) as channel:
                self.assertEqual(channel.get_state(), grpc.ChannelConnectivity.IDLE)
                await asyncio.wait_for(channel.channel_ready(), PATIENCE)

    async def test_exception_from_the_request_iterator_is_chained_to_the_error(self):
        async def requests(count):
            for _ in range(count):
                yield b"a"
            raise KeyError("mine")

        async def read(call):
            return [one async for one in call]

        with serve(self.v4):
            channel = self.open()
            for count in (0, 1):
                for make in (
                    channel.stream_unary("/echo/Join"),
                    lambda one: read(channel.stream_stream("/echo/Chat")(one)),
                ):
                    with self.assertRaises(asyncio.CancelledError) as raised:
                        await make(requests(count))
                    self.assertIsInstance(raised.exception.__cause__, KeyError)


if __name__ == "__main__":
    unittest.main()
