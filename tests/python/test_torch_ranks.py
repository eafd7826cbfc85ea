"""Several trainers: clipping, overflows, uneven batches, and torchrun's agents."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import rowfleet
import rowfleet.torch as rt
from support import PATIENCE, ip_config, spawn_all, together


@pytest.mark.parametrize("order", [2, torch.inf])
def test_uneven_trainers_step_and_clip_as_one_process_with_all_their_batches(fleet, client, order):
    torch.manual_seed(0)
    whole = torch.nn.ModuleList(rt.Embedding(client, name, 12, 3) for name in "ab")
    theirs = rt.to_local(whole)
    batches = [torch.randint(12, (count, 5)) for count in (2, 4, 0)]

    def loss(model, ids):
        return (model[0](ids) * model[1](ids.flip(0))).sum()

    def train(rank):
        with rowfleet.connect(fleet, job="uneven", rank=rank, world_size=3) as member:
            model = torch.nn.ModuleList(rt.Embedding(member, name) for name in "ab")
            optimizer, norms = rt.Adagrad(model), []
            for _ in range(2):
                with optimizer.join():
                    for step, ids in enumerate(batches[rank]):
                        optimizer.param_groups[0]["lr"] = 1 / (1 + step)
                        loss(model, ids).backward()
                        norms.append(rt.clip_grad_norm_(model, 0.5, order))
                        optimizer.step()
                member.barrier()
            return norms

    ours = together(train, 3)[1]
    optimizer, norms = torch.optim.Adagrad(theirs.parameters()), []
    for step in [*range(4)] * 2:
        optimizer.param_groups[0]["lr"] = 1 / (1 + step)
        optimizer.zero_grad()
        (sum(loss(theirs, own[step]) for own in batches if step < len(own)) / 3).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5, order))
        optimizer.step()
    assert_close(ours, norms)
    assert_close(rt.to_local(whole).state_dict(), theirs.state_dict())


def test_a_trainer_that_fails_in_a_join_ends_the_others_wait(fleet, client):
    rt.Embedding(client, "e", 1, 1)

    def train(rank):
        with rowfleet.connect(fleet, job="failing", rank=rank, world_size=2) as member:
            optimizer = rt.SGD(rt.Embedding(member, "e"))
            with pytest.raises(KeyError if rank else rowfleet.Aborted), optimizer.join():
                optimizer.step()
                {0: "only the first trainer finds this"}[rank]
            member.barrier()

    together(train, 2)


@pytest.mark.filterwarnings("ignore:the trainers' learning rates differ")
def test_in_a_join_the_lowest_rank_sets_the_rate_and_a_save_is_refused(fleet, client):
    table = rt.Embedding(client, "e", 1, 1, initializer=0).table

    def train(rank):
        with rowfleet.connect(fleet, job="rates", rank=rank, world_size=2) as member:
            optimizer = rt.SGD(module := rt.Embedding(member, "e"), lr=1 + rank)
            with optimizer.join():
                module(torch.tensor([0])).backward()
                optimizer.step()
                with pytest.raises(rowfleet.FailedPrecondition, match="call them outside it"):
                    rt.save(member, {}, 1)

    together(train, 2)
    assert table[0] == -1


class Sum(torch.nn.Module):
    def __init__(self, client):
        super().__init__()
        self.rows = rt.Embedding(client, "e", 2, 1, initializer=0)
        self.bias = torch.nn.Parameter(torch.zeros(()))

    def forward(self, id, factor=1):
        return factor * self.rows(torch.tensor([id])).sum() + self.bias


def _train_under_ddp(fleet, store, rank):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    client = rowfleet.connect(fleet, job="ddp", rank=rank, world_size=2)
    model = DistributedDataParallel(Sum(client))
    dense, sparse = torch.optim.SGD(model.parameters(), lr=1), rt.SGD(model, lr=2)
    table, scaler = model.module.rows.table, torch.amp.GradScaler("cpu", init_scale=8)

    def scaled_step(factor):
        model.zero_grad()
        scaler.scale(model(rank, factor)).backward()
        scaler.step(dense)
        scaler.step(sparse)
        scaler.update()

    scaled_step(1e38 if rank else 1)  # Only the rows of one rank overflow.
    assert scaler.get_scale() == 4 and not table[:].any()
    with sparse.join(), model.join(), sparse.join():
        for _ in range(1 + 2 * rank):
            scaled_step(1)
    assert table[:].tolist() == [[-1], [-3]]
    with Join([model, sparse]):
        for _ in range(2 - 2 * rank):
            with model.no_sync():
                model(rank).backward()
            model(rank).backward()
            sparse.step()
    assert table[:].tolist() == [[-5], [-3]]
    with (
        pytest.raises(RuntimeError, match="exhausted"),
        model.join(throw_on_early_termination=True),
    ):
        for _ in range(1 + rank):
            model(rank).backward()
            sparse.step()
    sparse.step()
    assert table[:].tolist() == [[-6], [-4]]
    with model.join():  # It works again after that failure.
        for _ in range(2 - rank):
            model(rank).backward()
            sparse.step()
    assert table[:].tolist() == [[-8], [-5]]
    client.close()
    with model.join():
        pass
    torch.distributed.destroy_process_group()


def test_under_ddp_an_overflow_reaches_every_scale_and_join_covers_the_rows(
    fleet, client, tmp_path
):
    variables = {"GLOO_SOCKET_IFNAME": "lo"}
    spawn_all(
        *((_train_under_ddp, [fleet.ip_config, tmp_path / "store", r], variables) for r in (0, 1))
    )


TRAINER = """
import os, pathlib, sys, rowfleet
fleet, folder, run = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]
client = rowfleet.connect(fleet, barrier_timeout=60)
client.barrier()
if run == "restarted" and not (folder / "failed").exists():
    client.barrier()
    if os.environ["NODE"] == "1":
        (folder / "failed").touch()
        os._exit(1)
    sys.stdin.read()  # Until this node's agent stops it.
(folder / f"{run} {os.environ['NODE']}").write_text(client.job)
while len(list(folder.glob("* ?"))) < 4:  # So that the two runs overlap.
    client.tables()
"""


def test_torchruns_nodes_meet_after_a_restart_and_however_they_spell_the_master(fleet, tmp_path):
    (tmp_path / "train.py").write_text(TRAINER)
    with contextlib.ExitStack() as held:
        listed = Path(held.enter_context(ip_config(tmp_path, machines=2))).read_text()
        ports = listed.split()[1::2]
        rendezvous = ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{ports[0]}"]
        rendezvous += ["--max-restarts=2", "--local-addr=127.0.0.1"]
        static = [f"--master-port={ports[1]}"]
        agents = []
        for run, node, flags in (
            ("restarted", 0, rendezvous),
            ("restarted", 1, rendezvous),
            ("spelt", 0, [*static, "--node-rank=0", "--master-addr=localhost"]),
            ("spelt", 1, [*static, "--node-rank=1", "--master-addr=127.0.0.1"]),
        ):
            command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", *flags]
            command += [tmp_path / "train.py", fleet.ip_config, tmp_path, run]
            variables = {**os.environ, "NODE": str(node)}
            agents.append(
                held.enter_context(subprocess.Popen(command, env=variables, stdin=subprocess.PIPE))
            )
            held.callback(agents[-1].terminate)
        assert [agent.wait(PATIENCE) for agent in agents] == [0] * 4
    jobs = [path.read_text() for path in sorted(tmp_path.glob("* ?"))]
    assert jobs[0] == jobs[1] != jobs[2] == jobs[3] and (tmp_path / "failed").exists()
