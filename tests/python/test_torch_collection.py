"""Keyed modules, EmbeddingCollection, and both under torch.compile."""

import itertools

import pytest
import torch
from torch.testing import assert_close

import rowfleet
import rowfleet.torch as rt

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KEYS = torch.tensor([-(2**63), -1, 0, 5, 2**40, 2**63 - 1])


@pytest.mark.parametrize("mode", [None, "sum", "mean", "max"])
def test_a_keyed_module_follows_torchs_on_numbered_keys(client, mode):
    torch.manual_seed(0)
    options = {"mode": mode} if mode else {}
    kind, local = (
        (rt.KeyedEmbeddingBag, torch.nn.EmbeddingBag)
        if mode
        else (rt.KeyedEmbedding, torch.nn.Embedding)
    )
    ours = kind(client, "e", 3, padding_idx=2**64 - 1, **options)
    start = ours.table.pull(KEYS).index_fill(0, torch.tensor(1), 0)
    theirs = local.from_pretrained(start, freeze=False, padding_idx=1, **options)
    optimizers = rt.Adagrad(ours, lr=0.1), torch.optim.Adagrad(theirs.parameters(), lr=0.1)
    for places in torch.randint(len(KEYS), (20, 4, 3)):
        for rows, optimizer in zip((ours(KEYS[places]), theirs(places)), optimizers, strict=True):
            optimizer.zero_grad()
            (rows - 1).square().sum().backward()
            optimizer.step()
    assert len(ours.table) == len(KEYS) - 1
    with pytest.warns(UserWarning, match="reads as zeros"):
        served = rt.to_local(ours)
    for module in ours, served:
        assert_close(module(KEYS[places]), theirs(places))
    assert not served(torch.tensor([[1, 6]])).any()


def test_in_eval_a_keyed_module_trains_the_rows_that_it_has_and_creates_none(client):
    module = rt.KeyedEmbedding(client, "e", 1, initializer=0)
    optimizer = rt.SGD(module, lr=1)
    for keys in KEYS[:1], KEYS:
        module(keys).sum().backward()
        optimizer.step()
        module.eval()
    assert len(module.table) == 1 and module(KEYS[:2]).tolist() == [[-2], [0]]


def test_a_module_of_the_wrong_kind_names_the_right_one(client):
    rt.KeyedEmbedding(client, "keyed", 2)
    rt.Embedding(client, "dense", 2, 2)
    with pytest.raises(rowfleet.InvalidArgument, match="use KeyedEmbedding"):
        rt.Embedding(client, "keyed")
    with pytest.raises(rowfleet.InvalidArgument, match="use Embedding"):
        rt.KeyedEmbeddingBag(client, "dense")


def _collection(client, prefix=""):
    small = {"initializer": rowfleet.Normal(seed=1)}
    items = rt.Embedding(client, prefix + "items", 10, 3, padding_idx=0, **small)
    torch.manual_seed(0)
    return rt.EmbeddingCollection(
        {
            "items": items,
            "other.item": items,
            "sum": rt.EmbeddingBag(client, prefix + "items", mode="sum", padding_idx=0),
            "max": rt.EmbeddingBag(client, prefix + "max", 10, 2, mode="max", **small),
            "keys": rt.KeyedEmbeddingBag(
                client, prefix + "keys", 4, include_last_offset=True, missing="zeros", **small
            ),
            "frozen": rt.Embedding(client, prefix + "frozen", 10, 1, freeze=True, **small),
            "unused": rt.KeyedEmbedding(client, prefix + "unused", 1, initializer=0),
            "local": torch.nn.EmbeddingBag(10, 2),
        }
    )


def _features(seed):
    ids = torch.randint(10, (9, 5), generator=torch.Generator().manual_seed(seed))
    offsets = torch.tensor([0, 2, 2, 5])
    return {
        **dict(zip(["items", "other.item", "frozen", "unused"], ids[:4, :3], strict=True)),
        "sum": (ids[4], offsets[:-1], torch.linspace(1, 2, 5)),
        "max": (ids[5], offsets[:-1]),
        "keys": (ids[6] << 40, offsets),
        "local": ids[6:],
    }


def _loss(rows):
    return sum((rows[name] - 1).square().sum() for name in rows if name != "unused")


def _one_by_one(collection):
    return lambda features: {
        name: collection[name](*(given if isinstance(given, tuple) else [given]))
        for name, given in features.items()
    }


def _trained(collection, loss_of):
    optimizer = rt.Adam(collection, lr=0.1)
    for seed in range(5):
        loss_of(_features(seed)).backward()
        optimizer.step()
    return rt.to_local(collection).state_dict()


