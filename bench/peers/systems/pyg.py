"""PyG's NeighborLoader on a graph in its own memory, or ours on a fleet of the same host."""

import os

import numpy as np
import torch
import torch_geometric

import rowfleet
import rowfleet.pyg
from peers.work import FANOUTS
from peers.worker import Action, Place, first_rows


def connect(place: Place) -> dict[str, Action]:
    if "LOADER" in os.environ:
        client = rowfleet.connect(rowfleet.LocalFleet(part_config=place.graph))
        loader = rowfleet.pyg.NeighborLoader(client.graph(), FANOUTS)
    else:
        assert torch_geometric.typing.WITH_PYG_LIB
        edges, originals = (
            torch.from_numpy(np.load(place.graph.with_name(name)))
            for name in ("edges.npy", "original_node_id.npy")
        )
        data = torch_geometric.data.Data(
            edge_index=edges.T.contiguous(), feat=first_rows(originals)
        )
        loader = torch_geometric.loader.NeighborLoader(data, FANOUTS)

    def batch(seeds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        sampled = loader(seeds)
        return sampled.n_id, sampled.feat

    return {"pyg batch": batch}
