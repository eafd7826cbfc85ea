import copy
import os
import signal

import numpy as np
import pytest
import torch

import rowfleet
import rowfleet.torch
from support import PATIENCE, script, spawn_all, together


@pytest.fixture
def ranks(fleet, request):
    """Runs a function of a client on each of so many ranks."""

    def run(work, count=2):
        def one(rank):
            who = {"job": request.node.name, "rank": rank, "world_size": count}
            with rowfleet.connect(fleet.ip_config, **who) as client:
                return work(client)

        return together(one, count)

    return run


def test_every_collective_on_arrays(ranks):
    def work(client):
        with client.group("dense") as group:
            rank = client.rank
            assert (group.nodes, group.peers, group.own_peers) == (3, [0, 1, 2], [rank])
            values = np.full((3, 2), rank + 1.0)
            assert group.all_reduce(values, "mean", strategy="ring") is values
            assert (values == 2).all()
            assert group.reduce(np.array(rank), 1, "max") == (2 if rank == 1 else rank)
            assert group.broadcast(np.array([rank]), np.int64(2), strategy="tree(2)") == 2
            assert group.all_gather(np.array([[rank, 7]])).tolist() == [[0, 7], [1, 7], [2, 7]]
            assert group.all_gather(np.array(rank)).tolist() == [0, 1, 2]
            out = np.zeros(2, np.int64)
            assert group.reduce_scatter(np.arange(6), out=out, strategy="server") is out
            assert out.tolist() == [6 * rank, 6 * rank + 3]
            sent = [np.eye(2, dtype=np.int8), torch.full((3,), 1.5, dtype=torch.bfloat16)]
            got = group.broadcast(sent, 0) if rank == 0 else group.receive()
            assert [one.tolist() for one in got] == [[[1, 0], [0, 1]], [1.5] * 3]
            futures = [group.all_reduce_async(np.full(5, step)) for step in range(10)]
            assert [future.result()[0] for future in futures] == list(range(0, 30, 3))

    ranks(work, 3)


@pytest.mark.parametrize("way", ["exception", "later call", "finish", "close"])
def test_a_copied_tensor_is_written_back_once_however_one_waits(ranks, way):
    def work(client):
        group = client.group("dense")
        gapped = np.ones(8)[::2]
        future = group.all_reduce_async(gapped)
        waits = {"exception": future.exception, "finish": group.finish, "close": client.close}
        waits.get(way, lambda: group.all_reduce(np.zeros(1)))()
        assert (gapped == 2).all()
        gapped[:] = 7
        assert (future.result() == 7).all()

    ranks(work)


def test_tensors_of_any_layout_change_in_place(ranks):
    def work(client):
        group = client.group("dense")
        torch.manual_seed(0)
        layer = torch.nn.Linear(2, 2)
        torch.nn.init.constant_(layer.weight, client.rank)
        group.all_reduce(layer.parameters(), "mean")
        assert (layer.weight == 0.5).all()
        whole = torch.ones(4, 4, dtype=torch.bfloat16)
        array = np.ones((4, 4), np.float32)
        group.all_reduce({"a": whole[:, ::2], "b": array.T[1], "empty": np.zeros((0, 3))})
        assert whole[0].tolist() == [2, 1, 2, 1]
        assert array[0].tolist() == [1, 2, 1, 1]
        gathered = group.all_gather([torch.full((1,), client.rank).expand(2), whole[0, :1]])
        assert [one.tolist() for one in gathered] == [[0, 0, 1, 1], [2, 2]]
        assert gathered[1].dtype == torch.bfloat16

    ranks(work)


def test_a_node_hands_in_a_tensor_for_each_peer(ranks):
    def work(client):
        group = client.group("dense", nodes=2, peers=[[10, 11], [20]][client.rank])
        futures = [
            group.for_peer(peer).all_reduce_async(np.array([peer], float), "sum")
            for peer in group.own_peers
        ]
        return [future.result()[0] for future in futures]

    assert ranks(work) == [[41, 41], [41]]


