"""What the trainers of a job do together: steps, the norm of their gradients, and overflows.

Inside a join, a trainer that has run out of batches must still take part. So each active trainer
first announces what it is about to do, and the others do the same with no gradients.
"""

import contextlib
import threading
import warnings
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from rowfleet._arrays import Dense
from rowfleet.client import Client
from rowfleet.errors import Aborted
from rowfleet.table import Table
from rowfleet.torch._trainers import Trainers, no_gradients

# The DistributedDataParallel wrappers of this process, by their id().
ddp_models: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

# A trainer that has run out waits for as long as the others train. It still learns if one dies.
_JOIN_TIMEOUT = 30 * 24 * 3600


class Push(NamedTuple):
    table: Table
    ids: Dense
    rows: Dense
    lr: float | None
    divisor: int


class Lockstep:
    """One client's part in it. Every trainer must make the same calls in the same order."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.size = client.world_size
        self.has_optimizer = False
        self.joins = 0  # How many joins this trainer is inside.
        self._outside = Trainers(client, "rowfleet.torch")
        self._inside = Trainers(client, "rowfleet.torch join", _JOIN_TIMEOUT)
        self._follower: Future[None] | None = None  # Set once it has run out of batches.

    @staticmethod
    def of(client: Client) -> "Lockstep":
        if client._lockstep is None:
            client._lockstep = Lockstep(weakref.proxy(client))
        lockstep: Lockstep = client._lockstep
        return lockstep

    @property
    def trainers(self) -> Trainers:
        return self._inside if self.joins else self._outside

    @property
    def has_run_out(self) -> bool:
        return self._follower is not None

    def takes_part(self, join_size: int) -> bool:
        """Whether one of torch's joins, over so many processes, concerns this client."""
        return self.has_optimizer and self.size == join_size > 1 and not self.client._is_closed

    def is_under_ddp(self) -> bool:
        sizes = (model.process_group.size() for model in ddp_models.values())
        return self.size > 1 and self.size in sizes

    def _announce(self, *action: Any) -> Any:
        """Returns the action of the first active trainer, which all then take."""
        return _agreed(self._inside.exchange(action)) if self.joins else action

    def number_step(self, pushes: Sequence[Push]) -> list[tuple[int, float | None]]:
        """Returns the number and the learning rate of each push of a synchronous step."""
        own = {push.table.name: push.lr for push in pushes}
        rates = self._announce("step", own)[1]
        if rates != own and "rates" not in self.client._warnings_given:
            self.client._warnings_given.add("rates")
            warnings.warn(
                "the trainers' learning rates differ, and the rows get that of the lowest rank; a "
                "trainer that has run out of batches misses a scheduler's steps, so step it once "
                "for each epoch, or by a count that all trainers share",
                stacklevel=1,
            )
        return [(self.client._next_step(one.table), rates.get(one.table.name)) for one in pushes]

    def has_any_overflowed(self, overflowed: bool) -> bool:
        self._announce("overflow")
        return self.trainers.any(overflowed)

    def norm_of_sum(self, gradients: Sequence[tuple[Dense, Dense]], order: float) -> float:
        self._announce("norm", [rows.shape[1] for _, rows in gradients], order)
        return self.trainers.norm_of_sum(gradients, order)

    def enter_join(self) -> None:
        self._inside.connect()
        self.joins += 1

    def run_out(self) -> None:
        """Starts to follow the trainers that still have batches."""
        follower: Future[None] = Future()
        self._follower, trainers = follower, self._inside

        def follow() -> None:
            try:
                _follow(self.client, trainers)
                follower.set_result(None)
            except BaseException as error:
                follower.set_exception(error)

        threading.Thread(target=follow, name="rowfleet-join", daemon=True).start()

    def leave_join(self, has_failed: bool) -> None:
        """Waits until all trainers have run out. After a failure it lets theirs fail instead."""
        self.joins -= 1
        follower, self._follower = self._follower, None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._abandon_join)
            if not has_failed:
                if follower is not None:
                    follower.result()
                on_failure.pop_all()

    def _abandon_join(self) -> None:
        threading.Thread(target=self._inside.leave, daemon=True).start()
        self._inside = Trainers(self.client, "rowfleet.torch join", _JOIN_TIMEOUT)


def _follow(client: Client, trainers: Trainers) -> None:
    tables: dict[str, Table] = {}
    while (announced := _agreed(trainers.exchange(None))) is not None:
        action, *arguments = announced
        if action == "overflow":
            trainers.any(False)
        elif action == "norm":
            trainers.norm_of_sum([no_gradients(width) for width in arguments[0]], arguments[1])
        else:
            batch = client.batch()
            for name, lr in arguments[0].items():
                table = tables[name] = tables[name] if name in tables else client.table(name)
                step = client._next_step(table)
                batch.push(table, *no_gradients(table.shape[1]), step=step, lr=lr)
            batch.run()


def _agreed(announced: list[Any]) -> Any:
    """Returns what the active trainers are about to do, or None if there are none."""
    active = {rank: action for rank, action in enumerate(announced) if action is not None}
    if len({action[0] for action in active.values()}) > 1:
        calls = ", ".join(f"trainer {rank}: {action[0]}" for rank, action in active.items())
        raise Aborted(f"the trainers in a join must make the same calls, and these differ: {calls}")
    return next(iter(active.values()), None)
