"""Keyed tables, hash_keys and nearest, as Python presents them."""

import pickle

import numpy as np
import pytest
import torch

import rowfleet
import rowfleet.pyg
import rowfleet.torch
from rowfleet import InvalidArgument, KeyedOptions, hash_keys
from support import eventually, ip_config

EDGES = [0, 1, -1, 2**63 - 1, -(2**63), 2**53 + 1]


@pytest.fixture
def counts(client):
    return client.create_keyed_table("counts", (), "int64", push_handler="add")


# Computed with the xxhash package. There is a length for each of XXH3's paths.
@pytest.mark.parametrize(
    ("text", "namespace", "key"),
    [
        ("", "", 4696993233866070003),
        ("a", "", 8745009104447747809),
        ("68fd1e64", "C1", -4937280788115045826),
        ("68fd1e64", "C2", -8268030556387154633),
        ("naïve 鍵 🔑", "länder", -147980628394240036),
        ("x" * 100, "url", 868281418997544406),
        ("x" * 200, "url", 2167391301458894215),
        ("x" * 2000, "url", 3252215452067183663),
    ],
    ids=range(8),
)
def test_a_strings_key_never_changes(text, namespace, key):
    assert hash_keys(text, namespace) == key
    assert hash_keys([text, text.encode()], namespace=namespace).tolist() == [key, key]


def test_hash_keys_keeps_the_shape_of_any_container():
    class Column:
        def __array__(self, dtype=None, copy=None):
            return np.array(nested, dtype)

    nested = [["a", "bc", ""], ["def", "a", "g\0h"]]
    keys = [[hash_keys(text) for text in line] for line in nested]
    assert len(np.unique(keys)) == 5
    for given in nested, Column(), *(np.array(nested, kind) for kind in "USO"):
        assert hash_keys(given).dtype == np.int64
        assert hash_keys(given).tolist() == keys
    assert hash_keys(np.array(nested).T).T.tolist() == keys
    assert hash_keys(iter(nested[0])).tolist() == hash_keys(tuple(nested[0])).tolist() == keys[0]
    assert hash_keys([]).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([["a", None]], "None at position 1 is not a string"),
        ([[["a", "b"], [float("nan"), "c"]]], r"nan at position \[1, 0\]"),
        ([np.arange(2)], "0 at position 0 is not a string"),
        ([[["a", "b"], ["c"]]], "different lengths"),
        ([["\ud800"]], "not valid Unicode"),
        ([7], "7 is not a string"),
        ([["a"], 1], "the namespace is 1"),
    ],
)
def test_hash_keys_says_what_is_not_a_string(arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        hash_keys(*arguments)


def test_the_same_bits_are_the_same_key_in_every_form(counts):
    signed = np.array(EDGES)
    unsigned = signed.view(np.uint64)
    mixed = [*unsigned.tolist()[:3], *EDGES[3:]]
    forms = [EDGES, mixed, signed, unsigned, unsigned.astype(">u8"), np.array(mixed, object)]
    forms += [torch.from_numpy(signed), torch.from_numpy(unsigned), [*unsigned[:3], *signed[3:]]]
    forms += [np.repeat(unsigned, 2)[::2], [mixed[:3], mixed[3:]]]
    for keys in forms:
        counts.push(keys, 1)
    assert sorted(counts.keys().tolist()) == sorted(EDGES)
    for keys in forms:
        assert counts.pull(keys).reshape(-1).tolist() == [len(forms)] * len(EDGES)
        assert counts.contains(keys).all()
    assert counts[2**64 - 1] == counts.pull(np.int8(-1)) == len(forms)
    assert (2**64 - 1 in counts, 2**53 in counts) == (True, False)
    assert counts.pull(range(2**63 - 2, 2**63 + 2)).tolist() == [0, len(forms), len(forms), 0]


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ([1, 2.0], InvalidArgument, "2.0 at position 1 is of type float; rowfleet.hash_keys"),
        (torch.ones(2), InvalidArgument, "is of type float; rowfleet.hash_keys"),
        ([1, "a"], InvalidArgument, "'a' at position 1 is of type str; rowfleet.hash_keys"),
        (np.array([True]), InvalidArgument, "is of type bool"),
        (slice(3), InvalidArgument, r"use keys\(\) or scan\(\)"),
        ([1, 2**64], rowfleet.OutOfRange, "at position 1 does not fit"),
        (-(2**63) - 1, rowfleet.OutOfRange, "does not fit"),
    ],
)
def test_what_is_not_a_key_is_refused(counts, keys, error, message):
    for call in counts.pull, counts.contains, counts.erase, lambda keys: counts.push(keys, 1):
        with pytest.raises(error, match=message):
            call(keys)
    assert len(counts) == 0


