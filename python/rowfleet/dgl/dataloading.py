"""`dgl.dataloading`, with Rowfleet's distributed loaders. The other names are DGL's own.

Without DGL there are only `NeighborSampler`, `MultiLayerFullNeighborSampler` and
`negative_sampler.Uniform`.
"""

from typing import Any

from rowfleet.dgl import _real, _samplers
from rowfleet.dgl.distributed.dist_dataloader import (
    DistDataLoader,
    DistEdgeDataLoader,
    DistNodeDataLoader,
)

__all__ = ["DistDataLoader", "DistEdgeDataLoader", "DistNodeDataLoader"]
__path__: list[str] = []  # Lets DGL's modules within it be imported by this one's name.


def __getattr__(name: str) -> Any:
    if name in _samplers.STAND_INS and not _real.is_installed():
        return _samplers.STAND_INS[name]
    return _real.attribute(__name__, name)
