"""GraphSAGE with two trainers, on a graph that the servers hold and sample.

usage: python examples/python/graphsage.py [--data FOLDER] [--kill-a-server] [--local-sampling]

The folder has edges.txt, feat.npy, label.npy, and split.npy with 1 for training, 2 for validation
and 3 for test. Without one, it makes up a graph. It partitions the graph, starts a fleet with
backups, and then runs this file again under torchrun.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_geometric.loader
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GraphSAGE

import rowfleet
from rowfleet.pyg import FeatureStore, GraphStore, NeighborLoader, split_seeds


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


def make_loaders(client: rowfleet.Client, options: argparse.Namespace) -> list[Any]:
    """Returns this trainer's loaders for training, validation and test."""
    split = torch.from_numpy(client.table("node~_N~split")[:])
    loaders = []
    for part, fanouts, size in ((1, [15, 10], 64), (2, [-1, -1], 1024), (3, [-1, -1], 1024)):
        seeds = split_seeds(split == part, client, even=part == 1)
        batches: dict[str, Any] = {"batch_size": size, "shuffle": part == 1}
        if options.local_sampling:
            stores = FeatureStore(client, ["x", "y"]), GraphStore(options.part_config)
            loaders.append(torch_geometric.loader.NeighborLoader(stores, fanouts, seeds, **batches))
        else:
            graph = client.graph()
            loaders.append(NeighborLoader(graph, fanouts, seeds, attributes=["x", "y"], **batches))
    return loaders


@torch.no_grad()
def accuracy(model: torch.nn.Module, loader: Any) -> float:
    """Over all trainers."""
    model.eval()
    counts = torch.zeros(2)
    for batch in loader:
        guesses = model(batch.x.float(), batch.edge_index).argmax(1)
        counts += torch.tensor([(guesses == batch.y)[: batch.batch_size].sum(), batch.batch_size])
    torch.distributed.all_reduce(counts)
    return float(counts[0] / counts[1])


def train(client: rowfleet.Client, options: argparse.Namespace) -> None:
    torch.manual_seed(2 * options.seed + client.rank)
    training, validation, test = make_loaders(client, options)
    classes = int(client.table("node~_N~y")[:].max()) + 1
    sage = GraphSAGE(client.table("node~_N~x").shape[1], 64, 2, classes, dropout=0.5)
    model = DistributedDataParallel(sage)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=options.weight_decay)
    best = (0.0, 0.0)  # The test's accuracy where the validation's was highest.
    for epoch in range(options.epochs):
        model.train()
        for step, batch in enumerate(training):
            if options.victim and (client.rank, epoch, step) == (0, options.epochs // 3, 0):
                os.kill(options.victim, signal.SIGKILL)
            optimizer.zero_grad()
            scores = model(batch.x.float(), batch.edge_index)[: batch.batch_size]
            loss = functional.cross_entropy(scores, batch.y[: batch.batch_size])
            loss.backward()
            optimizer.step()
        validated = accuracy(sage, validation)
        if validated > best[0]:
            best = validated, accuracy(sage, test)
        if client.rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.3f}, validation accuracy {validated:.3f}")
    if client.rank == 0:
        print(f"test accuracy {best[1]:.3f}")


def launch(options: argparse.Namespace, folder: Path) -> int:
    data = options.data or folder
    if options.data is None:
        make_up_graph(data)
    features = {"x": data / "feat.npy", "y": data / "label.npy", "split": data / "split.npy"}
    config = rowfleet.partition_graph(
        data / "edges.txt", folder / "parts", 2, node_features=features, undirected=True
    )["config"]
    with rowfleet.LocalFleet(part_config=config, copies=2) as fleet:
        arguments = [*sys.argv[1:], f"--part-config={config}"]
        if options.kill_a_server:
            arguments.append(f"--victim={fleet.status()['servers'][0]['pid']}")
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        on_loopback = ["--standalone", "--local-addr=127.0.0.1"]
        variables = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", **os.environ}
        variables["ROWFLEET_IP_CONFIG"] = fleet.ip_config
        return subprocess.call([*torchrun, *on_loopback, __file__, *arguments], env=variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--weight-decay", type=float, default=5e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kill-a-server", action="store_true", help="a third of the way through")
    parser.add_argument("--local-sampling", action="store_true", help="by PyG, in each trainer")
    parser.add_argument("--part-config", help=argparse.SUPPRESS)
    parser.add_argument("--victim", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if "RANK" not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(launch(options, Path(folder)))
    torch.distributed.init_process_group("gloo")
    with rowfleet.connect() as client:  # Its rank and its job are torchrun's.
        train(client, options)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
