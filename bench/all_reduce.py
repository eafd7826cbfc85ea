"""A float32 sum among ranks on this host, beside Gloo's in the same processes.

Calls run back to back, in turns that alternate between the libraries. A call's time is its mean
over the ranks, and the figure is the median call.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed
from torch.multiprocessing.spawn import spawn

import rowfleet

TURNS = 7


def time_calls(call: Callable[[], object], calls: int) -> list[float]:
    times = []
    for _ in range(calls + 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[2:]


def run_rank(rank: int, arguments: argparse.Namespace, ip_config: str, store: str) -> None:
    ranks = arguments.ranks
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    ways: dict[str, Callable[[torch.Tensor], object]] = {"Gloo": torch.distributed.all_reduce}
    clients = {
        path: rowfleet.connect(ip_config, job=path, rank=rank, world_size=ranks, same_host=shared)
        for path, shared in (("TCP", False), ("one host", True))
    }
    for path, client in clients.items():
        ways[path] = partial(client.group("bench").all_reduce, strategy=arguments.strategy)
    for size in arguments.bytes:
        tensor = torch.empty(size // 4)
        times: dict[str, list[float]] = {name: [] for name in ways}
        for name, way in list(ways.items()) * TURNS:
            way(tensor.fill_(1))
            assert (tensor == ranks).all()
            times[name] += time_calls(
                partial(way, tensor.zero_()), max(5, min(200, (64 << 20) // size))
            )
        summed = torch.tensor(list(times.values()), dtype=torch.float64)
        torch.distributed.all_reduce(summed)
        medians = (summed.median(1).values / ranks).tolist()
        cells = (
            f"{name} {median * 1e3:7.3f} ms ({median / medians[0]:.2f})"
            for name, median in zip(ways, medians, strict=True)
        )
        if rank == 0:
            print(f"{size:>9} bytes:", "   ".join(cells), flush=True)
    for client in clients.values():
        client.close()
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--bytes", type=int, nargs="+", default=[4 << 10, 1 << 20, 64 << 20])
    parser.add_argument("--strategy", default="auto")
    arguments = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with rowfleet.LocalFleet() as fleet, tempfile.TemporaryDirectory() as folder:
        spawn(run_rank, (arguments, fleet.ip_config, f"{folder}/store"), arguments.ranks)


if __name__ == "__main__":
    main()
