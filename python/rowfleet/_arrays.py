"""Converts between users' arrays or tensors and the dense buffers that the C++ client takes.

Nothing is copied where an array is already dense, on the CPU and of the table's dtype. PyTorch is
never imported here: a tensor can come only from a program that has imported it.
"""

import contextlib
import operator
import reprlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfleet import _core
from rowfleet.errors import InvalidArgument, OutOfRange

# A NumPy array or a torch.Tensor. As an argument, also what NumPy can make an array of.
Array = Any
# An array of any integer type or a mask, a list, a range, a slice, or one id.
Ids = Any
Dense = NDArray[Any]

INT64 = np.dtype(np.int64)
# NumPy has no bfloat16, so such rows are held as uint16, which is no table's dtype.
BFLOAT16 = np.dtype(np.uint16)

_DTYPES = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)


def dtype_name(dtype: Any) -> str:
    """Returns Rowfleet's name for a dtype that is given as a name, or as NumPy's or PyTorch's."""
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES and not isinstance(dtype, str):
        with contextlib.suppress(TypeError):
            name = np.dtype(dtype).name
    if name not in _DTYPES:
        raise InvalidArgument(f"there is no dtype {name!r}; choose from {', '.join(_DTYPES)}")
    return name


def storage_of(name: str) -> np.dtype[Any]:
    """Returns the NumPy dtype that holds the bytes of a table's rows."""
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


def _is_bfloat16(value: Array) -> bool:
    return str(getattr(value, "dtype", "")).endswith("bfloat16")


def to_numpy(value: Array) -> Dense:
    try:
        if is_tensor(value):
            is_bfloat16 = value.dtype is sys.modules["torch"].bfloat16
            value = (value.float() if is_bfloat16 else value).numpy(force=True)
        elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy.
            value = value.get()
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidArgument(f"cannot make an array of it: {error}") from None


def _bits_of(value: Array) -> Dense:
    if is_tensor(value):
        value = value.detach().view(sys.modules["torch"].int16).numpy(force=True)
    return np.asarray(value).view(BFLOAT16)


def widen(bits: Dense) -> Dense:
    """Converts the bits of bfloat16 numbers to float32, which is exact."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def as_ids(ids: Ids, rows: int | None) -> Dense:
    """Returns the ids as a dense int64 array. Slices and masks need the table's number of rows."""
    if type(ids) is not np.ndarray:
        if isinstance(ids, slice) and rows is not None:
            try:
                ids = range(*ids.indices(rows))
            except (TypeError, ValueError) as error:
                raise InvalidArgument(str(error)) from None
        if isinstance(ids, range):
            return np.arange(ids.start, ids.stop, ids.step, dtype=INT64)
        ids = to_numpy(ids)
    array: Dense = ids
    if array.dtype is not INT64:
        if array.dtype.kind == "b" and array.shape == (rows,):
            return np.flatnonzero(array)
        if array.dtype.kind not in "iu" and array.size > 0:
            raise InvalidArgument(
                f"ids are integers or a mask of all rows, and not {array.dtype} {list(array.shape)}"
            )
        if array.dtype == np.uint64 and array.size > 0 and int(array.max()) >= 2**63:
            raise OutOfRange(f"id {array.max()} is outside every table")
    elif (flags := array.flags).c_contiguous and flags.aligned:
        return array
    return np.array(array, dtype=INT64, order="C")


def position_in(shape: tuple[int, ...], index: int) -> str:
    """Returns the words with which an error points to an element, given its flat index."""
    place = [int(axis) for axis in np.unravel_index(index, shape)] if shape else []
    return f" at position {place[0] if len(place) == 1 else place}" if place else ""


def _exact_keys(items: Dense) -> Dense:
    """Converts an array of objects to uint64, one by one."""
    keys = []
    for index, item in enumerate(items.flat):
        try:
            key = None if isinstance(item, bool) else operator.index(item)
        except TypeError:
            key = None
        if key is None or not -(2**63) <= key < 2**64:
            culprit = reprlib.repr(item) + position_in(items.shape, index)
            if key is not None:
                raise OutOfRange(f"the key {culprit} does not fit in 64 bits")
            raise InvalidArgument(
                f"keys are integers, and {culprit} is of type {type(item).__name__}; "
                "rowfleet.hash_keys turns strings into keys"
            )
        keys.append(key % 2**64)
    return np.array(keys, np.uint64).reshape(items.shape)


