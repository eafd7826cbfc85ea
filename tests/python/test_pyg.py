import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch_geometric.typing
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

import rowfleet
from rowfleet.pyg import FeatureStore, GraphStore, split_seeds
from support import MARKET

needs_sampler = pytest.mark.skipif(
    not (torch_geometric.typing.WITH_PYG_LIB or torch_geometric.typing.WITH_TORCH_SPARSE),
    reason="PyG has no sampler",
)


@pytest.fixture
def round_trips(monkeypatch):
    sizes = []
    run = rowfleet._core.run
    monkeypatch.setattr(
        rowfleet._core, "run", lambda client, calls: sizes.append(len(calls)) or run(client, calls)
    )
    return sizes


@needs_sampler
def test_stock_loaders_sample_a_partitioned_graph(tmp_path, round_trips):
    nodes = torch.arange(30)
    features = {"x": torch.stack([nodes, -nodes], 1).float(), "y": nodes, "mask": nodes % 2 == 0}
    config = rowfleet.partition_graph(
        torch.stack([nodes, (nodes + 7) % 30]),
        tmp_path / "g",
        2,
        node_features=features,
        edge_features={"w": nodes},
    )["config"]
    with rowfleet.LocalFleet(part_config=config) as fleet:
        client = rowfleet.connect(fleet, same_host=False)
        stores = pickle.loads(pickle.dumps((FeatureStore(client, ["x", "y"]), GraphStore(config))))
        seeds = split_seeds(client.table("node~_N~mask"), client)
        round_trips.clear()
        batches = list(NeighborLoader(stores, [-1, -1], input_nodes=seeds, batch_size=4))
        assert round_trips == [2] * 4
        assert sorted(
            torch.cat([batch.y[: batch.batch_size] for batch in batches]).tolist()
        ) == list(range(0, 30, 2))
        pairs = torch.stack(stores[1].get_edge_index(None, "coo"))
        for batch in [
            *batches,
            *LinkNeighborLoader(stores, [1], edge_label_index=(None, pairs), batch_size=16),
        ]:
            source, target = batch.y[batch.edge_index]
            assert len(source) > 0 and torch.equal((source + 7) % 30, target)
            assert torch.equal(batch.x, features["x"][batch.y])
        assert torch.equal(
            stores[0].get_tensor(("_N", "_E", "_N"), "w", None),
            stores[0].get_tensor(None, "y", pairs[0]),
        )


@needs_sampler
def test_stock_loaders_sample_a_graph_of_several_types(round_trips):
    with rowfleet.LocalFleet(part_config=MARKET) as fleet:
        client = rowfleet.connect(fleet)
        graph = GraphStore()
        buys = torch.arange(30), torch.arange(30) % 20
        graph.put_edge_index(buys, ("user", "buys", "item"), "coo", size=(30, 20))
        loader = NeighborLoader(
            (FeatureStore(client), graph),
            [-1],
            input_nodes=("item", torch.tensor([3, 15])),
            batch_size=2,
        )
        (batch,) = loader
        assert round_trips == [5]
        assert sorted(batch["user"].n_id.tolist()) == [3, 15, 23]
        for group, name in (("user", "age"), ("user", "x"), ("item", "x")):
            assert torch.equal(
                batch[group][name], client.table(f"node~{group}~{name}")[batch[group].n_id]
            )


def test_tensors_are_put_updated_and_removed(client):
    store = FeatureStore(client)
    store["paper", "x", None] = torch.arange(6).view(3, 2)
    store.update_tensor(torch.tensor([[7, 8]]), "paper", "x", torch.tensor([1]))
    assert store["paper", "x", slice(1, None)].tolist() == [[7, 8], [4, 5]]
    assert isinstance(store.get_tensor("paper", "x", np.array([0])), np.ndarray)
    assert store.get_tensor_size("paper", "x") == (3, 2)
    assert [
        (attr.group_name, attr.attr_name) for attr in FeatureStore(client).get_all_tensor_attrs()
    ] == [("paper", "x")]
    assert store.remove_tensor("paper", "x", None)
    assert store.get_tensor("paper", "x", None) is None and not client.tables()


def test_seeds_are_dealt_to_the_ranks():
    def shares(seeds, **options):
        return [
            split_seeds(seeds, SimpleNamespace(rank=rank, world_size=3), **options).tolist()
            for rank in range(3)
        ]

    assert shares([9, 1, 4, 2], even=False) == [[1, 2], [4], [9]]
    assert shares([9, 1, 4, 2]) == [[1, 2], [4, 9], [9, 1]]
    assert (
        shares(torch.arange(6) < 3) == shares(np.array([1, 1, 1, 0], np.uint8)) == [[0], [1], [2]]
    )
