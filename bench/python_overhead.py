"""What Python adds to a call: each is timed beside the same call in a C++ loop.

usage: python bench/python_overhead.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import rowfleet
from rowfleet import _calls, _core

ROUNDS, CALLS, WIDTH = 101, 200, 128


def loop(call: Callable[[], Any]) -> None:
    for _ in range(CALLS):
        call()


def microseconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) / CALLS * 1e6


def compare(name: str, table: rowfleet.Table, call: Callable[[], Any], same: _calls.Call) -> None:
    bare = partial(_core.repeat, table.client._native, [same], CALLS)
    pairs = [(microseconds(bare), microseconds(partial(loop, call))) for _ in range(ROUNDS)]
    added = statistics.median(python - native for native, python in pairs)
    print(
        f"{name:32} C++ {statistics.median(native for native, _ in pairs):6.1f} us, Python adds "
        f"{added:4.1f} us"
    )


def main() -> None:
    with rowfleet.LocalFleet() as fleet:
        near = rowfleet.connect(fleet).create_table("t", (100_000, WIDTH), push_handler="add")
        far = rowfleet.connect(fleet, same_host=False).table("t")
        arrays = np.arange(16) * 5000, np.ones((16, WIDTH), np.float32)
        tensors = tuple(map(torch.from_numpy, arrays))
        for library, (ids, rows) in (("NumPy", arrays), ("torch", tensors)):
            for path, table in (("same-host", near), ("network", far)):
                pull = _calls.fetch(_calls.PULL, table, ids, None)[0]
                compare(f"{library}, {path} pull", table, partial(table.pull, ids), pull)
                compare(
                    f"{library}, {path} pull to out", table, partial(table.pull, ids, rows), pull
                )
            push = _calls.send(_calls.PUSH, far, ids, rows)
            compare(f"{library}, push", far, partial(far.push, ids, rows), push)


if __name__ == "__main__":
    main()