@pytest.mark.parametrize("same_host", [True, False])
def test_every_read_gives_an_unknown_key_its_initial_row_or_zeros(fleet, client, same_host):
    initializer = rowfleet.Normal(seed=3)
    initial = client.create_table("dense", (9, 2), initializer=initializer)[8].tolist()
    client.create_keyed_table("t", 2, initializer=initializer)[5] = [1, 2]
    keys = np.array([5, 8])
    bags = keys[:, None]
    with rowfleet.connect(fleet, observer=True, same_host=same_host) as reader:
        t = reader.table("t")
        for option, unknown in ({}, initial), ({"missing": "zeros"}, [0, 0]):
            batch = reader.batch().pull(t, keys, **option).read(t, keys, **option)
            results = batch.pull_pooled(t, bags, **option).run()
            for name, ids in ("pull", keys), ("read", keys.tolist()), ("pull_pooled", bags):
                results.append(getattr(t, name)(ids, **option))
                results.append(getattr(t, f"{name}_async")(ids, **option).result())
            results += [rows for _, rows in t.prefetch([keys], **option)]
            assert [rows.tolist() for rows in results] == [[[1, 2], unknown]] * 10
        assert len(t) == 1
        with pytest.raises(InvalidArgument, match='not "initial" or "zeros"'):
            t.pull(keys, missing="zero")


def test_random_calls_agree_with_a_dictionary(counts):
    random, model = np.random.default_rng(1), {}
    known = random.integers(-(2**63), 2**63, 300)
    for _ in range(60):
        keys = random.choice(known, random.integers(40))
        if random.random() < 0.3:
            counts.erase(keys)
            model = {key: value for key, value in model.items() if key not in keys}
        else:
            counts.push(keys, 2)
            for key in keys.tolist():
                model[key] = model.get(key, 0) + 2
        assert len(counts) == len(model)
        assert counts.contains(known).tolist() == [key in model for key in known.tolist()]
    pieces = list(counts.scan(with_rows=True, piece_keys=16))
    assert all(0 < len(keys) <= 16 for keys, _ in pieces)
    keys, rows = map(np.concatenate, zip(*pieces, strict=True))
    assert sorted(zip(keys.tolist(), rows.tolist(), strict=True)) == sorted(model.items())


def test_state_follows_the_key(client):
    t = client.create_keyed_table("t", (2, 2), "bfloat16", initializer=1, push_handler="adagrad")
    t.push([-5, 6], 3, lr=0.5)
    t.erase([6])
    sums = pickle.loads(pickle.dumps(t.state("sum")))
    assert sums.keyed and sums[[-5, 6]][:, 0, 0].tolist() == [9, 0]
    for table, value in (t, 0.5), (sums, 9):
        ((keys, rows),) = table.scan(with_rows=True)
        assert (keys.tolist(), rows.dtype) == ([-5], np.float32)
        assert rows.tolist() == [[[value] * 2] * 2]
    found = t.contains(torch.tensor([[-5, 6]]))
    assert found.dtype == torch.bool and found.tolist() == [[True, False]]


@pytest.mark.parametrize(("evict", "survivor"), [("lru", 1), ("lfu", 0)])
def test_admission_and_eviction_are_as_asked(client, evict, survivor):
    t = client.create_keyed_table("t", 1, capacity=4, admit_after=2, evict=evict)
    keys = np.flatnonzero(t.policy.locate(range(50))[0] == 0)
    for index in 0, 0, 0, 0, 1, 1, 2, 2, 3:
        t.push(keys[index], 1)
    assert sorted(t.keys()) == [keys[survivor], keys[2]]


def test_keys_expire(client):
    t = client.create_keyed_table("t", 1, ttl=0.05)
    t.push([1, 2], 1)
    eventually(lambda: len(t) == 0)


def test_a_keyed_table_describes_itself(client):
    options = {"capacity": 10, "admit_after": 3, "evict": "lfu", "ttl": 1.5}
    t = client.create_keyed_table("t", row_shape=(4,), **options)
    spec = rowfleet.TableSpec("t", (0, 4), keyed=KeyedOptions(**options))
    assert client.tables() == [t.describe()] == [spec]
    opened = client.table("t")
    assert opened and opened.keyed and (opened.shape, opened.row_shape) == ((0, 4), (4,))
    assert repr(opened) == "<Table 't': keyed, with float32 rows of [4]>"
    assert (opened.keys().dtype, opened.keys().shape, list(opened.scan())) == (np.int64, (0,), [])
    assert not client.create_keyed_table("t", 4, **options).created
    with pytest.raises(rowfleet.AlreadyExists):
        client.create_keyed_table("t", 4)
    with pytest.raises(rowfleet.AlreadyExists):
        client.create_table("t", (0, 4))


