"""Saving a checkpoint, in turns with a plain write and fsync of as many bytes to the same disk."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import rowfleet

TURNS = 5
WIDTH = 128


def write_plainly(path: Path, size: int) -> None:
    block = os.urandom(1 << 20)
    with path.open("wb", buffering=0) as file:
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file.fileno())


def seconds_of(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="on the disk to measure (default: the temporary one)")
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--partitions", type=int, default=2)
    arguments = parser.parse_args()
    size = arguments.mib << 20
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as folder,
        rowfleet.LocalFleet(arguments.partitions, checkpoint_dir=folder) as fleet,
    ):
        client = rowfleet.connect(fleet)
        client.create_table("t", (size // WIDTH // 4, WIDTH), initializer=rowfleet.Uniform())
        turns = []
        for turn in range(TURNS):
            plain = seconds_of(partial(write_plainly, Path(folder, f"plain-{turn}"), size))
            turns.append((plain, seconds_of(client.save_checkpoint)))
        client.delete_table("t")
        restore = seconds_of(client.restore_checkpoint)
    plain, save = (statistics.median(times) for times in zip(*turns, strict=True))
    shares = sorted(plain / save for plain, save in turns)
    print(f"plain write {size / plain / 1e6:6.0f} MB/s")
    print(f"save        {size / save / 1e6:6.0f} MB/s", end=", ")
    print(f"{statistics.median(shares):.2f} of that ({shares[0]:.2f} to {shares[-1]:.2f})")
    print(f"restore     {size / restore / 1e6:6.0f} MB/s, from the page cache")


if __name__ == "__main__":
    main()
