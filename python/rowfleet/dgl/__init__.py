"""A replacement for `dgl.distributed`: `import rowfleet.dgl as dgl`.

It needs PyTorch but not DGL. Where DGL is installed, every other name, such as `dgl.nn`, is DGL's
own, and sampling gives DGL's blocks. docs/dgl.md lists what differs.
"""

from typing import Any

from rowfleet.dgl import _real, dataloading, distributed
from rowfleet.dgl.distributed.names import EID, NID

__all__ = ["EID", "NID", "dataloading", "distributed"]


def __getattr__(name: str) -> Any:
    return _real.attribute(__name__, name)
