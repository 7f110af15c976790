"""The same calls through grpcio and through redial, which must give the same results."""

import logging
import queue
import tempfile
import threading
import unittest
from pathlib import Path

import grpc
import redial
from echo import say, serve
from servers import PATIENCE, reserve_port, self_signed

METADATA = (("x-a", "1"), ("x-a", "2"), ("x-b-bin", b"\x00\xff"))
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def describe(call):
    """gRPC words a deadline differently in each version."""
    timed_out = call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    pairs = [
        [(one.key, one.value) for one in metadata or () if one.key[0] in "xa"]
        for metadata in (call.initial_metadata(), call.trailing_metadata())
    ]
    details = "" if timed_out else call.details() or ""
    return call.code(), details, [] if timed_out else [sorted(one) for one in pairs]


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except grpc.RpcError as error:
        return "RpcError", describe(error), isinstance(error, (grpc.Call, grpc.Future))
    except Exception as error:
        return type(error)


def broken(_):
    raise KeyError


@scenario
def unary_with_call(channel):
    response, call = channel.unary_unary("/echo/Unary").with_call(b"hi", PATIENCE, METADATA)
    return response, describe(call), call.done()


@scenario
def empty_and_large_messages(channel):
    large = bytes(range(256)) * 12000
    future = channel.unary_unary("/echo/Unary").future(large)
    return say(channel, b""), say(channel, large) == large, future.result() == large


@scenario
def failures(channel):
    return (
        attempt(say, channel, b"fail", metadata=METADATA),
        attempt(say, channel, b"block", timeout=0.05),
        attempt(say, channel, timeout=-1),
        attempt(channel.unary_unary("/echo/Missing"), b""),
    )


@scenario
def bad_arguments(channel):
    return (
        attempt(say, channel, "text"),
        # These raise ValueError or RpcError, depending on grpcio's version.
        attempt(say, channel, metadata=[("Upper", "1")]) == b"hi",
        attempt(say, channel, metadata=[("x", "new\nline")]) == b"hi",
        attempt(say, channel, colour="red"),
    )


@scenario
def serializers(channel):
    return (
        channel.unary_unary("/echo/Unary", str.encode, bytes.decode)("hi"),
        attempt(channel.unary_unary("/echo/Unary", broken), b"")[1][:2],
        attempt(channel.unary_unary("/echo/Unary", None, broken), b"hi")[1][:2],
        attempt(channel.unary_unary("/echo/Unary", None, broken).future(b"hi").result)[1][:2],
        attempt(list, channel.unary_stream("/echo/Split", None, broken)(b"a block"))[1][:2],
    )


@scenario
def futures(channel):
    results = []
    for request in (b"hi", b"fail"):
        done = queue.SimpleQueue()
        future = channel.unary_unary("/echo/Unary").future(request, metadata=METADATA)
        future.add_done_callback(done.put)
        results.append(done.get(timeout=PATIENCE) is future)
        future.add_done_callback(done.put)
        results += [done.qsize(), attempt(future.result), describe(future), future.cancel()]
        results += [future.exception() is None, future.traceback() is None, future.cancelled()]
        results += [future.running(), future.add_callback(print), future.time_remaining()]
    return results


@scenario
def cancellation(channel):
    future = channel.unary_unary("/echo/Unary").future(b"block")
    ended = threading.Event()
    before = future.add_callback(ended.set), attempt(future.result, 0.01), future.is_active()
    after = future.cancel(), future.cancelled(), attempt(future.result), attempt(future.exception)
    return before, after, describe(future), ended.wait(PATIENCE)


@scenario
def server_streams(channel):
    split = channel.unary_stream("/echo/Split")
    whole, failing, cancelled = (
        split(b"a b c", metadata=METADATA),
        split(b"fail"),
        split(b"a block"),
    )
    first = next(cancelled), cancelled.cancel(), attempt(next, cancelled)
    return list(whole), describe(whole), attempt(next, whole), attempt(list, failing), first


@scenario
def client_streams(channel):
    join = channel.stream_unary("/echo/Join")
    response, call = join.with_call(iter([b"a", b"b"]), metadata=METADATA)
    return (
        (response, describe(call), join(iter([])), join.future(iter([b"c"])).result()),
        attempt(join, iter([b"a", b"fail", b"b"])),
        attempt(join.future(map(broken, [1])).result)[1][0],
    )


