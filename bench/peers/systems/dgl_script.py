"""A batch as DistDGL's GraphSAGE example gets it. `dgl` is DGL, or rowfleet.dgl."""

from typing import Any

import torch

from peers.work import FANOUTS
from peers.worker import Action


def batch_of(dgl: Any, graph: Any) -> Action:
    sampler = dgl.dataloading.NeighborSampler(FANOUTS[::-1])

    def batch(seeds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        loader = dgl.dataloading.DistNodeDataLoader(graph, seeds, sampler, batch_size=len(seeds))
        nodes, _, _ = next(iter(loader))
        return nodes.long(), graph.ndata["feat"][nodes]

    return batch
