"""Allocates the arrays that pulls return.

malloc maps a block of 32 MiB or more afresh each time, and the kernel's zeroing of it takes a
quarter of a pull's time. So the last two such blocks that were freed are kept for later results,
marked with MADV_FREE so that the kernel can still reclaim them.
"""

import contextlib
import math
import mmap
from collections import deque
from typing import Any

import numpy as np

from rowfleet._arrays import Dense

_LARGE = 32 << 20
_HUGE_PAGE = 2 << 20
_MADV_FREE = 8  # Some builds of Python lack the name.
_free_blocks: deque[mmap.mmap] = deque(maxlen=2)


class _PooledBlock:
    """The base object of a large result. It recycles the block once the last view is gone."""

    def __init__(self, block: mmap.mmap) -> None:
        self.__array_interface__ = np.frombuffer(block, np.uint8).__array_interface__
        self._block = block

    # The defaults keep what it needs, as the module's globals may be gone at exit.
    def __del__(
        self, free_blocks: deque[mmap.mmap] = _free_blocks, advice: int = _MADV_FREE
    ) -> None:
        try:
            self._block.madvise(advice)
        except OSError:
            return
        free_blocks.append(self._block)


def _block_for(size: int) -> mmap.mmap:
    with contextlib.suppress(IndexError):
        block = _free_blocks.pop()
        if size <= len(block) <= 2 * size:
            return block
    # With room for a batch that is a little larger. Pages that are never touched cost nothing.
    block = mmap.mmap(-1, (size + size // 4) // _HUGE_PAGE * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def empty(shape: tuple[int, ...], storage: np.dtype[Any]) -> Dense:
    size = math.prod(shape) * storage.itemsize
    if size >= _LARGE:
        with contextlib.suppress(OSError, OverflowError):  # np.empty then raises the error.
            return np.asarray(_PooledBlock(_block_for(size)))[:size].view(storage).reshape(shape)
    return np.empty(shape, storage)
