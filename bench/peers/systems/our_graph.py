import os

os.environ.update(DGLBACKEND="pytorch", DGL_DIST_MODE="distributed")

import torch

import rowfleet
import rowfleet.dgl as dgl
from peers.systems.dgl_script import batch_of
from peers.systems.ours import cache_if_asked
from peers.work import FANOUTS
from peers.worker import Action, Place


def serve(place: Place) -> None:
    flags = "--ip-config", place.ip_config, "--part-config", str(place.graph)
    os.execvp("rowfleet", ["rowfleet", "up", *flags])


def connect(place: Place) -> dict[str, Action]:
    graph = rowfleet.connect(place.ip_config).graph()
    cache_if_asked(*graph.feature_tables("feat"))

    def blocks(seeds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        batch = graph.sample(seeds, FANOUTS, features=["feat"], expand_all=True)
        return batch.nodes, batch.features["feat"]

    os.environ.update(RANK="0", WORLD_SIZE="1")
    dgl.distributed.initialize(place.ip_config)
    return {"blocks": blocks, "dgl script": batch_of(dgl, dgl.distributed.DistGraph("graph"))}