@pytest.mark.parametrize(
    "option",
    [{"capacity": 0}, {"capacity": 1e6}, {"admit_after": 0}, {"evict": "fifo"}, {"ttl": "1h"}],
)
def test_a_bad_option_is_named(client, option):
    with pytest.raises(InvalidArgument, match=next(iter(option))):
        client.create_keyed_table("t", 4, **option)


def test_what_needs_the_other_kind_of_table_says_so(client):
    keyed = client.create_keyed_table("node~_N~x", 4)
    dense = client.create_table("dense", 3, initializer=7)
    for call in (
        lambda: list(keyed),
        lambda: np.asarray(keyed),
        lambda: keyed.policy.ids_in(0),
        lambda: rowfleet.torch.Embedding(client, keyed.name),
        lambda: rowfleet.pyg.FeatureStore(client).get_tensor(None, "x", torch.tensor([1])),
        lambda: rowfleet.pyg.split_seeds(keyed, client),
        lambda: rowfleet.Preload(keyed.describe(), fill=np.ones_like),
        lambda: dense.contains([1]),
        lambda: dense.erase([1]),
        dense.keys,
    ):
        with pytest.raises(InvalidArgument, match="keyed"):
            call()
    assert not dense.keyed and list(dense) == [7, 7, 7] and 7 in dense and 1 not in dense


def test_a_hosted_server_preloads_a_keyed_table_and_gives_its_handler_the_keys(tmp_path):
    def own_key(call):
        call.rows = call.ids

    spec = rowfleet.TableSpec("t", 0, "int64", push_handler="own_key", keyed=KeyedOptions())
    with (
        ip_config(tmp_path) as path,
        rowfleet.Server(path, tables=[rowfleet.Preload(spec)], push_handlers={"own_key": own_key}),
        rowfleet.connect(path) as client,
    ):
        client.table("t").push(EDGES, 0)
        assert client.table("t").pull(EDGES).tolist() == EDGES


@pytest.mark.parametrize("metric", ["dot", "cosine", "l2"])
@pytest.mark.parametrize(("keyed", "dtype"), [(True, "float32"), (False, "float64")])
def test_nearest_agrees_with_numpy(client, metric, keyed, dtype):
    random = np.random.default_rng(2)
    rows, queries = random.normal(size=(200, 8)), random.normal(size=(2, 3, 8))
    if keyed:
        table, ids = client.create_keyed_table("t", 8, dtype), random.integers(-(2**63), 0, 200)
    else:
        table, ids = client.create_table("t", rows.shape, dtype), np.arange(200)
    table[ids] = rows
    norms = np.linalg.norm(queries, axis=-1, keepdims=True) * np.linalg.norm(rows, axis=1)
    distances = np.linalg.norm(queries[..., None, :] - rows, axis=-1)
    exact = {"dot": queries @ rows.T, "cosine": queries @ rows.T / norms, "l2": distances}[metric]
    order = np.argsort(exact if metric == "l2" else -exact)[..., :10]
    found, scores = table.nearest(queries, metric=metric)
    assert found.tolist() == ids[order].tolist() and scores.dtype == dtype
    np.testing.assert_allclose(scores, np.take_along_axis(exact, order, -1), rtol=1e-4)


def test_nearest_takes_what_other_calls_take(client, counts):
    t = client.create_keyed_table("t", 2, "float16")
    assert t.nearest([[1, 0]])[0].shape == (1, 0)
    t[[7, -7, 9]] = [[1, 0], [1, 0], [2, 0]]
    assert [part.tolist() for part in t.nearest([1, 0])] == [[9, -7, 7], [2, 1, 1]]
    ids, scores = t.nearest(torch.ones(1, 2, dtype=torch.bfloat16, requires_grad=True), k=1)
    assert torch.equal(ids, torch.tensor([[9]])) and torch.equal(scores, torch.tensor([[2.0]]))
    assert len(t.nearest(np.empty((0, 2)))[0]) == 0
    for call, message in (
        (lambda: t.nearest([1, 0, 0]), r"shape \[3\], which must end with .* \[2\]"),
        (lambda: t.nearest([1, 0], metric="L1"), "the metric is 'L1'"),
        (lambda: t.nearest([1, 0], k=-1), "k is -1"),
        (lambda: counts.nearest([1]), "float"),
    ):
        with pytest.raises(InvalidArgument, match=message):
            call()
