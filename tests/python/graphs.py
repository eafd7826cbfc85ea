"""Random graphs, each both in a fleet and in PyG's own form, with the fleet's ids."""

import contextlib
from types import SimpleNamespace

import numpy as np
import torch
from partitioned import Parts
from torch_geometric.data import Data, HeteroData

import rowfleet

BUYS, BOUGHT = ("user", "buys", "item"), ("item", "rev_buys", "user")
FOLLOWS = "user", "follows", "user"


@contextlib.contextmanager
def _served(data, folder, edges, **options):
    parts = Parts(rowfleet.partition_graph(edges, folder, 3, method="random", **options))
    with rowfleet.LocalFleet(part_config=parts.config) as fleet, rowfleet.connect(fleet) as client:
        is_hetero = isinstance(data, HeteroData)
        for spec in client.tables():
            side, key, name = spec.name.split("~")
            store = data[key if side == "node" else tuple(key.split(":"))] if is_hetero else data
            store[name] = torch.from_numpy(client.table(spec.name)[:])
        for key in parts.report["edge_types"] if is_hetero else ["_N:_E:_N"]:
            ends = torch.from_numpy(np.load(parts.folder(f"edge~{key}") / "edges.npy").T.copy())
            (data[tuple(key.split(":"))] if is_hetero else data).edge_index = ends
        yield SimpleNamespace(
            data=data, fleet=fleet, client=client, graph=client.graph(), config=parts.config
        )


def one_type(folder, nodes=200, edges=1500):
    """Its degrees are skewed, and it has loops, repeated edges, and nodes with no edge."""
    dice = np.random.default_rng(0)
    ends = (dice.random((edges, 2)) ** 2 * (nodes - 5)).astype(np.int64)
    node_features = {
        "x": dice.random((nodes, 3), np.float32),
        "y": dice.integers(4, size=nodes),
        "mask": dice.random(nodes) < 0.3,
        "born": dice.permutation(nodes),
    }
    edge_features = {
        "edge_attr": dice.random((edges, 2), np.float32),
        "edge_weight": dice.random(edges, np.float32) + 0.01,
        "edge_time": dice.permutation(edges),
    }
    features = {"node_features": node_features, "edge_features": edge_features}
    return _served(Data(), folder, ends, nodes=nodes, **features)


def two_types(folder, users=60, items=40):
    dice = np.random.default_rng(1)
    buys = np.stack([dice.integers(users, size=300), dice.integers(items, size=300)], 1)
    node_features = {
        f"{name}~{feature}": rows
        for name, count in (("user", users), ("item", items))
        for feature, rows in (
            ("x", dice.random((count, 2), np.float32)),
            ("born", dice.permutation(count)),
        )
    }
    return _served(
        HeteroData(),
        folder,
        {BUYS: buys, FOLLOWS: dice.integers(users, size=(100, 2))},
        undirected=True,
        node_features=node_features,
        edge_features={"user:buys:item~edge_attr": dice.random((300, 2), np.float32)},
    )
