"""A fleet under mixed traffic, churn, checkpoints and the faults of soak_faults.py.

It fails unless the counters end exact, and the memory, threads and descriptors stay flat of every
process that lives through the second half. So that some do, the servers of the last partition get
no faults, and those of the leading one get them only in the first half.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from soak_faults import Faults, run

import rowfleet

ROWS, WIDTH = 100_000, 16
NEW_KEYS, LIVE_KEYS = 8, 256  # In each step, of a table that only grows.
CAPACITY = 3000  # Of a table that evicts.
PAUSE = 0.05  # Between a worker's rounds, so that slow things happen often too.
GAUGES = {"MiB": 24, "threads": 8, "descriptors": 8}  # How far each may rise.
Tally = NDArray[np.int64]


def add_and_look(counts: rowfleet.Table, dice: np.random.Generator) -> Tally:
    ids = dice.integers(ROWS, size=int(2 ** dice.uniform(0, 15)))
    before = counts.pull(ids)
    counts.push(ids, np.ones((len(ids), WIDTH), np.int64))
    after = counts.pull(ids)
    tally = np.bincount(ids, minlength=ROWS)
    assert (after == after[:, :1]).all(), "a row is torn"
    assert (after[:, 0] >= before[:, 0] + tally[ids]).all(), "a pull has missed a push"
    return tally


def keys_of(first: int, count: int) -> NDArray[np.int64]:
    return np.arange(first, first + count, dtype=np.int64) * 0x2545F4914F6CDD1D  # It wraps round.


def check_keyed_counts(client: rowfleet.Client, steps: int) -> None:
    expected = np.zeros(NEW_KEYS * (steps - 1) + LIVE_KEYS, np.int64)
    for step in range(steps):
        expected[NEW_KEYS * step :][:LIVE_KEYS] += 2
    table, keys = client.table("keyed"), keys_of(0, len(expected))
    assert np.array_equal(np.sort(table.keys()), np.sort(keys)), "the keys are wrong"
    assert (table.pull(keys) == expected[:, None]).all(), "the keyed counters are wrong"


def evict_and_look(recent: rowfleet.Table, dice: np.random.Generator) -> None:
    keys = dice.integers(1, 4 * CAPACITY, size=500)
    recent.push(keys[:400], np.repeat(keys[:400, None], WIDTH, 1))
    recent.erase(keys[350:450])
    rows = recent.pull(keys, missing="zeros")
    assert ((rows == keys[:, None]).all(1) | ~rows.any(1)).all(), "a key has another's row"


def train(ip_config: str, stop: Path, rank: int) -> Tally:
    dice, tally = np.random.default_rng(rank), np.zeros(ROWS, np.int64)
    with rowfleet.connect(ip_config, rank=rank, world_size=2, same_host=rank == 0) as client:
        counts, steps, group = client.table("counts"), client.table("steps"), client.group("stop")
        keyed, recent = client.table("keyed"), client.table("recent")
        for step in range(1 << 60):
            tally += add_and_look(counts, dice)
            keyed.push(keys_of(NEW_KEYS * step, LIVE_KEYS), np.ones((LIVE_KEYS, 2), np.int64))
            evict_and_look(recent, dice)
            steps.push(range(3), [1, 1, 1], step=step)
            assert (steps.pull(range(3)) == 2 * (step + 1)).all(), "a step has not counted once"
            newest = keyed.pull(keys_of(NEW_KEYS * step + LIVE_KEYS - NEW_KEYS, NEW_KEYS))
            assert (newest == 2).all(), "a push to a new key has not counted once"
            client.barrier()
            is_late = np.array([stop.exists()], np.int32)
            group.all_reduce(is_late)
            if is_late[0]:
                break
            time.sleep(PAUSE)
    return tally


def come_and_go(ip_config: str, stop: Path) -> Tally:
    dice, tally = np.random.default_rng(2), np.zeros(ROWS, np.int64)
    while not stop.exists():
        # A server at its limit refuses the client or the table, before anything is counted.
        with suppress(rowfleet.ResourceExhausted), rowfleet.connect(ip_config) as client:
            name, rows = "brief", int(dice.integers(3, 20_000))
            table = client.create_table(
                name, (rows, WIDTH), push_handler="adam", if_exists="replace"
            )
            table.push_async(range(rows), np.ones((rows, WIDTH), np.float32))
            assert (table.pull(range(rows)) < 0).all()
            client.delete_table(name)
            try:
                tally += add_and_look(client.table("counts"), dice)
            except rowfleet.ResourceExhausted as error:
                raise AssertionError("a client that was admitted has been refused") from error
        time.sleep(5 * PAUSE)
    return tally


def die_while_pushing(ip_config: str) -> None:
    scratch = rowfleet.connect(ip_config).table("scratch")
    for _ in range(8):
        scratch.push_async(range(ROWS), np.ones((ROWS, WIDTH), np.float32))
    os.kill(os.getpid(), signal.SIGKILL)


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [one for child in children for one in (child, *descendants(child))]


def gauges_of(pid: int) -> tuple[float, ...]:
    status = dict(row.split(":", 1) for row in Path(f"/proc/{pid}/status").read_text().splitlines())
    own_memory = sum(int(status.get(key, "0").split()[0]) for key in ("RssAnon", "RssShmem"))
    return own_memory / 1024, int(status["Threads"]), len(os.listdir(f"/proc/{pid}/fd"))


def stays_flat(readings: dict[int, list[tuple[float, ...]]]) -> bool:
    """It compares the medians of the first and the last third of the second half."""
    count, is_flat = max(map(len, readings.values())), True
    for pid, series in readings.items():
        if len(series) < count:
            continue
        early, late = np.median(series[: count // 3], 0), np.median(series[-count // 3 :], 0)
        changes = [
            f"{name} {a:.0f} to {b:.0f}" for name, a, b in zip(GAUGES, early, late, strict=True)
        ]
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        print(f"{Path(words[0]).name} {words[1]}:".ljust(24), ", ".join(changes))
        is_flat &= bool((late - early <= list(GAUGES.values())).all())
    return is_flat


def soak(
    fleet: rowfleet.LocalFleet,
    client: rowfleet.Client,
    folder: Path,
    progress: Callable[[int], float],
) -> None:
    """`progress` says, from the number of faults so far, what share of the run is over."""
    counts = client.create_table("counts", (ROWS, WIDTH), "int64", push_handler="add")
    steps = client.create_table("steps", 3, "int64", push_handler="add")
    client.create_table("scratch", (ROWS, WIDTH), push_handler="add")
    client.create_keyed_table("keyed", row_shape=(2,), dtype="int64", push_handler="add")
    client.create_keyed_table(
        "recent", row_shape=(WIDTH,), dtype="int64", capacity=CAPACITY, evict="lfu", ttl=2
    )
    stop, spawning = folder / "stop", multiprocessing.get_context("spawn")
    readings, faults = defaultdict(list), Faults(fleet, client, folder)
    with ProcessPoolExecutor(3, spawning) as pool:
        workers = [pool.submit(train, fleet.ip_config, stop, rank) for rank in range(2)]
        workers.append(pool.submit(come_and_go, fleet.ip_config, stop))
        try:
            while progress(faults.counts.total()) < 1 and not any(one.done() for one in workers):
                is_second_half = progress(faults.counts.total()) > 0.5
                mortal = spawning.Process(target=die_while_pushing, args=(fleet.ip_config,))
                mortal.start()
                time.sleep(random.uniform(0, 1))
                for _ in range(5):
                    faults.strike((1,) if is_second_half else (0, 1))
                mortal.join()
                client.save_checkpoint(incremental=True)
                for pid in descendants(os.getpid()) if is_second_half else ():
                    with suppress(OSError):
                        readings[pid].append(gauges_of(pid))
        finally:
            stop.touch()
        tally = np.sum([worker.result() for worker in workers], 0)
        is_flat = stays_flat(readings)
    print(faults.counts.total(), "faults:", dict(faults.counts))
    step_count = int(steps[0]) // 2
    print(f"{step_count} steps, {tally.sum()} rows added, {len(client.table('keyed'))} keys")
    run("verify", "--ip-config", fleet.ip_config)
    assert (counts[:] == tally[:, None]).all(), "the counters are wrong"
    check_keyed_counts(client, step_count)
    client.restore_checkpoint(client.save_checkpoint(incremental=True).name)
    assert (client.table("counts")[:] == tally[:, None]).all(), "the checkpoint is wrong"
    check_keyed_counts(client, step_count)
    assert is_flat, "something has grown"
    print("exact and flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--faults", type=int, help="run for so many faults, and not for a time")
    arguments, began = parser.parse_args(), time.monotonic()

    def progress(faults: int) -> float:
        if arguments.faults:
            return float(faults / arguments.faults)
        return float((time.monotonic() - began) / (60 * max(arguments.minutes, 1)))

    with (
        tempfile.TemporaryDirectory() as folder,
        rowfleet.LocalFleet(
            3,
            2,
            checkpoint_dir=folder,
            checkpoint_incremental=True,
            checkpoint_every=7,
            keep_checkpoints=2,
            checkpoint_timeout=3,
        ) as fleet,
        rowfleet.connect(fleet.ip_config) as client,
    ):
        try:
            soak(fleet, client, Path(folder), progress)
        except BaseException:
            print(fleet.log()[-20_000:], file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
