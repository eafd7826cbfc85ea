"""DGL's distributed graph, tensors, embeddings and partition books, in a Rowfleet fleet.

Call `initialize` first. A call that is described as *collective* has a barrier inside, so every
trainer must make it, in the same order. A *machine* is a line of the ip_config, and holds one
partition; a *shard* is the rows of a table in one partition.

Example::

    import rowfleet.dgl as dgl

    dgl.distributed.initialize("ip_config.txt")
    g = dgl.distributed.DistGraph("graph", part_config="graph.json")
    rows = g.ndata["feat"][torch.tensor([0, 5])]
"""

from typing import Any

from rowfleet.dgl import _real
from rowfleet.dgl.distributed import graph_partition_book, kvstore, optim, role
from rowfleet.dgl.distributed.context import connect_to_server, exit_client, initialize
from rowfleet.dgl.distributed.dist_dataloader import (
    DistDataLoader,
    DistEdgeDataLoader,
    DistNodeDataLoader,
)
from rowfleet.dgl.distributed.dist_embedding import DistEmbedding
from rowfleet.dgl.distributed.dist_graph import (
    DistGraph,
    find_edges,
    in_subgraph,
    sample_etype_neighbors,
    sample_neighbors,
)
from rowfleet.dgl.distributed.dist_tensor import DistTensor
from rowfleet.dgl.distributed.graph_partition_book import (
    EdgePartitionPolicy,
    GraphPartitionBook,
    NodePartitionPolicy,
    PartitionPolicy,
)
from rowfleet.dgl.distributed.kvstore import KVClient, KVServer
from rowfleet.dgl.distributed.loading import load_partition_book
from rowfleet.dgl.distributed.role import (
    client_barrier,
    get_group_id,
    get_machine_id,
    get_num_client,
    get_num_machines,
    get_rank,
)
from rowfleet.dgl.distributed.serving import ServerState, start_server
from rowfleet.dgl.distributed.split import edge_split, node_split

__all__ = [
    "DistDataLoader",
    "DistEdgeDataLoader",
    "DistEmbedding",
    "DistGraph",
    "DistNodeDataLoader",
    "DistTensor",
    "EdgePartitionPolicy",
    "GraphPartitionBook",
    "KVClient",
    "KVServer",
    "NodePartitionPolicy",
    "PartitionPolicy",
    "ServerState",
    "client_barrier",
    "connect_to_server",
    "edge_split",
    "exit_client",
    "find_edges",
    "get_group_id",
    "get_machine_id",
    "get_num_client",
    "get_num_machines",
    "get_rank",
    "graph_partition_book",
    "in_subgraph",
    "initialize",
    "kvstore",
    "load_partition_book",
    "node_split",
    "optim",
    "role",
    "sample_etype_neighbors",
    "sample_neighbors",
    "start_server",
]


def __getattr__(name: str) -> Any:
    # These only read and write files. DGL's other names here would talk to DGL's servers.
    if name in ("partition_graph", "load_partition", "load_partition_feats"):
        return _real.attribute(__name__, name)
    raise AttributeError(f"{__name__} has no {name!r}; docs/dgl.md lists what it has")
