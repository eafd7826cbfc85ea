"""Times keyed tables beside a dense table, Redis, TFRA, NumPy and a table of a tenth of the keys.

The two sides of each ratio take turns, and every turn checks that its call does the work. Progress
goes to standard error. At the full size it needs 16 GB of memory.
"""

import argparse
import itertools
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rowfleet
from peers.keyed import worker
from peers.keyed.work import (
    BATCH,
    CALLS_IN_TURN,
    EPS,
    GRADIENTS,
    LR,
    WIDTH,
    Integers,
    Rows,
    Store,
    after_adagrad,
    batches_of,
    keys_of,
    rows_of,
)

PARTS = ("growth", "dense", "size", "redis", "tfra", "eviction", "nearest")
ADAGRAD = rowfleet.Handler("adagrad", {"lr": LR, "eps": EPS})
NEIGHBORS = 10

Turn = Callable[[int], list[float]]  # It is given a seed, and gives the seconds of its calls.


def race(turns: int, *sides: Turn) -> list[list[float]]:
    """Gives each side's times, without those of a first turn that warms it up."""
    times = [[side(seed) for side in sides] for seed in range(1 + turns)]
    return [sum(side, []) for side in zip(*times[1:], strict=True)]


def heading(title: str, *columns: str) -> None:
    print(f"\n{title:34}{''.join(f'{column:>11}' for column in columns)}  aim")


def verdict(value: float, most: float | None = None, least: float | None = None) -> str:
    if most is not None:
        return f"  at most {most:g}, {'met' if value <= most else 'MISSED'}"
    if least is not None:
        return f"  at least {least:g}, {'met' if value >= least else 'MISSED'}"
    return ""


def report(
    title: str,
    times: list[list[float]],
    average: Callable[..., Any] = np.median,
    **aim: float | None,
) -> None:
    """Prints a line with two sides' milliseconds, and the first over the second."""
    first, second = (float(average(side)) * 1e3 for side in times)
    ratio = first / second
    print(f"{title:34}{first:11.3f}{second:11.3f}{ratio:11.2f}{verdict(ratio, **aim)}", flush=True)


def memory_of(pid: int) -> int:
    """A process's own pages and page tables, and all of its shared memory, mapped or not."""
    status = Path(f"/proc/{pid}/status").read_text()
    own = re.findall(r"^(?:RssAnon|VmPTE|VmSwap):\s+(\d+) kB", status, re.MULTILINE)
    shared = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if str(descriptor.readlink()).startswith("/memfd:"):
                shared[descriptor.stat().st_ino] = descriptor.stat().st_blocks * 512
    return 1024 * sum(map(int, own)) + sum(shared.values())


def store_of(table: rowfleet.Table, count: int) -> Store:
    calls = {name: getattr(table, name) for name in ("pull", "push", "assign", "contains", "erase")}
    store = Store(count, calls | {"sums": table.state("sum").read})
    return store if table.keyed else replace(store, keys_of=np.asarray)


@dataclass(frozen=True)
class Contestant:
    """A table as a client on another host calls it, and as one on the servers' host does."""

    network: Store
    same_host: Store

    def turn(self, work: str) -> Turn:
        """`work` is a call, perhaps after "network" or "same-host"."""
        store = self.same_host if work.startswith("same-host") else self.network
        return partial(store.take_turn, work.split()[-1])


