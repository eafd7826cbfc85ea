"""Measures sampling on a graph and on one ten times as large, and at a node with many neighbours.

It needs 16 GB of memory, and 30 GB of disk in TMPDIR.
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rowfleet
from peers import skewed_graph
from peers.work import EDGES, FANOUTS, ROWS, WIDTH

SEEDS, BATCHES = 1024, 15
PATHS = {"same host": True, "network": False}


def memory_of(pid: object, field: str) -> int:
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[0]) << 10


def seconds_of(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def batch_of(graph: rowfleet.Graph, seed: int, features: list[str]) -> rowfleet.Subgraph:
    seeds = np.random.default_rng(seed).integers(graph.num_nodes(), size=SEEDS)
    return graph.sample(seeds, FANOUTS, seed=seed, features=features)


def trainers_memory(ip_config: str) -> tuple[int, int, int]:
    """In a fresh process: its own bytes with the graph open and after sampling, and a batch's."""
    graph = rowfleet.connect(ip_config).graph()
    opened = memory_of("self", "RssAnon")
    sizes = [batch_of(graph, seed, ["feat"]).features["feat"].nbytes for seed in range(5)]
    return opened, memory_of("self", "RssAnon"), max(sizes)


def compare_sizes(folder: Path) -> None:
    configs = []
    for scale in (1, 10):
        (own := folder / str(scale)).mkdir()
        configs.append(skewed_graph.write(own, scale * ROWS, scale * EDGES, WIDTH))
    rows: dict[str, list[float]] = {}

    def note(title: str, value: float) -> None:
        rows.setdefault(title, []).append(value)

    with (
        rowfleet.LocalFleet(part_config=configs[0]) as small,
        rowfleet.LocalFleet(part_config=configs[1]) as large,
    ):
        for fleet in (small, large):
            pids = [server["pid"] for server in fleet.status()["servers"]]
            before = sum(memory_of(pid, "VmRSS") for pid in pids)
            seconds, graph = seconds_of(rowfleet.connect(fleet).graph)
            edges = graph.num_edges()
            note("edges, in millions", edges / 1e6)
            note("seconds to open the graph", seconds)
            for title, field in (
                ("servers' bytes for an edge", "VmRSS"),
                ("  at the peak", "VmHWM"),
            ):
                note(title, (sum(memory_of(pid, field) for pid in pids) - before) / edges)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                opened, sampled, batch = pool.apply(trainers_memory, [fleet.ip_config])
            note("trainer's MB with the graph open", opened / 1e6)
            note("  after sampling", sampled / 1e6)
            note("  of which a batch's features", batch / 1e6)
        for path, same_host in PATHS.items():
            graphs = [rowfleet.connect(one, same_host=same_host).graph() for one in (small, large)]
            for title, features in (("no features", []), (f"{WIDTH} floats", ["feat"])):
                times: list[list[float]] = [[], []]
                for seed in range(BATCHES):
                    for graph, own_times in zip(graphs, times, strict=True):
                        seconds, batch = seconds_of(partial(batch_of, graph, seed, features))
                        own_times.append(seconds / len(batch.nodes))
                for own_times in times:
                    note(f"ns for a node: {path}, {title}", 1e9 * statistics.median(own_times))
    print(f"{'':42}{'graph':>8}{'x 10':>8}{'ratio':>7}")
    for title, (first, second) in rows.items():
        print(f"{title:42}{first:8.1f}{second:8.1f}{second / first:7.2f}")


def compare_degrees(folder: Path, degree: int = 10_000_000) -> None:
    """Node 0 has `degree` neighbours, and node 1 a hundred."""
    dice = np.random.default_rng(0)
    edges = np.stack([np.arange(degree + 100) % 1000, np.arange(degree + 100) >= degree], 1)
    features = {"weight": dice.random(len(edges)), "time": dice.permutation(len(edges))}
    report = rowfleet.partition_graph(edges, folder / "hub", 1, edge_features=features)
    nodes = np.load(folder / "hub/new_node_id.npy")[:2]
    ways: dict[str, dict[str, Any]] = {
        "uniformly": {"disjoint": True},
        "by weight": {"disjoint": True, "weight": "weight"},
        "by time": {"time": "time", "seed_times": np.full(SEEDS, len(edges))},
    }
    print(f"\n{'us to draw 15 edges of a node that has':42}{'10^2':>8}{'10^7':>8}{'ratio':>7}")
    with rowfleet.LocalFleet(part_config=report["config"]) as fleet:
        graph = rowfleet.connect(fleet).graph()
        for title, options in ways.items():
            calls = [partial(graph.sample, np.full(SEEDS, node), [15], **options) for node in nodes]
            turns = [[seconds_of(call)[0] for call in calls] for _ in range(BATCHES)]
            many, few = np.median(turns, 0) * 1e6 / SEEDS
            print(f"{title:42}{few:8.2f}{many:8.2f}{many / few:7.2f}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_sizes(Path(folder))
        compare_degrees(Path(folder))


if __name__ == "__main__":
    main()
