"""Turning strings into the keys of a keyed table. See docs/keyed-tables.md."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rowfleet import _core
from rowfleet._arrays import INT64, Array, position_in
from rowfleet.errors import InvalidArgument


def hash_keys(strings: Any, namespace: str = "") -> Array:
    """Returns an int64 key for each string, for use with a keyed table.

    A key depends only on the string and the namespace, and is the same on every machine and in
    every release. It is the 64-bit XXH3 hash of the string's UTF-8, seeded by the XXH3 hash of the
    namespace.

    Args:
        strings: A list or an array of any shape, a column such as a pandas Series, or one string.
            Each item is a str or bytes. The empty string has a key like any other.
        namespace: A name such as that of the column, so that several columns can share a table.
            The same string has unrelated keys in different namespaces.

    Returns:
        A NumPy array with the shape of `strings`, or for one string a `numpy.int64`.

    Raises:
        InvalidArgument: An item is not a string, as None, NaN and numbers are not.

    Example:
        >>> rowfleet.hash_keys(["68fd1e64", "05db9164"], namespace="C1").tolist()
        [-4937280788115045826, -4439525474970877441]
    """
    if not isinstance(namespace, str):
        raise InvalidArgument(f"hash_keys: the namespace is {namespace!r}, and not a string")
    is_array_like = isinstance(strings, Sequence) or hasattr(strings, "__array__")
    if isinstance(strings, Iterable) and not is_array_like:
        strings = list(strings)
    try:
        items = np.asarray(strings, dtype=object)
        encoded_namespace = namespace.encode()
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"hash_keys: {error}") from None
    flat = items.ravel().tolist()
    keys = np.empty(items.shape, INT64)
    bad = _core.hash_keys(flat, encoded_namespace, keys)
    if bad is not None:
        raise InvalidArgument(
            f"hash_keys: {reprlib.repr(flat[bad])}{position_in(items.shape, bad)} "
            + _why_unhashable(flat[bad])
        )
    return keys if keys.ndim else keys[()]


def _why_unhashable(item: object) -> str:
    if isinstance(item, str):
        return "is not valid Unicode; pass its original bytes"
    if isinstance(item, list | tuple | np.ndarray):
        return "is not a string; lists of different lengths must be joined into one"
    return (
        'is not a string; give a missing value a string of its own, such as "", and convert a '
        "number with str(), or use an integer as a key as it is"
    )