@scenario
def conversation(channel):
    requests = queue.SimpleQueue()
    responses = channel.stream_stream("/echo/Chat")(iter(requests.get, None), metadata=METADATA)
    heard = [len(responses.initial_metadata())]
    for word in (b"one", b"two"):
        requests.put(word)
        heard.append(next(responses))
    requests.put(None)
    return heard, list(responses), describe(responses)


@scenario
def compression(channel):
    return [say(channel, bytes(9999), compression=kind) == bytes(9999) for kind in grpc.Compression]


@scenario
def interceptors(channel):
    class Stamp(grpc.UnaryUnaryClientInterceptor, grpc.StreamStreamClientInterceptor):
        def intercept_unary_unary(self, proceed, details, request):
            response = proceed(details._replace(metadata=METADATA), request)
            seen.append(isinstance(response, grpc.RpcError))
            return response

        def intercept_stream_stream(self, proceed, details, requests):
            return proceed(details, requests)

    seen = []
    wrapped = grpc.intercept_channel(channel, Stamp())
    chat = list(wrapped.stream_stream("/echo/Chat")(iter([b"a"])))
    return say(wrapped), attempt(say, wrapped, b"fail"), chat, seen


@scenario
def connectivity(channel):
    grpc.channel_ready_future(channel).result(PATIENCE)
    states = queue.SimpleQueue()
    channel.subscribe(states.put)
    while states.get(timeout=PATIENCE) != grpc.ChannelConnectivity.READY:
        pass
    channel.unsubscribe(states.put)
    return isinstance(channel, grpc.Channel), channel._channel.check_connectivity_state(True)


@scenario
def closing(channel):
    method = channel.unary_unary("/echo/Unary")
    future = channel.unary_stream("/echo/Split")(b"a block")
    next(future)
    channel.close()
    channel.close()
    return (
        future.code(),
        "Channel closed!" in future.details(),
        attempt(method, b""),
        attempt(method.future, b""),
    )


class ParityTest(unittest.TestCase):
    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"
        logging.disable()
        self.addCleanup(logging.disable, logging.NOTSET)

    def compare(self, function, opener, *arguments, **keywords):
        with self.subTest(function.__name__):
            results = []
            for module in (grpc, redial):
                with getattr(module, opener)(self.address, *arguments, **keywords) as channel:
                    results.append(function(channel))
            self.assertEqual(*results)

    def test_every_scenario(self):
        with serve(self.address):
            for function in SCENARIOS:
                self.compare(function, "insecure_channel")

    def test_channel_options_and_compression(self):
        def large_answer(channel):
            return say(channel), attempt(say, channel, bytes(999))[1][0]

        options = [("grpc.max_receive_message_length", 99), ("grpc.enable_http_proxy", False)]
        options.append(("grpc.service_config", '{"unknown": 1}'))
        with serve(self.address):
            self.compare(large_answer, "insecure_channel", options, grpc.Compression.Gzip)

    def test_credentials(self):
        def later(context, callback):
            threading.Thread(
                target=callback, args=([("x-method", context.method_name)], None)
            ).start()

        def with_tokens(channel):
            method = channel.unary_unary("/echo/Unary")
            failing = grpc.metadata_call_credentials(lambda _, callback: callback(None, KeyError()))
            both = grpc.composite_call_credentials(plugin, plugin)
            return describe(method.with_call(b"", credentials=both)[1]), attempt(
                method, b"", credentials=failing
            )[1][0]

        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "DNS:a.test")
        plugin = grpc.metadata_call_credentials(later)
        credentials = grpc.composite_channel_credentials(
            grpc.ssl_channel_credentials(Path(f"{certificate}.pem").read_bytes()),
            grpc.access_token_call_credentials("token"),
        )
        options = [("grpc.ssl_target_name_override", "a.test")]
        with serve(self.address, certificate):
            self.compare(with_tokens, "secure_channel", credentials=credentials, options=options)


if __name__ == "__main__":
    unittest.main()
