"""A fleet with backups works while its servers are of two releases. See Fleet for their ids."""

import contextlib
import select
import signal

import grpc
import numpy as np
import pytest
from protocol import StockClient, compile_protos
from releases import PROGRAMS, RELEASED, TODAY, finish

from support import PATIENCE, ROOT, eventually

FEATURE = "feature_gates"  # One that the release lacks.


@contextlib.contextmanager
def counting(fleet):
    """Runs programs/counter.py of each release, on a table named after it.

    Yields a function that waits for more pushes from both, and returns their counts.
    """
    with contextlib.ExitStack() as stack:
        counters = {
            one.name: stack.enter_context(one.start(PROGRAMS / "counter.py", fleet.ip_config, one))
            for one in (RELEASED, TODAY)
        }

        def count(counter):
            print(file=counter.stdin, flush=True)
            assert select.select([counter.stdout], [], [], PATIENCE)[0]
            line = counter.stdout.readline()
            assert line, "a counter has failed"
            return int(line)

        def counts():
            return {name: count(counter) for name, counter in counters.items()}

        counts()
        yield counts
        for counter in counters.values():
            finish(counter)


@pytest.mark.parametrize(
    ("old", "new", "how"),
    [
        pytest.param(RELEASED, TODAY, signal.SIGTERM, id="upgrade"),
        pytest.param(RELEASED, TODAY, signal.SIGKILL, id="upgrade-by-kills"),
        pytest.param(TODAY, RELEASED, signal.SIGTERM, id="rollback"),
    ],
)
def test_every_push_counts_once_while_the_servers_are_replaced(
    start_fleet, tmp_path, old, new, how
):
    fleet = start_fleet([old] * 4, f"--checkpoint-dir={tmp_path}", "--plugin", RELEASED.plugin)
    tables = old.tables(fleet, "create", "train")
    with counting(fleet) as counts:

        def replace(server, release, primaries):
            fleet.replace(server, release, how)
            assert fleet.primaries() == primaries
            counts()
            fleet.verify()

        def save(name):
            least = counts()
            new.run("rowfleet", "checkpoint", "save", name, fleet.at)
            for table, most in counts().items():
                what = ["--checkpoint", tmp_path / name, "--table", table]
                TODAY.run("rowfleet", "export", *what, "--out", tmp_path / "saved.npy")
                rows = np.load(tmp_path / "saved.npy")
                assert least[table] <= rows.min() <= rows.max() <= most

        replace(1, new, [0, 2])  # A new server joins an old primary.
        replace(2, old, [0, 1])  # It takes over, and an old server joins it.
        save("old-controller")
        fleet.stop("coordinator", how)
        fleet.start_coordinator(new)
        replace(0, new, [3, 1])
        replace(1, new, [3, 2])  # An old server takes over from a new one.
        replace(3, old, [0, 2])  # A new controller takes over, and an old server joins it.
        save("new-controller")
        replace(0, new, [3, 2])  # An old controller takes over from a new one.
        replace(2, new, [3, 1])
        replace(3, new, [0, 1])
        assert set(fleet.releases.values()) == {new}

    assert new.tables(fleet) == tables
    for name in ("old-controller", "new-controller"):
        assert new.tables(fleet, "train") != tables
        new.run("rowfleet", "checkpoint", "restore", name, fleet.at)
        assert new.tables(fleet) == tables


def test_the_manuals_rolling_upgrade_ends_with_the_primaries_at_home(start_fleet):
    fleet = start_fleet([RELEASED] * 4)
    fleet.rebalances = True
    with counting(fleet) as counts:
        # Server 3 gives partition 0 back to a server of the release, and later to one of today.
        for server, release in ((3, TODAY), (0, RELEASED), (1, TODAY), (2, TODAY), (0, TODAY)):
            fleet.replace(server, release)
            eventually(lambda: fleet.primaries() == [0, 2])
            counts()
            fleet.verify()


@pytest.mark.parametrize(("first", "second"), [(RELEASED, TODAY), (TODAY, RELEASED)], ids=str)
def test_a_fleet_that_starts_mixed_trains_saves_and_restores(start_fleet, tmp_path, first, second):
    plugin = ["--plugin", RELEASED.plugin]
    expected = RELEASED.tables(start_fleet([RELEASED] * 2, *plugin), "create", "train")
    # Each primary's backup is of the other release.
    fleet = start_fleet([first, first, second, second], f"--checkpoint-dir={tmp_path}", *plugin)
    assert second.tables(fleet, "create", "train") == expected
    fleet.verify()
    second.run("rowfleet", "checkpoint", "save", fleet.at)
    assert first.tables(fleet, "train") != expected
    first.run("rowfleet", "checkpoint", "restore", "latest", fleet.at)
    assert first.tables(fleet) == expected
    fleet.verify()


def test_a_feature_waits_for_the_last_upgrade_and_then_keeps_the_release_out(start_fleet, tmp_path):
    stock = StockClient(compile_protos(ROOT / "protos", tmp_path / "today.binpb"))
    fleet = start_fleet([RELEASED] * 4)

    def is_enabled():
        controller = fleet.addresses[fleet.primaries()[0]]
        try:
            stock.call(controller, "Control.ChangeCatalogue", {"enable_feature": FEATURE})
        except grpc.RpcError as error:
            # Like a client, it asks again while the controller has not heard of a failover.
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            return False
        return True

    def enable():
        eventually(is_enabled)

    def refusal():
        with pytest.raises(grpc.RpcError) as refused:
            enable()
        return f"{refused.value.code().name}: {refused.value.details()}"

    def expect_kept_out(server):
        fleet.stop(server)
        assert fleet.start(server, RELEASED).wait(PATIENCE) == 1
        assert f'server {server} lacks the feature "{FEATURE}"; upgrade it' in fleet.log(server)
        counts()
        fleet.start(server, TODAY)
        fleet.wait_until_whole()
        fleet.verify()

    with counting(fleet) as counts:
        fleet.replace(3, TODAY)
        assert refusal().startswith("INVALID_ARGUMENT")  # From the released controller.
        fleet.replace(0, TODAY)
        fleet.replace(1, TODAY)
        lacking = f'server 2 lacks the feature "{FEATURE}"'
        for primaries, next_release in (([3, 2], RELEASED), ([3, 1], TODAY)):
            assert fleet.primaries() == primaries
            message = refusal()
            assert message.startswith("UNIMPLEMENTED") and lacking in message
            fleet.replace(2, next_release)  # A refusal enables nothing, so either may join.
        enable()
        enable()

        expect_kept_out(2)  # A backup.
        expect_kept_out(3)  # The controller, whose successor must know of the feature.
        expect_kept_out(0)  # That successor, and the server that forms a fleet.
        counts()