class Bench:
    """A new fleet, and the comparisons on it."""

    def __init__(self, options: argparse.Namespace, held: ExitStack) -> None:
        self.count: int = options.keys
        self.turns: int = options.turns
        self.fleet = held.enter_context(rowfleet.LocalFleet(options.partitions))
        self.client, self.same_host_client = (
            held.enter_context(rowfleet.connect(self.fleet.ip_config, job=job, same_host=same_host))
            for job, same_host in (("network", False), ("same-host", True))
        )

    def memory(self) -> int:
        return sum(memory_of(server["pid"]) for server in self.fleet.status()["servers"])

    def grow(
        self, name: str, count: int, *, shown: bool = False, capacity: int | None = None
    ) -> rowfleet.Table:
        """Makes a keyed table, and gives it its keys by pushing them."""
        before = self.memory()
        table = self.client.create_keyed_table(
            name, WIDTH, initializer=rowfleet.Normal(), push_handler=ADAGRAD, capacity=capacity
        )
        checked = keys_of(np.arange((count - 1) // BATCH * BATCH, count))  # The last push's.
        initial = table.pull(checked)
        times = []
        for keys in map(keys_of, batches_of(count)):
            start = time.perf_counter()
            table.push(keys, GRADIENTS[: len(keys)])
            times.append(time.perf_counter() - start)
        expected = after_adagrad(checked, initial, np.zeros_like(initial))
        assert np.allclose(table.pull(checked), expected, atol=LR / 1000)
        assert capacity is not None or len(table) == count
        if shown:
            overhead = (self.memory() - before) / len(table) - 2 * GRADIENTS[0].nbytes
            median, p99, longest = np.percentile(times, (50, 99, 100)) * 1e3
            heading(f"growth from empty{', with a capacity' if capacity else ''}", "value")
            print(f"{'bytes a key beyond row and state':34}{overhead:11.1f}{verdict(overhead, 32)}")
            print(f"{'median push, ms':34}{median:11.3f}\n{'p99 push, ms':34}{p99:11.3f}")
            print(f"{'longest push, ms':34}{longest:11.3f}{verdict(longest, 100)}", flush=True)
        return table

    def contestant(self, table: rowfleet.Table, count: int) -> Contestant:
        """Gives a table the rows that all contestants have."""
        network = store_of(table, count)
        for numbers in batches_of(count):
            table.assign(network.keys_of(numbers), rows_of(numbers))
        return Contestant(network, store_of(self.same_host_client.table(table.name), count))

    def against_dense(self, keyed: Contestant) -> None:
        table = self.client.create_table("dense", (self.count, WIDTH), push_handler=ADAGRAD)
        dense = self.contestant(table, self.count)
        heading("against a dense table", "keyed ms", "dense ms", "ratio")
        for work, most in (("network pull", 1.25), ("Adagrad push", 1.25), ("same-host pull", 2)):
            report(work, race(self.turns, keyed.turn(work), dense.turn(work)), most=most)
        self.client.delete_table(table.name)

    def against_a_tenth(self, keyed: Contestant) -> None:
        small = self.contestant(self.grow("tenth", self.count // 10), self.count // 10)
        heading("against a tenth of the keys", "all ms", "tenth ms", "ratio")
        for work in (
            "network pull",
            "same-host pull",
            "Adagrad push",
            "assign",
            "contains",
            "erase",
        ):
            report(work, race(self.turns, keyed.turn(work), small.turn(work)), most=1.5)
        self.client.delete_table("tenth")

    def against_peer(
        self, keyed: Contestant, python: Path, peer: str, aims: Mapping[str, float | None]
    ) -> None:
        with worker.running(python, f"{peer.lower()}_store", self.count) as take_turn:
            heading(f"against {peer}", f"{peer} ms", "keyed ms", "ratio")
            for work, least in aims.items():
                theirs = partial(take_turn, work.split()[-1])
                report(work, race(self.turns, theirs, keyed.turn(work)), least=least)

    def evicting_pushes(self, name: str, capacity: int, *, shown: bool = False) -> Turn:
        """Fills a table to its capacity. Each push then has only new keys."""
        pushed = capacity + max(capacity // 100, BATCH)  # The partitions do not fill up alike.
        table = self.grow(name, pushed, shown=shown, capacity=capacity)
        # Each key is used again, in a random order, so that the victims lie all over the table.
        order = keys_of(np.random.default_rng(0).permutation(pushed))
        for places in batches_of(pushed):
            table.assign(order[places], GRADIENTS[: len(places)])
        oldest = order[:BATCH].copy()
        firsts = itertools.count(pushed, BATCH)

        def turn(_: int) -> list[float]:
            times = []
            for first in itertools.islice(firsts, CALLS_IN_TURN):
                keys = keys_of(np.arange(first, first + BATCH))
                start = time.perf_counter()
                table.push(keys, GRADIENTS)
                times.append(time.perf_counter() - start)
            assert len(table) == capacity and table.contains(keys).all()
            assert not table.contains(oldest).any()
            return times

        return turn

    def eviction(self) -> None:
        large = self.evicting_pushes("full", self.count, shown=True)
        times = race(self.turns, large, self.evicting_pushes("tenth", self.count // 10))
        heading("full, against a tenth of the keys", "all ms", "tenth ms", "ratio")
        report("evicting push, median", times, most=1.5)
        report("evicting push, mean", times, np.mean, most=1.5)

    def nearest(self) -> None:
        random = np.random.default_rng(0)
        rows = random.standard_normal((self.count // 10, WIDTH), np.float32)
        keyed = self.client.create_keyed_table("keyed", WIDTH)
        dense = self.client.create_table("dense", rows.shape)
        for numbers in batches_of(len(rows)):
            keyed.assign(keys_of(numbers), rows[numbers])
            dense.assign(numbers, rows[numbers])
        heading(f"best {NEIGHBORS} of {len(rows):,} rows", "NumPy ms", "nearest ms", "ratio")
        for count, calls, turns in ((1, 5, self.turns), (16, 2, self.turns), (256, 1, 3)):
            search = Search(rows, random.standard_normal((count, WIDTH), np.float32), calls)
            sides = (
                search.in_numpy,
                partial(search.in_table, keyed),
                partial(search.in_table, dense),
            )
            local, *served = race(min(turns, self.turns), *sides)
            for table, times in zip((keyed, dense), served, strict=True):
                queries = f"{count} queries" if count > 1 else "1 query"
                report(f"{queries}, {table.name} table", [local, times], least=1)


class Search:
    """Turns of one search by the inner product. NumPy goes first, and the others must agree."""

    def __init__(self, rows: Rows, queries: Rows, calls: int) -> None:
        self._rows, self._queries, self._calls = rows, queries, calls
        self._products = np.empty((len(queries), len(rows)), np.float32)
        self._best = np.empty((len(queries), NEIGHBORS), np.float32)

    def _numpy_nearest(self) -> tuple[Integers, Rows]:
        products = np.matmul(self._queries, self._rows.T, out=self._products)
        # A query at a time is faster than along an axis, which fills 8 new bytes for each product.
        ids = np.array([one.argpartition(-NEIGHBORS)[-NEIGHBORS:].copy() for one in products])
        scores = np.take_along_axis(products, ids, 1)
        order = np.argsort(-scores, 1)
        return np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)

    def _time(self, search: Callable[[], tuple[Any, Any]]) -> tuple[list[float], Any, Any]:
        times = []
        for _ in range(self._calls):
            start = time.perf_counter()
            ids, scores = search()
            times.append(time.perf_counter() - start)
        return times, ids, scores

    def in_numpy(self, _: int) -> list[float]:
        times, _, self._best = self._time(self._numpy_nearest)
        time.sleep(0.25)  # BLAS's threads spin for up to 0.2 s, on cores that the servers need.
        return times

    def in_table(self, table: rowfleet.Table, _: int) -> list[float]:
        times, ids, scores = self._time(partial(table.nearest, self._queries, NEIGHBORS, "dot"))
        # Rounding may swap rows that score almost alike, so ids are checked by their own scores.
        assert all(len(set(some)) == NEIGHBORS for some in ids)
        for found in (scores, np.einsum("qkw,qw->qk", table.read(ids), self._queries)):
            assert np.allclose(found, self._best)
        return times


@contextmanager
def new_bench(options: argparse.Namespace) -> Iterator[Bench]:
    with ExitStack() as held:
        yield Bench(options, held)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"only these, of: {', '.join(PARTS)}")
    parser.add_argument("--keys", type=int, default=10_000_000, help="nearest has a tenth as many")
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="without Redis and TFRA")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if options.keys < 20 * BATCH or options.turns < 1:
        parser.error(f"it takes at least {20 * BATCH} keys, and one turn")
    options.parts = set(options.parts or PARTS) - ({"redis", "tfra"} if options.alone else set())
    return options


def main() -> None:
    options = parse_options()
    python = worker.install() if options.parts & {"redis", "tfra"} else Path()
    began = time.monotonic()

    def begin(part: str) -> bool:
        if part in options.parts:
            print(f"[{part}, after {time.monotonic() - began:.0f} s]", file=sys.stderr)
        return part in options.parts

    partitions = f"{options.partitions} partition{'s' if options.partitions > 1 else ''}"
    print(f"{options.keys:,} keys of {WIDTH} float32 in {partitions}, calls of {BATCH:,}; medians")
    if options.parts - {"eviction", "nearest"}:
        with new_bench(options) as bench:
            table = bench.grow("keyed", options.keys, shown=begin("growth"))
            keyed = bench.contestant(table, options.keys)
            if begin("dense"):
                bench.against_dense(keyed)
            if begin("size"):
                bench.against_a_tenth(keyed)
            if begin("redis"):
                bench.against_peer(keyed, python, "Redis", {"network pull": 6})
            if begin("tfra"):
                aims = {"same-host pull": 1.0, "Adagrad push": 1.0, "assign": None}
                bench.against_peer(keyed, python, "TFRA", aims)
    for part, run in (("eviction", Bench.eviction), ("nearest", Bench.nearest)):
        if begin(part):
            with new_bench(options) as bench:
                run(bench)
    print(f"[done, after {time.monotonic() - began:.0f} s]", file=sys.stderr)


if __name__ == "__main__":
    main()
