import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rowfleet import _core
from rowfleet._arrays import Array, Dense, Ids, is_tensor
from rowfleet._calls import ASSIGN, PULL, PULL_POOLED, PUSH, READ, Converter, Pooling
from rowfleet._connection import Connection
from rowfleet.books import Policy
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.futures import Future, prefetch
from rowfleet.specs import Handler, Repeats, TableSpec, as_handler, spec_from_native


class Table:
    """A handle to one table. It does not follow the name to a table that replaces it. Thread-safe.

    Rows have the shape of their ids, followed by that of a row. They come as a tensor on the ids'
    device if the ids are a tensor, and otherwise as a NumPy array, in which bfloat16 is float32.
    """

    def __init__(self, client: Connection, native: _core.Table, state: str | None = None) -> None:
        name, dtype, shape, policy, created = native.attributes()
        self.client: Any = client
        self.name = name
        self.dtype = dtype
        self.shape = tuple(shape)
        self.policy = Policy(policy)
        self.created = created
        """Whether the `create_table` that gave this handle made it, rather than attached to it."""
        self._connection = client
        self._native = native
        self._state = state
        self._convert = Converter(name, dtype, self.shape).convert

    def pull(self, ids: Ids, out: Array = None) -> Array:
        """Each row is whole, and has every push that returned before the call."""
        return _core.run_one(self._native, self._convert, PULL, ids, out, ())

    def push(
        self, ids: Ids, values: Array, *, step: int | None = None, lr: float | None = None
    ) -> None:
        """Applies the values through the push handler. If it returns, it has counted exactly once.

        With a `step` number it waits for a push from every member of the client's role, and the
        servers apply them as one. `lr` is the handler's "lr" for this push alone.
        """
        _core.run_one(self._native, self._convert, PUSH, ids, values, (step, lr))

    def pull_pooled(
        self,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
    ) -> Array:
        """One row for each bag of ids, as torch.nn.EmbeddingBag takes them. The servers pool."""
        options = offsets, weights, mode
        return _core.run_one(self._native, self._convert, PULL_POOLED, ids, out, options)

    def read(self, ids: Ids, out: Array = None) -> Array:
        """A pull past the handler, as `table[ids]` is."""
        return _core.run_one(self._native, self._convert, READ, ids, out, ())

    def assign(self, ids: Ids, values: Array) -> None:
        """A push past the handler, as `table[ids] = values` is. The values are broadcast."""
        _core.run_one(self._native, self._convert, ASSIGN, ids, values, ())

    def _prepare(self, kind: int, ids: Ids, rows: Array, *options: Any) -> _core.RowCall:
        """Checks and converts the arguments of a call that is to run later."""
        return _core.RowCall(self._native, self._convert, kind, ids, rows, options)

    def _start(self, kind: int, ids: Ids, rows: Array, *options: Any) -> Future[Any]:
        call = self._prepare(kind, ids, rows, *options)
        return Future(_core.PendingCall(self._connection._native, [call]), call.result)

    def pull_async(self, ids: Ids, out: Array = None) -> Future[Array]:
        return self._start(PULL, ids, out)

    def push_async(
        self, ids: Ids, values: Array, *, step: int | None = None, lr: float | None = None
    ) -> Future[None]:
        return self._start(PUSH, ids, values, step, lr)

    def pull_pooled_async(
        self,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
    ) -> Future[Array]:
        return self._start(PULL_POOLED, ids, out, offsets, weights, mode)

    def read_async(self, ids: Ids, out: Array = None) -> Future[Array]:
        return self._start(READ, ids, out)

    def assign_async(self, ids: Ids, values: Array) -> Future[None]:
        return self._start(ASSIGN, ids, values)

    def prefetch(self, batches: Iterable[Ids], depth: int = 2) -> Iterator[tuple[Ids, Array]]:
        """Yields each batch of ids with its rows, while the next `depth` are being pulled."""
        return prefetch(map(_copy_ids, batches), self.pull_async, depth)

    def set_push_handler(
        self, handler: Handler | str, /, *, repeats: Repeats = "default", **parameters: float
    ) -> None:
        """For every client. The handler's state stays if only its parameters change."""
        handler = _override_handler(handler, parameters, repeats)
        self._native.set_push_handler(handler)
        self._connection._push_handlers[self.name] = handler

    def _last_push_handler(self) -> Handler | None:
        """That this client has set."""
        return self._connection._push_handlers.get(self.name)

    def set_pull_handler(self, handler: Handler | str, /, **parameters: float) -> None:
        self._native.set_pull_handler(_override_handler(handler, parameters, "default"))

    def state(self, name: str) -> "Table":
        """An array that the push handler keeps, such as Adagrad's "sum", to read and assign."""
        return Table(self.client, self._native.state(name), name)

    def count_nonzero(self) -> int:
        return self._native.count_nonzero()

    def describe(self) -> TableSpec:
        """Its definition, as it is now."""
        return spec_from_native(self._native.describe())

    def __getitem__(self, ids: Ids) -> Array:
        return self.read(_rows_only(ids))

    def __setitem__(self, ids: Ids, values: Array) -> None:
        self.assign(_rows_only(ids), values)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Dense:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Table {self.name!r}: {self.dtype} {list(self.shape)} by {self.policy.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.client, self.name, self._state, self.dtype, self.shape)

    def __deepcopy__(self, memo: object) -> "Table":
        return self


def _override_handler(handler: Handler | str, parameters: dict[str, float], repeats: Repeats) -> Handler:
    base = as_handler(handler)
    return Handler(
        base.name,
        {**base.parameters, **parameters},
        base.repeats if repeats == "default" else repeats,
    )


def _copy_ids(ids: Ids) -> Ids:
    """A loader may fill the same buffer again before these ids are yielded."""
    return ids.clone() if is_tensor(ids) else copy.copy(ids)


def _rows_only(index: Any) -> Ids:
    if isinstance(index, tuple):
        raise InvalidArgument("a table is indexed by whole rows: write table[ids][:, columns]")
    return slice(None) if index is Ellipsis else index


def _reopen(
    client: Connection, name: str, state: str | None, dtype: str, shape: tuple[int, ...]
) -> Table:
    table = Table(client, client._native.table(name))
    if state is not None:
        table = table.state(state)
    if (table.dtype, table.shape) != (dtype, shape):
        raise NotFound(f'the table "{name}" has been replaced since it was pickled')
    return table
