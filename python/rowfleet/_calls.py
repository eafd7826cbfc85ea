"""Converts the arguments of a call on a table to dense buffers.

The native RowCall (native/row_calls.cc) uses arrays in place where it can, and calls
`Converter.convert` for everything else: lists, slices, masks, other dtypes, strides and devices.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from rowfleet import _arrays, _results
from rowfleet._arrays import Array, Dense, Ids
from rowfleet.errors import InvalidArgument

PULL, READ, PUSH, ASSIGN, PULL_POOLED = range(5)  # The numbers of CallKind in row_calls.cc.

Pooling = Literal["sum", "mean"]
Missing = Literal["initial", "zeros"]
Metric = Literal["dot", "cosine", "l2"]  # In the order of the C++ enum.
# Returns a pull's rows in the form that the user expects. It is called once the pull is done.
Finish = Callable[[], Array]
# The ids, the rows, the options, and for a pull its Finish.
Converted = tuple[Dense, Dense, tuple[Any, ...], Finish | None]


def wire_dtype_name(dtype: Any) -> str | None:
    """Takes None, or a 16-bit float as a name or as a dtype of NumPy or PyTorch."""
    if dtype is None:
        return None
    name = dtype.removeprefix("torch.") if isinstance(dtype, str) else _arrays.dtype_name(dtype)
    if name not in ("float16", "bfloat16"):
        raise InvalidArgument(f'the wire_dtype is {name}, and not "bfloat16" or "float16"')
    return name


def _push_options(step: Any, lr: Any, wire_dtype: Any, divisor: Any) -> tuple[Any, ...]:
    return (
        None if step is None else int(step),
        None if lr is None else float(lr),
        wire_dtype_name(wire_dtype),
        float(divisor),
    )


class Converter:
    """Checks arguments against one table's dtype and shape, and converts them."""

    def __init__(self, name: str, dtype: str, shape: tuple[int, ...], keyed: bool) -> None:
        self._name = name
        self._dtype = dtype
        self._storage = _arrays.storage_of(dtype)
        self._num_rows = shape[0]
        self._row_shape = shape[1:]
        self._keyed = keyed

    def convert(self, kind: int, ids: Ids, rows: Array, options: tuple[Any, ...]) -> Converted:
        """Takes the arguments of RowCall, and raises InvalidArgument if they do not fit."""
        try:
            if kind == PULL_POOLED:
                return self._convert_pooled(ids, rows, *options)
            dense = self._dense_ids(ids)
            shape = dense.shape + self._row_shape
            if kind in (PULL, READ):
                buffer, finish = self._output_buffer(shape, ids, rows)
                return dense, buffer, (), finish
            values = _arrays.as_rows(rows, self._storage, shape, kind == ASSIGN)
            return dense, values, _push_options(*options) if kind == PUSH else options, None
        except InvalidArgument as error:
            raise self.invalid(error) from None

    def keys(self, keys: Ids) -> Dense:
        """Converts the argument of a call that takes keys and no rows."""
        try:
            return _arrays.as_keys(keys)
        except InvalidArgument as error:
            raise self.invalid(error) from None

    def queries(self, queries: Array) -> tuple[Dense, tuple[int, ...]]:
        """Converts the queries of `nearest`. Also returns their shape without that of a row."""
        storage = np.dtype(np.float64 if self._dtype == "float64" else np.float32)
        try:
            array = _arrays.to_numpy(queries)
            batch_shape = array.shape[: max(array.ndim - len(self._row_shape), 0)]
            if batch_shape + self._row_shape != array.shape:
                raise InvalidArgument(
                    f"the queries have shape {list(array.shape)}, which must end with the shape "
                    f"of a row, {list(self._row_shape)}"
                )
            return _arrays.as_rows(array, storage, array.shape, False), batch_shape
        except InvalidArgument as error:
            raise self.invalid(error) from None

    def invalid(self, cause: object) -> InvalidArgument:
        """Returns an error that names the table."""
        return InvalidArgument(f'table "{self._name}": {cause}')

    def _dense_ids(self, ids: Ids) -> Dense:
        return _arrays.as_keys(ids) if self._keyed else _arrays.as_ids(ids, self._num_rows)

    def _convert_pooled(
        self, ids: Ids, out: Array, offsets: Ids, weights: Array, mode: Pooling
    ) -> Converted:
        if mode not in ("sum", "mean"):
            raise InvalidArgument(f'the mode is {mode!r}, and not "sum" or "mean"')
        dense = self._dense_ids(ids)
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
        buffer, finish = self._output_buffer((starts.size, *self._row_shape), ids, out)
        return dense, buffer, (starts, floats, mode == "mean"), finish

    def _output_buffer(self, shape: tuple[int, ...], ids: Ids, out: Array) -> tuple[Dense, Finish]:
        """Returns the memory to pull into, which is that of `out` if possible, and its Finish."""
        memory = None if out is None else _arrays.memory_of(out, self._dtype, shape)
        if memory is not None:
            return memory, lambda: out
        rows = _results.empty(shape, self._storage)
        if out is not None:
            return rows, lambda: _arrays.copy_into(out, rows)
        return rows, lambda: _arrays.as_result(rows, ids)
