"""What the trainers of a job do together: steps, the norm of their gradients, and overflows.

Inside a join, a trainer that has run out of batches must still take part. So each active trainer
first announces what it is about to do, and the others do the same with no gradients.
"""

import contextlib
import json
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import torch

from rowfleet._arrays import Dense
from rowfleet.client import Client
from rowfleet.errors import Aborted, Error
from rowfleet.group import Group
from rowfleet.table import Table

# The DistributedDataParallel wrappers of this process.
ddp_models: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Push(NamedTuple):
    table: Table
    ids: Dense
    rows: Dense
    lr: float | None


def no_gradients(width: int) -> tuple[Dense, Dense]:
    return np.empty(0, np.int64), np.empty((0, width), np.float32)


class Lockstep:
    """One client's part in it. Every trainer must make the same calls in the same order."""

    with_optimizers: "weakref.WeakSet[Lockstep]" = weakref.WeakSet()

    def __init__(self, client: Client) -> None:
        self._client: Client = weakref.proxy(client)
        self._group: Group | None = None
        self._joins = 0  # How many joins this trainer is inside.
        self._follower: Future[None] | None = None  # Set once it has run out of batches.
        self._tables: dict[str, Table] = {}

    @staticmethod
    def of(client: Client) -> "Lockstep":
        if client._lockstep is None:
            client._lockstep = Lockstep(client)
        lockstep: Lockstep = client._lockstep
        return lockstep

    @property
    def size(self) -> int:
        return self._client.world_size

    @property
    def has_joined(self) -> bool:
        return self._follower is not None

    def is_under_ddp(self) -> bool:
        return self.size > 1 and any(one.process_group.size() == self.size for one in ddp_models)

    @contextlib.contextmanager
    def _open_group(self) -> Iterator[Group]:
        if self._group is None:
            self._group = self._client.group("rowfleet.torch")
        try:
            yield self._group
        except BaseException:
            self._group = None
            raise

    def _gather(self, array: Dense) -> list[Dense]:
        """Returns every trainer's flat array, which may differ in length."""
        with self._open_group() as group:
            sizes = group.all_gather(np.array([len(array)]))
            padded = np.pad(array, (0, sizes.max() - len(array)))
            whole = group.all_gather(padded) if len(padded) else padded
        rows = whole.reshape(len(sizes), len(padded))
        return [row[:size] for row, size in zip(rows, sizes, strict=True)]

    def exchange(self, value: Any) -> list[Any]:
        """Returns every trainer's value, which is anything that JSON can hold."""
        text = b"" if value is None else json.dumps(value).encode()
        own = np.frombuffer(text, np.uint8)
        texts = self._gather(own) if self.size > 1 else [own]
        return [json.loads(one.tobytes()) if len(one) else None for one in texts]

    def _announce(self, action: str, *arguments: Any) -> None:
        if self._joins > 0:
            _agreed(self.exchange([action, *arguments]))

    # What the trainers do together.

    def number_step(self, pushes: Sequence[Push]) -> list[int]:
        """Returns the number of each push of a synchronous step."""
        self._announce("step", [(push.table.name, push.lr) for push in pushes])
        return [self._client._next_step(push.table) for push in pushes]

    def has_any_overflowed(self, overflowed: bool) -> bool:
        self._announce("overflow")
        return self._any(overflowed)

    def _any(self, flag: bool) -> bool:
        with self._open_group() as group:
            return bool(group.all_reduce(np.array([flag], np.int32), "max")[0])

    def norm_of_sum(self, gradients: Sequence[tuple[Dense, Dense]], order: float) -> float:
        """The norm of all trainers' gradients, added up. No table's ids may repeat."""
        self._announce("norm", [rows.shape[1] for _, rows in gradients], order)
        return self._norm_of_sum(gradients, order)

    def _norm_of_sum(self, gradients: Sequence[tuple[Dense, Dense]], order: float) -> float:
        # Only the rows that several trainers have need to travel.
        counts = np.array([len(ids) for ids, _ in gradients])
        lists = self._gather(np.concatenate([counts, *(ids for ids, _ in gradients)]))
        by_trainer = [np.split(one[len(counts) :], one[: len(counts)].cumsum()) for one in lists]
        own_norms, sums = [], []
        for table, (ids, rows) in enumerate(gradients):
            everyones = np.concatenate([one[table] for one in by_trainer])
            distinct, repeats = np.unique(everyones, return_counts=True)
            shared = distinct[repeats > 1]
            is_shared = np.isin(ids, shared)
            sums.append(np.zeros((len(shared), rows.shape[1])))
            sums[-1][np.searchsorted(shared, ids[is_shared])] = rows[is_shared]
            own_norms.append(norm_of(rows[~is_shared], order))
        norms = np.zeros(self.size)
        norms[self._client.rank] = norm_of(np.array(own_norms), order)
        with self._open_group() as group:
            return norm_of(group.all_reduce(np.concatenate([norms, *map(np.ravel, sums)])), order)

    # Joining.

    def enter_join(self) -> None:
        self._joins += 1

    def run_out(self) -> None:
        """Starts to follow the trainers that still have batches, unless an outer join will."""
        if self._joins > 1:
            return
        follower: Future[None] = Future()
        self._follower = follower

        def follow() -> None:
            try:
                while (announced := _agreed(self.exchange(None))) is not None:
                    self._follow(*announced)
                follower.set_result(None)
            except BaseException as error:
                follower.set_exception(error)

        threading.Thread(target=follow, name="rowfleet-join", daemon=True).start()

    def _follow(self, action: str, *arguments: Any) -> None:
        if action == "overflow":
            self._any(False)
        elif action == "norm":
            self._norm_of_sum([no_gradients(width) for width in arguments[0]], arguments[1])
        else:
            batch = self._client.batch()
            for name, lr in arguments[0]:
                if name not in self._tables:
                    self._tables[name] = self._client.table(name)
                table = self._tables[name]
                step = self._client._next_step(table)
                batch.push(table, *no_gradients(table.shape[1]), step=step, lr=lr)
            batch.run()

    def leave_join(self, has_failed: bool) -> None:
        """Waits until all trainers have run out. After a failure it lets theirs fail instead."""
        self._joins -= 1
        try:
            if has_failed and (group := self._group) is not None:
                self._group = None
                threading.Thread(target=_finish_quietly, args=[group], daemon=True).start()
            elif not has_failed and self._follower is not None:
                self._follower.result()
        finally:
            self._follower, self._tables = None, {}


def _agreed(announced: list[Any]) -> Any:
    """Returns what the active trainers are about to do, or None if there are none."""
    active = {rank: action for rank, action in enumerate(announced) if action is not None}
    if len({action[0] for action in active.values()}) > 1:
        doings = ", ".join(f"trainer {rank}: {action[0]}" for rank, action in active.items())
        raise Aborted(
            f"the trainers in a join must make the same calls, and these differ: {doings}"
        )
    return next(iter(active.values()), None)


def _finish_quietly(group: Group) -> None:
    with contextlib.suppress(Error):
        group.finish()


def norm_of(values: Dense, order: float) -> float:
    return float(torch.linalg.vector_norm(torch.from_numpy(values), order)) if values.size else 0.0
