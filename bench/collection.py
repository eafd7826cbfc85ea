"""Times a training step over many embedding tables, beside torch's own sparse embeddings.

A step looks up one id for each table and sample, takes a loss of the joined rows, and applies
Adagrad. All sides take the same steps in turns, and must end with the same rows.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

import rowfleet
import rowfleet.torch

LR, STEPS_IN_TURN = 0.05, 5
Features = dict[str, Tensor]


class Side:
    def __init__(
        self, modules: dict[str, torch.nn.Module], together: bool, aim: float | None = None
    ) -> None:
        self.modules, self.aim = modules, aim
        self.times: list[float] = []
        model = rowfleet.torch.EmbeddingCollection(modules)
        self.look_up: Callable[[Features], Features] = model if together else self._one_by_one
        parameters = list(model.parameters())
        self.optimizer = (
            torch.optim.Adagrad(parameters, lr=LR)
            if parameters
            else rowfleet.torch.Adagrad(model, lr=LR)
        )

    def _one_by_one(self, features: Features) -> Features:
        return {name: module(features[name]) for name, module in self.modules.items()}

    def step(self, features: Features, weights: Tensor) -> None:
        start = time.perf_counter()
        self.optimizer.zero_grad()
        joined = torch.cat(list(self.look_up(features).values()), dim=1)
        (joined @ weights).square().mean().backward()
        self.optimizer.step()
        self.times.append(time.perf_counter() - start)


def make_sides(
    fleet: rowfleet.LocalFleet, names: list[str], rows: int, width: int
) -> dict[str, Side]:
    near, far = rowfleet.connect(fleet), rowfleet.connect(fleet, same_host=False)
    start = {name: rowfleet.Normal(seed=seed) for seed, name in enumerate(names)}

    def dense(client: rowfleet.Client, prefix: str) -> dict[str, torch.nn.Module]:
        return {
            name: rowfleet.torch.Embedding(
                client, prefix + name, rows, width, initializer=start[name], sparse=True
            )
            for name in names
        }

    keyed = {name: rowfleet.torch.KeyedEmbedding(near, f"keyed {name}", width) for name in names}
    same_host = dense(near, "near ")
    local = {name: rowfleet.torch.to_local(module) for name, module in same_host.items()}
    for name, module in keyed.items():
        module.table.assign(np.arange(rows), local[name].weight)
    return {
        "nn.Embedding(sparse=True)": Side(local, together=False),
        "collection, same host": Side(same_host, together=True, aim=1),
        "collection, network": Side(dense(far, "far "), together=True, aim=1.3),
        "keyed collection, same host": Side(dict(keyed), together=True),
        "separate modules, network": Side(dense(far, "apart "), together=False),
    }


def compare(options: argparse.Namespace, width: int) -> None:
    names = [f"C{number}" for number in range(options.tables)]
    weights = torch.randn(options.tables * width)
    with rowfleet.LocalFleet() as fleet:
        sides = make_sides(fleet, names, options.rows, width)
        for _ in range(1 + options.turns):
            ids = torch.randint(options.rows, (STEPS_IN_TURN, options.tables, options.batch))
            batches = [dict(zip(names, batch, strict=True)) for batch in ids]
            for side in sides.values():
                for features in batches:
                    side.step(features, weights)
        local, *_ = sides.values()
        for side in sides.values():
            ours, theirs = (one.look_up(batches[0]) for one in (side, local))
            # Adagrad's first step follows a gradient's sign, which rounding can flip.
            assert all(
                ((ours[name] - theirs[name]).abs() > 1e-3).float().mean() < 0.01 for name in names
            )
    print(f"\n{f'rows of {width} float32':30}{'step ms':>9}{'ratio':>9}  aim")
    for title, side in sides.items():
        ms, floor = (1e3 * np.median(one.times[STEPS_IN_TURN:]) for one in (side, local))
        met = "met" if side.aim and ms / floor <= side.aim else "MISSED"
        verdict = f"  at most {side.aim:g}, {met}" if side.aim else ""
        print(f"{title:30}{ms:9.2f}{ms / floor:9.2f}{verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=26)
    parser.add_argument("--rows", type=int, default=100_000, help="in each table")
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--batch", type=int, default=2048)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="torch's")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    print(
        f"{options.tables} tables of {options.rows:,} rows, a batch of {options.batch:,}, torch "
        f"with {options.threads} threads; medians"
    )
    for width in options.widths:
        compare(options, width)


if __name__ == "__main__":
    main()
