"""What is timed."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ROWS = 1_000_000
WIDTH = 128
HALF = ROWS // 2  # Host 0 holds the rows below it, and host 1 the rest.
ADDRESSES = ("10.0.0.1", "10.0.0.2")
WIRE = "wire"  # The name of each host's network device.
EDGES = 20_000_000  # Of the graph, whose nodes are the rows.
FANOUTS = [15, 10, 5]

Call = Literal["pull", "push", "step", "barrier", "blocks", "dgl script", "pyg batch"]


@dataclass(frozen=True)
class Work:
    title: str
    call: Call
    ids: int = 0
    first: int = HALF  # The ids are in [first, last).
    last: int = ROWS
    zipf: bool = False
    targets: dict[str, float] = field(default_factory=dict)  # A peer's time over Rowfleet's.
    ours: str = "Rowfleet"

    @property
    def trainers(self) -> int:
        return 2 if self.call in ("step", "barrier") else 1

    @property
    def samples(self) -> bool:
        return self.call in ("blocks", "dgl script", "pyg batch")

    @property
    def is_local(self) -> bool:
        return self.last == HALF and not self.samples

    def draw(self, calls: int, seed: int) -> NDArray[np.int64]:
        """The ids of each call."""
        random = np.random.default_rng(seed)
        if self.samples:
            ids = [random.choice(self.last, self.ids, replace=False) for _ in range(calls)]
            return np.stack(ids)
        if not self.zipf:
            return random.integers(self.first, self.last, (calls, self.ids))
        rows = self.last - self.first
        shares = np.cumsum(np.arange(1.0, rows + 1) ** -1.05)
        ranks = np.searchsorted(shares, random.random((calls, self.ids)) * shares[-1])
        return np.asarray(self.first + np.random.default_rng(0).permutation(rows)[ranks])


WORKS = [
    Work("network pull, 1 row", "pull", 1, targets={"DGL": 4}),
    *(
        Work(f"network pull, {ids:,} rows", "pull", ids, targets={"DGL": 2.7, "torch RPC": 1.7})
        for ids in (1024, 16384, 131072)
    ),
    Work("network pull, 16,384 Zipf ids", "pull", 16384, zipf=True, targets={"DGL": 4}),
    *(
        Work(f"same-host pull, {ids:,} rows", "pull", ids, 0, HALF, targets={"DGL": 1.3})
        for ids in (1024, 16384)
    ),
    Work(
        "Zipf ids, with a cache",
        "pull",
        16384,
        zipf=True,
        targets={"DGL": 8},
        ours="Rowfleet cached",
    ),
    Work("add push, 16,384 rows", "push", 16384, targets={"DGL": 3}),
    Work("Adam step, 2 trainers", "step", 16384, 0, targets={"DGL": 4.5}),
    Work("Adam step, 16-bit gradients", "step", 16384, 0, targets={"DGL": 6}, ours="Rowfleet bf16"),
    Work("Adam step, with backups", "step", 16384, 0, targets={"DGL": 3}, ours="Rowfleet x2"),
    Work("barrier of 2", "barrier", targets={"DGL": 2}),
    Work("graph batch, two hosts", "blocks", 1024, 0, HALF, targets={"DGL": 4}),
    Work(
        "graph batch, with a cache",
        "blocks",
        1024,
        0,
        HALF,
        targets={"DGL": 4},
        ours="Rowfleet cached",
    ),
    Work("graph batch, DGL's script", "dgl script", 1024, 0, HALF),
    Work("graph batch, one host", "pyg batch", 1024, 0, HALF, targets={"PyG": 1}),
]
