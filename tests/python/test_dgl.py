"""In DGL's standalone mode."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rowfleet
import rowfleet.dgl as dgl
from rowfleet.dgl.distributed import named_handlers
from rowfleet.dgl.distributed.split import split
from support import MARKET

dist = dgl.distributed
books = dist.graph_partition_book
ALL = ("_N", "_E", "_N")
BOOK = books.RangePartitionBook(
    0, 1, {"_N": np.array([[0, 6]])}, {ALL: np.array([[0, 7]])}, {"_N": 0}, {ALL: 0}
)


@pytest.fixture(scope="module")
def store():
    dist.initialize("unused")
    dist.kvstore.get_kvstore().map_shared_data(BOOK)
    yield dist.kvstore.get_kvstore()
    dist.exit_client()


def test_a_loaded_book_gives_dgls_answers():
    book, name, ntypes, etypes = dist.load_partition_book(MARKET, 1)
    assert (name, ntypes) == ("market", {"item": 0, "shop": 1, "user": 2})
    book = pickle.loads(pickle.dumps(book))
    assert book.metadata()[1] == {"machine_id": 1, "num_nodes": 24, "num_edges": 36}
    assert book.local_ntype_offset == [0, 5, 9, 24]
    assert book.to_canonical_etype("buys") == ("user", "buys", "item")
    for policy_str, expected in json.loads(MARKET.with_name("expected.json").read_text())[
        "types"
    ].items():
        policy = dist.PartitionPolicy(policy_str, book)
        ids = torch.arange(policy.get_size())
        parts = policy.to_partid(ids)
        assert parts.tolist() == expected["partition"]
        assert policy.to_local(ids[parts == 1]).tolist() == list(range(policy.get_part_size()))
        to_all, back, types = (
            (book.map_to_homo_nid, book.map_to_per_ntype, ntypes)
            if policy.is_node
            else (book.map_to_homo_eid, book.map_to_per_etype, etypes)
        )
        assert to_all(ids, policy.type_name).tolist() == expected["homogeneous_id"]
        type_ids, own = back(expected["homogeneous_id"])
        assert torch.equal(own, ids) and set(type_ids.tolist()) == {types[policy.type_name]}
    with pytest.raises(RuntimeError):
        book.nid2localnid([0], 0)


def test_a_basic_books_local_rows_are_its_graphs():
    graph = SimpleNamespace(
        ndata={dgl.NID: torch.tensor([3, 0, 1])}, edata={dgl.EID: torch.tensor([0])}
    )
    book = books.BasicPartitionBook(1, 2, [1, 0, 0, 1], [1], graph)
    assert book.nid2localnid([0, 3], 1).tolist() == [1, 0]
    assert book.partid2nids(0).tolist() == [1, 2]
    assert dist.PartitionPolicy("node", book)._shard_ids(1).tolist() == [3, 0]


def test_dist_tensors(store):
    first = dist.DistTensor((7,), torch.uint8, "m")
    assert (first.kvstore_key, first.part_policy.type_name) == ("edge~_N:_E:_N~m_0", ALL)
    first[1:3] = torch.tensor([1, 4], dtype=torch.uint8)
    second = dist.DistTensor(
        (7,), torch.uint8, init_func=lambda shape, dtype: torch.arange(7, dtype=dtype) % 2 * 2
    )
    second[[0]] += 8
    assert (first | second)[0:7].tolist() == [8, 3, 4, 2, 0, 2, 0]
    assert dist.DistTensor((7,), torch.uint8, "m").count_nonzero() == 2
    assert dist.edge_split(first).tolist() == [1, 2]
    with pytest.raises(AssertionError, match="is not torch.int64"):
        dist.DistTensor((7,), torch.int64, "m")
    with pytest.raises(AssertionError, match="0 policies"):
        dist.DistTensor((5,), torch.int64)
    assert len(store.gdata_name_list()) == 2
    del first, second
    assert not store._client.tables()


def test_a_shards_copy_refuses_writes_and_a_failed_init_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError):
        dist.DistTensor((6, 2), torch.float32, "x", lambda shape, dtype: 1 / 0)
    tensor = dist.DistTensor((6, 2), torch.float32, "x", lambda shape, dtype: torch.ones(shape))
    shard = tensor.local_partition
    for write in (
        lambda: shard.__setitem__(0, 3),
        lambda: shard[1:].mul_(2),
        lambda: torch.nn.init.uniform_(shard),
    ):
        with pytest.raises(rowfleet.Error, match="copy of the shard"):
            write()
    assert (shard + 1).mul_(2).sum() == 48


@pytest.mark.parametrize(
    "handler",
    [
        lambda target, name, ids, data: target[name][ids + 1],
        lambda target, name, ids, data: target[name].mul_(2),
        lambda target, name, ids, data: target["other"],
    ],
)
def test_a_named_handler_that_reaches_further_than_its_rows_fails(handler):
    call = rowfleet.HandlerCall("t", {"policy": 0}, np.array([4, 1]), np.zeros(2), np.ones(2))
    with pytest.raises(rowfleet.Error, match="reaches only"):
        named_handlers.run(handler, BOOK, call)


def _momentum(target, name, ids, data):
    old = target[name][ids]
    step = torch.clamp(data, min=-1, max=0.5) * np.float32(0.5)
    old.mul_(0.9).sub_(step, alpha=2)
    target[name][ids, :] = (
        torch.where((old > 0) & (data != 1), old.sqrt(), -(old**2)) + (1 - step) / 3
    )


def _twice(target, name, ids, data):
    target[name].index_add_(0, ids, data)
    target[name][ids] = torch.max(target[name][ids], 2**data) * (data < 1)


@pytest.mark.parametrize("handler", [_momentum, _twice])
def test_a_traced_handler_does_what_it_does_on_tensors(store, handler):
    torch.manual_seed(1)
    start, data, ids = torch.randn(6, 8), torch.randn(4, 8), torch.tensor([5, 0, 2, 3])
    tensor = dist.DistTensor((6, 8), torch.float32, init_func=lambda shape, dtype: start)
    store.register_push_handler(tensor.kvstore_key, handler)
    store.register_pull_handler(
        tensor.kvstore_key, lambda target, name, ids: target[name][ids] * -2
    )
    tensor[ids] = data
    handler({"t": start}, "t", ids, data)
    assert_close(tensor[0:6], start * -2)


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("rows' sum", lambda target, ids, data: data.sum()),
        ("branches", lambda target, ids, data: data if data > 0 else -data),
        ("another table", lambda target, ids, data: target["other"][ids]),
        ("computes with a Tensor", lambda target, ids, data: data * torch.ones(2)),
        ("_Ids", lambda target, ids, data: data * ids),
        ("calls clamp", lambda target, ids, data: torch.clamp(data, 0, 1, out=data)),
        ("calls max", lambda target, ids, data: torch.max(data, 0)),
    ],
)
def test_a_handler_that_cannot_be_traced_says_what_to_do(store, words, value):
    def add(target, name, ids, data):  # It has the name of a built-in.
        target[name][ids] = value(target, ids, data)

    tensor = dist.DistTensor((6, 2), torch.float32)
    with pytest.raises(
        rowfleet.InvalidArgument, match=rf"{words}.*KVServer.register_handler\(add\)"
    ):
        store.register_push_handler(tensor.kvstore_key, add)


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        (dist.optim.SparseAdagrad, [-0.1, -0.189443, -0.211265]),
        (dist.optim.SparseAdam, [-0.1, -0.196518, -0.283275]),
    ],
)
def test_optimizers_give_the_known_weights_across_a_save(store, tmp_path, kind, weights):
    embedding = dist.DistEmbedding(6, 1, kind.__name__)
    optimizer = kind([embedding], lr=0.1)
    for gradients, weight in zip([[1.0, 3.0], [4.0], [1.0]], weights, strict=True):
        optimizer.zero_grad()
        (
            embedding(torch.tensor([2] * len(gradients)))[:, 0] * torch.tensor(gradients)
        ).sum().backward()
        optimizer.step()
        rows = embedding.weight[0:6]
        assert rows[:, 0].tolist() == pytest.approx([0, 0, weight, 0, 0, 0], abs=1e-6)
        optimizer.save(tmp_path / "state")
        del embedding, optimizer
        embedding = dist.DistEmbedding(6, 1, kind.__name__)
        optimizer = kind([embedding], lr=5)
        embedding.weight[0:6] = rows
        optimizer.load(tmp_path / "state")


def test_splits_follow_dgls_rules():
    policy = rowfleet.PartitionBook.from_ranges({"_N": [(0, 7), (7, 12)]}).policy("node")
    mask = np.array([1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0, 1])

    def shares(trainers, force_even, trainer_ids=None):
        return [
            split(
                mask, policy, rank // (trainers // 2), rank, trainers, force_even, trainer_ids
            ).tolist()
            for rank in range(trainers)
        ]

    assert shares(2, True) == [[0, 1, 3, 4], [5, 8, 11]]
    assert shares(4, False) == [[0, 1], [3, 4, 5], [8], [11]]
    # NumPy's permutations of 4 and of 3, with the seeds 0 and 1, are 2 3 1 0 and 0 2 1.
    assert shares(4, True) == [[3, 4], [0, 1], [5, 11], [8]]
    assert shares(4, True, np.array([2, 0, 0, 3, 1, 1, 0, 4, 7, 5, 5, 4])) == [
        [1, 4],
        [0, 3],
        [11, 5],
        [8],
    ]


def test_a_tensors_table_can_be_made_read_only(store):
    tensor = dist.DistTensor((6, 2), torch.float32, "frozen")
    tensor[torch.tensor([1])] = torch.ones(1, 2)
    tensor.table.make_read_only()
    with pytest.raises(rowfleet.FailedPrecondition, match="read-only"):
        tensor[torch.tensor([1])] = torch.zeros(1, 2)
    assert tensor[torch.tensor([1])].tolist() == [[1, 1]]
