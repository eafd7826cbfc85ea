from typing import Any

from rowfleet import _core
from rowfleet._arrays import Array, Ids
from rowfleet._calls import ASSIGN, PULL, PULL_POOLED, PUSH, READ, Pooling
from rowfleet._connection import Connection
from rowfleet.futures import Future
from rowfleet.table import Table


class Batch:
    """Calls on several tables that travel together, in one round trip.

    If any of them is bad, none is made. The methods are those of `Table`, and can be chained. Ids
    are copied, and rows are borrowed until the batch has run. To run a batch again overwrites the
    rows that it gave before.
    """

    def __init__(self, client: Connection) -> None:
        self._client = client
        self._calls: list[_core.RowCall] = []
        self._pulls: list[_core.RowCall] = []

    def _add(self, table: Table, kind: int, ids: Ids, rows: Array, *options: Any) -> "Batch":
        call = table._prepare(kind, ids, rows, *options)
        call.copy_ids()
        self._calls.append(call)
        if kind not in (PUSH, ASSIGN):
            self._pulls.append(call)
        return self

    def pull(self, table: Table, ids: Ids, out: Array = None) -> "Batch":
        return self._add(table, PULL, ids, out)

    def read(self, table: Table, ids: Ids, out: Array = None) -> "Batch":
        return self._add(table, READ, ids, out)

    def pull_pooled(
        self,
        table: Table,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
    ) -> "Batch":
        return self._add(table, PULL_POOLED, ids, out, offsets, weights, mode)

    def push(
        self,
        table: Table,
        ids: Ids,
        values: Array,
        *,
        step: int | None = None,
        lr: float | None = None,
    ) -> "Batch":
        return self._add(table, PUSH, ids, values, step, lr)

    def assign(self, table: Table, ids: Ids, values: Array) -> "Batch":
        return self._add(table, ASSIGN, ids, values)

    def run(self) -> list[Array]:
        """Gives the rows of each pull and read, in order."""
        _core.run(self._client._native, self._calls)
        return [pull.result() for pull in self._pulls]

    def run_async(self) -> Future[list[Array]]:
        pulls = list(self._pulls)
        call = _core.PendingCall(self._client._native, self._calls)
        return Future(call, lambda: [pull.result() for pull in pulls])
