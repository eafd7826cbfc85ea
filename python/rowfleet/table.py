"""Tables: pulling and pushing rows by id."""

import contextlib
import copy
import numbers
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from rowfleet import _core, _fork_relay
from rowfleet._arrays import INT64, Array, Dense, Ids, as_result, is_tensor, storage_of
from rowfleet._calls import (
    ASSIGN,
    PULL,
    PULL_POOLED,
    PUSH,
    READ,
    Converter,
    Metric,
    Missing,
    Pooling,
)
from rowfleet._connection import Connection
from rowfleet.books import Policy
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.futures import Future, milliseconds, prefetch
from rowfleet.specs import (
    KEYED_POLICY,
    Handler,
    Repeats,
    TableSpec,
    as_handler,
    as_integer,
    spec_from_native,
)


class CacheInfo(NamedTuple):
    """How many ids a cache has and has not served, and how many rows it has and has room for."""

    hits: int
    misses: int
    rows: int
    capacity: int


class Table:
    """A handle to a table on the servers, which a `Client` creates or opens.

    `pull` and `push` go through the table's handlers, such as an optimizer. `read` and `assign`
    bypass them, and so do `table[ids]` and `table[ids] = values`. `table[ids] += x` is a read
    followed by an assign, and can lose another trainer's update: push to an "add" handler instead.

    Ids are an integer array or tensor of any shape, a list, a range, a slice, one integer, or a
    boolean mask of all rows. They may repeat. An id that is negative or too large raises
    `OutOfRange`, values of the wrong shape raise `InvalidArgument`, and neither changes any row.

    In a keyed table (`Client.create_keyed_table`) the ids are called keys, and every 64-bit integer
    is one. Signed and unsigned integers with the same bits, such as -1 and 2**64 - 1, are the same
    key. Slices and masks do not apply. `len(table)` asks the servers for the number of keys, and
    `key in table` whether one has a row.

    Rows have the shape of the ids followed by the shape of one row. If the ids are a tensor, they
    come back as a tensor on the same device, with no autograd history. Otherwise they come back as
    a NumPy array, in which bfloat16 is widened to float32.

    A handle is thread-safe and can be pickled. One client's calls on a table take effect in the
    order in which they were made. Once the table is deleted or replaced, they raise `NotFound`.

    Attributes:
        client: The `Client` that opened it.
        name: The table's name in the fleet.
        dtype: The name of its dtype, such as "float32".
        keyed: Whether it is a keyed table, rather than a dense one.
        shape: The number of rows, followed by the shape of one row. For a keyed table that number
            is always 0; see `len`.
        row_shape: The shape of one row.
        policy: The `Policy` that says which partition holds each row.
        created: Whether the call that returned this handle made the table, rather than attaching
            to an existing one.

    Example:
        >>> table = client.create_table("weights", (100, 2), initializer=1)
        >>> table.set_push_handler("sgd", lr=0.5)
        >>> table.push(torch.tensor([4]), torch.tensor([[1.0, 2.0]]))  # A gradient.
        >>> table.pull(torch.tensor([4, 5])).tolist()
        [[0.5, 0.0], [1.0, 1.0]]
    """

    def __init__(self, client: Connection, native: _core.Table, state: str | None = None) -> None:
        name, dtype, shape, policy, created = native.attributes()
        self.client: Any = client
        self.name = name
        self.dtype = dtype
        self.shape = tuple(shape)
        self.row_shape = self.shape[1:]
        self.policy = Policy(policy)
        self.keyed = self.policy.name == KEYED_POLICY
        self.created = created
        self._connection = client
        self._state = state
        self._use(native)
        self._converter = Converter(name, dtype, self.shape, self.keyed)
        self._convert = self._converter.convert
        _fork_relay.owners.add(self)

    def _use(self, native: _core.Table) -> None:
        self._native = native
        self._native_with_zeros = native.with_missing_as_zeros() if self.keyed else native
        self._is_claimed = False

    def _reopen_if_replaced(self) -> bool:
        """Moves this handle to a table of its name and kind that has taken its table's place."""
        with contextlib.suppress(NotFound):
            self._native.describe()
            return False
        try:
            new = _reopen(self._connection, self.name, self._state, self.dtype, self.shape)
        except NotFound:
            return False
        self.policy = new.policy
        self._use(new._native)
        self._connection._push_handlers.pop(self.name, None)
        return True

    def _handle(self, missing: Missing) -> _core.Table:
        """Returns the native handle whose reads give `missing` for a key that has no row."""
        if missing == "initial":
            return self._native
        if missing == "zeros":
            return self._native_with_zeros
        raise self._converter.invalid(f'missing is {missing!r}, and not "initial" or "zeros"')

    def pull(self, ids: Ids, out: Array = None, *, missing: Missing = "initial") -> Array:
        """Returns the rows of `ids`, passed through the table's pull handler.

        The result includes every push that returned before this call, and no row is ever half
        updated.

        Args:
            ids: The rows to fetch. See `Table` for the forms that ids and results take.
            out: An array or tensor to fill and return, in place of a new one. It has the table's
                dtype and the result's shape.
            missing: What a key that has no row in a keyed table reads as: "initial" for the row
                that its first push would start from, or "zeros". Neither stores the key.
        """
        return _core.run_one(self._handle(missing), self._convert, PULL, ids, out, ())

    def push(
        self,
        ids: Ids,
        values: Array,
        *,
        step: int | None = None,
        lr: float | None = None,
        wire_dtype: Any = None,
        divisor: float = 1,
    ) -> None:
        """Sends a value for each id to the push handler, and waits until they are applied.

        If it returns, the push has counted exactly once, even if a server failed meanwhile. For a
        repeated id, plain handlers apply the values in order, and optimizers sum them first.

        Args:
            ids: The rows to update. In a keyed table, a new key gets its initial row first.
            values: One row for each id, or one number for all. For an optimizer they are the
                gradients. They are converted to the table's dtype; an integer table refuses values
                that it cannot hold exactly.
            step: Makes the push synchronous: the servers wait for a push with this number from
                every client of this role, even an empty one, and apply them all as one update. The
                number must rise from one step on this table to the next.
            lr: The handler's learning rate for this push alone.
            wire_dtype: "bfloat16" or "float16" sends the values of a float32 table in half the
                bytes. Rounding changes each by at most 2**-8 of itself, or 2**-11. Float16 keeps
                fewer digits below 6.1e-5, and refuses a push with a value beyond 65,504.
            divisor: The values are divided by this as they are sent, as for a mean over trainers.

        Raises:
            Unavailable, DeadlineExceeded: A server is down or stalled. Some rows may have been
                updated, so repeating the push could count it twice.
            Aborted: Another client of a synchronous step is gone, or is at another step.
            ResourceExhausted: A server has no room for a keyed table's new keys. Other rows may
                have been updated.
        """
        _core.run_one(
            self._native, self._convert, PUSH, ids, values, (step, lr, wire_dtype, divisor)
        )

    def pull_pooled(
        self,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
        missing: Missing = "initial",
    ) -> Array:
        """Returns the sum or mean of each bag of rows, like `torch.nn.EmbeddingBag`.

        The servers do the pooling, so far less data travels than with `pull`. The table must be
        floating-point. An empty bag gives zeros.

        Args:
            ids: 1-D ids with `offsets`, or 2-D ids with one bag in each row.
            offsets: Where in `ids` each bag begins, starting with 0.
            weights: A factor for each id. A mean then divides by the sum of the bag's weights.
            mode: "sum" or "mean".
            out: An array or tensor to fill and return, with one row for each bag.
            missing: As for `pull`. A key that reads as zeros still counts towards a mean.

        Example:
            >>> ones = client.create_table("ones", (10, 1), initializer=1)
            >>> ones.pull_pooled([1, 2, 3], offsets=[0, 2]).tolist()
            [[2.0], [1.0]]
        """
        options = offsets, weights, mode
        return _core.run_one(self._handle(missing), self._convert, PULL_POOLED, ids, out, options)

    def read(self, ids: Ids, out: Array = None, *, missing: Missing = "initial") -> Array:
        """Returns the stored rows, like `pull` but bypassing the pull handler."""
        return _core.run_one(self._handle(missing), self._convert, READ, ids, out, ())

    def assign(self, ids: Ids, values: Array) -> None:
        """Overwrites the rows of `ids`, bypassing the push handler.

        `values` is broadcast to the rows' shape. For a repeated id the last value wins.
        """
        _core.run_one(self._native, self._convert, ASSIGN, ids, values, ())

    def _prepare(
        self, kind: int, ids: Ids, rows: Array, options: tuple[Any, ...], missing: Missing
    ) -> _core.RowCall:
        """Checks and converts the arguments of a call that is to run later."""
        return _core.RowCall(self._handle(missing), self._convert, kind, ids, rows, options)

    def _start(
        self, kind: int, ids: Ids, rows: Array, *options: Any, missing: Missing = "initial"
    ) -> Future[Any]:
        call = self._prepare(kind, ids, rows, options, missing)
        return Future(_core.PendingCall(self._connection._native, [call]), call.result)

    def pull_async(
        self, ids: Ids, out: Array = None, *, missing: Missing = "initial"
    ) -> Future[Array]:
        """Starts a `pull`, and returns a `Future` of its rows. Leave `out` alone until then."""
        return self._start(PULL, ids, out, missing=missing)

    def push_async(
        self,
        ids: Ids,
        values: Array,
        *,
        step: int | None = None,
        lr: float | None = None,
        wire_dtype: Any = None,
        divisor: float = 1,
    ) -> Future[None]:
        """Starts a `push`, and returns a `Future`. Do not change `values` until it is done."""
        return self._start(PUSH, ids, values, step, lr, wire_dtype, divisor)

    def pull_pooled_async(
        self,
        ids: Ids,
        offsets: Ids = None,
        *,
        weights: Array = None,
        mode: Pooling = "sum",
        out: Array = None,
        missing: Missing = "initial",
    ) -> Future[Array]:
        """Starts a `pull_pooled`, and returns a `Future` of its rows."""
        return self._start(PULL_POOLED, ids, out, offsets, weights, mode, missing=missing)

    def read_async(
        self, ids: Ids, out: Array = None, *, missing: Missing = "initial"
    ) -> Future[Array]:
        """Starts a `read`, and returns a `Future` of its rows. Leave `out` alone until then."""
        return self._start(READ, ids, out, missing=missing)

    def assign_async(self, ids: Ids, values: Array) -> Future[None]:
        """Starts an `assign`, and returns a `Future`. Do not change `values` until it is done."""
        return self._start(ASSIGN, ids, values)

    def prefetch(
        self, batches: Iterable[Ids], depth: int = 2, *, missing: Missing = "initial"
    ) -> Iterator[tuple[Ids, Array]]:
        """Yields `(ids, rows)` for each batch of ids, while pulling the next `depth` batches.

        Rows that are pulled early miss the pushes that are made after that, so they can be up to
        `depth` steps stale.

        Example::

            for ids, rows in features.prefetch(loader):
                train(rows)
        """
        return prefetch(map(_copy_ids, batches), partial(self.pull_async, missing=missing), depth)

    def nearest(self, queries: Array, k: int = 10, metric: Metric = "dot") -> tuple[Array, Array]:
        """Returns the ids of the best `k` rows for each query, and their scores.

        The servers search every row of a floating-point table, dense or keyed, while pushes go on.
        The result is exact. The best row comes first, and of equal ones the lowest id.

        Args:
            queries: One vector with the shape of a row, or any batch of them. They are converted
                to float32, or to float64 for a table of float64, which is the scores' dtype too.
            k: How many rows to return for each query. A table with fewer gives all that it has.
            metric: "dot" for the inner product, "cosine" for the cosine similarity, or "l2" for
                the Euclidean distance, of which the lowest is the best.

        Returns:
            Two arrays with the batch's shape followed by `k`, or tensors if `queries` is one.

        Example:
            >>> points = client.create_table("points", (3, 2))
            >>> points[:] = [[0, 0], [3, 4], [0, 1]]
            >>> ids, distances = points.nearest([3, 5], k=2, metric="l2")
            >>> ids.tolist(), distances.tolist()
            ([1, 2], [1.0, 5.0])
        """
        if metric not in get_args(Metric):
            raise self._converter.invalid(
                f"the metric is {metric!r}, and not one of {get_args(Metric)}"
            )
        dense, batch_shape = self._converter.queries(queries)
        found, ids, scores = self._native.nearest(
            dense, dense.dtype.name, as_integer("k", k, 63), get_args(Metric).index(metric)
        )
        shape = (*batch_shape, found)
        return (
            as_result(np.frombuffer(ids, INT64).reshape(shape), queries),
            as_result(
                np.frombuffer(scores, np.float64).astype(dense.dtype).reshape(shape), queries
            ),
        )

    def contains(self, keys: Ids) -> Array:
        """Returns bools, shaped like `keys`, that say which have a row in this keyed table.

        A key that is still waiting for admission has none.
        """
        dense = self._converter.keys(keys)
        found = np.empty(dense.shape, np.bool_)
        _core.contains(self._native, dense, found)
        return as_result(found, keys)

    def erase(self, keys: Ids) -> None:
        """Removes the rows of `keys` from this keyed table, with their optimizer state.

        Keys that have no row are ignored. If it returns, it has taken effect exactly once, like a
        push. A key that is pushed again starts afresh, and must be admitted again.
        """
        _core.erase(self._native, self._converter.keys(keys))

    def scan(self, *, with_rows: bool = False, piece_keys: int = 65536) -> Iterator[Any]:
        """Yields all the keys of this keyed table, a piece at a time, while pushes go on.

        They come in no particular order. A key that has a row throughout comes exactly once, and
        one that is added or removed meanwhile may be missed, or come again. The servers keep
        nothing for a scan, so it may be paused or dropped.

        Args:
            with_rows: Yield `(keys, rows)`, with the rows that `read` would give. Otherwise each
                piece is just the keys, as an int64 NumPy array.
            piece_keys: The most keys in a piece. No piece is empty.

        Example:
            >>> seen = client.create_keyed_table("seen", 2)
            >>> seen[[-7]] = [[1, 2]]
            >>> [(keys.tolist(), rows.tolist()) for keys, rows in seen.scan(with_rows=True)]
            [([-7], [[1.0, 2.0]])]
        """
        limit = as_integer("piece_keys", piece_keys, 63)
        cursor = _core.ScanCursor()
        while not cursor.done:
            key_bytes, row_bytes = _core.scan_piece(self._native, cursor, limit, bool(with_rows))
            if not key_bytes:
                continue
            keys = np.frombuffer(key_bytes, INT64)
            if with_rows:
                rows = np.frombuffer(row_bytes, storage_of(self.dtype))
                yield keys, as_result(rows.reshape(len(keys), *self.row_shape), keys)
            else:
                yield keys

    def keys(self) -> Dense:
        """Returns the keys of a whole `scan` of this keyed table, as one int64 NumPy array."""
        return np.concatenate([np.empty(0, INT64), *self.scan()])

    def set_push_handler(
        self, handler: Handler | str, /, *, repeats: Repeats = "default", **parameters: float
    ) -> None:
        """Changes what a push does to this table's rows, for every client.

        Optimizer state is kept if only the parameters change, and is otherwise dropped. To change
        the learning rate at every step, pass `lr` to `push`, which is much cheaper.

        Args:
            handler: A name such as "add" or "adam", an expression such as "row -= lr * value", or a
                `Handler`, which lists the choices.
            repeats: How to combine the values of an id that a push repeats. See `Handler`.
            **parameters: The handler's numbers, such as `lr=0.01`. Any that are left out go back to
                their defaults.

        Raises:
            InvalidArgument: A parameter is unknown, or the expression has a mistake.
        """
        handler = _override_handler(handler, parameters, repeats)
        self._native.set_push_handler(handler)
        self._connection._push_handlers[self.name] = handler

    def _suggest_push_handler(self, handler: Handler) -> None:
        """Sets the handler, unless another job is training the table."""
        self._native.suggest_push_handler(handler)
        self._connection._push_handlers.pop(self.name, None)

    def _claim_push_handler(self, handler: Handler) -> None:
        """Sets the handler for this job's training, unless another job's state would be lost."""
        self._native.claim_push_handler(handler)
        self._connection._push_handlers[self.name] = handler
        self._is_claimed = True

    def _last_push_handler(self) -> Handler | None:
        """Returns the push handler that this client last set on the table, if it has set one."""
        return self._connection._push_handlers.get(self.name)

    def set_pull_handler(self, handler: Handler | str, /, **parameters: float) -> None:
        """Changes what a pull returns for this table's rows, for every client.

        Args:
            handler: "read" for the rows as they are; "float16" or "bfloat16" to send a float32
                table's rows in 16 bits; an expression such as "value = max(row, 0)"; or a name that
                the servers have registered.
            **parameters: The numbers that the expression or the registered code uses.
        """
        self._native.set_pull_handler(_override_handler(handler, parameters, "default"))

    def make_read_only(self) -> None:
        """Makes the servers refuse every change to the rows and the handlers, for every client.

        A cache of the table is then exact. Optimizer state is dropped. It cannot be undone, except
        by replacing the table, and checkpoints keep it.
        """
        self._native.make_read_only()

    def set_cache(self, max_bytes: int, *, staleness: float | None = None) -> None:
        """Keeps the most wanted rows in this client, so that pulls need not fetch them again.

        It serves all of the client's handles to the table, and so its modules and loaders too. Rows
        that are read from the memory of a server on this host are not kept. A new call starts a new
        cache.

        Args:
            max_bytes: The most memory for it. 0 removes the cache.
            staleness: For how many seconds a row is served after it was fetched, and so how long
                another client's write may go unseen. This client always sees its own writes, and
                after a barrier everyone's. A read-only table needs none.

        Raises:
            FailedPrecondition: The table is not read-only, and no staleness is given.

        Example:
            >>> features = client.create_table("cached features", (1000, 8), initializer=1)
            >>> features.make_read_only()
            >>> features.set_cache(64 << 20)
        """
        if staleness is not None and not (isinstance(staleness, numbers.Real) and staleness > 0):
            raise self._converter.invalid(
                f"the staleness is {staleness!r}, and must be a positive number of seconds"
            )
        self._native.set_cache(as_integer("max_bytes", max_bytes, 63), milliseconds(staleness))

    def cache_info(self) -> CacheInfo:
        """Returns how this client's cache of the table is doing, or zeros if it has none."""
        return CacheInfo(*self._native.cache_stats())

    def state(self, name: str) -> "Table":
        """Returns a handle to an array of optimizer state, for `read`, `assign` and indexing.

        Adagrad keeps "sum", Adam "m", "v" and "step", and SGD with momentum "momentum".
        `describe().state` lists the names, and any other raises `NotFound`. The state of a key that
        has no row reads as zeros.
        """
        return Table(self.client, self._native.state(name), name)

    def count_nonzero(self) -> int:
        """Returns the number of elements in the whole table that are not zero."""
        return self._native.count_nonzero()

    def describe(self) -> TableSpec:
        """Fetches the table's current definition, including handlers that others have set."""
        return spec_from_native(self._native.describe())

    def __getitem__(self, ids: Ids) -> Array:
        return self.read(_rows_only(ids))

    def __setitem__(self, ids: Ids, values: Array) -> None:
        self.assign(_rows_only(ids), values)

    def __len__(self) -> int:
        return self._native.size() if self.keyed else self.shape[0]

    def __bool__(self) -> bool:
        return self.keyed or self.shape[0] > 0

    def __iter__(self) -> Iterator[Array]:
        # Python would otherwise read the keys 0, 1, 2 and so on, which never fails.
        if self.keyed:
            raise self._converter.invalid("a keyed table has no order; use keys() or scan()")
        return map(self.read, range(self.shape[0]))

    def __contains__(self, item: Any) -> bool:
        return bool(self.contains(item)) if self.keyed else item in iter(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Dense:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        if self.keyed:
            return f"<Table {self.name!r}: keyed, with {self.dtype} rows of {list(self.row_shape)}>"
        return f"<Table {self.name!r}: {self.dtype} {list(self.shape)} by {self.policy.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.client, self.name, self._state, self.dtype, self.shape)

    def __deepcopy__(self, memo: object) -> "Table":
        return self


def _override_handler(
    handler: Handler | str, parameters: dict[str, float], repeats: Repeats
) -> Handler:
    base = as_handler(handler)
    return Handler(
        base.name,
        {**base.parameters, **parameters},
        base.repeats if repeats == "default" else repeats,
    )


def _copy_ids(ids: Ids) -> Ids:
    """Copies a batch of ids, as a loader may refill its buffer before they are yielded."""
    return ids.clone() if is_tensor(ids) else copy.copy(ids)


def _rows_only(index: Any) -> Ids:
    if isinstance(index, tuple):
        raise InvalidArgument("a table is indexed by whole rows: write table[ids][:, columns]")
    return slice(None) if index is Ellipsis else index


def _reopen(
    client: Connection, name: str, state: str | None, dtype: str, shape: tuple[int, ...]
) -> Table:
    """Unpickles a table."""
    table = Table(client, client._native.table(name))
    if state is not None:
        table = table.state(state)
    if (table.dtype, table.shape) != (dtype, shape):
        raise NotFound(f'the table "{name}" has been replaced since it was pickled')
    return table
