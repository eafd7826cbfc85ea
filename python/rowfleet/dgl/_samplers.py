"""Stand-ins for DGL's samplers, for where it is not installed. They have its arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor


@dataclass
class NeighborSampler:
    """Only a description: the distributed loaders sample all its layers in one call."""

    fanouts: Sequence[Any]
    edge_dir: str = "in"
    prob: str | None = None
    mask: str | None = None
    replace: bool = False

    def __post_init__(self) -> None:
        self.prob = self.prob or self.mask


class MultiLayerFullNeighborSampler(NeighborSampler):
    def __init__(self, num_layers: int, **options: Any) -> None:
        super().__init__([-1] * num_layers, **options)


@dataclass
class PerSourceUniform:
    k: int

    def __call__(self, g: Any, eids: Any) -> Any:
        if isinstance(eids, Mapping):
            return {g.to_canonical_etype(key): self._draw(g, ids, key) for key, ids in eids.items()}
        return self._draw(g, eids, g.canonical_etypes[0])

    def _draw(self, g: Any, eids: Tensor, etype: Any) -> tuple[Tensor, Tensor]:
        sources = g.find_edges(eids, etype)[0].repeat_interleave(self.k)
        return sources, torch.randint_like(sources, g.num_nodes(g.to_canonical_etype(etype)[2]))


STAND_INS = {
    "NeighborSampler": NeighborSampler,
    "MultiLayerNeighborSampler": NeighborSampler,
    "MultiLayerFullNeighborSampler": MultiLayerFullNeighborSampler,
    "negative_sampler": SimpleNamespace(
        Uniform=PerSourceUniform, PerSourceUniform=PerSourceUniform
    ),
}
