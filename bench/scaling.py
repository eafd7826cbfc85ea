"""How the cost of a call grows with the table, the batch, the clients and the partitions, and what
bulk pushes do to small calls. Everything goes over the network, on this host."""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

import rowfleet

ROWS, WIDTH, BATCH = 1_000_000, 128, 16_384
TURNS, TURN_SECONDS = 7, 0.2
PROCESSES = 2  # That the clients are spread over.


@contextmanager
def fleet_with_table(rows: int = ROWS, partitions: int = 2) -> Iterator[tuple[str, rowfleet.Table]]:
    with (
        rowfleet.LocalFleet(partitions) as fleet,
        rowfleet.connect(fleet.ip_config, same_host=False) as client,
    ):
        yield fleet.ip_config, client.create_table("t", (rows, WIDTH), push_handler="add")


def times_until(end: float, call: Callable[[], float]) -> list[float]:
    times = [call()]
    while time.time() < end:
        times.append(call())
    return times


def timer(table: rowfleet.Table, kind: str, batch: int) -> Callable[[], float]:
    dice, rows = np.random.default_rng(), np.ones((batch, WIDTH), np.float32)

    def call() -> float:
        ids = dice.integers(len(table), size=batch)
        start = time.perf_counter()
        if kind == "pull":
            table.pull(ids, out=rows)
        else:
            table.push(ids, rows)
        return time.perf_counter() - start

    return call


def describe(times: list[float]) -> str:
    median, p99 = np.percentile(times, (50, 99)) * 1e3
    return f"median {median:8.3f} ms, p99 {p99:8.3f} ms"


def sizes() -> None:
    with (
        fleet_with_table() as (_, usual),
        fleet_with_table(10 * ROWS) as (_, large),
        fleet_with_table(partitions=16) as (_, spread),
    ):
        cases = {
            "16,384 of 1,000,000 rows, 2 partitions": (usual, BATCH),
            "ten times the rows": (large, BATCH),
            "ten times the batch": (usual, 10 * BATCH),
            "16 partitions": (spread, BATCH),
        }
        for kind in ("pull", "push"):
            calls = {name: timer(table, kind, batch) for name, (table, batch) in cases.items()}
            times: dict[str, list[float]] = {name: [] for name in cases}
            for name, call in list(calls.items()) * TURNS:
                times[name] += times_until(time.time() + TURN_SECONDS, call)
            unit = np.median(next(iter(times.values())))
            for name, some in times.items():
                print(f"{kind}, {name:40}{describe(some)}, {np.median(some) / unit:5.2f} times")


def crowd(ip_config: str, size: int, kind: str, batch: int, process: int) -> list[float]:
    """This process's share of `size` clients, each on a thread. They start at a barrier."""
    own = size // PROCESSES

    def member(rank: int) -> list[float]:
        job = f"{size} {kind} {batch}"
        with rowfleet.connect(
            ip_config, job=job, rank=rank, world_size=size, same_host=False
        ) as client:
            call = timer(client.table("t"), kind, batch)
            call()
            client.barrier()
            times = times_until(time.time() + 3, call)
            client.barrier()
            return times

    with ThreadPoolExecutor(own) as threads:
        return sum(threads.map(member, range(process * own, (process + 1) * own)), [])


def clients(pool: ProcessPoolExecutor) -> None:
    with fleet_with_table() as (ip_config, _):
        for kind in ("pull", "push"):
            rates = []
            for size in (2, 26, 256):
                times = sum(
                    pool.map(partial(crowd, ip_config, size, kind, 1024), range(PROCESSES)), []
                )
                rates.append(len(times) * 1024 / (sum(times) / size))
                print(
                    f"{kind} of 1,024 rows, {size:3} clients: {describe(times)},"
                    f" {rates[-1] / 1e6:.2f} million rows/s, {rates[-1] / rates[0]:.2f} times"
                )


def small_calls_beside_bulk(pool: ProcessPoolExecutor) -> None:
    with fleet_with_table() as (ip_config, table), ExitStack() as held:
        pair = [
            held.enter_context(rowfleet.connect(ip_config, job="pair", rank=rank, world_size=2))
            for rank in range(2)
        ]
        other = held.enter_context(ThreadPoolExecutor(1))

        def barrier() -> float:
            start = time.perf_counter()
            arrival = other.submit(pair[1].barrier)
            pair[0].barrier()
            arrival.result()
            return time.perf_counter() - start

        for name, call in (("pull of 1 row", timer(table, "pull", 1)), ("barrier of 2", barrier)):
            print(f"{name}, alone:             ", describe(times_until(time.time() + 2, call)))
            bulk = pool.map(partial(crowd, ip_config, 2, "push", 8 * BATCH), range(PROCESSES))
            time.sleep(0.5)
            print(f"{name}, beside bulk pushes:", describe(times_until(time.time() + 2, call)))
            list(bulk)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sizes()
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        clients(pool)
        small_calls_beside_bulk(pool)


if __name__ == "__main__":
    main()
