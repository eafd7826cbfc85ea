"""This process's connection, which all its KVClients share."""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import rowfleet
from rowfleet import _core
from rowfleet._program import StrPath
from rowfleet.errors import Aborted, FailedPrecondition


class Session:
    """The state that `initialize` sets up, and `exit_client` ends.

    Attributes:
        client: The trainer's connection.
        samplers: One more connection for each sampler process that DGL would have started.
        group_id: Tells this job from others on the same servers.
        own_partitions: The partitions that are served on this host, or else just 0.
        machine_id: The one of those that this trainer treats as local.
        temporary: The tables to delete when the job ends.
        optimized: The tables whose push handler is an optimizer.
        is_standalone: Whether the fleet is this process's own.
        has_own_graph: Whether `DistGraph` has started that fleet.
        kvstore: The `KVClient` that `get_kvstore` returns.
    """

    def __init__(
        self, client: rowfleet.Client, samplers: list[rowfleet.Client], group_id: int
    ) -> None:
        self.client = client
        self.samplers = samplers
        self.group_id = group_id
        self.job = client.describe_job()
        machines = client.addresses[:: client.copies]
        # Several partitions may share this host, which DGL does not allow.
        self.own_partitions = [
            part for part, at in enumerate(machines) if _core.is_this_host(at)
        ] or [0]
        by_rank = client.rank * client.partitions // client.world_size
        self.machine_id = by_rank if by_rank in self.own_partitions else self.own_partitions[0]
        self.temporary: set[str] = set()
        self.optimized: set[str] = set()
        self.is_standalone = self.has_own_graph = False
        self.kvstore: Any = None

    @classmethod
    def join(cls, ip_config: StrPath, samplers: int, group_id: int) -> "Session":
        """Connects to the fleet, and returns once all the job's clients have.

        DGL's launcher counts the samplers among the servers' clients. Here the servers sample, so
        the trainer opens an idle connection for each of its `samplers`.
        """
        common: dict[str, Any] = {
            "job": f"dgl-{group_id}",
            "same_host": os.environ.get("ROWFLEET_SAME_HOST") != "0",
            "connect_timeout": 3 * int(os.environ.get("DGL_DIST_MAX_TRY_TIMES", 1024)),
        }
        ranks: list[int | None] = [None] * samplers
        if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
            rank, trainers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
            common["roles"] = {"trainer": trainers} | (
                {"sampler": trainers * samplers} if samplers else {}
            )
            ranks = [rank * samplers + number for number in range(samplers)]
        waiting = [
            _run_in_thread(rowfleet.connect, ip_config, role="sampler", rank=rank, **common)
            for rank in ranks
        ]
        session = cls(
            rowfleet.connect(ip_config, role="trainer", **common),
            [one.result() for one in waiting],
            group_id,
        )
        session.barrier()
        return session

    def barrier(self) -> None:
        """Waits for all the job's clients, entering the barrier for this trainer's samplers too."""
        waiting = [_run_in_thread(sampler.barrier, all_roles=True) for sampler in self.samplers]
        self.client.barrier(all_roles=True)
        for one in waiting:
            one.result()

    def leave(self) -> None:
        """Waits for all clients, deletes the temporary tables, and closes the connections."""
        # The barrier is aborted if another trainer has exited without calling exit_client.
        try:
            with contextlib.suppress(Aborted):
                self.barrier()
                for name in self.temporary if self.client.rank == 0 else ():
                    self.client.delete_table(name)
        finally:
            for client in [*self.samplers, self.client]:
                client.close()


def _run_in_thread(work: Callable[..., Any], *arguments: Any, **options: Any) -> "Future[Any]":
    """Runs `work` on a daemon thread, which does not keep the program from ending."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


_current: Session | None = None


def find() -> Session | None:
    """Returns this process's session, or None if it is not connected."""
    return _current


def current() -> Session:
    """Returns this process's session, or raises `FailedPrecondition` if it is not connected."""
    if _current is None:
        raise FailedPrecondition(
            "this process is not connected; call dgl.distributed.initialize first"
        )
    return _current


def replace(session: Session | None) -> None:
    """Makes `session` this process's session, without closing the previous one."""
    global _current
    _current = session
