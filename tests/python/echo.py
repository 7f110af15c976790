"""A grpcio server with every kind of method, for the tests of the package."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from servers import PATIENCE

# It spans 15 s.
_RETRIES = {
    "maxAttempts": 5,
    "initialBackoff": "1s",
    "maxBackoff": "20s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
RETRY_POLICY = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRIES}]})


def ageing(milliseconds):
    """The options of a server that replaces each connection when it is that old."""
    return [
        ("grpc.max_connection_age_ms", milliseconds),
        ("grpc.max_connection_age_grace_ms", 1000 * PATIENCE),
    ]


def wrote_too_late(error):
    """Whether a stream failed because it wrote to a socket that an ageing server had just closed.

    gRPC then never reads the GOAWAY that would let it start the stream again. On a busy machine a
    plain channel loses a stream in this way too, about once in 1,500 connections. gRPC 1.51 says
    "Broken pipe", and 1.83 "Stream removed (sendmsg: Broken pipe (32))".
    """
    return error.code() == grpc.StatusCode.UNAVAILABLE and "Broken pipe" in error.details()


def _begin(context):
    """Echoes the metadata whose keys begin with x. An x-pushback becomes the server's pushback."""
    echoed = [(key, value) for key, value in context.invocation_metadata() if key[0] in "xa"]
    context.send_initial_metadata([one for one in echoed if one[0][0] == "x"])
    pushback = [("grpc-retry-pushback-ms", value) for key, value in echoed if key == "x-pushback"]
    context.set_trailing_metadata(echoed + pushback)


def _answer(request, context):
    if request == b"fail":
        context.abort(grpc.StatusCode.NOT_FOUND, "as asked \N{SNOWMAN}")
    if request.startswith(b"status "):
        _, code, text = request.decode().split(" ", 2)
        context.abort(grpc.StatusCode[code], text)
    if request == b"peer":
        return context.peer().encode()
    if request == b"large":
        return bytes(999)
    if request == b"block":
        over = threading.Event()
        if context.add_callback(over.set):
            over.wait(PATIENCE)
    return request


def _unary(request, context):
    _begin(context)
    return _answer(request, context)


def _split(request, context):
    yield from _chat(request.split(), context)


def _join(requests, context):
    return b"".join(_chat(requests, context))


def _chat(requests, context):
    _begin(context)
    for request in requests:
        yield _answer(request, context)


@contextlib.contextmanager
def serve(address, certificate=None, options=(), health=None, grace=0):
    """Gives the list of the requests that /echo/Unary has had. `health` says whether it serves."""
    requests = []

    def unary(request, context):
        requests.append(request[:100])
        return _unary(request, context)

    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Split": grpc.unary_stream_rpc_method_handler(_split),
        "Join": grpc.stream_unary_rpc_method_handler(_join),
        # It says nothing until the end. An early word can crash gRPC as it restarts a stream.
        "Gather": grpc.stream_unary_rpc_method_handler(lambda requests, _: b"".join(requests)),
        "Chat": grpc.stream_stream_rpc_method_handler(_chat),
    }
    handlers = [grpc.method_handlers_generic_handler("echo", methods)]
    if health:
        check = grpc.unary_unary_rpc_method_handler(
            lambda *_: b"\x08\x01" if health() else b"\x08\x02"
        )
        handlers.append(
            grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": check})
        )
    options = [*options, ("grpc.max_receive_message_length", -1)]
    server = grpc.server(ThreadPoolExecutor(8), handlers, options=options)
    if isinstance(certificate, grpc.ServerCredentials):
        server.add_secure_port(address, certificate)
    elif certificate:
        key, chain = (Path(f"{certificate}.{kind}").read_bytes() for kind in ("key", "pem"))
        server.add_secure_port(address, grpc.ssl_server_credentials([(key, chain)]))
    else:
        server.add_insecure_port(address)
    server.start()
    try:
        yield requests
    finally:
        server.stop(grace).wait()


def say(channel, request=b"hi", **settings):
    return channel.unary_unary("/echo/Unary")(request, **{"timeout": PATIENCE, **settings})


def failure(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call has succeeded")


def records_of(logs):
    """Returns the records that assertLogs has caught, but for the warning that TCP_INFO is missing.

    redial gives that warning once in a process, on a host such as qemu-user. Which test sees it
    depends on the order of the tests.
    """
    return [record for record in logs.records if "(TCP_INFO)" not in record.getMessage()]


def eventually(condition):
    """For a condition that no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it has not come true"
        time.sleep(0.002)


def run_python(script, *arguments, launcher=(), **settings):
    command = [*launcher, sys.executable, "-c", script, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, check=False, **settings
    )
