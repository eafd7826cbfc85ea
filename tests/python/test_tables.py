import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rowfleet
from support import MARKET, together

ROWS = np.arange(40, dtype=np.float32).reshape(10, 4)


@pytest.fixture
def table(client):
    made = client.create_table("t", ROWS.shape)
    made[:] = ROWS
    return made


@pytest.mark.parametrize("same_host", [True, False])
def test_the_example_of_the_manual(same_host):
    with rowfleet.LocalFleet(partitions=2, copies=2) as fleet:
        client = rowfleet.connect(fleet.ip_config, same_host=same_host)
        emb = client.create_table("emb", shape=(1000, 8), dtype="float32")
        emb.set_push_handler("adam", lr=0.01)
        emb.push([3, 900], np.ones((2, 8)))
        client.barrier()
        assert_allclose(client.table("emb").pull([900, 0])[:, 0], [-0.01, 0], rtol=1e-5)
        assert emb.state("step")[[3, 4]].tolist() == [1, 0]
        emb.set_push_handler("row = value * value")
        emb.push([3], np.full((1, 8), 6))
        assert emb[3].tolist() == [36] * 8
    with pytest.raises(rowfleet.FailedPrecondition, match="closed"):
        emb.pull([0])


@pytest.mark.parametrize(
    "ids",
    [
        [7, 1, 7],
        [],
        3,
        np.int8(3),
        range(2, 9, 3),
        slice(None),
        slice(-3, None),
        slice(None, None, -2),
        ...,
        np.array([9, 0], np.uint8),
        np.array([9, 0], np.uint64),
        np.array([9, 0], ">i4"),
        np.array([9, 0], np.longlong),
        np.arange(10)[::3],
        np.array([[1, 2], [3, 4], [5, 6]]).T,
        np.arange(10) % 3 == 0,
        np.frombuffer(b"\0" + np.array([5, 2]).tobytes(), np.int64, offset=1),
    ],
    ids=repr,
)
def test_ids_index_as_in_numpy(table, ids):
    assert_array_equal(table[ids], ROWS[ids], strict=True)
    expected = ROWS.copy()
    expected[ids] = table[ids] = [1, 2, 3, 4]
    assert_array_equal(np.asarray(table), expected)


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ],
)
@pytest.mark.parametrize("id_type", [torch.int32, torch.int64])
def test_torch_in_gives_torch_out(client, dtype, id_type):
    values = (torch.arange(24).reshape(2, 3, 4) % 5).to(getattr(torch, dtype)).permute(2, 1, 0)
    table = client.create_table("t", (6, 3, 2), values.dtype)
    ids = torch.tensor([5, 0, 2, 1], dtype=id_type)
    table.push(ids[:2], values[:2])
    table.push(ids[2:], values[2:].contiguous())
    torch.testing.assert_close(table.pull(ids), values, rtol=0, atol=0)
    assert_array_equal(table.pull(ids.numpy()), values.float().numpy())
    for out in (torch.empty(4, 3, 2, dtype=values.dtype), torch.empty_like(values)):
        assert table.pull(ids, out=out) is out
        assert torch.equal(out, values)


def test_bfloat16_without_torch(client):
    table = client.create_table("t", 3, ml_dtypes.bfloat16)
    values = np.array([1.00390625, 1.01171875, -3e38])  # Two ties.
    table[:] = values
    rounded = values.astype(ml_dtypes.bfloat16)
    assert_array_equal(table[:], rounded.astype(np.float32), strict=True)
    table[:] = rounded[::-1]
    assert table.pull([2, 1, 0], out=np.empty(3, ml_dtypes.bfloat16)).tolist() == rounded.tolist()
    table[:] = np.array([1, 2, 3], np.uint16)
    assert table[:].tolist() == [1, 2, 3]
    assert table[1] == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_tensors_on_a_gpu(table):
    ids = torch.tensor([2, 8], device="cuda")
    table.push(ids, torch.ones(2, 4, device="cuda"))
    assert torch.equal(table.pull(ids), torch.ones(2, 4, device="cuda"))
    assert table.pull([0], out=torch.empty(1, 4, device="cuda")).tolist() == ROWS[:1].tolist()


def test_dense_rows_are_not_copied(client, table):
    for ids in (np.arange(10), torch.arange(10), range(10)):
        for wrap in (np.asarray, lambda rows: torch.from_numpy(rows).requires_grad_()):
            values = np.zeros_like(ROWS)
            batch = client.batch().push(table, ids, wrap(values))
            values += 7
            batch.run()
            assert_array_equal(table[:], values)
            table[:] = 0
    out = torch.zeros(2, 4)
    table[:] = ROWS
    # Nothing asks for the result, so nothing could copy it into `out`.
    table.pull_async([1, 2], out)
    client.flush()
    assert_array_equal(out, ROWS[1:3])


