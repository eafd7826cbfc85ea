"""GraphSAGE through PyG's stock loader, with the nodes' features in a fleet.

usage: python examples/python/graphsage.py [--data FOLDER]

The folder has edges.txt, feat.npy, label.npy, and split.npy with 1 for training, 2 for validation
and 3 for test. Without one, it makes up a graph.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

import rowfleet
from rowfleet.pyg import FeatureStore, GraphStore, split_seeds


def make_up_graph(folder: Path, nodes: int = 3000, classes: int = 6) -> None:
    """A node's own features say little of its class, and most of its neighbours share that."""
    dice = np.random.default_rng(0)
    labels = np.arange(nodes) % classes
    sources = np.repeat(np.arange(nodes), 8)
    alike = dice.integers(nodes // classes, size=len(sources)) * classes + labels[sources]
    targets = np.where(dice.random(len(sources)) < 0.8, alike, dice.permutation(alike))
    np.savetxt(folder / "edges.txt", np.stack([sources, targets], 1), fmt="%d")
    np.save(folder / "feat.npy", dice.normal(size=(nodes, 16)) + np.eye(classes, 16)[labels])
    np.save(folder / "label.npy", labels)
    np.save(folder / "split.npy", dice.integers(1, 4, nodes))


def accuracy(model: torch.nn.Module, loader: NeighborLoader) -> float:
    model.eval()
    hits = []
    with torch.no_grad():
        for batch in loader:
            guesses = model(batch.x.float(), batch.edge_index).argmax(1)
            hits.append((guesses == batch.y)[: batch.batch_size])
    return torch.cat(hits).float().mean().item()


def train(client: rowfleet.Client, part_config: str, epochs: int) -> float:
    stores = FeatureStore(client, ["x", "y"]), GraphStore(part_config)
    split = client.table("node~_N~split")[:]
    training = NeighborLoader(
        stores, [15, 10], input_nodes=split_seeds(split == 1, client), batch_size=128, shuffle=True
    )
    validation, test = (
        NeighborLoader(
            stores, [-1, -1], input_nodes=torch.from_numpy(split == part), batch_size=1024
        )
        for part in (2, 3)
    )
    classes = int(client.table("node~_N~y")[:].max()) + 1
    model = GraphSAGE(client.table("node~_N~x").shape[1], 64, 2, classes, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
    best = (0.0, 0.0)  # The test's accuracy where the validation's was highest.
    for epoch in range(epochs):
        model.train()
        for batch in training:
            optimizer.zero_grad()
            scores = model(batch.x.float(), batch.edge_index)[: batch.batch_size]
            loss = functional.cross_entropy(scores, batch.y[: batch.batch_size])
            loss.backward()
            optimizer.step()
        validated = accuracy(model, validation)
        if validated > best[0]:
            best = validated, accuracy(model, test)
        print(f"epoch {epoch}: loss {loss.item():.3f}, validation accuracy {validated:.3f}")
    return best[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        data = options.data or Path(folder)
        if options.data is None:
            make_up_graph(data)
        features = {"x": data / "feat.npy", "y": data / "label.npy", "split": data / "split.npy"}
        parts = rowfleet.partition_graph(
            data / "edges.txt", Path(folder, "parts"), 2, node_features=features, undirected=True
        )
        with rowfleet.LocalFleet(part_config=parts["config"]) as fleet:
            result = train(rowfleet.connect(fleet.ip_config), parts["config"], options.epochs)
    print(f"test accuracy {result:.3f}")


if __name__ == "__main__":
    main()
