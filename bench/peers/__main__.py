"""Times Rowfleet and its peers on the same work, in turns. A ratio is a time over Rowfleet's."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from peers import chart, skewed_graph
from peers.contestant import ENTRIES, Contestant
from peers.results import HEADING, Result, best_of_each_system, describe
from peers.work import EDGES, ROWS, WIDTH, WORKS, Work

TURN_SECONDS = 0.15
FIRST_PULL = """
import rowfleet
with rowfleet.LocalFleet(partitions=2) as fleet, rowfleet.connect(fleet.ip_config) as client:
    print(client.create_table("small", (1000, 128)).pull([0, 999]).shape, flush=True)
"""


def race(work: Work, contestants: list[Contestant], turns: int) -> list[Result]:
    """All get the same ids. A first turn warms each up, and shows how many calls fill a turn."""
    warm_ups = [statistics.median(one.take_turn(work, 5, seed=0)[0]) for one in contestants]
    results = [Result(one.entry) for one in contestants]
    for turn in range(1, turns + 1):
        for one, seconds, result in zip(contestants, warm_ups, results, strict=True):
            times, cpu_seconds = one.take_turn(work, max(3, round(TURN_SECONDS / seconds)), turn)
            result.times += times
            result.cpu_seconds += cpu_seconds
    return best_of_each_system(results)


def race_all(works: list[Work], only: str, turns: int) -> Iterator[tuple[Work, list[Result]]]:
    # Only the systems of one group are in memory at a time.
    def group_of(work: Work) -> tuple[bool, bool, int]:
        return work.samples, work.call == "pyg batch", work.trainers

    for (_, _, trainers), group in itertools.groupby(sorted(works, key=group_of), group_of):
        some = list(group)
        entries = [one for one in ENTRIES if only in one.system and any(map(one.does, some))]
        with ExitStack() as held:
            running = [Contestant(entry, trainers, held) for entry in entries]
            for work in some:
                yield work, race(work, [one for one in running if one.entry.does(work)], turns)


def seconds_to_first_pull() -> float:
    """From the start of a Python process, which starts the fleet."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", FIRST_PULL], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline().startswith(b"(2, 128)")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument("--work", default="", help="only the work with this in its title")
    parser.add_argument("--turns", type=int, default=9)
    last = parser.add_mutually_exclusive_group()
    last.add_argument("--alone", action="store_true", help="without the peers, to profile")
    last.add_argument("--chart", type=Path, help="an .svg or .png file to draw")
    arguments = parser.parse_args()
    works = [work for work in WORKS if arguments.work in work.title]
    if not works or arguments.turns < 1:
        parser.error("that leaves nothing to time")

    print(HEADING)
    finished = []
    with tempfile.TemporaryDirectory() as folder:
        if any(work.samples for work in works):
            os.environ["GRAPH"] = skewed_graph.write(Path(folder), ROWS, EDGES, WIDTH)
        for work, results in race_all(
            works, "Rowfleet" if arguments.alone else "", arguments.turns
        ):
            print(describe(work, results), flush=True)
            finished.append((work, results))
    starts = [seconds_to_first_pull() for _ in range(arguments.turns)]
    print(f"start to first pull: {statistics.median(starts):.2f} s, at most {max(starts):.2f}")
    if arguments.chart:
        chart.draw([one for one in finished if not one[0].samples], arguments.chart)


if __name__ == "__main__":
    main()
