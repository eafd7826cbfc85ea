"""Caches of rows, and gradients in 16 bits. The C++ tests have the caches' finer points."""

import numpy as np
import pytest
import torch

import rowfleet
import rowfleet.torch as rt


@pytest.fixture
def remote(fleet, client):
    with rowfleet.connect(fleet, same_host=False) as connected:
        yield connected


def test_a_cache_serves_every_handle_and_a_module(remote):
    table = remote.create_table("t", (50, 4), initializer=rowfleet.Normal())
    with pytest.raises(rowfleet.FailedPrecondition, match="read-only, or give the staleness"):
        table.set_cache(1 << 20)
    table.make_read_only()
    table.set_cache(1 << 20)
    rows = table[:]
    assert table.cache_info() == rowfleet.CacheInfo(hits=0, misses=50, rows=50, capacity=50)
    assert np.array_equal(rt.Embedding(remote, "t")(torch.arange(50)).detach(), rows)
    assert table.cache_info().hits >= 48
    with pytest.raises(rowfleet.FailedPrecondition, match="read-only"):
        table[0] = 1
    with pytest.raises(rowfleet.FailedPrecondition, match="read-only"):
        rt.Adam(rt.Embedding(remote, "t"))


@pytest.mark.parametrize(
    ("max_bytes", "staleness", "words"),
    [
        ("1G", 1, "max_bytes is '1G'"),
        (-1, 1, "max_bytes is -1"),
        (16, 1, "max_bytes is 16"),
        (1 << 20, 0, "staleness is 0"),
        (1 << 20, "1s", "staleness is '1s'"),
    ],
)
def test_a_bad_cache_is_named(remote, max_bytes, staleness, words):
    with pytest.raises(rowfleet.InvalidArgument, match=words):
        remote.create_table("t", 5).set_cache(max_bytes, staleness=staleness)


def test_samples_take_their_features_from_the_cache(one_type):
    with rowfleet.connect(one_type.fleet, same_host=False) as client:
        graph = client.graph()
        (table,) = graph.feature_tables("x")
        table.set_cache(1 << 20, staleness=3600)
        for seed in range(3):
            batch = graph.sample(torch.arange(20), [4, 3], seed=seed, features="x")
            assert torch.equal(batch.features["x"], one_type.data.x[batch.nodes])
        assert table.cache_info().hits >= 36


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_an_optimizer_rounds_gradients_as_torch_does(client, dtype):
    module = rt.Embedding(client, "t", 40, 8)
    before = module.table.read(torch.arange(40))
    gradients = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    optimizer = rt.SGD(module, lr=1, wire_dtype=dtype)
    module(torch.arange(40)).backward(gradients)
    optimizer.step()
    assert torch.equal(module.table.read(torch.arange(40)), before - gradients.to(dtype).float())


def test_every_kind_of_push_takes_a_wire_dtype_and_a_divisor(client):
    table = client.create_table("t", 1, push_handler="add")
    ids, values = np.zeros(1, np.int64), np.array([514], np.float32)
    options = {"wire_dtype": "bfloat16", "divisor": 2}
    table.push(ids, values, **options)
    table.push_async([0], [514], **options).result()
    client.batch().push(table, ids, values, **options).run()
    assert table[0] == 3 * 256
    table.push(ids, values, wire_dtype="torch.bfloat16", divisor=2)
    assert table[0] == 4 * 256
    for wrong in "int8", "bf16":
        with pytest.raises(rowfleet.InvalidArgument, match=f'is {wrong}, and not "bfloat16"'):
            table.push(ids, values, wire_dtype=wrong)
