import copy

import pytest
import torch
from torch.optim import lr_scheduler
from torch.testing import assert_close

import rowfleet
import rowfleet.torch as rt
from support import together

COUNT, WIDTH = 20, 4


def _twin(ours, kind=torch.nn.Embedding, **options):
    return kind.from_pretrained(torch.from_numpy(ours.table[:]), freeze=False, **options)


def _assert_same(ours, theirs):
    assert_close(torch.from_numpy(ours.table[:]), theirs.weight.detach(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("synchronous", [True, False])
@pytest.mark.parametrize(
    ("name", "options", "every_row"),
    [
        ("SGD", {}, False),
        ("Adagrad", {}, False),
        ("Adam", {}, True),
        ("AdamW", {}, True),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}, True),
    ],
)
def test_an_embedding_follows_torchs_for_100_steps(client, name, options, every_row, synchronous):
    torch.manual_seed(1)
    ours = rt.Embedding(client, "e", COUNT, WIDTH)
    theirs = _twin(ours)
    start, target = theirs.weight.detach().clone(), torch.randn(COUNT, WIDTH)
    optimizers = (
        getattr(rt, name)(ours, lr=0.05, synchronous=synchronous, **options),
        getattr(torch.optim, name)(theirs.parameters(), lr=0.05, **options),
    )
    schedulers = [lr_scheduler.CosineAnnealingLR(optimizer, 100) for optimizer in optimizers]
    for _ in range(100):
        lookups = torch.randint(COUNT, (3, 5)), torch.randperm(COUNT)[: COUNT if every_row else 3]
        for model, optimizer, scheduler in zip((ours, theirs), optimizers, schedulers, strict=True):
            optimizer.zero_grad()
            sum((model(ids) - target[ids]).square().mean() for ids in lookups).backward()
            optimizer.step()
            scheduler.step()
    _assert_same(ours, theirs)
    assert (theirs.weight - start).abs().mean() > 0.1


def test_a_scheduler_may_change_more_than_the_rate(client):
    ours = rt.Embedding(client, "e", COUNT, WIDTH)
    theirs = _twin(ours)
    for model, optimizer in (
        (ours, rt.SGD([{"params": ours}], momentum=0.9)),
        (theirs, torch.optim.SGD(theirs.parameters(), momentum=0.9)),
    ):
        scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=12)
        for _ in range(12):
            optimizer.zero_grad()
            model(torch.arange(COUNT)).square().sum().backward()
            optimizer.step()
            scheduler.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    _assert_same(ours, theirs)


@pytest.mark.parametrize("padding_idx", [None, 2])
@pytest.mark.parametrize(
    ("mode", "weighted"),
    [("sum", None), ("mean", None), ("max", None), ("sum", "fixed"), ("sum", "learned")],
)
def test_bags_follow_torchs(client, mode, weighted, padding_idx):
    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": True}
    ours = rt.EmbeddingBag(client, "e", COUNT, WIDTH, **options)
    theirs = _twin(ours, torch.nn.EmbeddingBag, **options)
    ids, offsets = torch.tensor([1, 2, 19, 1, 2, 7, 7, 15]), torch.tensor([0, 4, 4, 5, 8])
    results = []
    for model, optimizer in (
        (ours, rt.SGD(ours, 0.1)),
        (theirs, torch.optim.SGD(theirs.parameters(), 0.1)),
    ):
        weights = weighted and torch.linspace(1, 2, 8).requires_grad_(weighted == "learned")
        outputs = (
            model(ids, offsets, weights),
            model(ids.view(2, 4), None, weighted and weights.view(2, 4))
            if model is ours
            else model(ids, torch.tensor([0, 4, 8]), weights),
        )
        torch.cat(outputs).square().sum().backward()
        optimizer.step()
        results.append((outputs, weighted and weights.grad))
    assert_close(*results)
    _assert_same(ours, theirs)


def test_padding_frozen_and_unused_modules_do_not_change(client):
    model = torch.nn.ModuleList(
        [
            rt.Embedding(client, "a", 3, 1, initializer=1, padding_idx=-1),
            rt.Embedding(client, "b", 3, 1, initializer=1, freeze=True),
            rt.Embedding(client, "c", 3, 1, initializer=1),
        ]
    )
    optimizer = rt.SGD(model, lr=1)
    ids = torch.tensor([0, 2])
    rows = model[0](ids).add_(model[1](ids))
    assert rows.tolist() == [[2], [1]]
    ids.fill_(1)  # As a loader that reuses its buffer does.
    rows.sum().backward()
    optimizer.step()
    optimizer.step()
    assert [module.table[:].ravel().tolist() for module in model] == [
        [0, 1, 1],
        [1, 1, 1],
        [1, 1, 1],
    ]
    with pytest.raises(rowfleet.InvalidArgument, match="not their parameters"):
        rt.SGD(torch.nn.Linear(1, 1).parameters())


def test_two_trainers_step_as_one_on_their_mean_gradient(fleet, client):
    torch.manual_seed(1)
    whole = rt.Embedding(client, "e", COUNT, WIDTH)
    theirs = _twin(whole)
    batches = torch.randint(COUNT, (10, 2, 6))

    def train(rank):
        with rowfleet.connect(fleet, job="pair", rank=rank, world_size=2) as member:
            ours = rt.Embedding(member, "e")
            for half in batches.split(5):
                optimizer = rt.Adagrad(ours, lr=0.1)  # A second one goes on with the state.
                for batch in half:
                    loss = ours(batch[rank]).square().mean()
                    loss.backward()
                    optimizer.step()

    together(train, 2)
    optimizer = torch.optim.Adagrad(theirs.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        theirs(batch).square().mean().backward()
        optimizer.step()
    _assert_same(whole, theirs)


@pytest.mark.parametrize("unscales_first", [False, True])
def test_a_grad_scaler_unscales_and_skips_an_overflow(client, unscales_first):
    module = rt.Embedding(client, "e", 2, 1, initializer=1)
    optimizer, scaler = rt.SGD(module, lr=0.25), torch.amp.GradScaler("cpu", init_scale=1024)
    for gradient in (1, 1e38, 2):
        scaler.scale(module(torch.tensor([1])).sum() * gradient).backward()
        if unscales_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert module.table[:].tolist() == [[1], [0.25]] and scaler.get_scale() == 512


def test_each_optimizer_takes_its_own_kind_of_step(client):
    module = rt.Embedding(client, "e", 1, 1, initializer=1)
    sgd, _ = rt.SGD(module, lr=0.125), rt.Adam(module)
    module(torch.tensor([0])).sum().backward()
    module.zero_grad()
    (4 * module(torch.tensor([0]))).sum().backward()
    sgd.step()
    assert module.table[0] == 0.5
