"""Runs a peer in a process of its own, as the peers have their own Python environment."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peers.contestant import KEEP_MEMORY

# With this, malloc asks for huge pages, which Rowfleet's tables have too.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def install() -> Path:
    """Gives the peers' Python."""
    folder = subprocess.check_output([Path(__file__).with_name("install")], text=True)
    return Path(folder.strip(), "bin/python")


@contextmanager
def running(python: Path, module: str, count: int) -> Iterator[Callable[[str, int], list[float]]]:
    """Fills a peer with `count` keys, and gives its `take_turn`."""
    bench = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [str(python), "-B", "-m", __name__, module, str(count)],
            env=os.environ | KEEP_MEMORY | HUGE_PAGES | bench,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):

        def reply() -> Any:
            if line := process.stdout and process.stdout.readline():
                return json.loads(line)
            status = process.wait()
            log.seek(0)
            raise SystemExit(f"{module} has failed, with status {status}:\n{log.read()}")

        def take_turn(call: str, seed: int) -> list[float]:
            print(json.dumps([call, seed]), file=process.stdin, flush=True)
            return list(reply())

        reply()
        yield take_turn


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Some peers print.
    module, count = sys.argv[1:]
    with importlib.import_module(f"peers.keyed.{module}").filled(int(count)) as stores:
        print(json.dumps("ready"), file=replies, flush=True)
        for line in sys.stdin:
            call, seed = json.loads(line)
            # Each has its own keys, so that none finds them in the processor's cache.
            turns = [one.take_turn(call, seed + (at << 32)) for at, one in enumerate(stores)]
            print(json.dumps(min(turns, key=statistics.median)), file=replies, flush=True)


if __name__ == "__main__":
    main()
