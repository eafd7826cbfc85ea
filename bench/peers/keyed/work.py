"""What every contestant holds, and how its calls are timed and checked.

Keys are numbered from 0. A key and its row follow from that number, so that all contestants hold
the same without sharing anything. A dense table's ids are the numbers themselves.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTH, BATCH = 64, 16_384
LR, EPS = 0.01, 1e-10  # Adagrad's.
CALLS_IN_TURN = 8

Integers = NDArray[np.int64]
Rows = NDArray[np.float32]

GRADIENTS = np.random.default_rng(0).standard_normal((BATCH, WIDTH), np.float32)
_RAMP = np.linspace(1, 2, WIDTH, dtype=np.float32) / 2**24


def keys_of(numbers: Integers) -> Integers:
    """Distinct keys that are spread over all 64 bits: the mixer of SplitMix64 is one-to-one."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits.view(np.int64)


def rows_of(numbers: Integers) -> Rows:
    return np.asarray(np.outer(numbers.astype(np.float32), _RAMP), np.float32)


def batches_of(count: int) -> Iterator[Integers]:
    """The numbers below `count`, in order."""
    for first in range(0, count, BATCH):
        yield np.arange(first, min(first + BATCH, count))


def after_adagrad(keys: Integers, rows: Rows, sums: Rows) -> Rows:
    """What a push of GRADIENTS should make of these rows."""
    _, places = np.unique(keys, return_inverse=True)
    summed = np.zeros_like(rows)
    np.add.at(summed, places, GRADIENTS[: len(keys)])
    gradients = summed[places]
    return np.asarray(rows - LR * gradients / (np.sqrt(sums + gradients**2) + EPS), np.float32)


@dataclass(frozen=True)
class Store:
    """One contestant's table, which between calls holds the first `count` keys and their rows."""

    count: int
    # Of "pull", "contains", "erase" and "sums" (Adagrad's state), which take keys, and "push" and
    # "assign", which also take values.
    calls: Mapping[str, Callable[..., Any]]
    keys_of: Callable[[Integers], Integers] = keys_of
    # Gives the store's own form of an array. It is not timed.
    convert: Callable[[NDArray[Any]], Any] = np.asarray

    def take_turn(self, call: str, seed: int) -> list[float]:
        """Checks one call, and gives the seconds of the next few. Each has fresh random keys."""
        first, *rest = np.random.default_rng(seed).integers(
            self.count, size=(1 + CALLS_IN_TURN, BATCH)
        )
        self._check(call, first)
        values = [self.convert(GRADIENTS)] if call in ("push", "assign") else []
        action = self.calls[call]
        times = []
        for numbers in rest:
            keys = self.convert(self.keys_of(numbers))
            start = time.perf_counter()
            action(keys, *values)
            times.append(time.perf_counter() - start)
            self._undo(call, numbers)
        return times

    def _run(self, call: str, numbers: Integers, *values: Rows) -> NDArray[Any]:
        keys = self.convert(self.keys_of(numbers))
        return np.asarray(self.calls[call](keys, *map(self.convert, values)))

    def _undo(self, call: str, numbers: Integers) -> None:
        if call in ("push", "assign", "erase"):
            self._run("assign", numbers, rows_of(numbers))

    def _check(self, call: str, numbers: Integers) -> None:
        """That the call does the work."""
        rows = rows_of(numbers)
        if call == "pull":
            assert np.array_equal(self._run("pull", numbers), rows)
        elif call == "push":
            expected = after_adagrad(numbers, rows, self._run("sums", numbers))
            self._run("push", numbers, GRADIENTS)
            assert np.allclose(self._run("pull", numbers), expected, atol=LR / 1000)
        elif call == "assign":
            self._run("assign", numbers, rows + 1)
            assert np.array_equal(self._run("pull", numbers), rows + 1)
        elif call == "erase":
            self._run("erase", numbers)
            assert not self._run("contains", numbers).any()
        else:
            assert self._run("contains", numbers).all()
            assert not self._run("contains", numbers + self.count).any()
        self._undo(call, numbers)