def test_a_deferred_call_keeps_the_storage_that_a_tensor_had(client, table):
    values = torch.ones(1, 4)
    batch = client.batch().push(table, torch.tensor([0]), values)
    values.data = torch.zeros(1, 4)
    batch.run()
    assert table[0].tolist() == [1] * 4


def test_indexing_goes_past_the_handlers(table):
    table.set_push_handler("add")
    table.set_pull_handler("value = row * scale", scale=10)
    table.push([1, 1], 1)
    table[2] = 5
    assert table.pull([1, 2])[:, 0].tolist() == [60, 50]
    assert table[[1, 2]][:, 0].tolist() == [6, 5]


def test_a_bad_call_says_why_and_changes_nothing(client, table):
    small = client.create_table("small", 4, "int8")
    frozen = np.zeros((1, 4), np.float32)
    frozen.flags.writeable = False
    for error, words, call in [
        (IndexError, "id 10 at position 1", lambda: table.push([0, 10], 1)),
        (IndexError, "id -1", lambda: table[-1]),
        (IndexError, "id 9223372036854775808", lambda: table[np.array([2**63], np.uint64)]),
        (ValueError, 'table "t": ids are integers', lambda: table.push([0.5], 1)),
        (ValueError, "mask of all rows", lambda: table[[True, False]]),
        (ValueError, "whole rows", lambda: table[0, 1]),
        (
            ValueError,
            r"shape \[4, 2\], and these ids need \[2, 4\]",
            lambda: table.push([0, 1], np.ones((4, 2))),
        ),
        (ValueError, r"shape \[4\]", lambda: table.push([0, 1], np.ones(4))),
        (ValueError, "cannot hold", lambda: table.push([0], [["a"] * 4])),
        (ValueError, "cannot hold", lambda: small.push([0], [300])),
        (ValueError, "cannot hold", lambda: small.push([0], [0.5])),
        (ValueError, "out is float64", lambda: table.pull([0], out=np.empty((1, 4)))),
        (
            ValueError,
            "out is torch.bfloat16",
            lambda: table.pull([0], out=torch.empty(1, 4).bfloat16()),
        ),
        (ValueError, "read-only", lambda: table.pull(np.array([0]), out=frozen)),
        (ValueError, r"out is float32 \[10, 4\]", lambda: table.pull(np.array([0]), out=ROWS)),
        (ValueError, r"shape \[4, 10\]", lambda: table.push(torch.arange(10), ROWS.reshape(4, 10))),
        (ValueError, "no code travels", lambda: table.set_push_handler(lambda: 0)),
        (ValueError, "rate", lambda: table.set_push_handler("sgd", rate=1)),
        (ValueError, "no dtype 'complex64'", lambda: client.create_table("x", 1, np.complex64)),
        (ValueError, "axis", lambda: client.create_table("x", (1e3, 2))),
        (ValueError, "job cannot be 5", lambda: rowfleet.connect(client.addresses, job=5)),
        (ValueError, "slice indices", lambda: table[0:2.0]),
        (LookupError, '"x"', lambda: client.table("x")),
        (rowfleet.AlreadyExists, "conflicts", lambda: client.create_table("t", 5)),
        (IndexError, "id 4", lambda: client.batch().push(table, [0], 1).pull(small, [4]).run()),
    ]:
        with pytest.raises(error, match=words) as raised:
            call()
        assert isinstance(raised.value, rowfleet.Error)
    assert_array_equal(table[:], ROWS)
    assert small.count_nonzero() == 0


def test_definitions_come_back_as_they_were_given(client):
    options = {
        "weights": [1, 3],
        "initializer": rowfleet.Uniform(-1, 1, seed=2**63),
        "push_handler": rowfleet.Handler("adagrad", {"lr": 0.5}, "mean"),
        "pull_handler": "float16",
    }
    table = client.create_table("t", (8, 2), **options)
    assert client.tables() == [table.describe()] == [rowfleet.TableSpec("t", (8, 2), **options)]
    assert table.describe().state == ("sum",)
    assert table.policy.ids_in(0).tolist() == [0, 1]
    assert [part.tolist() for part in table.policy.locate([1, 2])] == [[0, 1], [1, 0]]
    assert table.created and not client.create_table("t", (8, 2), weights=[1, 3]).created
    assert client.create_table("t", 3, initializer=7, if_exists="replace")[:].tolist() == [7] * 3


