"""store.py ADDRESS FILE: a plain grpcio server that keeps what upload.py sends in FILE."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def serve(address: str, path: Path) -> None:
    def size(request: bytes, context: grpc.ServicerContext) -> bytes:
        return b"%d" % path.stat().st_size

    def write(request: bytes, context: grpc.ServicerContext) -> bytes:
        """A request is an offset, a space and a chunk. Writing one twice does no harm."""
        offset, chunk = request.split(b" ", 1)
        with path.open("r+b") as file:
            file.seek(int(offset))
            file.write(chunk)
            end = file.tell()
        print(f"stored {end} bytes", flush=True)
        return b"%d" % end

    path.touch()
    methods = {
        "Size": grpc.unary_unary_rpc_method_handler(size),
        "Write": grpc.unary_unary_rpc_method_handler(write),
    }
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Store", methods)]
    )
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: store.py ADDRESS FILE")
    serve(sys.argv[1], Path(sys.argv[2]))
