from typing import TYPE_CHECKING

from rowfleet import _calls, _core
from rowfleet._arrays import Array, Ids
from rowfleet.futures import Future

if TYPE_CHECKING:
    from rowfleet.client import Client
    from rowfleet.table import Table


class Batch:
    """Calls on several tables that travel together, in one round trip.

    If any of them is bad, none is made. The methods are those of `Table`, and can be chained. Ids
    are copied, and rows are borrowed until the batch has run. To run a batch again overwrites the
    rows that it gave before.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._calls: list[_calls.Call] = []
        self._finishes: list[_calls.Finish] = []

    def _add(self, call: _calls.Call, finish: _calls.Finish | None = None) -> "Batch":
        kind, table, ids, *rest = call
        self._calls.append((kind, table, ids.copy(), *rest))
        if finish is not None:
            self._finishes.append(finish)
        return self

    def pull(self, table: "Table", ids: Ids, out: Array = None) -> "Batch":
        return self._add(*_calls.fetch(_calls.PULL, table, ids, out))

    def read(self, table: "Table", ids: Ids, out: Array = None) -> "Batch":
        return self._add(*_calls.fetch(_calls.READ, table, ids, out))

    def pull_pooled(
        self,
        table: "Table",
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: _calls.Pooling = "sum",
        out: Array = None,
    ) -> "Batch":
        return self._add(*_calls.pool(table, ids, offsets, weights, mode, out))

    def push(
        self,
        table: "Table",
        ids: Ids,
        values: Array,
        *,
        step: int | None = None,
        lr: float | None = None,
    ) -> "Batch":
        return self._add(_calls.send(_calls.PUSH, table, ids, values, step, lr))

    def assign(self, table: "Table", ids: Ids, values: Array) -> "Batch":
        return self._add(_calls.send(_calls.ASSIGN, table, ids, values))

    def run(self) -> list[Array]:
        """Gives the rows of each pull and read, in order."""
        _core.run(self._client._native, self._calls)
        return [finish() for finish in self._finishes]

    def run_async(self) -> Future[list[Array]]:
        finishes = list(self._finishes)
        call = _core.PendingCall(self._client._native, self._calls)
        return Future(call, lambda: [finish() for finish in finishes])
