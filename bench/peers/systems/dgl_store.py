import os
from typing import Any

os.environ.update(DGLBACKEND="pytorch", DGL_DIST_MODE="distributed")

import dgl.distributed as dist
import numpy as np
import torch
from dgl.distributed.graph_partition_book import RangePartitionBook

from peers.systems import gloo
from peers.work import HALF, ROWS, WIDTH
from peers.worker import Action, Place, push_of_ones, training_step


def _policy(place: Place) -> Any:
    edge = ("_N", "_E", "_N")
    nodes, edges = np.array([[0, HALF], [HALF, ROWS]]), np.array([[0, 1], [1, 2]])
    book = RangePartitionBook(place.host, 2, {"_N": nodes}, {edge: edges}, {"_N": 0}, {edge: 0})
    return dist.PartitionPolicy("node~_N", book)


def _add(tables: dict[str, torch.Tensor], name: str, ids: torch.Tensor, rows: torch.Tensor) -> None:
    tables[name].index_add_(0, ids, rows)


def _noise(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype)


def serve(place: Place) -> None:
    policy = _policy(place)
    server = dist.KVServer(place.host, place.ip_config, 1, place.trainers)
    server.add_part_policy(policy)
    server.init_data("table", policy.policy_str, place.shard())
    state = dist.ServerState(server, None, policy.partition_book)
    dist.start_server(place.host, place.ip_config, 1, place.trainers, state)


def connect(place: Place) -> dict[str, Action]:
    dist.initialize(place.ip_config)
    store = dist.kvstore.get_kvstore()
    assert store.machine_id == place.host
    policy = _policy(place)
    store.map_shared_data(policy.partition_book)

    def push(ids: torch.Tensor, rows: torch.Tensor) -> None:
        store.push("table", ids, rows)
        store.pull("table", ids[:1])  # A push has no reply, and this waits behind it.

    if place.trainers == 1:
        store.register_push_handler("table", _add)
        return {"pull": lambda ids: store.pull("table", ids), "push": push_of_ones(push)}
    gloo.connect(place)  # Its optimizers send gradients that way.
    embedding = dist.DistEmbedding(ROWS, WIDTH, "embedding", _noise, policy)
    step = training_step(embedding, dist.optim.SparseAdam([embedding], lr=0.01))

    def weights(ids: torch.Tensor) -> Any:
        store.barrier()  # The other trainer may still be applying its share.
        return embedding.weight[ids]

    return {"step": step, "weights": weights, "barrier": lambda _: store.barrier()}
