"""One pull or push, made ready for the native module."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rowfleet import _arrays, _results
from rowfleet._arrays import Array, Dense, Ids
from rowfleet.errors import InvalidArgument

if TYPE_CHECKING:
    from rowfleet.table import Table

PULL, READ, PUSH, ASSIGN, PULL_POOLED = range(5)  # As in transfers.cc.

Call = tuple[Any, ...]
Finish = Callable[[], Array]  # Gives a pull's result, once the call is done.
Pooling = Literal["sum", "mean"]


def _receiver(table: "Table", shape: tuple[int, ...], ids: Ids, out: Array) -> tuple[Dense, Finish]:
    memory = None if out is None else _arrays.memory_of(out, table.dtype, shape)
    if memory is not None:
        return memory, lambda: out
    rows = _results.empty(shape, table._storage)
    if out is not None:
        return rows, lambda: _arrays.copy_into(out, rows)
    if type(ids) is not np.ndarray and _arrays.is_tensor(ids):
        if ids.is_cpu:
            return rows, lambda: _arrays.to_tensor(rows)
        return rows, lambda: _arrays.to_tensor(rows).to(ids.device)
    if table._storage is _arrays.BFLOAT16:
        return rows, lambda: _arrays.widen(rows)
    return rows, lambda: rows


def _named(table: "Table", error: InvalidArgument) -> InvalidArgument:
    return InvalidArgument(f'table "{table.name}": {error}')


def fetch(kind: int, table: "Table", ids: Ids, out: Array) -> tuple[Call, Finish]:
    try:
        dense = _arrays.as_ids(ids, table.shape[0])
        rows, finish = _receiver(table, dense.shape + table._row_shape, ids, out)
    except InvalidArgument as error:
        raise _named(table, error) from None
    return (kind, table._native, dense, rows), finish


def send(
    kind: int,
    table: "Table",
    ids: Ids,
    values: Array,
    step: int | None = None,
    lr: float | None = None,
) -> Call:
    try:
        dense = _arrays.as_ids(ids, table.shape[0])
        rows = _arrays.as_rows(
            values, table._storage, dense.shape + table._row_shape, kind == ASSIGN
        )
    except InvalidArgument as error:
        raise _named(table, error) from None
    return (
        kind,
        table._native,
        dense,
        rows,
        None if step is None else int(step),
        None if lr is None else float(lr),
    )


def pool(
    table: "Table", ids: Ids, offsets: Ids, weights: Array, mode: Pooling, out: Array
) -> tuple[Call, Finish]:
    try:
        if mode not in ("sum", "mean"):
            raise InvalidArgument(f'the mode is {mode!r}, and not "sum" or "mean"')
        dense = _arrays.as_ids(ids, table.shape[0])
        if dense.ndim != (2 if offsets is None else 1):
            raise InvalidArgument(
                "give 1-D ids and their bags' offsets, or 2-D ids with a bag to a row"
            )
        if offsets is None:
            offsets = np.arange(len(dense)) * dense.shape[1]
        starts = _arrays.as_ids(offsets, None)
        floats = (
            b""
            if weights is None
            else _arrays.as_rows(weights, np.dtype(np.float32), dense.shape, False)
        )
        rows, finish = _receiver(table, (starts.size, *table._row_shape), ids, out)
    except InvalidArgument as error:
        raise _named(table, error) from None
    return (PULL_POOLED, table._native, dense, rows, starts, floats, mode == "mean"), finish
