"""Memory for what a pull returns.

malloc maps a block of 32 MiB or more afresh each time, and the kernel's clearing it takes a quarter
of a pull. So the last two are kept for the next results, as memory that the kernel may take back.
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
    """The base of an array, so it lives for as long as any view of that does."""

    def __init__(self, block: mmap.mmap) -> None:
        self.__array_interface__ = np.frombuffer(block, np.uint8).__array_interface__
        self._block = block

    # The module's names may be gone by then.
    def __del__(self, free_blocks: deque[mmap.mmap] = _free_blocks, advice: int = _MADV_FREE) -> None:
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
        with contextlib.suppress(OSError, OverflowError):  # NumPy then says what is wrong.
            return np.asarray(_PooledBlock(_block_for(size)))[:size].view(storage).reshape(shape)
    return np.empty(shape, storage)
