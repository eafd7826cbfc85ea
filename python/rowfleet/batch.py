"""Sending several pulls and pushes in one round trip."""

from typing import Any

from rowfleet import _core
from rowfleet._arrays import Array, Ids
from rowfleet._calls import ASSIGN, PULL, PULL_POOLED, PUSH, READ, Missing, Pooling
from rowfleet._connection import Connection
from rowfleet.futures import Future
from rowfleet.table import Table


class Batch:
    """Calls on several tables that are sent together, in one round trip.

    `Client.batch` makes one. Its methods are those of `Table` with the table as their first
    argument. Each only records the call and returns the batch, so they can be chained. Nothing is
    sent before `run` or `run_async`, and if any call has a bad id or buffer, none is made.

    Ids are copied when a call is added. Values and `out` are used in place where possible, so leave
    them alone until the batch has run. A second run may overwrite the rows that the first returned.

    Example:
        >>> features = client.create_table("features", (100, 8))
        >>> labels = client.create_table("labels", 100, "int64")
        >>> x, y = client.batch().pull(features, [1, 2]).pull(labels, [1, 2]).run()
        >>> x.shape, y.shape
        ((2, 8), (2,))
    """

    def __init__(self, client: Connection) -> None:
        self._client = client
        self._calls: list[_core.RowCall] = []
        self._pulls: list[_core.RowCall] = []

    def _add(
        self,
        table: Table,
        kind: int,
        ids: Ids,
        rows: Array,
        *options: Any,
        missing: Missing = "initial",
    ) -> "Batch":
        call = table._prepare(kind, ids, rows, options, missing)
        call.copy_ids()
        self._calls.append(call)
        if kind not in (PUSH, ASSIGN):
            self._pulls.append(call)
        return self

    def pull(
        self, table: Table, ids: Ids, out: Array = None, *, missing: Missing = "initial"
    ) -> "Batch":
        """Adds a `Table.pull`, whose rows `run` returns."""
        return self._add(table, PULL, ids, out, missing=missing)

    def read(
        self, table: Table, ids: Ids, out: Array = None, *, missing: Missing = "initial"
    ) -> "Batch":
        """Adds a `Table.read`, whose rows `run` returns."""
        return self._add(table, READ, ids, out, missing=missing)

    def pull_pooled(
        self,
        table: Table,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
        missing: Missing = "initial",
    ) -> "Batch":
        """Adds a `Table.pull_pooled`, whose rows `run` returns."""
        return self._add(table, PULL_POOLED, ids, out, offsets, weights, mode, missing=missing)

    def push(
        self,
        table: Table,
        ids: Ids,
        values: Array,
        *,
        step: int | None = None,
        lr: float | None = None,
        wire_dtype: Any = None,
        divisor: float = 1,
    ) -> "Batch":
        """Adds a `Table.push`."""
        return self._add(table, PUSH, ids, values, step, lr, wire_dtype, divisor)

    def assign(self, table: Table, ids: Ids, values: Array) -> "Batch":
        """Adds a `Table.assign`."""
        return self._add(table, ASSIGN, ids, values)

    def run(self) -> list[Array]:
        """Makes the calls, and returns the rows of each pull and read in the order of adding."""
        _core.run(self._client._native, self._calls)
        return [pull.result() for pull in self._pulls]

    def run_async(self) -> Future[list[Array]]:
        """Starts the calls, and returns a `Future` of the list that `run` would return."""
        pulls = list(self._pulls)
        call = _core.PendingCall(self._client._native, self._calls)
        return Future(call, lambda: [pull.result() for pull in pulls])
