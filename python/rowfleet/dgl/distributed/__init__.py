"""DGL's distributed tensors, embeddings and partition books, stored in a Rowfleet fleet.

Call `initialize` first. A call that is described as *collective* has a barrier inside, so every
trainer must make it, in the same order. A *machine* is a line of the ip_config, and holds one
partition; a *shard* is the rows of a table in one partition.

Example::

    import rowfleet.dgl as dgl

    dgl.distributed.initialize("ip_config.txt")
    book, *_ = dgl.distributed.load_partition_book("graph.json", dgl.distributed.get_machine_id())
    dgl.distributed.kvstore.get_kvstore().map_shared_data(book)
    feat = dgl.distributed.DistTensor(shape, torch.float32, "feat", attach=False)
    rows = feat[torch.tensor([0, 5])]
"""

from rowfleet.dgl.distributed import graph_partition_book, kvstore, optim, role
from rowfleet.dgl.distributed.context import connect_to_server, exit_client, initialize
from rowfleet.dgl.distributed.dist_embedding import DistEmbedding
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
    "DistEmbedding",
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
    "get_group_id",
    "get_machine_id",
    "get_num_client",
    "get_num_machines",
    "get_rank",
    "graph_partition_book",
    "initialize",
    "kvstore",
    "load_partition_book",
    "node_split",
    "optim",
    "role",
    "start_server",
]
