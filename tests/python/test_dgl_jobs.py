"""Whole jobs, as DGL's users write them, in spawned processes."""

import multiprocessing
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import rowfleet.dgl as dgl
from support import MARKET, PATIENCE, ip_config, spawn_all

dist = dgl.distributed
both_paths = pytest.mark.parametrize("same_host", ["1", "0"], ids=["mapped", "network"])
PRELOADED = {
    "data_0": ("node~_N", torch.zeros(6, 2)),
    "data_0_1": ("node~_N", torch.tensor([1.0, 2, 3, 4, 5, 6])),
    "data_0_2": ("node~_N", torch.tensor([1, 2, 3, 4, 5, 6], dtype=torch.int32)),
    "data_0_3": ("edge~_N:_E:_N", torch.arange(14).view(7, 2)),
}


def _book():
    graph = SimpleNamespace(ndata={dgl.NID: torch.arange(6)}, edata={dgl.EID: torch.arange(7)})
    book = dist.graph_partition_book.BasicPartitionBook(
        part_id=0,
        num_parts=1,
        node_map=torch.zeros(6, dtype=torch.int64),
        edge_map=torch.zeros(7, dtype=torch.int64),
        part_graph=graph,
    )
    return book, dist.PartitionPolicy("node~_N", book), dist.PartitionPolicy("edge~_N:_E:_N", book)


def _square(target, name, ids, data):
    target[name][ids] = data * data


def _add(target, name, ids, data):
    target[name][ids] += data


def _normalised(target, name, ids, data):
    target[name][ids] = data / data.sum(1, keepdim=True) + ids[:, None]


def _be_late(start):
    """The lateness is what is tested. It counts from when all processes have started."""
    start.wait(PATIENCE)
    time.sleep(5)


def _check_path():
    is_mapped = "memfd:rowfleet" in Path("/proc/self/maps").read_text()
    assert is_mapped == (os.environ["ROWFLEET_SAME_HOST"] == "1")


def _server(server_id, path, clients, start=None):
    if start is not None:
        _be_late(start)
    book, *policies = _book()
    server = dist.KVServer(server_id=server_id, ip_config=path, num_servers=2, num_clients=clients)
    for policy in policies:
        server.add_part_policy(policy)
    for name, (policy_str, rows) in PRELOADED.items():
        server.init_data(name, policy_str, None if server.is_backup_server() else rows)
    server.register_handler(_normalised)
    state = dist.ServerState(kv_store=server, local_g=None, partition_book=book)
    dist.start_server(
        server_id=server_id, ip_config=path, num_servers=2, num_clients=clients, server_state=state
    )


def _client(path, start):
    start.wait(PATIENCE)
    book, nodes, edges = _book()
    for policy, size in ((nodes, 6), (edges, 7)):
        ids = torch.arange(size)
        assert (policy.part_id, policy.get_part_size()) == (0, size)
        assert torch.equal(policy.to_local(ids), ids) and not policy.to_partid(ids).any()

    dist.initialize(ip_config=path)
    store = dist.KVClient(ip_config=path, num_servers=2)
    assert store.client_id == dist.kvstore.get_kvstore().client_id and dist.get_num_client() == 2
    store.map_shared_data(partition_book=book)
    store.init_data(
        name="data_1",
        shape=(7, 2),
        dtype=torch.float32,
        part_policy=edges,
        init_func=lambda shape, dtype: torch.zeros(shape, dtype=dtype),
    )
    store.init_data(
        name="data_2",
        shape=(6, 2),
        dtype=torch.float32,
        part_policy=nodes,
        init_func=lambda shape, dtype: torch.ones(shape, dtype=dtype),
    )
    tables = PRELOADED | {
        "data_1": (edges.policy_str, torch.zeros(7, 2)),
        "data_2": (nodes.policy_str, torch.ones(6, 2)),
    }
    assert sorted(store.data_name_list()) == sorted(tables)
    for name, (policy_str, rows) in tables.items():
        dtype, shape, policy = store.get_data_meta(name)
        assert (dtype, shape, policy.policy_str) == (rows.dtype, rows.shape, policy_str)
        assert torch.equal(store.pull(name, torch.arange(len(rows))), rows)
    store.barrier()

    ids, sixes = torch.tensor([0, 2, 4]), torch.full((3, 2), 6.0)
    names = ["data_0", "data_1", "data_2"]
    for name in names:
        store.push(name=name, id_tensor=ids, data_tensor=sixes)
        assert torch.equal(store.pull(name=name, id_tensor=ids), sixes)
    _check_path()
    for name in names:
        store.register_push_handler(name, _square)
        store.push(name, ids, sixes)
        store.barrier()
        assert torch.equal(store.pull(name, ids), sixes * 6)
    store.register_push_handler("data_0", _normalised)
    store.push("data_0", ids, sixes)
    assert torch.equal(store.pull("data_0", ids), sixes / 12 + ids[:, None])
    for name in names:
        store.delete_data(name)
    assert not set(names) & set(store.data_name_list())

    store.init_data(
        "data_3", (6, 2), torch.float32, nodes, lambda shape, dtype: torch.zeros(shape, dtype=dtype)
    )
    store.register_push_handler("data_3", _add)
    store.push("data_3", ids, sixes)
    store.barrier()
    assert torch.equal(store.pull("data_3", ids), sixes * 2)


