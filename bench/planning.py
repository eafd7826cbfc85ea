"""Times `rowfleet partition` as a graph grows, and `rowfleet plan placement`.

usage: python3 bench/planning.py build/release/bin/rowfleet [partition|stream|placement]
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

NETWORKS = Path(__file__).parent.parent / "examples" / "networks"
WORKLOAD = ["--gradient-gb=0.65", "--activation-gb=0.47124922275543213"]
FEATURE_WIDTH = 128


def run(command: list[str]) -> tuple[Any, float, float]:
    """Gives the JSON that it prints, its seconds, and its peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1000


def edge_lines(nodes: int, edges: int, strays: float) -> Iterator[str]:
    """Communities of 1,000 nodes whose ids are spread out. A share of the edges goes anywhere."""
    dice = random.Random(1)
    communities = nodes // 1000
    for edge in range(edges):
        source = edge % nodes
        near = source % communities + communities * dice.randrange(1000)
        yield f"{source} {dice.randrange(nodes) if dice.random() < strays else near}\n"


def write_features(path: Path, nodes: int) -> None:
    header = str({"descr": "<f4", "fortran_order": False, "shape": (nodes, FEATURE_WIDTH)})
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\1\0\x76\0" + header.ljust(117).encode() + b"\n")
        for _ in range(nodes // 1000):
            file.write(os.urandom(1000 * FEATURE_WIDTH * 4))


def time_partition(program: str, folder: Path) -> None:
    first: dict[str, tuple[float, float]] = {}
    for edges in (1_000_000, 3_000_000, 10_000_000):
        write_features(folder / "x.npy", edges // 10)
        for graph, strays, methods in (
            ("clustered", 0.05, ["metis", "random"]),
            ("uniform", 1, ["metis"]),
        ):
            with (folder / "edges.txt").open("w") as file:
                file.writelines(edge_lines(edges // 10, edges, strays))
            for method in methods:
                files = [
                    f"--edges={folder}/edges.txt",
                    f"--node-feature={folder}/x.npy",
                    f"--out={folder}/out",
                ]
                report, seconds, mb = run(
                    [program, "partition", *files, "--parts=8", f"--method={method}", "--quiet"]
                )
                shutil.rmtree(folder / "out")
                base = first.setdefault(graph + method, (seconds, mb))
                print(
                    f"{graph:9} {method:6} {edges:>10,} edges:"
                    f" {seconds:5.1f} s ({seconds / base[0]:4.1f}x)"
                    f" {mb:5.0f} MB ({mb / base[1]:4.1f}x), {report['cut'] / edges:.1%} cut",
                    flush=True,
                )


def write_shuffled_graph(path: Path, edges: int) -> None:
    """As the clustered graph of edge_lines(), with the ids and the edges in random order."""
    import numpy as np
    import pyarrow
    import pyarrow.csv

    dice, nodes, block = np.random.default_rng(1), edges // 10, 1_000_000
    ids = dice.permutation(nodes)
    with path.open("wb") as file:
        for _ in range(edges // block):
            sources, anywhere = dice.integers(nodes, size=(2, block))
            near = sources // 1000 * 1000 + dice.integers(1000, size=block)
            targets = np.where(dice.random(block) < 0.05, anywhere, near)
            table = pyarrow.table({"source": ids[sources], "target": ids[targets]})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def time_streaming(program: str, folder: Path) -> None:
    first = 0.0
    for edges in (10_000_000, 100_000_000):
        # A child's peak memory starts at its parent's, so another process makes the graph.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_shuffled_graph, folder / "edges.csv", edges).result()
        files = [f"--edges={folder}/edges.csv", f"--out={folder}/out"]
        flags = ["--parts=8", "--method=stream", "--max-memory=950M", "--quiet"]
        report, seconds, mb = run([program, "partition", *files, *flags])
        shutil.rmtree(folder / "out")
        first = first or seconds
        print(
            f"{edges:>11,} edges: {seconds:5.1f} s ({seconds / first:4.1f}x) {mb:4.0f} MB,"
            f" {report['cut'] / edges:.1%} cut, fullest part {report['node_imbalance']:.2f}",
            flush=True,
        )


def time_placement(program: str, folder: Path) -> None:
    large = folder / "worldwide-512.yaml"
    large.write_text((NETWORKS / "worldwide.yaml").read_text().replace("devices: 8", "devices: 64"))
    cases = [(network, 8) for network in sorted(NETWORKS.glob("*.yaml"))]
    for network, stages in [*cases, (large, 2), (large, 16), (large, 128)]:
        plan, seconds, _ = run(
            [program, "plan", "placement", f"--network={network}", f"--stages={stages}", *WORKLOAD]
        )
        print(
            f"{network.stem:14} {stages:3} stages: cost {plan['cost']:.6f}, against"
            f" {plan['random']['best']:.2f} at random, in {seconds:.1f} s",
            flush=True,
        )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in (
            ("partition", time_partition),
            ("stream", time_streaming),
            ("placement", time_placement),
        ):
            if sys.argv[2:] in ([], [name]):
                measure(sys.argv[1], Path(folder))


if __name__ == "__main__":
    main()
