"""With `import rowfleet.dgl as dgl`, the key-value half of DGL's `distributed`. See docs/dgl.md."""

from rowfleet.dgl import distributed
from rowfleet.dgl.distributed.names import EID, NID

__all__ = ["EID", "NID", "distributed"]
