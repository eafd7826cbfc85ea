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
        self.temporary: set[str] = set()  # Tables that go with the job.
        self.optimized: set[str] = set()  # Tables whose push handler is an optimizer.
        self.kvstore: Any = None

    @classmethod
    def join(cls, ip_config: StrPath, samplers: int, group_id: int) -> "Session":
        """Returns once all clients have come.

        DGL's servers count the samplers among their clients. Nothing is sampled here, so each is
        just a connection of its trainer's.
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
        """Over all roles."""
        waiting = [_run_in_thread(sampler.barrier, all_roles=True) for sampler in self.samplers]
        self.client.barrier(all_roles=True)
        for one in waiting:
            one.result()

    def leave(self) -> None:
        # Others may have left by just returning.
        try:
            with contextlib.suppress(Aborted):
                self.barrier()
                for name in self.temporary if self.client.rank == 0 else ():
                    self.client.delete_table(name)
        finally:
            for client in [*self.samplers, self.client]:
                client.close()


def _run_in_thread(work: Callable[..., Any], *arguments: Any, **options: Any) -> "Future[Any]":
    """On a daemon thread, which does not keep the program from ending."""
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
    return _current


def current() -> Session:
    if _current is None:
        raise FailedPrecondition(
            "this process is not connected; call dgl.distributed.initialize first"
        )
    return _current


def replace(session: Session | None) -> None:
    global _current
    _current = session