def as_keys(keys: Ids) -> Dense:
    """Returns a keyed table's keys as a dense int64 array. Those from 2^63 on keep their bits."""
    if isinstance(keys, slice):
        raise InvalidArgument(
            "a keyed table has no range of rows to slice; name the keys, or use keys() or scan()"
        )
    array = to_numpy(keys)
    if array.dtype.kind not in "iu":
        # NumPy rounds a list to float64 if neither int64 nor uint64 holds all of its integers.
        array = _exact_keys(np.array(keys if isinstance(keys, Sequence) else array, dtype=object))
    if array.dtype == np.uint64:
        array = array.view(INT64)
    return np.require(array, INT64, ["C_CONTIGUOUS", "ALIGNED"])


def _convert(array: Dense, storage: np.dtype[Any]) -> Dense:
    if storage is BFLOAT16:
        bits = _core.to_bfloat16(np.ascontiguousarray(_convert(array, np.dtype(np.float32))))
        return np.frombuffer(bits, BFLOAT16).reshape(array.shape)
    if array.dtype == storage or array.size == 0:
        return array.astype(storage, copy=False)
    if array.dtype.kind in "biuf" or _is_bfloat16(array):
        with np.errstate(invalid="ignore"):
            converted = array.astype(storage)
        if storage.kind == "f" or np.array_equal(converted, array):
            return converted
    raise InvalidArgument(f"a table of {storage} cannot hold these {array.dtype} values exactly")


def as_rows(
    values: Array, storage: np.dtype[Any], shape: tuple[int, ...], broadcast: bool
) -> Dense:
    """Returns the values as a dense array of that dtype and shape.

    A single number is always repeated to fill the shape. Arrays are broadcast only on request.
    """
    if type(values) is np.ndarray and values.dtype is storage and storage is not BFLOAT16:
        rows: Dense = values
    elif storage is BFLOAT16 and _is_bfloat16(values):
        rows = _bits_of(values)
    else:
        rows = to_numpy(values)
        if rows.dtype is not storage or storage is BFLOAT16:
            rows = _convert(rows, storage)
    if rows.shape != shape:
        if rows.size == 0 and 0 in shape:
            return rows.reshape(shape)
        fits = all(
            own in (1, wanted) for own, wanted in zip(rows.shape[::-1], shape[::-1], strict=False)
        )
        if not (rows.ndim == 0 or (broadcast and fits and rows.ndim <= len(shape))):
            raise InvalidArgument(
                f"the values have shape {list(rows.shape)}, and these ids need {list(shape)}"
            )
        rows = np.broadcast_to(rows, shape)
    return rows if rows.flags.c_contiguous else np.ascontiguousarray(rows)


def to_tensor(rows: Dense) -> Array:
    """Returns a tensor that shares the array's memory."""
    torch = sys.modules["torch"]
    if rows.dtype is BFLOAT16:
        return torch.from_numpy(rows.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(rows)


def as_result(rows: Dense, argument: Array) -> Array:
    """Returns a tensor on the argument's device if that is a tensor, and else a NumPy array."""
    if type(argument) is not np.ndarray and is_tensor(argument):
        return to_tensor(rows) if argument.is_cpu else to_tensor(rows).to(argument.device)
    return widen(rows) if rows.dtype is BFLOAT16 else rows


def memory_of(out: Array, dtype: str, shape: tuple[int, ...]) -> Dense | None:
    """Checks `out`, and returns a NumPy view of it, or None if it is strided or on a GPU."""
    if not isinstance(out, np.ndarray) and not is_tensor(out):
        raise InvalidArgument(f"out is a {type(out).__name__}, and not an array or a tensor")
    storage = storage_of(dtype)
    if not is_tensor(out) and not out.flags.writeable:
        raise InvalidArgument("out is read-only")
    memory = None
    if is_tensor(out) and not out.is_cpu:
        fits = dtype_name(out.dtype) == dtype
    elif storage is BFLOAT16:
        fits = _is_bfloat16(out)
        memory = _bits_of(out) if fits else None
    else:
        memory = to_numpy(out)
        fits = memory.dtype == storage and not (
            is_tensor(out) and out.element_size() != storage.itemsize
        )
    if not fits or out.shape != shape:
        raise InvalidArgument(
            f"out is {out.dtype} {list(out.shape)}, and the rows are {dtype} {list(shape)}"
        )
    return memory if memory is not None and memory.flags.c_contiguous else None


def copy_into(out: Array, rows: Dense) -> Array:
    if is_tensor(out):
        out.detach().copy_(to_tensor(rows))
    else:
        out[...] = rows.view(out.dtype)
    return out
