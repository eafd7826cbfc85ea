"""The tensors of a collective, as dense memory for the C++ client."""

import functools
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rowfleet import _core
from rowfleet._arrays import (
    Array,
    Dense,
    as_rows,
    copy_into,
    dtype_name,
    is_tensor,
    memory_of,
    storage_of,
)
from rowfleet.errors import Error, InvalidArgument
from rowfleet.futures import Future

# An array or a tensor, or a list of them. An iterator will do, and a dict stands for its values.
Tensors = Any
Native = tuple[Dense, str, tuple[int, ...]]

_name_of = functools.cache(dtype_name)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


class TensorList:
    """Dense views of a collective's tensors.

    A tensor that is strided or on a GPU is copied. If the collective's result is `written` to the
    tensors, `write_back` must be called to move it from those copies to the originals.
    """

    def __init__(self, given: Tensors, written: bool) -> None:
        self.is_single = _is_array(given) or not isinstance(given, Iterable)
        listed = given.values() if isinstance(given, Mapping) else given
        self.arrays: list[Array] = [given] if self.is_single else list(listed)
        self.native: list[Native] = []
        self._copies: list[tuple[Array, Dense]] = []
        self._lock = threading.Lock()
        for index, array in enumerate(self.arrays):
            if not _is_array(array):
                raise InvalidArgument(
                    f"tensor {index} is a {type(array).__name__}, and not an array or a tensor"
                )
            if written and not is_tensor(array) and not array.flags.writeable:
                raise InvalidArgument(f"tensor {index} is read-only")
            dtype, shape = _name_of(array.dtype), tuple(array.shape)
            memory = memory_of(array, dtype, shape) if written else None
            if memory is None:
                memory = as_rows(array, storage_of(dtype), shape, broadcast=False)
                if written:
                    _check_distinct(array, index)
                    self._copies.append((array, memory))
            self.native.append((memory, dtype, shape))

    @property
    def has_copies(self) -> bool:
        return bool(self._copies)

    def write_back(self) -> Tensors:
        """Copies the results to the original tensors, once, and returns those."""
        if self.has_copies:
            with self._lock:
                for array, memory in self._copies:
                    copy_into(array, memory)
                self._copies = []
        return self.arrays[0] if self.is_single else self.arrays


class CopyingFuture(Future[Tensors]):
    """Writes its tensors back as soon as it is seen to be done, even if nobody takes its result."""

    def __init__(self, call: _core.PendingCall, written: TensorList) -> None:
        super().__init__(call, written.write_back)

    def done(self) -> bool:
        is_done = super().done()
        if is_done:
            self._finish()
        return is_done

    def exception(self, timeout: float | None = None) -> Error | None:
        error = super().exception(timeout)
        self.done()
        return error


class PendingWriteBacks:
    """A client's collectives whose results may still have to be copied back. Thread-safe."""

    def __init__(self) -> None:
        self._futures: set[CopyingFuture] = set()

    def add(self, future: CopyingFuture) -> None:
        self.write_back_finished()
        self._futures.add(future)

    def write_back_finished(self) -> None:
        if self._futures:
            self._futures.difference_update([one for one in self._futures.copy() if one.done()])


def _check_distinct(array: Array, index: int) -> None:
    strides = array.stride() if is_tensor(array) else array.strides
    if any(stride == 0 and size > 1 for stride, size in zip(strides, array.shape, strict=True)):
        raise InvalidArgument(f"tensor {index} is expanded, so it cannot hold a result")
