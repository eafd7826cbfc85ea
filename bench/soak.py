"""A fleet under mixed traffic, churn, checkpoints and kills, for 20 minutes.

It fails unless the counters end exact, and the memory, threads and descriptors stay flat of every
process that lives through the second half. So that some do, the servers of the last partition are
never killed, and those of the leading one only in the first half.
"""

import argparse
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import rowfleet

ROWS, WIDTH = 100_000, 16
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


def train(ip_config: str, end: float, rank: int) -> Tally:
    dice, tally = np.random.default_rng(rank), np.zeros(ROWS, np.int64)
    with rowfleet.connect(ip_config, rank=rank, world_size=2, same_host=rank == 0) as client:
        counts, steps, group = client.table("counts"), client.table("steps"), client.group("stop")
        for step in range(1 << 60):
            tally += add_and_look(counts, dice)
            steps.push(range(3), [1, 1, 1], step=step)
            assert (steps.pull(range(3)) == 2 * (step + 1)).all(), "a step has not counted once"
            client.barrier()
            is_late = np.array([time.time() > end], np.int32)
            group.all_reduce(is_late)
            if is_late[0]:
                break
            time.sleep(PAUSE)
    return tally


def come_and_go(ip_config: str, end: float) -> Tally:
    dice, tally = np.random.default_rng(2), np.zeros(ROWS, np.int64)
    while time.time() < end:
        with rowfleet.connect(ip_config) as client:
            name, rows = f"brief-{dice.integers(1 << 60)}", int(dice.integers(3, 20_000))
            table = client.create_table(name, (rows, WIDTH), push_handler="adam")
            table.push_async(range(rows), np.ones((rows, WIDTH), np.float32))
            assert (table.pull(range(rows)) < 0).all()
            tally += add_and_look(client.table("counts"), dice)
            client.delete_table(name)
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


def run(*arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "rowfleet", *arguments], check=True, stdout=subprocess.DEVNULL
    )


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


def soak(fleet: rowfleet.LocalFleet, client: rowfleet.Client, seconds: float) -> None:
    counts = client.create_table("counts", (ROWS, WIDTH), "int64", push_handler="add")
    steps = client.create_table("steps", 3, "int64", push_handler="add")
    client.create_table("scratch", (ROWS, WIDTH), push_handler="add")
    end, spawning = time.time() + seconds, multiprocessing.get_context("spawn")
    readings, kills = defaultdict(list), 0
    with ProcessPoolExecutor(3, spawning) as pool:
        workers = [pool.submit(train, fleet.ip_config, end, rank) for rank in range(2)]
        workers.append(pool.submit(come_and_go, fleet.ip_config, end))
        while time.time() < end and not any(worker.done() for worker in workers):
            is_second_half = time.time() > end - seconds / 2
            victims = (1,) if is_second_half else (0, 1)
            servers = [one for one in fleet.status()["servers"] if one["partition"] in victims]
            mortal = spawning.Process(target=die_while_pushing, args=(fleet.ip_config,))
            mortal.start()
            time.sleep(random.uniform(0, 1))
            os.kill(random.choice(servers)["pid"], signal.SIGKILL)
            kills += 1
            mortal.join()
            time.sleep(4)
            run("status", "--ip-config", fleet.ip_config, "--wait=60")
            client.save_checkpoint()
            for pid in descendants(os.getpid()) if is_second_half else ():
                with suppress(OSError):
                    readings[pid].append(gauges_of(pid))
        tally = np.sum([worker.result() for worker in workers], 0)
        is_flat = stays_flat(readings)
    print(f"{kills} servers and clients killed, {steps[0] // 2} steps, {tally.sum()} rows added")
    run("verify", "--ip-config", fleet.ip_config)
    assert (counts[:] == tally[:, None]).all(), "the counters are wrong"
    client.restore_checkpoint(client.save_checkpoint().name)
    assert (client.table("counts")[:] == tally[:, None]).all(), "the checkpoint is wrong"
    assert is_flat, "something has grown"
    print("exact and flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * max(parser.parse_args().minutes, 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        rowfleet.LocalFleet(
            3, 2, checkpoint_dir=folder, checkpoint_every=7, keep_checkpoints=2
        ) as fleet,
        rowfleet.connect(fleet.ip_config) as client,
    ):
        try:
            soak(fleet, client, seconds)
        except BaseException:
            print(fleet.log()[-20_000:], file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
