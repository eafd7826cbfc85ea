"""The arguments of an embedding bag, and pooling in the trainer."""

import torch
from torch import Tensor
from torch.nn import functional

from rowfleet.errors import InvalidArgument


def check_mode(mode: str) -> str:
    if mode not in ("sum", "mean", "max"):
        raise InvalidArgument(f'the mode is {mode!r}, and not "sum", "mean" or "max"')
    return mode


def bounds_of(ids: Tensor, offsets: Tensor | None, include_last_offset: bool) -> Tensor:
    """Returns where each bag begins, and then where the last one ends."""
    if ids.dim() != (2 if offsets is None else 1):
        raise InvalidArgument("give a 1-D input and its offsets, or a 2-D input alone")
    if offsets is None:
        return torch.arange(ids.shape[0] + 1, device=ids.device) * ids.shape[1]
    offsets = offsets.long()
    if include_last_offset:
        return offsets
    return torch.cat([offsets, offsets.new_full((1,), ids.shape[0])])


def pool(
    rows: Tensor, bounds: Tensor, mode: str, weights: Tensor | None, skipped: Tensor | None = None
) -> Tensor:
    """Pools rows that lie in the order of their bags, but for those that `skipped` marks."""
    count = rows.shape[0]
    places = torch.arange(count, device=rows.device)
    beyond = places >= bounds[-1]
    return functional.embedding_bag(
        places.masked_fill(beyond if skipped is None else beyond | skipped, count),
        functional.pad(rows, (0, 0, 0, 1)),
        bounds[:-1],
        mode=mode,
        per_sample_weights=None if weights is None else weights.reshape(-1).to(rows.dtype),
        padding_idx=count,
    )
