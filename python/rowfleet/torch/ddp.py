"""A communication hook for DistributedDataParallel."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch.distributed import GradBucket  # type: ignore[attr-defined]

from rowfleet.group import Compression, Group


class HookState:
    """The settings of `all_reduce_hook`, to pass to DDP's `register_comm_hook` with it.

    Args:
        group: The group that averages the gradients. It has a peer for each of DDP's ranks.
        strategy: How the data travels; see `rowfleet.Group`.
        compression: "float16", "bfloat16" or "int8" to send less data, at a loss of precision.
    """

    def __init__(
        self, group: Group, *, strategy: str = "auto", compression: Compression = "none"
    ) -> None:
        self.group = group
        self.strategy = strategy
        self.compression = compression
        self._waiter = ThreadPoolExecutor(1, "rowfleet-ddp")


def all_reduce_hook(state: HookState, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A DDP communication hook that averages gradients through a Rowfleet group.

    DDP calls it for each bucket while the backward pass goes on, and `backward()` raises any
    failure. DDP still needs its own process group, to broadcast the first parameters and the
    buffers.

    Example::

        model = DistributedDataParallel(model)
        state = rowfleet.torch.HookState(client.group("ddp"))
        model.register_comm_hook(state, rowfleet.torch.all_reduce_hook)
    """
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