def test_a_bad_call_fails_for_all_and_the_group_goes_on(ranks):
    frozen = np.ones(2)
    frozen.flags.writeable = False
    calls = {
        "tensor 0 is a float": lambda group: group.all_reduce([1.0, 2.0]),
        "tensor 0 is a NoneType": lambda group: group.all_reduce(None),
        "read-only": lambda group: group.all_reduce(frozen),
        "expanded": lambda group: group.all_reduce(torch.ones(1).expand(2)),
        "no dtype 'complex128'": lambda group: group.all_reduce(np.ones(2, complex)),
        "there is no op": lambda group: group.all_reduce(np.ones(2), "product"),
        "strategy is 3": lambda group: group.receive(strategy=3),
        "must be 1 or more": lambda group: group.all_reduce(np.ones(2), strategy="tree(0)"),
        "the root is 'x'": lambda group: group.reduce(np.ones(2), "x"),
        "2 peers cannot share": lambda group: group.reduce_scatter(np.ones(3)),
        "asked for all_reduce.sum. of float32": lambda group: group.all_reduce(torch.ones(2)),
    }

    def work(client):
        group = client.group("dense")
        for words, call in calls.items():
            values = np.ones(2)
            with pytest.raises(rowfleet.InvalidArgument, match=f"peer 1 .*{words}"):
                call(group) if client.rank == 1 else group.all_reduce(values)
            assert group.all_reduce(values).tolist() == [2, 2]

    ranks(work)


def test_ctrl_c_in_a_round_is_named_to_the_others(fleet, client):
    code = """
        import sys, numpy, rowfleet
        client = rowfleet.connect(sys.argv[1])
        group = client.group("interrupted", nodes=3, peers=[0])
        try:
            print("waiting")
            group.all_reduce(numpy.ones(2))
        except KeyboardInterrupt:
            print("interrupted")
    """
    with script(code, fleet.ip_config) as process:
        groups = together(lambda node: client.group("interrupted", nodes=3, peers=[node + 1]), 2)
        future = groups[0].all_reduce_async(np.ones(2))
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "interrupted\n"
        with pytest.raises(rowfleet.Aborted, match=rf"peer 0 \(pid {process.pid} "):
            future.result()


def test_ctrl_c_between_the_start_of_a_round_and_the_wait_ends_it(client, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    groups = together(lambda node: client.group("early", nodes=3, peers=[node]), 3)
    future = groups[1].all_reduce_async(np.ones(2))
    monkeypatch.setattr(rowfleet.Future, "__init__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        groups[0].all_reduce(np.ones(2))
    with pytest.raises(rowfleet.Aborted, match="peer 0"):
        future.result(PATIENCE)
    with pytest.raises(rowfleet.Error, match="interrupted"):
        groups[0].finish()


def test_averaging_and_fetching(ranks, client):
    def work(own):
        with own.averager("weights", target_size=2, window=PATIENCE) as averager:
            values = torch.full((4, 2), 4.0 * own.rank)
            averaged = averager.average(
                values.T, weight=1 + 2 * own.rank, payload=bytes([own.rank])
            )
            assert (values == 3).all()
            assert averaged.members[averaged.position].payload == bytes([own.rank])
            assert f"pid {os.getpid()} " in averaged.members[0].label
            if own.rank == 0:
                fetched = np.zeros((2, 4), np.float32)
                assert client.averager("weights").fetch(fetched, wait=PATIENCE) == 1
                assert (fetched == 3).all()
            own.barrier()

    ranks(work)
    with pytest.raises(rowfleet.InvalidArgument, match="must be bytes"):
        client.averager("weights").average(np.ones(1), payload="text")
    with pytest.raises(rowfleet.InvalidArgument, match="no compression"):
        client.averager("weights", compression="zip")
    with pytest.raises(rowfleet.DeadlineExceeded, match="no group after"):
        client.averager("alone").average(np.ones(1), timeout=0.05)


def _train_with_ddp(rank, ip_config, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    client = rowfleet.connect(ip_config, job="ddp", rank=rank, world_size=2)
    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
    models = [
        torch.nn.parallel.DistributedDataParallel(copy.deepcopy(layers), bucket_cap_mb=0.02)
        for _ in range(2)
    ]
    group = client.group("dense")
    models[0].register_comm_hook(rowfleet.torch.HookState(group), rowfleet.torch.all_reduce_hook)
    optimizer = torch.optim.SGD([{"params": model.parameters()} for model in models], lr=0.5)
    torch.manual_seed(rank)
    for _ in range(10):
        batch = torch.randn(8, 64)
        optimizer.zero_grad()
        for model in models:
            model(batch).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())
    assert not torch.equal(models[0].module[0].weight, layers[0].weight)
    if rank == 0:
        with pytest.raises(RuntimeError, match="peer 1 .* has left the group"):
            models[0](batch).sum().backward()
    client.close()
    torch.distributed.destroy_process_group()


def test_the_ddp_hook_follows_gloo_and_reports_a_fault(fleet, tmp_path):
    arguments = fleet.ip_config, tmp_path / "store"
    on_loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    spawn_all(*[(_train_with_ddp, (rank, *arguments), on_loopback) for rank in range(2)])


def test_a_group_keeps_its_client_alive(fleet):
    group = rowfleet.connect(fleet).group("alone").for_peer(0)
    assert group.all_reduce(np.ones(1)) == 1
