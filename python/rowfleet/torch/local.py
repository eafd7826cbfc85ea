"""Turning a model whose weights are in a fleet into one that needs no fleet."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from rowfleet.torch import _pooling
from rowfleet.torch.fleet_module import find_modules


class LocalKeyedEmbedding(torch.nn.Module):
    """What `to_local` makes of a `KeyedEmbedding` or a `KeyedEmbeddingBag`.

    It has a fixed set of keys, and any other key reads as zeros.

    Args:
        keys: The keys, as int64 in ascending order.
        weight: A row for each key.
        mode, include_last_offset, padding_idx: As for `KeyedEmbeddingBag`. With no mode it does
            not pool.
    """

    keys: Tensor

    def __init__(
        self,
        keys: Tensor,
        weight: Tensor,
        mode: str | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("keys", keys)
        is_parameter = isinstance(weight, torch.nn.Parameter)
        self.weight = weight if is_parameter else torch.nn.Parameter(weight)
        self.mode = mode
        self.include_last_offset = include_last_offset
        self.padding_idx = padding_idx

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        """Takes a state with any number of keys."""
        if prefix + "keys" in state_dict:
            count = len(state_dict[prefix + "keys"])
            self.keys = self.keys.new_zeros(count)
            self.weight.data = self.weight.new_zeros(count, self.weight.shape[1])
        super()._load_from_state_dict(state_dict, prefix, *others)  # type: ignore[no-untyped-call]

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Takes and returns what the module that it was made from does."""
        keys = input.to(torch.int64).contiguous()
        if len(self.keys) == 0:
            rows = self.weight.new_zeros(*keys.shape, self.weight.shape[1])
        else:
            places = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
            rows = self.weight[places].masked_fill((self.keys[places] != keys)[..., None], 0)
        if self.mode is None:
            return rows
        bounds = _pooling.bounds_of(input, offsets, self.include_last_offset)
        skipped = None if self.padding_idx is None else keys.reshape(-1) == self.padding_idx
        return _pooling.pool(rows.flatten(0, -2), bounds, self.mode, per_sample_weights, skipped)


def to_local(model: torch.nn.Module) -> Any:
    """Returns a copy of the model that holds its own rows, for serving or to keep the best so far.

    Each `Embedding` becomes a `torch.nn.Embedding`, each `EmbeddingBag` a `torch.nn.EmbeddingBag`,
    and each keyed module a `LocalKeyedEmbedding`. The tables must fit in this process's memory. A
    DistributedDataParallel wrapper is left out. An `EmbeddingCollection` stays one, of local
    modules. The model takes the rows back with `model.load_state_dict(copy.state_dict())`.

    Example:
        >>> items = rowfleet.torch.Embedding(client, "items", 1000, 16)
        >>> rowfleet.torch.to_local(items)
        Embedding(1000, 16)
    """
    if isinstance(model, DistributedDataParallel):
        model = model.module
    states: dict[Any, dict[str, Tensor]] = {}
    return copy.deepcopy(model, {id(one): one._to_local(states) for one in find_modules(model)})
