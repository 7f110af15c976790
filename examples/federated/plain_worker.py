"""plain_worker.py TARGET RANK: a worker that knows nothing of redial.

By itself it dies if the aggregator is late or restarts. It survives both under
`redial-run --wait-for 127.0.0.1 python plain_worker.py TARGET RANK`.
"""

from __future__ import annotations

import sys

import federated_pb2 as messages
import grpc
from federated_pb2_grpc import AggregatorStub
from training import INTERRUPTED, MOST_INTERRUPTIONS, generate_data, train

UNREGISTERED = grpc.StatusCode.FAILED_PRECONDITION


def main(target: str, rank: int) -> None:
    me, data = messages.Worker(rank=rank), generate_data(rank)
    stub, is_registered, interruptions = AggregatorStub(grpc.insecure_channel(target)), False, 0
    while True:
        try:
            if not is_registered:
                stub.Register(me)
                is_registered = True
            model = stub.NextTask(me)
            if model.finished:
                return
            stub.Submit(train(rank, model, data))
            interruptions = 0
        except grpc.RpcError as error:
            is_registered, interruptions = False, interruptions + 1
            if (
                error.code() not in (INTERRUPTED, UNREGISTERED)
                or interruptions == MOST_INTERRUPTIONS
            ):
                sys.exit(f"worker {rank}: {error.details()}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit("usage: plain_worker.py TARGET RANK")
    main(sys.argv[1], int(sys.argv[2]))
