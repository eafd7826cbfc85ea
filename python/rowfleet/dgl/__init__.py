"""A replacement for the key-value store of `dgl.distributed`: `import rowfleet.dgl as dgl`.

It needs PyTorch but not DGL, and has no graph sampling. docs/dgl.md lists what differs.
"""

from rowfleet.dgl import distributed
from rowfleet.dgl.distributed.names import EID, NID

__all__ = ["EID", "NID", "distributed"]
