"""rowfleet.torch.save and resume."""

import contextlib
import hashlib
import multiprocessing
import os
import random
import shutil
import signal

import numpy as np
import pytest
import torch

import rowfleet
import rowfleet.torch as rt
from support import PATIENCE, ROOT, together

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def _train(fleet, rank, result, pause_at=None, paused=None):
    """Twelve steps that depend on every part of the state, with a save after each fourth."""
    torch.manual_seed(0)
    client = rowfleet.connect(fleet, job="resumed", rank=rank, world_size=2)
    rows = rt.EmbeddingCollection(
        {
            "dense": rt.Embedding(client, "dense", 20, 4),
            "keyed": rt.KeyedEmbeddingBag(client, "keyed", 4, admit_after=2, capacity=12),
        }
    )
    model = torch.nn.ModuleList([rows, torch.nn.Linear(4, 1), torch.nn.Dropout()])
    dense, sparse = torch.optim.Adam(model.parameters()), rt.Adam(model, lr=0.1)
    state = {"model": model, "dense": dense, "sparse": sparse, "totals": {"loss": 0.0}}
    state["rate"] = torch.optim.lr_scheduler.OneCycleLR(sparse, 0.1, total_steps=13)
    state["counts"] = client.create_table("counts", 1, push_handler="add")
    state["generator"] = torch.Generator().manual_seed(rank)
    for seed in torch.manual_seed, np.random.seed, random.seed:
        seed(rank)

    def batch(step):
        ids = torch.randint(20, (6, 3), generator=torch.Generator().manual_seed(2 * step + rank))
        return {"dense": ids[:, 0], "keyed": ids << 50}

    start = rt.resume(client, state)
    for step, features in enumerate(rows.prefetch(map(batch, range(start, 12))), start):
        target = random.random() + np.random.rand() + torch.rand(1, generator=state["generator"])
        loss = (model[1](model[2](sum(rows(features).values()))) - target).square().mean()
        model.zero_grad()
        loss.backward()
        for stepper in dense, sparse, state["rate"]:
            stepper.step()
        state["totals"]["loss"] += loss.item()
        state["counts"].push_async([0], 1)
        if step % 4 == 3:
            rt.save(client, state, step + 1, incremental=True)
        if step == pause_at:
            paused.wait()
            signal.pause()
    with pytest.warns(UserWarning):
        tensors = rt.to_local(model).state_dict().values()
    digest = hashlib.sha256(b"".join(one.numpy().tobytes() for one in tensors)).hexdigest()
    result.put((rank, digest, state["totals"], state["counts"][0]))
    client.close()


def _run(fleet, kill_at=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rowfleet.torch", "torch._dynamo"])
    result, paused = context.Queue(), context.Barrier(3)
    trainers = [
        context.Process(target=_train, args=(fleet.ip_config, rank, result, kill_at, paused))
        for rank in range(2)
    ]
    try:
        for trainer in trainers:
            trainer.start()
        if kill_at is not None:
            return paused.wait(PATIENCE)
        outcomes = sorted(result.get(timeout=PATIENCE) for _ in trainers)
        for trainer in trainers:
            trainer.join(PATIENCE)
        return outcomes
    finally:
        for trainer in trainers:
            trainer.kill()
            trainer.join()


def test_a_run_whose_trainers_or_fleet_are_killed_ends_with_the_same_bits(tmp_path):
    (tmp_path / "calm").mkdir()
    with rowfleet.LocalFleet(2, checkpoint_dir=tmp_path / "calm") as fleet:
        expected = _run(fleet)
    assert expected[0][3] == 2 * 12 and expected[0][1] != expected[1][1]

    with contextlib.ExitStack() as held:

        def new_fleet(**options):
            options |= {"checkpoint_dir": tmp_path, "keep_checkpoints": 1}
            return held.enter_context(rowfleet.LocalFleet(2, **options))

        def kill(fleet):
            for server in fleet.status()["servers"]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(server["pid"], signal.SIGKILL)

        fleet = new_fleet()
        _run(fleet, kill_at=2)  # Before the first save.
        _run(fleet, kill_at=5)
        kill(fleet)
        _run(fleet := new_fleet(), kill_at=9)
        kill(fleet)
        assert _run(new_fleet(restore="latest")) == expected


@pytest.fixture
def saving(tmp_path):
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path, keep_checkpoints=1) as fleet:
        yield fleet


