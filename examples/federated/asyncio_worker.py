"""asyncio_worker.py TARGET RANK: worker.py, on grpc.aio."""

from __future__ import annotations

import asyncio
import sys

import federated_pb2 as messages
import grpc
import redial
from federated_pb2_grpc import AggregatorStub
from training import INTERRUPTED, MOST_INTERRUPTIONS, generate_data, train


async def main(target: str, rank: int) -> None:
    me, data = messages.Worker(rank=rank), generate_data(rank)

    async def register(channel: grpc.aio.Channel) -> None:
        await AggregatorStub(channel).Register(me)

    async with redial.aio.insecure_channel(
        target, outage_timeout=30, on_connect=register
    ) as channel:
        stub, interruptions = AggregatorStub(channel), 0
        while True:
            try:
                model = await stub.NextTask(me)
                if model.finished:
                    return
                await stub.Submit(await asyncio.to_thread(train, rank, model, data))
                interruptions = 0
            except grpc.aio.AioRpcError as error:
                interruptions += 1
                if error.code() != INTERRUPTED or interruptions == MOST_INTERRUPTIONS:
                    sys.exit(f"worker {rank}: {error.details()}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit("usage: asyncio_worker.py TARGET RANK")
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
