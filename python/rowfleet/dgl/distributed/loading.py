"""Reading a partition book from a partitioned graph's JSON file."""

import json
from pathlib import Path

from rowfleet._program import StrPath
from rowfleet.books import PartitionBook, Policy
from rowfleet.dgl.distributed.graph_partition_book import RangePartitionBook
from rowfleet.dgl.distributed.names import EdgeType, parse_etype


def _ranges_by_type(book: PartitionBook, prefix: str) -> dict[str, list[tuple[int, int]]]:
    policies: list[Policy] = [policy for policy in book.policies if policy.name.startswith(prefix)]
    if policies and policies[-1].name in ("node~_N", "edge~_N:_E:_N") and len(policies) > 1:
        policies.pop()  # This is the homogeneous policy, and not a type's.
    ranges: dict[str, list[tuple[int, int]]] = {policy.name[5:]: [] for policy in policies}
    end = 0
    for part in range(book.policies[0].partitions):
        for policy in policies:
            ranges[policy.name[5:]].append((end, end := end + policy.rows_in(part)))
    return ranges


def load_partition_book(
    part_config: StrPath, part_id: int
) -> tuple[RangePartitionBook, str, dict[str, int], dict[EdgeType, int]]:
    """Reads which partition owns each node and edge of a partitioned graph.

    Args:
        part_config: The JSON file that DGL's or Rowfleet's `partition_graph` wrote.
        part_id: The partition that the book treats as local, usually `get_machine_id()`.

    Returns:
        The book, the graph's name, a dict from each node type to its type id, and the same for the
            edge types.
    """
    own = PartitionBook.load(part_config)
    nodes = _ranges_by_type(own, "node~")
    edges = {parse_etype(name): ranges for name, ranges in _ranges_by_type(own, "edge~").items()}
    ntypes = {ntype: number for number, ntype in enumerate(nodes)}
    etypes = {etype: number for number, etype in enumerate(edges)}
    book = RangePartitionBook(part_id, own.policies[0].partitions, nodes, edges, ntypes, etypes)
    return book, json.loads(Path(part_config).read_bytes())["graph_name"], ntypes, etypes