@both_paths
def test_late_servers_two_clients_and_handlers(tmp_path, same_host):
    variables = {
        "DGL_DIST_MODE": "distributed",
        "DGL_NUM_SERVER": "2",
        "ROWFLEET_SAME_HOST": same_host,
    }
    start = multiprocessing.get_context("spawn").Barrier(4)
    with ip_config(tmp_path, ports=3) as path:
        spawn_all(
            *[(_server, (number, path, 2, start), {}) for number in range(2)],
            *[(_client, (path, start), variables)] * 2,
        )


def _trainer(path, start, is_late, results):
    _be_late(start) if is_late else start.wait(PATIENCE)
    dist.initialize(path)
    store = dist.kvstore.get_kvstore()
    store.barrier()
    store.map_shared_data(_book()[0])
    assert store.pull("data_0_2", [5]).tolist() == [6]
    _check_path()
    assert (dist.role.get_num_trainers(), dist.get_num_client()) == (2, 6)
    assert dist.role.get_global_rank() == dist.role.get_trainer_rank()
    results.put(dist.role.get_trainer_rank())
    dist.exit_client()


@both_paths
def test_trainers_meet_without_their_samplers(tmp_path, same_host):
    variables = {
        "DGL_DIST_MODE": "distributed",
        "DGL_NUM_SERVER": "2",
        "DGL_NUM_SAMPLER": "2",
        "ROWFLEET_SAME_HOST": same_host,
    }
    context = multiprocessing.get_context("spawn")
    start, results = context.Barrier(2), context.SimpleQueue()
    with ip_config(tmp_path, ports=3) as path:
        spawn_all(
            *[(_server, (number, path, 6), {}) for number in range(2)],
            *[(_trainer, (path, start, is_late, results), variables) for is_late in (False, True)],
        )
    assert {results.get(), results.get()} == {0, 1}


def _launched(path, folder):
    dist.initialize(path)  # A server ends here.
    rank = dist.role.get_trainer_rank()
    assert rank == int(os.environ["RANK"]) and dist.get_num_client() == 4
    assert dist.get_machine_id() == rank
    book = dist.load_partition_book(MARKET, rank)[0]
    dist.kvstore.get_kvstore().map_shared_data(book)
    users = dist.PartitionPolicy("node~user", book)
    ages = dist.DistTensor((30,), torch.int32, "age", part_policy=users, attach=False)
    assert ages[[0, 29]].tolist() == [47, 27]

    # An id's gradients are averaged over its occurrences on all trainers.
    embedding = dist.DistEmbedding(
        30, 1, "e", lambda shape, dtype: torch.full(shape, shape[0]), users
    )
    assert embedding.weight[[0, 9, 29]].tolist() == [[9], [15], [6]]
    optimizer = dist.optim.SparseAdagrad([embedding], lr=0.1)
    (embedding(torch.tensor([29] * (rank + 1))) * (1 + 3 * rank)).sum().backward()
    optimizer.step()
    optimizer.save(folder / "state")
    saved = torch.load(folder / "state_1")["emb_states"]["e"]
    assert saved["ids"][-1] == 29 and saved["states"]["node~user~e_sum"][-1] == 3**2
    dist.exit_client()


def test_a_job_with_the_variables_of_dgls_launcher(tmp_path):
    with ip_config(tmp_path, machines=3) as path:
        common = {
            "DGL_NUM_SERVER": "1",
            "DGL_NUM_CLIENT": "4",
            "DGL_NUM_SAMPLER": "1",
            "DGL_CONF_PATH": str(MARKET),
            "DGL_IP_CONFIG": path,
        }
        servers = [{"DGL_ROLE": "server", "DGL_SERVER_ID": str(number)} for number in range(3)]
        trainers = [
            {"DGL_DIST_MODE": "distributed", "RANK": str(rank), "WORLD_SIZE": "2"}
            for rank in range(2)
        ]
        spawn_all(*[(_launched, (path, tmp_path), common | own) for own in servers + trainers])
