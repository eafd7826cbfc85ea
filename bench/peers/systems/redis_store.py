import os

import redis
import torch
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from peers.work import ADDRESSES, HALF, ROWS, WIDTH
from peers.worker import Action, Place, first_rows


def serve(place: Place) -> None:
    flags = ["--bind", ADDRESSES[place.host], "--protected-mode", "no", "--save", ""]
    os.execvp("redis-server", ["redis-server", *flags, "--logfile", "/dev/null"])


def connect(place: Place) -> dict[str, Action]:
    assert redis.utils.HIREDIS_AVAILABLE
    store = redis.Redis(ADDRESSES[1], retry=Retry(ConstantBackoff(0.1), 600))
    for ids in torch.arange(HALF, ROWS).split(10_000):
        store.mset(dict(zip(ids.tolist(), map(bytes, first_rows(ids).numpy()), strict=True)))

    def pull(ids: torch.Tensor) -> torch.Tensor:
        rows = bytearray().join(store.mget(ids.tolist()))
        return torch.frombuffer(rows, dtype=torch.float32).view(-1, WIDTH)

    return {"pull": pull}
