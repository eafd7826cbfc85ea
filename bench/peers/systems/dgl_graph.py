import json
import os
import shutil
from pathlib import Path

os.environ.update(DGLBACKEND="pytorch", DGL_DIST_MODE="distributed")

import dgl
import torch

from peers.systems.dgl_script import batch_of
from peers.work import FANOUTS
from peers.worker import Action, Place

GRAPHBOLT = "GRAPHBOLT" in os.environ


def _converted(place: Place) -> Path:
    """GraphBolt has files of its own. Each host converts a copy of the parts."""
    folder = Path.home() / f"parts-{place.host}"
    shutil.copytree(place.graph.parent, folder, copy_function=os.symlink)
    config = folder / place.graph.name
    text = json.dumps(json.loads(config.read_text()))
    config.unlink()
    config.write_text(text)
    dgl.distributed.dgl_partition_to_graphbolt(str(config))
    return config


def serve(place: Place) -> None:
    config = str(_converted(place) if GRAPHBOLT else place.graph)
    dgl.distributed.DistGraphServer(
        place.host, place.ip_config, 1, 1, config, graph_format=["csc"], use_graphbolt=GRAPHBOLT
    ).start()


def connect(place: Place) -> dict[str, Action]:
    dgl.distributed.initialize(place.ip_config, use_graphbolt=GRAPHBOLT)
    graph = dgl.distributed.DistGraph("graph")
    assert graph.local_partition is not None
    sampler = dgl.dataloading.NeighborSampler(FANOUTS[::-1])

    def blocks(seeds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        nodes, _, _ = sampler.sample_blocks(graph, seeds.to(graph.idtype))
        return nodes.long(), graph.ndata["feat"][nodes]

    script = batch_of(dgl, graph)
    return {"blocks": blocks, "dgl script": lambda seeds: script(seeds.to(graph.idtype))}
