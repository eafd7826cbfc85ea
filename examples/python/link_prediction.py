"""Predicts which films a user will rate, on a graph of users and films that the servers sample.

usage: python examples/python/link_prediction.py [--data FILE]

The file has a header line, and then a user's and a film's number at the start of each line, as
MovieLens does. Without one, it makes up ratings. The nodes have no features: their embeddings are
learnt, in tables on the same servers.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import HeteroConv, SAGEConv

import rowfleet
import rowfleet.torch
from rowfleet.pyg import LinkNeighborLoader

RATES = "user", "rates", "film"
WIDTH = 32


def make_up_ratings(users: int = 600, films: int = 400, tastes: int = 10) -> NDArray[np.int64]:
    """Nine in ten are of a film of the user's own taste."""
    dice = np.random.default_rng(0)
    raters = np.arange(users).repeat(15)
    own = dice.integers(films // tastes, size=len(raters)) * tastes + raters % tastes
    rated = np.where(dice.random(len(raters)) < 0.9, own, dice.permutation(own))
    return np.unique(np.stack([raters, rated], 1), axis=0)


class Model(torch.nn.Module):
    def __init__(self, graph: rowfleet.Graph) -> None:
        super().__init__()
        self.embeddings = torch.nn.ModuleDict()
        for seed, name in enumerate(graph.node_types):
            self.embeddings[name] = rowfleet.torch.Embedding(
                graph.client,
                name,
                graph.num_nodes(name),
                WIDTH,
                initializer=rowfleet.Normal(stddev=0.1, seed=seed),
            )
        self.layers = torch.nn.ModuleList(
            HeteroConv({key: SAGEConv(WIDTH, WIDTH) for key in graph.edge_types}) for _ in range(2)
        )

    def forward(self, batch: Any) -> Tensor:
        """Returns a score for each of the batch's links."""
        rows = {name: table(batch[name].n_id) for name, table in self.embeddings.items()}
        rows = self.layers[0](rows, batch.edge_index_dict)
        rows = self.layers[1]({key: x.relu() for key, x in rows.items()}, batch.edge_index_dict)
        users, films = batch[RATES].edge_label_index
        scores: Tensor = (rows["user"][users] * rows["film"][films]).sum(1)
        return scores


def train(graph: rowfleet.Graph, held_out: Tensor, epochs: int) -> float:
    """Returns how often a held-out rating scores above a random pair."""
    options: dict[str, Any] = {"neg_sampling": "binary", "batch_size": 1024}
    # The model must not see the edge that it is asked about, in either direction.
    training = LinkNeighborLoader(graph, [10, 5], RATES, exclude="reverse", shuffle=True, **options)
    test = LinkNeighborLoader(graph, [10, 5], (RATES, held_out), **options)
    model = Model(graph)
    optimizers = [
        torch.optim.Adam(model.layers.parameters(), lr=0.01),
        rowfleet.torch.Adagrad(model.embeddings, lr=0.1),
    ]
    for epoch in range(epochs):
        for batch in training:
            loss = functional.binary_cross_entropy_with_logits(
                model(batch), batch[RATES].edge_label
            )
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
    with torch.no_grad():
        real, random = torch.cat([model(batch).view(2, -1) for batch in test], 1)
    return float((real > random).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.data is None:
        ratings = make_up_ratings()
    else:
        ratings = np.loadtxt(options.data, np.int64, skiprows=1, usecols=(0, 1))
    test, known = np.split(np.random.default_rng(0).permutation(ratings), [len(ratings) // 10])
    with tempfile.TemporaryDirectory() as folder:
        parts = Path(folder, "parts")
        counts = dict(zip(RATES[::2], (ratings.max(0) + 1).tolist(), strict=True))
        report = rowfleet.partition_graph({RATES: known}, parts, 2, nodes=counts, undirected=True)
        # Partitioning has given the nodes new ids.
        new_ids = [np.load(parts / "nodes" / name / "new_node_id.npy") for name in counts]
        held_out = np.stack([ids[old] for ids, old in zip(new_ids, test.T, strict=True)])
        with rowfleet.LocalFleet(part_config=report["config"]) as fleet:
            graph = rowfleet.connect(fleet).graph()
            print(f"AUC {train(graph, torch.from_numpy(held_out), options.epochs):.3f}")


if __name__ == "__main__":
    main()
