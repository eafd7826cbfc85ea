"""DistGraph and its loaders, on a graph that DGL partitioned.

`scripts/test --dgl` runs these with DGL's own blocks and samplers, and the last ones only then.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import rowfleet
import rowfleet.dgl as dgl
from support import CORA, MARKET, PATIENCE, needs_cora

dist = dgl.distributed
HAS_DGL = importlib.util.find_spec("dgl") is not None
needs_dgl = pytest.mark.skipif(not HAS_DGL, reason="no DGL")
BUYS, FOLLOWS = ("user", "buys", "item"), ("user", "follows", "user")
ENDS = {
    tuple(key.split(":")): torch.tensor(ends).T
    for key, ends in json.loads(MARKET.with_name("edges.json").read_text()).items()
}


def standalone(name, config):
    dist.initialize("")
    try:
        yield dist.DistGraph(name, part_config=config)
    finally:
        dist.exit_client()


@pytest.fixture
def market():
    yield from standalone("market", MARKET)


@pytest.fixture
def ring(tmp_path):
    """Each of 40 nodes has edges to and from the next two. "at" is a node's place in the ring."""
    nodes = np.arange(40)
    edges = np.stack([nodes.repeat(2), (nodes.repeat(2) + np.tile([1, 2], 40)) % 40], 1)
    options = {"node_features": {"at": nodes}, "undirected": True}
    yield from standalone(
        "graph", rowfleet.partition_graph(edges, tmp_path, 1, **options)["config"]
    )


def edge_ids(graph, etype=None):
    return graph.edges[etype or graph.canonical_etypes[0]].data[dgl.EID]


def test_a_dist_graph_has_dgls_counts_features_and_edges(market):
    assert (market.num_nodes(), market.num_nodes("user"), market.num_edges("buys")) == (74, 30, 60)
    assert market.nodes["user"].data["x"][[0, 1]].shape[0] == 2
    assert "age" in market.nodes["user"].data and "age" not in market.nodes["item"].data
    with pytest.raises(rowfleet.InvalidArgument, match="which node type"):
        _ = market.ndata
    book = market.get_partition_book()
    for etype, ends in ENDS.items():
        ids = torch.arange(ends.shape[1])
        assert torch.equal(torch.stack(market.find_edges(ids, etype)), ends)
        sources, _ = dist.find_edges(market, book.map_to_homo_eid(ids, etype))
        assert torch.equal(sources, book.map_to_homo_nid(ends[0], etype[0]))
    assert torch.equal(market.in_degrees(etype="buys"), ENDS[BUYS][1].bincount(minlength=20))
    assert torch.equal(market.out_degrees(etype="buys"), ENDS[BUYS][0].bincount(minlength=30))
    with pytest.raises(rowfleet.InvalidArgument, match="the graph 'market', and not 'shop'"):
        dist.DistGraph("shop")


def test_a_lone_trainer_gets_the_seeds_of_all_parts(market):
    mask = torch.arange(30) % 2 == 0
    for force_even in (False, True):
        seeds = dist.node_split(mask, market.get_partition_book(), "user", force_even=force_even)
        assert seeds.tolist() == list(range(0, 30, 2))