def test_two_jobs_on_a_fleet_each_resume_their_own(saving):
    client = rowfleet.connect(saving)
    shared = rt.Embedding(client, "0", 1, 1, freeze=True)
    first, second = (rt.Embedding(client, name, 1, 1, initializer=1) for name in "ab")
    rt.save(client, {"model": first, "shared": shared}, 5)
    assert rt.resume(client, {"model": second, "shared": shared}) == 0
    rt.save(client, {"model": second, "shared": shared}, 7)
    first.table[0] = second.table[0] = 2
    assert rt.resume(client, {"model": first, "shared": shared}) == 5
    assert (first.table[0], second.table[0]) == (1, 2) and len(client.tables()) == 3


def test_a_table_that_another_job_is_training_is_not_taken_back(saving):
    model = rt.Embedding(rowfleet.connect(saving), "a", 1, 1, initializer=1)
    optimizer = rt.SGD(model, lr=1)
    rt.resume(model.table.client, {"model": model})
    model(torch.tensor([0])).backward()
    optimizer.step()
    visitor = rowfleet.connect(saving)
    with pytest.raises(rowfleet.FailedPrecondition, match='is training "a"'):
        rt.resume(visitor, {"model": rt.Embedding(visitor, "a")})
    assert model.table[0] == 0


def test_a_state_that_does_not_fit_is_named_and_no_table_changes(saving):
    client = rowfleet.connect(saving)
    model = rt.Embedding(client, "a", 1, 1, initializer=1)
    rt.save(client, {"model": model, "extra": {}}, 1, name="best")
    model.table[0] = 2
    larger = torch.nn.Sequential(model, rt.Embedding(client, "0", 1, 1))
    for state, words in (
        ({"model": model}, "'extra' is in only one"),
        ({"model": larger, "extra": {}}, "pass name='best'"),
    ):
        with pytest.raises(rowfleet.Error, match=words):
            rt.resume(client, state)
    for value, words in (3, "put plain values in a dict"), ({"code": print}, "pickled code"):
        with pytest.raises(rowfleet.InvalidArgument, match=words):
            rt.save(client, {"model": model, "extra": value}, 2)
    assert model.table[0] == 2 and len(client.tables()) == 2
    rt.save(client, {"model": model, "extra": {}}, 2)
    with pytest.warns(UserWarning, match=r"lacks the tables \['0'\]"):
        assert rt.resume(client, {"model": larger, "extra": {}}, name="best") == 1
    assert model.table[0] == 1


def test_a_table_that_fills_the_fleet_is_resumed(tmp_path):
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path, max_memory="48M") as fleet:
        client = rowfleet.connect(fleet)
        state = {"model": rt.Embedding(client, "a", 1 << 16, 128, initializer=1)}
        rt.resume(client, state)
        state["model"].table[0] = 2
        rt.resume(client, state)
        assert (state["model"].table[0] == 1).all()


def test_a_save_fails_on_all_trainers_and_stores_what_they_share_once(saving):
    def job(size, action):
        def member(rank):
            with rowfleet.connect(saving, job="j", rank=rank, world_size=size) as client:
                return action(client)

        return together(member, size)

    def save(client):
        state = {"shared": {"weights": torch.ones(1 << 20)}, "own": {"rank": client.rank}}
        saved = rt.save(client, state, 3, name="taken")
        with pytest.raises(rowfleet.Error, match="a checkpoint .+ already"):
            rt.save(client, state, 4, name="taken")
        with pytest.raises(rowfleet.InvalidArgument, match=r"different steps: \[0, 1\]"):
            rt.save(client, state, client.rank)
        return saved.bytes

    def resume(client):
        return rt.resume(client, state := {"shared": {}, "own": {}}), state["own"]["rank"]

    assert all(4 << 20 < size < 5 << 20 for size in job(2, save))
    assert job(3, resume) == [(3, 0), (3, 1), (3, 0)]


def test_format_1_opens(tmp_path):
    shutil.copytree(ROOT / "tests/data/trainer_state_1", tmp_path / "saved")
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path) as fleet:
        client = rowfleet.connect(fleet)
        model = torch.nn.Sequential(rt.Embedding(client, "e", 2, 1), torch.nn.Linear(1, 1))
        assert rt.resume(client, {"model": model, "notes": (notes := {})}) == 7
        assert model(torch.tensor([1])).item() == 3 * 4 + 5 and notes == {"best": 0.5}
