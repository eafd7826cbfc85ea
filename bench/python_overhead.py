"""Measures what Python adds to a pull or a push, by timing it in turns with the same call in C++.

The C++ loop is the program row_call_timer, which scripts/build builds.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rowfleet

ROUNDS, CALLS, WIDTH = 101, 200, 128
TIMER = Path(__file__).resolve().parents[1] / "build/release/bin/row_call_timer"


def microseconds_in_python(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def microseconds_in_cpp(timer: subprocess.Popen[str], request: str) -> float:
    assert timer.stdin is not None and timer.stdout is not None
    print(request, CALLS, file=timer.stdin, flush=True)
    answer = timer.stdout.readline()
    if not answer:
        raise SystemExit(f"row_call_timer has ended with status {timer.wait()}")
    return float(answer)


def compare(timer: subprocess.Popen[str], name: str, request: str, call: Callable[[], Any]) -> None:
    pairs = [
        (microseconds_in_cpp(timer, request), microseconds_in_python(call)) for _ in range(ROUNDS)
    ]
    base = statistics.median(cpp for cpp, _ in pairs)
    added = statistics.median(python - cpp for cpp, python in pairs)
    print(f"{name:32} C++ {base:7.2f} us, Python adds {added:5.2f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timer", type=Path, default=TIMER, help="the path of row_call_timer")
    program = parser.parse_args().timer
    if not program.exists():
        parser.error(f"there is no {program}; run scripts/build, or pass --timer")
    with rowfleet.LocalFleet() as fleet:
        local = rowfleet.connect(fleet).create_table("t", (100_000, WIDTH), push_handler="add")
        remote = rowfleet.connect(fleet, same_host=False).table("t")
        arrays = np.arange(16) * 5000, np.ones((16, WIDTH), np.float32)
        tensors = tuple(map(torch.from_numpy, arrays))
        command = [program, fleet.ip_config, local.name, *map(str, arrays[0])]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as timer:
            for library, (ids, rows) in (("NumPy", arrays), ("torch", tensors)):
                for path, table in (("same-host", local), ("network", remote)):
                    name, request = f"{library}, {path} pull", f"pull {path}"
                    compare(timer, name, request, partial(table.pull, ids))
                    compare(timer, f"{name} to out", request, partial(table.pull, ids, rows))
                compare(timer, f"{library}, push", "push network", partial(remote.push, ids, rows))


if __name__ == "__main__":
    main()
