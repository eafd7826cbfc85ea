"""The loaders of rowfleet.pyg give what PyG's own do with pyg-lib."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric.loader as stock
import torch_geometric.typing
from graphs import BOUGHT, BUYS, FOLLOWS
from torch_geometric.data import HeteroData
from torch_geometric.sampler import NegativeSampling
from torch_geometric.utils import is_undirected

import rowfleet
from rowfleet.pyg import LinkNeighborLoader, NeighborLoader, split_seeds
from support import together

needs_pyg_lib = pytest.mark.skipif(not torch_geometric.typing.WITH_PYG_LIB, reason="no pyg-lib")


def in_one_order(batch):
    """Nodes by subgraph and id, and edges by their ends and id, with every index rewritten."""
    batch = copy.copy(batch)
    is_hetero = isinstance(batch, HeteroData)
    nodes = dict(batch.node_items()) if is_hetero else {None: batch._store}
    edges = dict(batch.edge_items()) if is_hetero else {(None,) * 3: batch._store}
    result = {}
    for key, store in nodes.items():
        names = list(zip(store.get("batch", store.n_id).tolist(), store.n_id.tolist(), strict=True))
        result[key, "seeds"] = names[: store.get("batch_size", 0)]
        result[key, "nodes"] = sorted(zip(names, store.x.tolist(), strict=True))
        store.names = names
    for key, store in edges.items():
        sources, targets = nodes[key[0]].names, nodes[key[2]].names
        rows = store.edge_attr.tolist() if "edge_attr" in store else store.e_id.tolist()
        result[key, "edges"] = sorted(
            (sources[u], targets[v], id, row)
            for (u, v), id, row in zip(
                store.edge_index.T.tolist(), store.e_id.tolist(), rows, strict=True
            )
        )
    for key, store in (nodes | edges).items():
        result[key, "keys"] = set(store.keys())
        for name, value in store.items():
            if name.startswith(("num_", "input_", "edge_label", "seed_", "src_", "dst_")):
                result[key, name] = torch.as_tensor(value).tolist()
    return result


def seeded(loader):
    """pyg-lib draws from torch's generator too, and so changes the next batch's negatives."""
    if getattr(loader, "neg_sampling", None) is None:
        yield from loader
    else:
        for index in loader.batch_sampler:
            torch.manual_seed(index[0])
            yield loader(index)


def assert_same_batches(served, kind, *arguments, **options):
    ours = {NeighborLoader: stock.NeighborLoader, LinkNeighborLoader: stock.LinkNeighborLoader}
    batches = []
    for loader, data in ((kind, served.graph), (ours[kind], served.data)):
        made = loader(data, *arguments, generator=torch.Generator(), **options)
        batches.append([in_one_order(batch) for batch in seeded(made)])
        assert len(batches[-1]) == len(made) > 1
    assert batches[0] == batches[1]


@needs_pyg_lib
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"disjoint": True},
        {"subgraph_type": "induced"},
        {"weight_attr": "edge_weight", "drop_last": True, "batch_size": 16},
        {"time_attr": "born"},
        {"time_attr": "born", "temporal_strategy": "last", "num_neighbors": [1, 1]},
        {"time_attr": "edge_time", "input_time": torch.arange(40) * 30},
        {
            "time_attr": "edge_time",
            "input_time": torch.arange(40) * 30,
            "temporal_strategy": "last",
            "num_neighbors": [3, 2],
        },
        {"input_nodes": torch.arange(200) % 9 == 0},
    ],
)
def test_node_batches_are_pygs(one_type, options):
    usual = {"num_neighbors": [-1, -1], "input_nodes": torch.arange(199, 0, -5), "batch_size": 8}
    if options.get("num_neighbors") == [1, 1]:  # Of repeated edges, either may be the last.
        options = options | {"transform": lambda batch: batch.edge_subgraph(torch.arange(0))}
    assert_same_batches(one_type, NeighborLoader, **usual | options)


@needs_pyg_lib
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"disjoint": True},
        {"time_attr": "born"},
        {"num_neighbors": {BUYS: [-1, 0], BOUGHT: [0, -1], FOLLOWS: [0, -1]}},
    ],
)
def test_typed_node_batches_are_pygs(two_types, options):
    usual = {"num_neighbors": [-1, -1], "input_nodes": "item", "batch_size": 16}
    assert_same_batches(two_types, NeighborLoader, **usual | options)


LINK_OPTIONS = [
    {},
    {"neg_sampling": "binary", "edge_label": torch.arange(30) % 3},
    {"neg_sampling": NegativeSampling("triplet", 2), "disjoint": True},
    {"neg_sampling_ratio": 1.5, "time_attr": "born", "edge_label_time": torch.arange(30)},
]


@needs_pyg_lib
@pytest.mark.parametrize("options", LINK_OPTIONS)
def test_link_batches_are_pygs(one_type, two_types, options):
    pairs = torch.stack([torch.arange(30), torch.arange(30) * 7 % 40])
    assert_same_batches(one_type, LinkNeighborLoader, [-1], pairs, batch_size=8, **options)
    for key in (BUYS, FOLLOWS):
        assert_same_batches(
            two_types, LinkNeighborLoader, [-1], (key, pairs), batch_size=8, **options
        )


@needs_pyg_lib
def test_all_edges_are_the_default_links(one_type, two_types):
    assert_same_batches(one_type, LinkNeighborLoader, [0], batch_size=1000)
    assert_same_batches(two_types, LinkNeighborLoader, [-1], BUYS, batch_size=200)


@needs_pyg_lib
@pytest.mark.parametrize("options", [{}, {"replace": True}, {"weight_attr": "edge_weight"}])
def test_edges_are_drawn_as_often_as_by_pyg_lib(one_type, options):
    hub = one_type.data.edge_index[1].bincount().argmax()
    seeds = hub.repeat(4000)
    rates = []
    for kind, data in ((NeighborLoader, one_type.graph), (stock.NeighborLoader, one_type.data)):
        torch.manual_seed(0)
        (batch,) = kind(data, [20], seeds, disjoint=True, batch_size=4000, **options)
        rates.append(batch.e_id.bincount(minlength=1500) / 4000)
    assert rates[0].max() > 0.15
    torch.testing.assert_close(*rates, rtol=0, atol=0.045)


def test_edge_features_follow_a_bidirectional_subgraph_and_transforms_see_all(one_type):
    (batch,) = NeighborLoader(
        one_type.client,
        [3],
        one_type.client.table("node~_N~mask"),
        subgraph_type="bidirectional",
        transform=lambda batch: batch.update({"width": batch.x.shape[1]}),
        attributes=["x", "edge_attr"],
        batch_size=200,
        num_workers=4,
    )
    assert is_undirected(batch.edge_index)
    assert torch.equal(batch.edge_attr, one_type.data.edge_attr[batch.e_id])
    assert torch.equal(batch.input_id, one_type.data.mask.nonzero()[:, 0])
    assert batch.width == 3 and "y" not in batch


def test_a_link_loader_can_hide_its_seed_edges(two_types):
    loader = LinkNeighborLoader(
        two_types.graph, [-1], BUYS, edge_ids=torch.arange(50), exclude="reverse", batch_size=25
    )
    for batch in loader:
        seeds = set(map(tuple, batch[BUYS].edge_label_index.T.tolist()))
        edges = torch.cat([batch[BUYS].edge_index, batch[BOUGHT].edge_index.flip(0)], 1)
        assert len(seeds) > 20 and len(edges.T) > 100
        assert not seeds & set(map(tuple, edges.T.tolist()))


def test_torchs_seed_decides_the_batches(one_type):
    def epochs(seed):
        torch.manual_seed(seed)
        loader = NeighborLoader(one_type.graph, [2, 2], batch_size=64, shuffle=True)
        return [[batch.e_id.tolist() for batch in loader] for _ in range(2)]

    first = epochs(0)
    assert first == epochs(0) != epochs(1) and first[0] != first[1]


def test_ranks_share_the_seeds_once(one_type, caplog):
    seeds = torch.arange(0, 200, 4).flip(0)

    def trainer(rank):
        with rowfleet.connect(one_type.fleet, job="shares", rank=rank, world_size=3) as client:

            def seen(given, **options):
                (batch,) = NeighborLoader(client, [0], given, batch_size=50, **options)
                assert torch.equal(given[batch.input_id], batch.n_id)
                return batch.n_id.tolist()

            assert seen(seeds, split=False) == seeds.tolist()
            assert sorted(seen(seeds)) == sorted(seen(split_seeds(seeds, client)))
            return seen(seeds, split=True), seen(seeds, split=True, even=False)

    even, exact = zip(*together(trainer, 3), strict=True)
    assert [len(share) for share in even] == [17] * 3 and set(sum(even, [])) == set(seeds.tolist())
    assert Counter(sum(exact, [])) == Counter(seeds.tolist())
    assert len(caplog.messages) == 1 and "split=False" in caplog.text


@pytest.mark.filterwarnings("error")
def test_features_stand_for_masks_and_labels_and_their_old_order_is_noticed(one_type):
    graph, data = one_type.graph, one_type.data
    for mask in ("mask", data.mask):
        (batch,) = NeighborLoader(graph, [0], mask, batch_size=200)
        assert torch.equal(batch.n_id, data.mask.nonzero()[:, 0])
    (batch,) = LinkNeighborLoader(graph, [0], edge_ids=[9, 4], edge_label="edge_time", batch_size=2)
    assert torch.equal(batch.edge_label, data.edge_time[[9, 4]])
    new_ids = np.load(one_type.config.with_name("new_node_id.npy"))
    with pytest.warns(UserWarning, match="another order.*pass the name 'mask'"):
        NeighborLoader(graph, [0], data.mask[new_ids])
    with pytest.warns(UserWarning, match="edge_label has the values of .*edge_time"):
        LinkNeighborLoader(graph, [0], edge_label=data.edge_time.flip(0))
    with pytest.raises(rowfleet.InvalidArgument, match="a mask is bool or uint8"):
        NeighborLoader(graph, [0], "y")


def test_a_local_graph_is_refused_with_what_to_do(one_type):
    with pytest.raises(rowfleet.InvalidArgument, match="client.graph()"):
        NeighborLoader(one_type.data, [1])
    with pytest.raises(rowfleet.NotFound, match="no feature 'z'"):
        NeighborLoader(one_type.graph, [1], attributes=["z"])
