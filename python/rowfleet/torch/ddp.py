"""A communication hook for DistributedDataParallel."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch.distributed import GradBucket  # type: ignore[attr-defined]

from rowfleet.group import Compression, Group


class HookState:
    """How `all_reduce_hook` averages. The group has a peer for each of DDP's ranks."""

    def __init__(
        self, group: Group, *, strategy: str = "auto", compression: Compression = "none"
    ) -> None:
        self.group = group
        self.strategy = strategy
        self.compression = compression
        self._waiter = ThreadPoolExecutor(1, "rowfleet-ddp")


def all_reduce_hook(state: HookState, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket of gradients while the backward pass goes on."""
    gradients = bucket.buffer()
    call = state.group.all_reduce_async(
        gradients, "mean", strategy=state.strategy, compression=state.compression
    )
    devices: list[int | str | torch.device] | None = (
        None if gradients.is_cpu else [gradients.device]
    )
    trigger: torch.futures.Future[None] = torch.futures.Future(devices=devices)
    # Only an error that a callback raises reaches DDP as one, so the wait is a callback.
    averaged: torch.futures.Future[torch.Tensor] = trigger.then(lambda _: call.result())
    state._waiter.submit(trigger.set_result, None)
    return averaged
