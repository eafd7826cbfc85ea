import os
import signal

import torch
from torch.distributed import rpc

from peers.work import ADDRESSES, HALF
from peers.worker import Action, Place

_shards: list[torch.Tensor] = []


def _gather(ids: torch.Tensor) -> torch.Tensor:
    return _shards[0].index_select(0, ids - HALF)


def _join(place: Place) -> None:
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"tcp://{ADDRESSES[0]}:29500",
        _transports=["uv"],
        _channels=[os.environ["CHANNEL"]],
    )
    rpc.init_rpc(f"host{place.host}", rank=place.host, world_size=2, rpc_backend_options=options)


def serve(place: Place) -> None:
    _shards.append(place.shard())
    _join(place)
    signal.pause()


def connect(place: Place) -> dict[str, Action]:
    _join(place)
    return {"pull": lambda ids: rpc.rpc_sync("host1", _gather, (ids,))}
