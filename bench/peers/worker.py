"""A server or a trainer of a contestant. A trainer answers each line of input with a line."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from peers.work import HALF, ROWS, WIDTH, WORKS, Work

Action = Callable[[torch.Tensor], object]  # It is given the ids.


@dataclass(frozen=True)
class Place:
    host: int  # Also a trainer's rank.
    trainers: int
    ip_config: str = str(Path.home() / "ip_config.txt")

    @property
    def graph(self) -> Path:
        """The partitioned graph's JSON."""
        return Path(os.environ["GRAPH"])

    def shard(self) -> torch.Tensor:
        return first_rows(torch.arange(self.host * HALF, (self.host + 1) * HALF))


def first_rows(ids: torch.Tensor) -> torch.Tensor:
    return ids.float()[:, None].repeat(1, WIDTH)


def training_step(embedding: Callable[[torch.Tensor], torch.Tensor], optimizer: Any) -> Action:
    gradients = torch.randn(max(work.ids for work in WORKS if work.call == "step"), WIDTH)

    def step(ids: torch.Tensor) -> None:
        optimizer.zero_grad()
        embedding(ids).backward(gradients)
        optimizer.step()

    return step


def push_of_ones(push: Callable[[torch.Tensor, torch.Tensor], object]) -> Action:
    ones = torch.ones(max(work.ids for work in WORKS if work.call == "push"), WIDTH)
    return lambda ids: push(ids, ones)


def check(work: Work, actions: dict[str, Action], ids: torch.Tensor) -> None:
    """That the call does the work."""
    if work.call == "pull":
        assert torch.equal(torch.as_tensor(actions["pull"](ids)), first_rows(ids))
    elif work.samples:
        nodes, rows = cast(tuple[torch.Tensor, torch.Tensor], actions[work.call](ids))
        originals = np.load(Path(os.environ["GRAPH"]).with_name("original_node_id.npy"))
        assert len(nodes) > 100 * len(ids) and torch.equal(nodes[: len(ids)], ids)
        assert torch.equal(rows, first_rows(torch.from_numpy(originals)[nodes]))
    elif work.call in ("push", "step"):
        read = actions["pull" if work.call == "push" else "weights"]
        before = torch.as_tensor(read(ids)).clone()
        actions[work.call](ids)
        added = torch.as_tensor(read(ids)) - before
        counts = torch.bincount(ids, minlength=ROWS)[ids, None]
        assert (added == counts).all() if work.call == "push" else added.any(1).all()


def time_calls(work: Work, actions: dict[str, Action], batches: list[torch.Tensor]) -> list[float]:
    action = actions[work.call]
    times = []
    for ids in batches:
        if work.call == "step":
            actions["barrier"](ids)
        start = time.perf_counter()
        action(ids)
        times.append(time.perf_counter() - start)
    return times


def answer(place: Place, actions: dict[str, Action]) -> Iterator[object]:
    for line in sys.stdin:
        if json.loads(line) is not None:
            index, calls, seed = json.loads(line)
            work = WORKS[index]
            batches = list(torch.from_numpy(work.draw(calls + 1, 2 * seed + place.host)))
            check(work, actions, batches.pop())
            yield "ready"
            sys.stdin.readline()
            yield time_calls(work, actions, batches)
        else:
            yield "ready"


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Some peers print.
    module, role, host, trainers = sys.argv[1:]
    system = importlib.import_module(f"peers.systems.{module}")
    place = Place(int(host), int(trainers))
    if role == "server":
        system.serve(place)
        return
    for reply in answer(place, system.connect(place)):
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