def test_trainers_that_would_each_start_a_fleet_are_told(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.warns(UserWarning, match="set DGL_DIST_MODE=distributed"):
        dist.initialize("ip_config.txt")
    dist.exit_client()


def test_one_hop_is_a_graph_in_global_ids(market):
    seeds = {"item": torch.tensor([3, 15]), "user": torch.arange(30)}
    frontier = dist.sample_neighbors(market, seeds, -1)
    for etype, ends in ENDS.items():
        ids = edge_ids(frontier, etype)
        assert torch.equal(ids.sort().values, torch.isin(ends[1], seeds[etype[2]]).nonzero()[:, 0])
        assert torch.equal(torch.stack(frontier.edges(etype=etype)), ends[:, ids])
    policy = market.get_edge_partition_policy("follows")
    odd = dist.DistTensor((30,), torch.bool, part_policy=policy)
    odd[torch.arange(30)] = torch.arange(30) % 2 == 1
    market.edges["follows"].data["odd"] = odd
    fanouts = {"buys": 0, "sells": 0, "follows": 99}
    frontier = market.sample_neighbors(seeds, fanouts, prob="odd", exclude_edges={"follows": [1]})
    assert sorted(edge_ids(frontier, FOLLOWS).tolist()) == list(range(3, 30, 2))
    assert frontier.num_edges() == 14 and frontier.num_nodes() == 74


def test_blocks_chain_from_the_inputs_to_the_seeds(ring):
    sampler = dgl.dataloading.NeighborSampler([1, 3])
    seeds = dist.node_split(torch.arange(40) < 25, ring.get_partition_book())
    loader = dgl.dataloading.DistNodeDataLoader(ring, seeds, sampler, batch_size=10, shuffle=True)
    seen = []
    for inputs, outputs, (first, last) in loader:
        assert torch.equal(inputs, first.srcdata[dgl.NID])
        assert torch.equal(first.dstdata[dgl.NID], last.srcdata[dgl.NID])
        assert torch.equal(last.dstdata[dgl.NID], outputs)
        for block, fanout in ((first.to("cpu"), 1), (last, 3)):
            sources, targets = block.edges()
            nodes = block.srcdata[dgl.NID]
            assert torch.equal(nodes[: block.num_dst_nodes()], block.dstdata[dgl.NID])
            assert targets.bincount().tolist() == [fanout] * block.number_of_dst_nodes()
            ends = torch.stack(ring.find_edges(block.edata[dgl.EID]))
            assert torch.equal(ends, torch.stack([nodes[sources], nodes[targets]]))
        seen += outputs.tolist()
    assert len(loader) == 3 and sorted(seen) == list(range(25)) != seen


def test_a_loader_of_edges_hides_them_and_their_reverses(ring):
    sources, targets = ring.find_edges(torch.arange(160))
    reverse = (sources * 40 + targets).argsort()[(targets * 40 + sources).argsort().argsort()]
    loader = dgl.dataloading.DistEdgeDataLoader(
        ring,
        dist.edge_split(torch.ones(160, dtype=torch.bool), ring.get_partition_book()),
        dgl.dataloading.MultiLayerFullNeighborSampler(1),
        negative_sampler=dgl.dataloading.negative_sampler.Uniform(3),
        exclude="reverse_id",
        reverse_eids=reverse,
        batch_size=7,
        drop_last=True,
    )
    batches = list(loader)
    assert len(batches) == 22
    for _, positive, negative, (block,) in batches:
        ids, nodes = positive.edata[dgl.EID], positive.ndata[dgl.NID]
        assert torch.equal(nodes[positive.edges()[1]], targets[ids])
        assert torch.equal(nodes[negative.edges()[0]], sources[ids].repeat_interleave(3))
        assert torch.equal(block.dstdata[dgl.NID], nodes)
        wanted = set(torch.isin(targets, nodes).nonzero()[:, 0].tolist())
        assert set(edge_ids(block).tolist()) == wanted - {*ids.tolist(), *reverse[ids].tolist()}


def test_loaders_take_dicts_of_types(market):
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    nids = {"item": torch.arange(3), "user": torch.arange(2)}
    batches = list(dist.DistNodeDataLoader(market, nids, sampler, batch_size=4))
    assert [{key: ids.tolist() for key, ids in one[1].items()} for one in batches] == [
        {"item": [0, 1, 2], "user": [0]},
        {"user": [1]},
    ]
    inputs, _, blocks = batches[0]
    assert set(inputs) == {"item", "shop", "user"} and blocks[1].num_dst_nodes("shop") == 0
    ((_, pairs, (_, block)),) = dist.DistEdgeDataLoader(
        market, {"buys": torch.arange(9)}, sampler, exclude="self", batch_size=9
    )
    assert torch.equal(edge_ids(pairs, BUYS), torch.arange(9)) and edge_ids(block, BUYS).min() >= 9


def test_the_plain_loader_calls_the_users_own_function(ring):
    def collate(seeds):
        return seeds, dist.sample_neighbors(ring, seeds, 2, replace=True).num_edges()

    loader = dist.DistDataLoader(np.arange(5), 3, collate_fn=collate)
    assert list(loader) == list(loader) == [([0, 1, 2], 6), ([3, 4], 4)]


@pytest.mark.skipif(HAS_DGL, reason="DGL is installed")
def test_a_name_of_dgls_says_that_it_needs_dgl():
    with pytest.raises(AttributeError, match="dgl.to_block comes from DGL, which is not installed"):
        _ = dgl.to_block
    with pytest.raises(ModuleNotFoundError, match="comes from DGL"):
        importlib.import_module("rowfleet.dgl.nn.pytorch")


@needs_dgl
def test_other_names_are_dgls_own():
    for name in ("nn", "nn.pytorch", "function", "dataloading.negative_sampler"):
        assert importlib.import_module(f"rowfleet.dgl.{name}") is sys.modules[f"dgl.{name}"]
    assert dgl.to_block is sys.modules["dgl"].to_block
    assert dgl.dataloading.DataLoader is sys.modules["dgl.dataloading"].DataLoader


@needs_dgl
def test_blocks_are_those_of_dgls_local_sampler_whoever_drives_the_hops(market):
    class OwnSampler(dgl.dataloading.NeighborSampler):
        pass

    def edges_of(blocks):
        return [
            sorted(
                zip(
                    block.srcnodes[etype[0]].data[dgl.NID][block.edges(etype=etype)[0]].tolist(),
                    block.dstnodes[etype[2]].data[dgl.NID][block.edges(etype=etype)[1]].tolist(),
                    edge_ids(block, etype).tolist(),
                    strict=True,
                )
            )
            for block in blocks
            for etype in ENDS
        ]

    counts = {ntype: market.num_nodes(ntype) for ntype in market.ntypes}
    local = dgl.heterograph({etype: tuple(ends) for etype, ends in ENDS.items()}, counts)
    seeds = {"item": torch.arange(5)}
    for sampler in (dgl.dataloading.NeighborSampler([-1] * 3), OwnSampler([-1] * 3)):
        ((_, _, blocks),) = dist.DistNodeDataLoader(market, seeds, sampler, batch_size=5)
        assert all(isinstance(block, dgl.DGLGraph) and block.is_block for block in blocks)
        assert edges_of(blocks) == edges_of(sampler.sample_blocks(local, seeds)[2])


@needs_dgl
@pytest.mark.parametrize("replace", [False, True])
def test_edges_are_drawn_as_often_as_by_dgl(market, replace):
    weights = torch.arange(60) % 4 * 1.0
    policy = market.get_edge_partition_policy("buys")
    market.edges["buys"].data["p"] = dist.DistTensor((60,), torch.float32, part_policy=policy)
    market.edges["buys"].data["p"][torch.arange(60)] = weights
    local = dgl.heterograph({BUYS: tuple(ENDS[BUYS])}, {"user": 30, "item": 20})
    local.edata["p"] = weights
    dgl.seed(0)
    torch.manual_seed(0)
    rates = []
    for graph in (market, local):
        options = {"prob": "p", "replace": replace}
        drawn = [graph.sample_neighbors({"item": range(20)}, 2, **options) for _ in range(1000)]
        rates.append(torch.cat([edge_ids(one, BUYS) for one in drawn]).bincount(minlength=60) / 1e3)
    torch.testing.assert_close(*rates, rtol=0, atol=0.15)


@needs_dgl
@needs_cora
def test_a_distdgl_script_trains_on_dgls_own_partitions():
    config = CORA.parent / "dgl/cora-2/cora.json"
    with rowfleet.LocalFleet(part_config=config) as fleet:
        torchrun = "-m torch.distributed.run --nproc-per-node=2 --standalone --local-addr=127.0.0.1"
        script = Path(__file__).with_name("distdgl_script.py")
        output = subprocess.check_output(
            [sys.executable, *torchrun.split(), script, fleet.ip_config],
            env=os.environ | {"DGL_DIST_MODE": "distributed", "GLOO_SOCKET_IFNAME": "lo"},
            timeout=PATIENCE,
        )
    assert float(output.split()[-1]) > 0.75