def test_books(client):
    book = rowfleet.PartitionBook.from_ranges({"A": [(0, 3), (5, 7)], "B": [(3, 5), (7, 11)]})
    assert book.to_homogeneous("node~B", 3) == 8
    assert book.node_from_homogeneous(6) == ("node~A", 4)
    assert rowfleet.PartitionBook.load(MARKET).policy("node~user").rows == 30
    client.register_book(rowfleet.PartitionBook.from_maps(2, [1, 0, 1]))
    assert client.create_table("t", 3, policy="node").policy.ids_in(1).tolist() == [0, 2]


def test_batches_and_pooling(client, table):
    labels = client.create_table("labels", 10, "int64", initializer=3)
    batch = client.batch().assign(labels, [1], 9).pull(labels, torch.tensor([0, 1]))
    batch.pull_pooled(table, [0, 9, 5], [0, 2, 2], weights=[1, 3, 1], mode="mean")
    for pulled, pooled in (batch.run(), batch.run_async().result()):
        assert torch.equal(pulled, torch.tensor([3, 9]))
        assert pooled[:, 0].tolist() == [27, 0, 20]
    assert table.pull_pooled_async([[0, 9], [1, 1]]).result()[:, 0].tolist() == [36, 8]


def test_a_dropped_future_keeps_its_rows_until_it_is_done(fleet, table):
    table.set_push_handler("add")
    pair = together(lambda rank: rowfleet.connect(fleet, job="drop", rank=rank, world_size=2), 2)
    values = np.ones((1, 4), np.float32)
    kept = weakref.ref(values)
    waiting = pair[0].table("t").push_async([0], values, step=0)
    with pytest.raises(TimeoutError, match="goes on"):
        waiting.result(timeout=0.01)
    assert not waiting.done()
    del values, waiting
    gc.collect()
    assert kept() is not None
    pair[1].table("t").push([], [], step=0)
    pair[0].flush()
    assert kept() is None
    assert table[0].tolist() == [1, 2, 3, 4]


def test_an_asynchronous_failure_is_raised_once(client, table):
    assert isinstance(table.pull_async([99]).exception(), rowfleet.OutOfRange)
    client.flush()
    table.push_async([99], 1)
    with pytest.raises(rowfleet.OutOfRange):
        client.barrier()
    client.flush()


def test_prefetch_keeps_calls_ahead(table):
    asked = []
    batches = (asked.append(row) or [row] for row in range(5))
    for step, (ids, rows) in enumerate(table.prefetch(batches, depth=2)):
        assert ids == [step] and len(asked) == min(step + 3, 5)
        assert_array_equal(rows, ROWS[ids])
    assert step == 4


def test_threads_lose_no_add_and_meet_at_barriers(fleet, client):
    client.create_table("n", 2, "int64", push_handler="add")

    def train(rank):
        with rowfleet.connect(client.addresses[1], job="adders", rank=rank, world_size=3) as member:
            counts = member.table("n")
            for _ in range(200):
                counts.push_async([0, 1], [1, 2])
            member.barrier()
            return counts[:].tolist(), member.describe_job().global_rank

    assert together(train, 3) == [([600, 1200], rank) for rank in range(3)]


def test_a_buffer_of_ids_may_be_filled_again(client, table):
    def refilled():
        ids = np.zeros(1, np.int64)
        for ids[0] in range(3):
            yield ids

    batch = client.batch()
    for ids in refilled():
        batch.pull(table, ids)
    assert_array_equal(np.concatenate(batch.run()), ROWS[:3])
    assert [4 * ids[0] - rows[0, 0] for ids, rows in table.prefetch(refilled())] == [0, 0, 0]


def test_a_tensor_whose_memory_is_not_its_values_is_not_taken_as_it_lies(table):
    ids = torch.tensor([0])
    table.push(ids, torch._neg_view(torch.ones(1, 4)))
    assert table[0].tolist() == [-1] * 4
    with pytest.raises(rowfleet.InvalidArgument, match="Sparse"):
        table.push(ids, torch.ones(1, 4).to_sparse())


def test_a_large_result_keeps_its_memory_while_any_view_of_it_lives(client):
    table = client.create_table("wide", (2, 1 << 20))
    table[1] = 1
    zeros, ones = np.zeros(8, np.int64), np.ones(8, np.int64)
    views = table.pull(ones)[7, 5:], table.pull(torch.from_numpy(ones))[7, 5:]
    other = table.pull(zeros)
    assert all(view.all() for view in views) and not other.any()

    address = other.ctypes.data
    del other
    again = table.pull_async(ones).result()
    assert again.ctypes.data == address and again.all() and again.flags.writeable
