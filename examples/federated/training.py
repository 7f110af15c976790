"""What the Python workers share: their data, their training, and when a call may be repeated."""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Sequence

import federated_pb2 as messages
import grpc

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
