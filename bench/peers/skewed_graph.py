"""A graph whose degrees follow a power law, with no communities for a partitioner to find."""

from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

import rowfleet

_PIECE = 1 << 20


def write(folder: Path, nodes: int, edges: int, width: int) -> str:
    """Returns the JSON of two random parts. A node's feature "feat" is its id before partitioning.

    Each end of an edge is node i with a chance in proportion to 1 / sqrt(i), which gives degrees
    with the exponent 3. Every edge has its reverse.
    """
    dice = np.random.default_rng(0)
    pairs = open_memmap(folder / "edges.npy", "w+", np.int32, (edges // 2, 2))
    for first in range(0, len(pairs), _PIECE):
        piece = pairs[first : first + _PIECE]
        piece[:] = dice.random(piece.shape) ** 2 * nodes
    rows = open_memmap(folder / "feat.npy", "w+", np.float32, (nodes, width))
    for first in range(0, nodes, _PIECE):
        rows[first : first + _PIECE] = np.arange(first, min(first + _PIECE, nodes))[:, None]
    inputs = folder / "edges.npy", folder / "feat.npy"
    report = rowfleet.partition_graph(
        inputs[0],
        folder / "parts",
        2,
        node_features={"feat": inputs[1]},
        nodes=nodes,
        undirected=True,
        method="random",
    )
    for path in inputs:
        path.unlink()
    return str(report["config"])
