"""worker.py TARGET RANK: trains beside the C++ workers, on its own data."""

from __future__ import annotations

import sys

import federated_pb2 as messages
import grpc
import redial
from federated_pb2_grpc import AggregatorStub
from training import INTERRUPTED, MOST_INTERRUPTIONS, generate_data, train


def main(target: str, rank: int) -> None:
    me, data = messages.Worker(rank=rank), generate_data(rank)
    channel = redial.insecure_channel(
        target, outage_timeout=30, on_connect=lambda channel: AggregatorStub(channel).Register(me)
    )
    stub, interruptions = AggregatorStub(channel), 0
    while True:
        try:
            model = stub.NextTask(me)
            if model.finished:
                return
            stub.Submit(train(rank, model, data))
            interruptions = 0
        except grpc.RpcError as error:
            interruptions += 1
            if error.code() != INTERRUPTED or interruptions == MOST_INTERRUPTIONS:
                sys.exit(f"worker {rank}: {error.details()}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit("usage: worker.py TARGET RANK")
    main(sys.argv[1], int(sys.argv[2]))
