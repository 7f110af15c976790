"""upload.py TARGET FILE: sends a large file to store.py in chunks, and resumes after a break."""

from __future__ import annotations

import sys
from typing import BinaryIO

import grpc
import redial

CHUNK_BYTES = 1 << 20


def upload(channel: grpc.Channel, file: BinaryIO) -> int:
    """Gives the number of bytes that the server holds in the end."""
    ask_size, write = channel.unary_unary("/Store/Size"), channel.unary_unary("/Store/Write")

    def send_the_rest(attempt: redial.Attempt) -> int:
        # The server says where to resume, since a chunk may have arrived although its call failed.
        offset = file.seek(int(ask_size(b"")))
        while chunk := file.read(CHUNK_BYTES):
            offset = int(write(b"%d " % offset + chunk))
            attempt.progress()  # so that max_attempts limits only failures in a row
        return offset

    return redial.retry(send_the_rest, max_attempts=3)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: upload.py TARGET FILE")
    with redial.insecure_channel(sys.argv[1]) as channel, open(sys.argv[2], "rb") as file:
        try:
            print(f"The server holds {upload(channel, file)} bytes.")
        except grpc.RpcError as error:
            sys.exit(error.details())
