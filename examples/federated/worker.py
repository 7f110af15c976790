"""worker.py TARGET RANK: trains beside the C++ workers, on its own data."""

from __future__ import annotations

import math
import operator
import random
import sys
from collections.abc import Sequence

import federated_pb2 as messages
import grpc
import redial
from federated_pb2_grpc import AggregatorStub

TRUTH = (2, -1, 0.5, 0, -2, 1, 1.5, -0.5)
EPOCHS = 20
Sample = tuple[list[float], int]
# The call was under way when the aggregator died. The protocol says that it is safe to repeat.
INTERRUPTED = grpc.StatusCode.UNAVAILABLE
MOST_INTERRUPTIONS = 5


def predict(weights: Sequence[float], features: Sequence[float]) -> float:
    return 1 / (1 + math.exp(-sum(map(operator.mul, weights, features))))


def generate_data(rank: int) -> list[Sample]:
    draw = random.Random(rank)
    inputs = [[draw.gauss(0, 1) for _ in TRUTH] for _ in range(500)]
    return [(features, int(draw.random() < predict(TRUTH, features))) for features in inputs]


def train(rank: int, model: messages.Model, data: list[Sample]) -> messages.Update:
    weights = list(model.weights) or [0.0] * len(TRUTH)
    loss = -sum(math.log(1 - abs(label - predict(weights, x))) for x, label in data) / len(data)
    for _ in range(EPOCHS):
        errors = [(predict(weights, x) - label, x) for x, label in data]
        slopes = [sum(error * x[i] for error, x in errors) for i in range(len(weights))]
        weights = [weight - 0.2 * slope / len(data) for weight, slope in zip(weights, slopes)]
    return messages.Update(
        rank=rank, round=model.round, weights=weights, samples=len(data), loss=loss
    )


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
