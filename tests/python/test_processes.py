"""Signals, forks, pickles and exits."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rowfleet
from support import PATIENCE, eventually, ip_config, is_alive, output_of, script


def test_ctrl_c_interrupts_every_wait(tmp_path):
    program = """
        import sys, rowfleet
        patient = {"timeout": 600, "outage_timeout": 600}
        client = rowfleet.connect(sys.argv[1], rank=0, world_size=2, same_host=False, **patient)
        table, stepped, other = (client.create_table(name, 4) for name in "abc")
        stuck = table.push_async([0], 1, step=1)
        idle = rowfleet.connect(sys.argv[1], job="idle", rank=0, world_size=2, **patient)
        server = rowfleet.Server(sys.argv[2])
        work = {"gradient_gb": 1, "activation_gb": 1, "time_budget": 600}
        waits = [
            lambda: rowfleet.connect(sys.argv[2]), server.wait, idle.barrier, client.flush,
            stuck.result, lambda: table.pull([0]), lambda: stepped.push([0], 1, step=1),
            lambda: [table.pull_async([0]) for _ in range(2000)],
            lambda: rowfleet.plan.placement(sys.argv[3], 8, **work),
            None, lambda: other.pull([0]), lambda: other.push([0], 1), client.tables, client.close,
        ]
        for wait in waits:
            if wait is None:
                input("stall\\n")
                continue
            try:
                print("waiting")
                wait()
            except KeyboardInterrupt:
                print("interrupted")
        """
    network = Path(__file__).parents[2] / "examples/networks/spot.yaml"
    with (
        rowfleet.LocalFleet() as fleet,
        ip_config(tmp_path, machines=2) as never_whole,
        script(program, fleet.ip_config, never_whole, network) as process,
    ):
        server = fleet.status()["servers"][0]["pid"]
        try:
            for number in range(13):
                if number == 9:
                    assert process.stdout.readline() == "stall\n"
                    os.kill(server, signal.SIGSTOP)
                    eventually(lambda: "T (stopped)" in Path(f"/proc/{server}/status").read_text())
                    print(file=process.stdin, flush=True)
                assert process.stdout.readline() == "waiting\n"
                eventually(
                    lambda: "S (sleeping)" in Path(f"/proc/{process.pid}/status").read_text()
                )
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "interrupted\n", number
        finally:
            os.kill(server, signal.SIGCONT)
        assert process.wait(PATIENCE) == 0


def test_one_ctrl_c_ends_a_program_whose_step_waits(fleet, client):
    client.create_table("t", 1)
    program = """
        import sys, rowfleet
        client = rowfleet.connect(sys.argv[1], job="alone", rank=0, world_size=2)
        future = client.table("t").push_async([0], 1, step=1)
        print("waiting")
        future.result()
        """
    with script(program, fleet.ip_config) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert client.table("t")[0] == 0


def _look(table):
    return table[:].tolist(), table.client.world_size


def test_a_handle_in_a_spawned_worker_is_an_observer(fleet, client, monkeypatch):
    table = client.create_table("t", 2, initializer=4, push_handler="adagrad")
    assert pickle.loads(pickle.dumps(table)).client is client
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "1")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(_look, [table, table.state("sum")]) == [([4, 4], 0), ([0, 0], 0)]


def test_a_data_loader_works_or_says_what_to_change(fleet, client):
    client.create_table("t", 4, initializer=1)
    assert output_of(
        """
        import sys, rowfleet
        from torch.utils.data import DataLoader

        class Late:
            def __len__(self):
                return 2
            def __getitem__(self, row):
                return rowfleet.connect(sys.argv[1], observer=True).table("t")[row]

        print(sum(DataLoader(Late(), num_workers=1)).item())  # The parent has yet to connect.
        table = rowfleet.connect(sys.argv[1]).table("t")
        print(sum(DataLoader(table, num_workers=1, multiprocessing_context="spawn")).item())
        print(sum(table[ids].item() for ids in DataLoader(range(3), num_workers=1)))
        print(sum(DataLoader(table, num_workers=2, multiprocessing_context="fork")).item())
        try:
            list(DataLoader(Late(), num_workers=1))
        except rowfleet.ForkError as error:
            print('multiprocessing_context="spawn"' in str(error), table[0])
        """,
        fleet.ip_config,
    ).split() == ["2.0", "4.0", "3.0", "4.0", "True", "1.0"]


def test_a_forked_child_and_its_own_child_use_tables_through_the_parent(fleet, client):
    program = """
        import os, sys, threading, numpy as np, pytest, rowfleet, rowfleet.torch, torch
        client = rowfleet.connect(sys.argv[1])
        dense = client.create_table("dense", (4, 2), "bfloat16", initializer=1, push_handler="add")
        client.create_keyed_table("keyed", 2)[[-5]] = [[3, 4]]
        module, pull = rowfleet.torch.Embedding(client, "dense"), dense.pull

        def use():
            dense.push_async([0], 2, divisor=2).result()
            assert pull(torch.tensor([1])).dtype == torch.bfloat16
            assert module(torch.tensor([2])).tolist() == [[1, 1]]
            assert dense.pull_pooled([[1, 2]], weights=[[2, 3]]).tolist() == [[5, 5]]
            keyed, out = client.table("keyed"), np.empty((1, 2), np.float32)
            ones, _ = client.batch().pull(dense, [3]).read(keyed, [-5], out).run()
            assert (ones.tolist(), out.tolist()) == ([[1, 1]], [[3, 4]])
            assert keyed.contains([-5, 6]).tolist() == [True, False]
            assert keyed.keys().tolist() == keyed.nearest([1, 1])[0].tolist() == [-5]
            assert len(keyed) == 1 and len(client.tables()) == 2
            with pytest.raises(rowfleet.OutOfRange, match="id 9"):
                dense.pull([9])
            for refused in client.barrier, lambda: client.group("g"):
                with pytest.raises(rowfleet.ForkError):
                    refused()

        def fork(depth):
            if (child := os.fork()) == 0:
                use()
                depth and fork(depth - 1)
                use()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0

        fork(1)
        for thread in threading.enumerate()[1:]:
            thread.join()
        print(dense[0].tolist())
        """
    assert output_of(program, fleet.ip_config) == "[5.0, 5.0]\n"


def test_a_forked_child_is_told_when_its_parent_has_ended(fleet, client):
    client.create_table("t", 1)
    program = """
        import os, sys, rowfleet
        table = rowfleet.connect(sys.argv[1]).table("t")
        if os.fork() == 0:
            try:
                while True:
                    table.pull([0])
            except rowfleet.ForkError as error:
                print(error)
        os._exit(0)
        """
    assert "its parent, which has ended" in output_of(program, fleet.ip_config)


def test_a_forked_child_that_exits_leaves_the_parent_alone():
    assert (
        output_of("""
        import os, sys, rowfleet
        table = rowfleet.connect().create_table("t", 1, initializer=3)
        future = table.pull_async([0])
        if os.fork() == 0:
            del table, future
            sys.exit()
        print(os.wait()[1], table[0])
        """)
        == "0 3.0\n"
    )


def test_a_program_that_just_returns_flushes_even_with_busy_threads(fleet, client):
    counts = client.create_table("n", 1, "int64", push_handler="add")
    output_of(
        """
        import contextlib, sys, threading, rowfleet
        counts = rowfleet.connect(sys.argv[1], same_host=False).table("n")
        def pull():
            while True:
                with contextlib.suppress(rowfleet.Error):
                    counts.pull([0])
        threading.Thread(target=pull, daemon=True).start()
        for _ in range(500):
            counts.push_async([0], 1)
        """,
        fleet.ip_config,
    )
    assert counts[0] == 500


def test_a_local_fleet_ends_with_a_program_that_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = "import rowfleet; print(rowfleet.LocalFleet().status()['servers'][0]['pid']); input()"
    with script(program) as process:
        server = int(process.stdout.readline())
        assert is_alive(server)
    eventually(lambda: not is_alive(server))


def test_a_local_fleet_that_cannot_start_says_why():
    with pytest.raises(rowfleet.FailedPrecondition, match="min-copies"):
        rowfleet.LocalFleet(min_copies=2)


@pytest.mark.parametrize(
    "order", ["rowfleet pyarrow grpc torch ssl", "torch ssl pyarrow grpc rowfleet"]
)
def test_it_imports_beside_other_native_packages(fleet, order):
    assert (
        output_of(
            """
        import importlib, sys
        for name in sys.argv[2].split():
            importlib.import_module(name)
            if name == "rowfleet":
                client = sys.modules[name].connect(sys.argv[1], same_host=False)
                table = client.create_table("beside", 3, initializer=2)
        import grpc, pyarrow, torch
        with grpc.insecure_channel(table.client.addresses[0]) as channel:
            assert channel.unary_unary("/rowfleet.v1.Fleet/Describe")(b"", timeout=60)
        print(pyarrow.array(table[torch.arange(3)].numpy()).to_pylist())
        table.client.delete_table("beside")
        """,
            fleet.ip_config,
            order,
        )
        == "[2.0, 2.0, 2.0]\n"
    )


def test_the_wheel_carries_its_program_and_libraries_and_needs_no_torch():
    output = output_of("""
        import sys, rowfleet
        assert "torch" not in sys.modules
        print(open("/proc/self/maps").read())
        """)
    package = Path(rowfleet.__file__).parent
    output += subprocess.check_output(["ldd", package / "bin/rowfleet"], text=True)
    ours = [
        line
        for line in output.splitlines()
        if any(name in line for name in ("grpc", "absl", "metis", "yaml"))
    ]
    assert ours and all("rowfleet.libs" in line for line in ours)
    assert (package / "py.typed").exists()
    command = Path(sys.executable).with_name("rowfleet")
    assert subprocess.check_output([command, "--version"], text=True).split() == [
        "rowfleet",
        rowfleet.__version__,
    ]
