"""Rowfleet, a distributed parameter server.

A *fleet* of servers holds *tables* that are too large for one trainer, such as embeddings or a
graph's node features. Each table is split by row into *partitions*, and each partition may have
several *copies*, so that it survives the loss of a server. Trainers `connect`, then *pull* (fetch)
and *push* (update) rows by id. A table's *push handler* runs on the servers and decides what a push
does: overwrite the row, add to it, or take an optimizer step. A *dense* table has a fixed number of
rows, and a *keyed* table gains a row for each 64-bit id that is pushed. The servers can
also hold a partitioned `Graph`, and sample it.

`rowfleet.torch`, `rowfleet.pyg` and `rowfleet.dgl` need PyTorch, so import them separately.

Example:
    >>> with rowfleet.LocalFleet() as fleet, rowfleet.connect(fleet) as client:
    ...     counts = client.create_table("counts", (1000, 2), push_handler="add")
    ...     counts.push([7, 7], [[1, 2], [10, 20]])
    ...     counts.pull([7]).tolist()
    [[11.0, 22.0]]
"""

from rowfleet import plan
from rowfleet._core import __version__
from rowfleet.averager import Averaged, Averager
from rowfleet.batch import Batch
from rowfleet.books import PartitionBook, Policy
from rowfleet.checkpoint import Checkpoint
from rowfleet.client import Client, JobInfo
from rowfleet.connecting import connect
from rowfleet.errors import (
    Aborted,
    AlreadyExists,
    DataLoss,
    DeadlineExceeded,
    Error,
    FailedPrecondition,
    ForkError,
    Internal,
    InvalidArgument,
    NotFound,
    OutOfRange,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
)
from rowfleet.futures import Future, prefetch
from rowfleet.graph import Columns, partition_graph
from rowfleet.group import Group
from rowfleet.hashing import hash_keys
from rowfleet.local_fleet import LocalFleet
from rowfleet.sampling import Graph
from rowfleet.server import HandlerCall, Preload, Server
from rowfleet.specs import Constant, Handler, KeyedOptions, Normal, TableSpec, Uniform
from rowfleet.stopping import StopSignal
from rowfleet.subgraph import Links, Subgraph
from rowfleet.table import CacheInfo, Table
from rowfleet.tls import Tls

__all__ = [
    "Aborted",
    "AlreadyExists",
    "Averaged",
    "Averager",
    "Batch",
    "CacheInfo",
    "Checkpoint",
    "Client",
    "Columns",
    "Constant",
    "DataLoss",
    "DeadlineExceeded",
    "Error",
    "FailedPrecondition",
    "ForkError",
    "Future",
    "Graph",
    "Group",
    "Handler",
    "HandlerCall",
    "Internal",
    "InvalidArgument",
    "JobInfo",
    "KeyedOptions",
    "Links",
    "LocalFleet",
    "Normal",
    "NotFound",
    "OutOfRange",
    "PartitionBook",
    "Policy",
    "Preload",
    "ResourceExhausted",
    "Server",
    "StopSignal",
    "Subgraph",
    "Table",
    "TableSpec",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Uniform",
    "__version__",
    "connect",
    "hash_keys",
    "partition_graph",
    "plan",
    "prefetch",
]
