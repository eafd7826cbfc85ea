"""One system with one set of settings, running on two hosts of its own."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from peers.host import wired_pair
from peers.work import ADDRESSES, ROWS, WIDTH, WIRE, WORKS, Work

# With these glibc never gives memory back, and so never has to fault it in again.
KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Entry:
    system: str
    module: str  # In peers/systems.
    calls: tuple[str, ...]
    server_hosts: tuple[int, ...]
    settings: str = "defaults"
    environment: dict[str, str] = field(default_factory=dict)
    python: str = sys.executable

    def does(self, work: Work) -> bool:
        if self.module in ("ours", "our_graph") and self.system != work.ours:
            return False
        return work.call in self.calls and (0 in self.server_hosts or not work.is_local)


def _tuned_too(entry: Entry) -> list[Entry]:
    settings = "malloc tuned" if entry.settings == "defaults" else f"{entry.settings}, malloc tuned"
    environment = entry.environment | KEEP_MEMORY
    return [entry, replace(entry, settings=settings, environment=environment)]


_ALL = ("pull", "push", "step", "barrier")
_BLOCKS = ("blocks", "dgl script")
_TWO = {"OMP_NUM_THREADS": "2"}
_CACHE = {"CACHE_BYTES": str(ROWS * WIDTH * 4 // 10)}
_BOLT = {"GRAPHBOLT": "1"}
_PYG = os.environ.get("PYG_PYTHON", sys.executable)  # PyG needs a newer PyTorch than DGL can have.
ENTRIES = [
    Entry("Rowfleet", "ours", _ALL, (0, 1)),
    Entry("Rowfleet x2", "ours", ("step",), (0, 1), "--copies 2", {"COPIES": "2"}),
    Entry("Rowfleet bf16", "ours", ("step",), (0, 1), "wire_dtype", {"WIRE_DTYPE": "bfloat16"}),
    Entry("Rowfleet cached", "ours", ("pull",), (0, 1), "a tenth of the table", _CACHE),
    *_tuned_too(Entry("DGL", "dgl_store", _ALL, (0, 1))),
    *_tuned_too(Entry("torch RPC", "torch_rpc", ("pull",), (1,), "basic", {"CHANNEL": "basic"})),
    *_tuned_too(Entry("torch RPC", "torch_rpc", ("pull",), (1,), "mpt_uv", {"CHANNEL": "mpt_uv"})),
    Entry("Redis", "redis_store", ("pull",), (1,)),
    Entry("Gloo", "gloo", ("barrier",), ()),
    Entry("Rowfleet", "our_graph", _BLOCKS, (0, 1)),
    Entry("Rowfleet cached", "our_graph", ("blocks",), (0, 1), "a tenth of the table", _CACHE),
    *_tuned_too(Entry("DGL", "dgl_graph", _BLOCKS, (0, 1))),
    Entry("DGL", "dgl_graph", _BLOCKS, (0, 1), "2 threads, malloc tuned", _TWO | KEEP_MEMORY),
    Entry("DGL", "dgl_graph", _BLOCKS, (0, 1), "GraphBolt, malloc tuned", _BOLT | KEEP_MEMORY),
    Entry("Rowfleet", "pyg", ("pyg batch",), (), environment={"LOADER": "ours"}, python=_PYG),
    *_tuned_too(Entry("PyG", "pyg", ("pyg batch",), (), "2 threads", _TWO, _PYG)),
]


class Contestant:
    def __init__(self, entry: Entry, trainers: int, held: ExitStack) -> None:
        self.entry = entry
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        (folder / "ip_config.txt").write_text("".join(f"{ip} 30050\n" for ip in ADDRESSES))
        self._log = held.enter_context((folder / "log").open("a+"))
        self._hosts = wired_pair(held)
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH")},
            "GRAPH": os.environ.get("GRAPH", ""),
            "HOME": str(folder),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": WIRE,
            "TP_SOCKET_IFNAME": WIRE,
            "ROWFLEET_TOKEN": secrets.token_hex(),
            **entry.environment,
        }

        def start(role: str, host: int) -> "subprocess.Popen[str]":
            command = [entry.python, "-B", "-m", "peers.worker", entry.module, role]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            return self._hosts[host].start(*command, host, trainers, env=environment, **pipes)

        self._servers = [start("server", host) for host in entry.server_hosts]
        self._trainers = [start("trainer", rank) for rank in range(trainers)]
        self._ask(None)

    def _ask(self, request: object) -> list[Any]:
        for trainer in self._trainers:
            print(json.dumps(request), file=trainer.stdin, flush=True)
        replies = [trainer.stdout and trainer.stdout.readline() for trainer in self._trainers]
        if not all(replies):
            self._log.seek(0)
            raise SystemExit(f"{self.entry.system} has failed:\n{self._log.read()}")
        return [json.loads(reply or "") for reply in replies]

    def take_turn(self, work: Work, calls: int, seed: int) -> tuple[list[float], float]:
        """The seconds of each trainer's calls, and the CPU seconds of all processes."""
        self._ask([WORKS.index(work), calls, seed])
        before = sum(host.cpu_seconds() for host in self._hosts)
        times = [time for times in self._ask("go") for time in times]
        return times, sum(host.cpu_seconds() for host in self._hosts) - before
