"""Rowfleet, a distributed parameter server.

`rowfleet.torch`, `rowfleet.pyg` and `rowfleet.dgl` need PyTorch, and are imported by themselves.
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
from rowfleet.graph import partition_graph
from rowfleet.group import Group
from rowfleet.local_fleet import LocalFleet
from rowfleet.server import HandlerCall, Preload, Server
from rowfleet.specs import Constant, Handler, Normal, TableSpec, Uniform
from rowfleet.table import Table
from rowfleet.tls import Tls

__all__ = [
    "Aborted",
    "AlreadyExists",
    "Averaged",
    "Averager",
    "Batch",
    "Checkpoint",
    "Client",
    "Constant",
    "DataLoss",
    "DeadlineExceeded",
    "Error",
    "FailedPrecondition",
    "ForkError",
    "Future",
    "Group",
    "Handler",
    "HandlerCall",
    "Internal",
    "InvalidArgument",
    "JobInfo",
    "LocalFleet",
    "Normal",
    "NotFound",
    "OutOfRange",
    "PartitionBook",
    "Policy",
    "Preload",
    "ResourceExhausted",
    "Server",
    "Table",
    "TableSpec",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Uniform",
    "__version__",
    "connect",
    "partition_graph",
    "plan",
    "prefetch",
]