def test_a_collection_trains_as_its_modules_do_in_one_trip_each_way(client, monkeypatch):
    apart, together = _collection(client, "apart "), _collection(client)
    expected = _trained(apart, lambda features: _loss(_one_by_one(apart)(features)))
    trips, run = [], rowfleet.Batch.run
    monkeypatch.setattr(rowfleet.Batch, "run", lambda batch: trips.append(1) or run(batch))
    assert_close(_trained(together, lambda features: _loss(together(features))), expected)
    assert len(trips) == 2 * 5 and len(together["unused"].table) == 0
    rows = together(_features(0))
    assert not rows["frozen"].requires_grad
    assert_close(rt.to_local(together)(_features(0)), rows)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_compiled_model_trains_as_an_eager_one(client, is_whole, dynamic):
    results = []
    for prefix in "eager ", "compiled ":
        collection = _collection(client, prefix)
        forward = collection if is_whole else _one_by_one(collection)

        def loss_of(features, forward=forward):
            return _loss(forward(features))

        if prefix == "compiled ":
            torch.compiler.reset()
            loss_of = torch.compile(loss_of, fullgraph=True, backend="aot_eager", dynamic=dynamic)
        results.append(_trained(collection, loss_of))
    assert_close(*results)


def test_the_compiler_neither_merges_equal_lookups_nor_trains_an_unused_one(client):
    module = rt.KeyedEmbedding(client, "e", 1, initializer=0)
    optimizer = rt.SGD(module, lr=1)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def forward(used, unused):
        return module(used) + module(used), module(unused)

    forward(KEYS[:1], KEYS[1:])[0].sum().backward()
    optimizer.step()
    assert len(module.table) == 1 and module(KEYS[:1]).item() == -2


def test_a_collection_saves_by_name_and_keeps_its_modules_hooks(client):
    def make(names):
        local = {name: torch.nn.Embedding(1, 1) for name in names}
        return rt.EmbeddingCollection(
            local | {"k": rt.KeyedEmbedding(client, "e", 1, initializer=0)}
        )

    first, second = make(["a", "b"]), rt.to_local(make(["b", "a"]))
    first["k"].table[[0]] = 3
    second.load_state_dict(rt.to_local(first).state_dict())
    features = dict.fromkeys(first, torch.tensor([0]))
    assert_close(second(features), first(features))
    first["k"].register_forward_hook(lambda module, inputs, rows: 10 * rows)
    assert first(features)["k"] == rt.to_local(first)(features)["k"] == 30


class KeyedJaggedTensor:
    """The part of TorchRec's class that holds the data."""

    def __init__(self, keys, values, lengths, weights):
        self.keys, self.values, self.lengths = lambda: keys, lambda: values, lambda: lengths
        self.weights_or_none = lambda: weights


def test_jagged_features_in_any_form_give_the_same_rows(client):
    bags = rt.EmbeddingBag(client, "e", 10, 2, mode="sum")
    last = rt.EmbeddingBag(client, "e", mode="sum", include_last_offset=True)
    collection = rt.EmbeddingCollection({"b": last, "a": bags, "c": rt.Embedding(client, "e")})
    rows, ids = torch.from_numpy(bags.table[:]), torch.arange(7)
    expected = {"a": torch.stack([rows[0] + rows[1], 0 * rows[0]]), "b": rows[3:5], "c": rows[5:7]}
    lengths = torch.tensor([2, 0, 0, 1, 1, 1, 0, 2], dtype=torch.int32)
    assert_close(collection(KeyedJaggedTensor([*"axbc"], ids, lengths, None)), expected)
    weighted = collection(KeyedJaggedTensor([*"axbc"], ids, lengths, torch.full((7,), 2.0)))
    assert_close(weighted["b"], 2 * expected["b"])
    assert list(weighted) == [*"bac"]
    lists = {"a": [[0, 1], []], "b": [[3], [4]], "c": [[], [5, 6]]}
    nested = {
        name: torch.nested.nested_tensor([ids[bag] for bag in some], layout=torch.jagged)
        for name, some in lists.items()
    }
    assert_close(collection(nested), expected)
    with pytest.raises(rowfleet.InvalidArgument, match=r"no feature 'b' among \['a'\]"):
        collection({"a": ids})
    with pytest.raises(rowfleet.InvalidArgument, match="'b' is a list"):
        collection({"b": [1, 2]})


@pytest.mark.parametrize("synchronous", [False, True])
def test_prefetched_rows_are_one_step_stale_and_no_update_is_lost(client, synchronous):
    collection = rt.EmbeddingCollection({"f": rt.Embedding(client, "e", 9, 1, initializer=0)})
    optimizer, seen = rt.SGD(collection, lr=1, synchronous=synchronous), []
    batches = [({"f": torch.tensor([0, step])}, step) for step in range(1, 6)]
    for features, _ in collection.prefetch(batches, lambda batch: batch[0]):
        seen.append(collection({"f": features["f"].clone()})["f"][0])
        seen[-1].backward()
        optimizer.step()
    assert torch.cat(seen).tolist() == [0, 0, -1, -2, -3] and collection["f"].table[0] == -5


def test_a_bad_id_that_is_prefetched_is_raised_by_its_own_batch_alone(client):
    collection = rt.EmbeddingCollection({"f": rt.Embedding(client, "e", 2, 1)})
    batches = [{"f": torch.tensor([id])} for id in (0, 5, 1, 6)]
    for number, batch in enumerate(itertools.islice(collection.prefetch(batches), 3)):
        if number == 1:
            with pytest.raises(rowfleet.OutOfRange):
                collection(batch)
        else:
            collection(batch)
    client.flush()
