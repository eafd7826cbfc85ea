"""Times PyTorch on the work of gpu_bench, and sets it beside that program's report."""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

CALLS = 21


def median_ms(call: Callable[[torch.Tensor], object], rows: int, table: torch.Tensor) -> float:
    """Each call has fresh ids, and is timed until the device is idle."""
    wait: Callable[[], None] = torch.cuda.synchronize if table.is_cuda else lambda: None
    times = []
    for _ in range(CALLS):
        ids = torch.randint(len(table), (rows,), device=table.device)
        wait()
        start = time.perf_counter()
        call(ids)
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="what gpu_bench has just printed")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()

    report = arguments.report.read_text()
    sizes = re.match(r"(\d+) random rows of (\d+) x (\d+)", report)
    if sizes is None:
        parser.error(f"{arguments.report} is not a report of gpu_bench")
    rows, table_rows, width = map(int, sizes.groups())
    ours = {name: float(ms) for name, ms in re.findall(r"^(\w+) +([\d.]+) ", report, re.MULTILINE)}

    table = torch.zeros(table_rows, width, device=arguments.device)
    values = torch.rand(rows, width, device=arguments.device) * 2 - 1
    weight = torch.nn.Parameter(table)
    adam = torch.optim.SparseAdam([weight])

    def step(ids: torch.Tensor) -> None:
        weight.grad = torch.sparse_coo_tensor(
            ids[None], values, table.shape, check_invariants=False
        )
        adam.step()

    peers: list[tuple[str, str, Callable[[torch.Tensor], object]]] = [
        ("gather", "index_select", lambda ids: table.index_select(0, ids)),
        ("add", "index_add_", lambda ids: table.index_add_(0, ids, values)),
        ("adam", "SparseAdam", step),
    ]
    print(f"{'kernel':8} {'PyTorch ' + torch.__version__:24} {'its ms':>8}  its time / ours")
    for name, peer, call in peers:
        theirs = median_ms(call, rows, table)
        print(f"{name:8} {peer:24} {theirs:8.3f} {theirs / ours[name]:16.2f}")


if __name__ == "__main__":
    main()
