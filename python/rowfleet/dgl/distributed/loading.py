"""Reading a partition book from a partitioned graph's JSON file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rowfleet._program import StrPath
from rowfleet.books import PartitionBook, Policy
from rowfleet.dgl.distributed.graph_partition_book import RangePartitionBook
from rowfleet.dgl.distributed.names import EdgeType, parse_etype


def _numbered(types: Iterable[Any]) -> dict[Any, int]:
    return {key: number for number, key in enumerate(types)}


def _ranges_by_type(known: list[Policy], prefix: str) -> dict[str, list[tuple[int, int]]]:
    policies = [policy for policy in known if policy.name.startswith(prefix)]
    if policies and policies[-1].name in ("node~_N", "edge~_N:_E:_N") and len(policies) > 1:
        policies.pop()  # This is the homogeneous policy, and not a type's.
    ranges: dict[str, list[tuple[int, int]]] = {policy.name[5:]: [] for policy in policies}
    end = 0
    for part in range(known[0].partitions):
        for policy in policies:
            ranges[policy.name[5:]].append((end, end := end + policy.rows_in(part)))
    return ranges


def book_of(policies: list[Policy], part_id: int) -> RangePartitionBook:
    """Returns DGL's book for the policies of a graph's types."""
    nodes = _ranges_by_type(policies, "node~")
    edges = {parse_etype(key): ranges for key, ranges in _ranges_by_type(policies, "edge~").items()}
    partitions = policies[0].partitions
    return RangePartitionBook(part_id, partitions, nodes, edges, _numbered(nodes), _numbered(edges))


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
    book = book_of(list(PartitionBook.load(part_config).policies), part_id)
    name = json.loads(Path(part_config).read_bytes())["graph_name"]
    return book, name, _numbered(book.ntypes), _numbered(book.canonical_etypes)
