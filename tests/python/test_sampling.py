"""Graph.sample. test_pyg_loaders.py compares its subgraphs with pyg-lib's."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
import torch
from graphs import BOUGHT, BUYS, FOLLOWS

import rowfleet
from rowfleet import Links
from support import eventually


def fields_of(batch):
    return {name: value for name, value in vars(batch).items() if value is not None}


def ends_of(batch):
    return torch.stack([batch.nodes[batch.sources], batch.nodes[batch.targets]])


def test_a_batch_has_real_edges_and_their_features(one_type):
    graph, data = one_type.graph, one_type.data
    seeds = torch.tensor([5, 199, 0, 5])
    batch = graph.sample(seeds, [4, 3], seed=1, features=["x", "mask"], edge_features="edge_attr")
    assert torch.equal(batch.nodes[:4], seeds) and len(batch.nodes.unique()) == len(batch.nodes) - 1
    assert torch.equal(ends_of(batch), data.edge_index[:, batch.edge_ids])
    assert torch.equal(batch.features["x"], data.x[batch.nodes])
    assert torch.equal(batch.features["mask"], data.mask[batch.nodes])
    assert torch.equal(batch.edge_features["edge_attr"], data.edge_attr[batch.edge_ids])
    degrees = graph.degrees(batch.nodes)
    expanded = sum(batch.nodes_per_hop[:2])
    wanted = torch.cat([degrees[:4].clamp(max=4), degrees[4:expanded].clamp(max=3)])
    assert torch.equal(batch.targets.bincount(minlength=expanded), wanted)
    assert batch.edges_per_hop == [wanted[:4].sum(), wanted[4:].sum()]
    assert isinstance(graph.sample([1], [1], features="x").features["x"], np.ndarray)
    assert graph.sample([], [1], features="x").features["x"].shape == (0, 3)


def test_features_that_take_several_threads_and_steps_are_whole(one_type):
    wide = one_type.client.create_table(
        "wide", (200, 1 << 16), policy="node", initializer=rowfleet.Normal()
    )
    batch = one_type.graph.sample(
        range(40), [3, 3], features=[wide, "y"], edge_features="edge_time"
    )
    assert sum(batch.nodes_per_hop[:2]) << 18 > 12 << 20 and batch.nodes_per_hop[2] > 0
    assert np.array_equal(batch.features["wide"], wide[batch.nodes])
    assert np.array_equal(batch.features["y"], one_type.data.y[batch.nodes])
    assert np.array_equal(batch.edge_features["edge_time"], one_type.data.edge_time[batch.edge_ids])
    one_type.client.delete_table("wide")


def test_degrees_and_ends(one_type):
    graph, (sources, targets) = one_type.graph, one_type.data.edge_index
    everyone = torch.arange(graph.num_nodes())
    assert torch.equal(graph.degrees(everyone), targets.bincount(minlength=200))
    assert torch.equal(graph.degrees(everyone, direction="out"), sources.bincount(minlength=200))
    ids = torch.randperm(graph.num_edges())
    assert torch.equal(torch.stack(graph.find_edges(ids)), one_type.data.edge_index[:, ids])
    batch = graph.sample(everyone[:9], [-1], direction="out")
    assert torch.equal(batch.edge_ids.sort().values, (sources < 9).nonzero()[:, 0])
    assert torch.equal(ends_of(batch), one_type.data.edge_index[:, batch.edge_ids])


@pytest.mark.parametrize(
    "options", [{}, {"replace": True}, {"weight": "edge_weight"}, {"time": "born"}]
)
def test_a_seed_gives_one_result_by_every_path(one_type, options):
    def sample(graph, seed):
        return graph.sample_async(torch.arange(40), [3, 2], seed=seed, **options).result()

    with rowfleet.connect(one_type.fleet, same_host=False, chunk_bytes=100) as far:
        near = sample(one_type.graph, 7)
        torch.testing.assert_close(fields_of(sample(far.graph(), 7)), fields_of(near))
        assert not torch.equal(sample(far.graph(), 8).edge_ids, near.edge_ids)


def test_weights_are_those_of_the_moment_and_old_indexes_are_dropped(one_type):
    graph, client = one_type.graph, one_type.client
    everyone = torch.arange(200)
    mask = client.create_table("allowed", 1500, "bool", policy="edge")

    def held():
        return sum(server["bytes"] for server in one_type.fleet.status()["graph"])

    for direction in ("in", "out"):
        sizes = []
        for first in range(3):
            mask.assign_async(torch.arange(1500), torch.arange(1500) % 3 == first)
            batch = graph.sample(everyone, [-1], weight=mask, direction=direction)
            assert sorted(batch.edge_ids.tolist()) == list(range(first, 1500, 3))
            sizes.append(held())
        eventually(lambda limit=sizes[0]: held() <= limit)
    client.delete_table("allowed")


def test_a_server_keeps_only_a_few_ordered_indexes(one_type):
    sizes = []
    for _ in range(12):
        weights = one_type.client.create_table(
            "w", 1500, policy="edge", initializer=1, if_exists="replace"
        )
        assert len(one_type.graph.sample(range(200), [-1], weight=weights).edge_ids) == 1500
        sizes.append(one_type.fleet.status()["graph"][0]["bytes"])
    assert sizes[-1] == sizes[-4]
    one_type.client.delete_table("w")


def test_links_have_negatives_and_can_be_hidden_from_their_own_batch(two_types):
    graph, data = two_types.graph, two_types.data
    ids = torch.arange(0, 300, 7)
    sources, targets = data[BUYS].edge_index[:, ids]
    keys = sources * 40 + targets

    def seen(links):
        batch = graph.sample(links, [-1], seed=3)
        users, items = batch.nodes["user"], batch.nodes["item"]
        assert torch.equal(users[batch.link_sources], sources)
        assert torch.equal(items[batch.link_targets], targets)
        assert batch.negative_targets.shape == (len(ids), 50)
        assert items[batch.negative_targets].view(-1).bincount().min() > 25  # Of 54 on average.
        forward = users[batch.sources[BUYS]] * 40 + items[batch.targets[BUYS]]
        backward = users[batch.targets[BOUGHT]] * 40 + items[batch.sources[BOUGHT]]
        assert len(forward) > 0 and len(backward) > 0 and len(batch.edge_ids[FOLLOWS]) > 0
        return [torch.isin(keys, found).float().mean().item() for found in (forward, backward)]

    links = Links(ids, edge_type="buys", negatives=50)
    assert seen(links) == [1, 1]
    assert seen(dataclasses.replace(links, exclude="links")) == [0, 1]
    assert seen(dataclasses.replace(links, exclude="reverse")) == [0, 0]
    pairs = torch.stack([sources, targets])
    assert seen(Links(pairs=pairs, edge_type=BUYS, negatives=50, exclude="reverse")) == [0, 0]


def test_links_by_time_see_only_their_past(one_type):
    ids, times = torch.arange(0, 1500, 50), one_type.data.edge_time
    batch = one_type.graph.sample(Links(ids, negatives=1, exclude="links"), [-1], time="edge_time")
    link = batch.subgraphs[batch.targets] % len(ids)
    assert len(link) > 0 and (times[batch.edge_ids] < times[ids][link]).all()
    assert torch.equal(batch.subgraphs[batch.sources], batch.subgraphs[batch.targets])


def test_mistakes_are_named(one_type, two_types):
    one, two = one_type.graph, two_types.graph
    plain = one_type.client.create_table("plain", 200)
    for graph, seeds, fanouts, options, words in [
        (one, [3, 200], [1], {}, r"id 200 at position 1 is outside \[0, 200\)"),
        (one, [-1], [1], {}, "id -1"),
        (one, [0.5], [1], {}, "the seeds: ids are integers"),
        (one, [[1], [2]], [1], {}, "one axis"),
        (one, [1], 10, {}, "a list with an integer for each hop"),
        (one, [1], [-2], {}, "or -1 for all"),
        (one, [1], [10**9], {}, "or -1 for all"),
        (one, [1], [10**30], {}, "fanouts cannot be"),
        (one, range(200), [10**6], {"replace": True}, "max_edges is 100000000"),
        (one, range(200), [-1], {"max_edges": 1499}, "would have 1500 edges"),
        (one, [1], [1], {"features": ["z"]}, 'no node has the feature "z"'),
        (one, [1], [1], {"features": [plain]}, 'has the policy "range"'),
        (one, [1], [1], {"weight": "edge_attr"}, "one number in each row"),
        (one, [1], [1], {"time": "edge_weight", "seed_times": [1]}, "must be integers"),
        (one, [1], [1], {"time": "edge_time"}, "each needs a time"),
        (one, [1], [1], {"seed_times": [1]}, "not by time"),
        (one, [1], [1], {"time": "born", "weight": "edge_weight"}, "not by both"),
        (one, [1], [1], {"direction": "up"}, "direction"),
        (one, Links([1500]), [1], {}, "the links: id 1500"),
        (two, [1], [1], {}, "which node type"),
        (two, {"shop": [1]}, [1], {}, "no node type 'shop'"),
        (two, {"user": [1]}, {"buys": [1]}, {}, "has fanouts for 0 hops"),
    ]:
        with pytest.raises(rowfleet.Error, match=words):
            graph.sample(seeds, fanouts, **options)
    one_type.client.delete_table("plain")


def test_a_feature_that_has_been_replaced_is_opened_again(one_type):
    for value in (1, 2):
        one_type.client.create_table(
            "node~_N~h", 200, "bfloat16", policy="node", initializer=value, if_exists="replace"
        )
        rows = one_type.graph.sample(torch.tensor([7]), [], features="h").features["h"]
        assert rows.dtype == torch.bfloat16 and rows.tolist() == [value]
    one_type.client.delete_table("node~_N~h")


@pytest.mark.parametrize("context", ["fork", None])
def test_other_processes_and_pickles_sample_too(one_type, context):
    graph = one_type.graph if context else pickle.loads(pickle.dumps(one_type.graph))

    def sample(seeds):
        return graph.sample_async(seeds, [3], seed=0, features="x").result().features["x"]

    (rows,) = torch.utils.data.DataLoader(
        range(9), 9, collate_fn=sample, num_workers=bool(context), multiprocessing_context=context
    )
    assert np.array_equal(rows, sample(list(range(9))))


def test_status_shows_each_servers_part(one_type):
    ranges = json.loads(one_type.config.read_text())["edge_map"]["_N:_E:_N"]
    shown = [(one["graph"], one["state"], one["edges"]) for one in one_type.fleet.status()["graph"]]
    assert shown == [("graph", "loaded", end - start) for start, end in ranges]
