"""DGL's partition books and policies, which say where each node and edge of a graph is stored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from rowfleet._arrays import Ids, as_ids
from rowfleet.books import PartitionBook, Policy
from rowfleet.dgl.distributed.names import (
    DEFAULT_ETYPE,
    DEFAULT_NTYPE,
    EID,
    NID,
    EdgeType,
    HeteroDataName,
    canonical_policy,
    parse_etype,
)
from rowfleet.errors import InvalidArgument


def as_tensor(ids: Ids) -> Tensor:
    """Copies ids of any form into an int64 tensor on the CPU."""
    return torch.tensor(as_ids(ids, None))


class GraphPartitionBook(ABC):
    """Says which partition owns each node and edge. `load_partition_book` returns one.

    An id has three forms. A *type-wise* id runs from 0 within a node or edge type, and indexes
    tensors. A *homogeneous* id numbers all types together. A *local* id is a row within one
    partition. Methods that take a type use its type-wise ids, and with the default type they use
    homogeneous ids. An edge type is a `(source, relation, target)` triple, or a relation's name if
    that is unique.

    Attributes:
        partid: The partition that this book treats as local.
        ntypes: The node types, in the order of their type ids.
        canonical_etypes: The edge types' triples, in the order of their type ids.
        etypes: The relation of each of those.
        is_homogeneous: Whether the graph has just one node type and one edge type.
    """

    def __init__(
        self, part_id: int, num_parts: int, ntypes: list[str], etypes: list[EdgeType]
    ) -> None:
        if not 0 <= part_id < num_parts:
            raise InvalidArgument(f"part_id {part_id} is outside [0, {num_parts})")
        self.partid = int(part_id)
        self.ntypes = ntypes
        self.canonical_etypes = etypes
        self.etypes = [etype[1] for etype in etypes]
        self.is_homogeneous = len(ntypes) == 1 and len(etypes) == 1
        self.global_nid_dtype = self.global_eid_dtype = torch.int64
        self._num_parts = int(num_parts)

    @abstractmethod
    def _build(self) -> PartitionBook: ...

    @cached_property
    def _book(self) -> PartitionBook:
        return self._build()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_book"}

    def _nodes(self, ntype: str = DEFAULT_NTYPE) -> Policy:
        return self._book.policy(f"node~{ntype}")

    def _edges(self, etype: str | EdgeType = DEFAULT_ETYPE) -> Policy:
        is_default = etype in (DEFAULT_ETYPE, DEFAULT_ETYPE[1])
        return self._book.policy(
            "edge~" + ":".join(DEFAULT_ETYPE if is_default else self.to_canonical_etype(etype))
        )

    def _to_local(self, policy: Policy, ids: Ids) -> Tensor:
        return as_tensor(ids) - sum(policy.rows_in(part) for part in range(self.partid))

    def _check_local_partition(self, partid: int) -> None:
        if partid != self.partid:
            raise RuntimeError(
                f"this book knows the local ids of partition {self.partid}, and not {partid}"
            )

    def num_partitions(self) -> int:
        """Returns the number of partitions that the graph is split into."""
        return self._num_parts

    def _num_nodes(self, ntype: str = DEFAULT_NTYPE) -> int:
        return self._nodes(ntype).rows

    def _num_edges(self, etype: str | EdgeType = DEFAULT_ETYPE) -> int:
        return self._edges(etype).rows

    def metadata(self) -> list[dict[str, int]]:
        """Returns a dict for each partition, with "machine_id", "num_nodes" and "num_edges"."""
        nodes, edges = self._nodes(), self._edges()
        return [
            {"machine_id": part, "num_nodes": nodes.rows_in(part), "num_edges": edges.rows_in(part)}
            for part in range(self._num_parts)
        ]

    def nid2partid(self, nids: Ids, ntype: str = DEFAULT_NTYPE) -> Tensor:
        """Returns the partition that owns each of the nodes."""
        return torch.tensor(self._nodes(ntype).locate(nids)[0])

    def eid2partid(self, eids: Ids, etype: str | EdgeType = DEFAULT_ETYPE) -> Tensor:
        """Returns the partition that owns each of the edges."""
        return torch.tensor(self._edges(etype).locate(eids)[0])

    def partid2nids(self, partid: int, ntype: str = DEFAULT_NTYPE) -> Tensor:
        """Returns the ids of the nodes that a partition owns."""
        return torch.from_numpy(self._nodes(ntype).ids_in(partid))

    def partid2eids(self, partid: int, etype: str | EdgeType = DEFAULT_ETYPE) -> Tensor:
        """Returns the ids of the edges that a partition owns."""
        return torch.from_numpy(self._edges(etype).ids_in(partid))

    def nid2localnid(self, nids: Ids, partid: int, ntype: str = DEFAULT_NTYPE) -> Tensor:
        """Returns the local ids of nodes in the partition `partid`.

        That must be this book's own partition, or it raises `RuntimeError`.
        """
        self._check_local_partition(partid)
        return self._to_local(self._nodes(ntype), nids)

    def eid2localeid(self, eids: Ids, partid: int, etype: str | EdgeType = DEFAULT_ETYPE) -> Tensor:
        """Returns the local ids of edges in the partition `partid`.

        That must be this book's own partition, or it raises `RuntimeError`.
        """
        self._check_local_partition(partid)
        return self._to_local(self._edges(etype), eids)

    def to_canonical_etype(self, etype: str | EdgeType) -> EdgeType:
        """Returns an edge type's triple. Raises `InvalidArgument` if it is unknown or ambiguous."""
        found = [known for known in self.canonical_etypes if etype in (known, known[1])]
        if len(found) != 1:
            raise InvalidArgument(
                f"the edge type {etype!r} is {len(found)} of {self.canonical_etypes}"
            )
        return found[0]

    def _counts(self, is_node: bool) -> Tensor:
        """Returns the number of nodes or edges, in a tensor of shape [partitions, types]."""
        policies = (
            [*map(self._nodes, self.ntypes)]
            if is_node
            else [*map(self._edges, self.canonical_etypes)]
        )
        return torch.tensor(
            [[policy.rows_in(part) for policy in policies] for part in range(self._num_parts)]
        )

    def _to_per_type(self, ids: Ids, is_node: bool) -> tuple[Tensor, Tensor]:
        counts, homogeneous = self._counts(is_node), as_tensor(ids)
        (self._nodes() if is_node else self._edges()).locate(homogeneous)  # Raises for a bad id.
        ends = counts.flatten().cumsum(0)
        run = torch.searchsorted(ends, homogeneous, right=True)
        return run % counts.shape[1], counts.cumsum(0).flatten()[run] - (ends[run] - homogeneous)

    def _to_homogeneous(self, ids: Ids, is_node: bool, type_id: int, policy: Policy) -> Tensor:
        counts = self._counts(is_node)
        ends = counts.flatten().cumsum(0).view_as(counts)[:, type_id]
        shifts = ends - counts[:, type_id].cumsum(0)
        return as_tensor(ids) + shifts[torch.tensor(policy.locate(ids)[0])]

    def map_to_per_ntype(self, ids: Ids) -> tuple[Tensor, Tensor]:
        """Converts homogeneous node ids to two tensors: their type ids, and type-wise ids."""
        return self._to_per_type(ids, True)

    def map_to_per_etype(self, ids: Ids) -> tuple[Tensor, Tensor]:
        """Converts homogeneous edge ids to two tensors: their type ids, and type-wise ids."""
        return self._to_per_type(ids, False)

    def map_to_homo_nid(self, ids: Ids, ntype: str) -> Tensor:
        """Converts the type-wise ids of nodes of `ntype` to homogeneous ids."""
        policy = self._nodes(ntype)
        return self._to_homogeneous(ids, True, self.ntypes.index(ntype), policy)

    def map_to_homo_eid(self, ids: Ids, etype: str | EdgeType) -> Tensor:
        """Converts the type-wise ids of edges of `etype` to homogeneous ids."""
        type_id = self.canonical_etypes.index(self.to_canonical_etype(etype))
        return self._to_homogeneous(ids, False, type_id, self._edges(etype))

    @property
    def local_ntype_offset(self) -> list[int]:
        """Where each node type begins among the local partition's nodes, and then their total."""
        return [0, *accumulate(self._counts(True)[self.partid].tolist())]

    @property
    def local_etype_offset(self) -> list[int]:
        """Where each edge type begins among the local partition's edges, and then their total."""
        return [0, *accumulate(self._counts(False)[self.partid].tolist())]

    def shared_memory(self, graph_name: str) -> None:  # noqa: B027
        """Does nothing. In DGL it shares the book with the other processes of a machine."""


class RangePartitionBook(GraphPartitionBook):
    """A book in which each type has one contiguous range of ids in each partition.

    Args:
        part_id: The partition to treat as local.
        num_parts: The number of partitions.
        node_map: For each node type, its `(start, end)` of homogeneous ids in each partition.
        edge_map: The same for each edge type's triple.
        ntypes: The type id of each node type.
        etypes: The type id of each edge type's triple.
    """

    def __init__(
        self,
        part_id: int,
        num_parts: int,
        node_map: Mapping[str, Any],
        edge_map: Mapping[EdgeType, Any],
        ntypes: Mapping[str, int],
        etypes: Mapping[EdgeType, int],
    ) -> None:
        super().__init__(
            part_id,
            num_parts,
            sorted(ntypes, key=ntypes.__getitem__),
            sorted(etypes, key=etypes.__getitem__),
        )
        self._node_map = {ntype: as_ids(node_map[ntype], None).tolist() for ntype in self.ntypes}
        self._edge_map = {
            ":".join(etype): as_ids(edge_map[etype], None).tolist()
            for etype in self.canonical_etypes
        }
        if self._nodes().partitions != num_parts:
            raise InvalidArgument(
                f"node_map has {self._nodes().partitions} ranges for {num_parts} parts"
            )

    def _build(self) -> PartitionBook:
        return PartitionBook.from_ranges(self._node_map, self._edge_map)


class BasicPartitionBook(GraphPartitionBook):
    """A book for a graph of one type, in which any node or edge can be in any partition.

    Args:
        part_id: The partition to treat as local.
        num_parts: The number of partitions.
        node_map: The partition of each node.
        edge_map: The partition of each edge.
        part_graph: The local partition's graph. Its `ndata[NID]` and `edata[EID]` give the global
            id for each local id.
    """

    def __init__(
        self, part_id: int, num_parts: int, node_map: Ids, edge_map: Ids, part_graph: Any
    ) -> None:
        super().__init__(part_id, num_parts, [DEFAULT_NTYPE], [DEFAULT_ETYPE])
        self._owners = as_ids(node_map, None).copy(), as_ids(edge_map, None).copy()
        self._local = {}
        for kind, owners, own in zip(
            ("node", "edge"),
            self._owners,
            (part_graph.ndata[NID], part_graph.edata[EID]),
            strict=True,
        ):
            self._local[kind] = torch.full((len(owners),), -1)
            self._local[kind][as_tensor(own)] = torch.arange(len(own))

    def _build(self) -> PartitionBook:
        return PartitionBook.from_maps(self._num_parts, *self._owners)

    def _to_local(self, policy: Policy, ids: Ids) -> Tensor:
        return self._local[policy.name[:4]][as_tensor(ids)]

    def _to_per_type(self, ids: Ids, is_node: bool) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(as_tensor(ids)), as_tensor(ids)


class PartitionPolicy:
    """Says which partition holds each row of a tensor, for one node or edge type.

    Args:
        policy_str: "node~TYPE" or "edge~SRC:REL:DST", or for a graph of one type "node" or "edge".
        partition_book: The graph's book.

    Attributes:
        part_id: The book's local partition.
        is_node: Whether the rows belong to nodes, rather than edges.
        type_name: The node type, or the edge type's triple.
    """

    def __init__(self, policy_str: str, partition_book: GraphPartitionBook) -> None:
        self.policy_str = canonical_policy(policy_str)
        self.partition_book = partition_book
        self.part_id = partition_book.partid
        self.is_node = self.policy_str.startswith("node~")
        self.type_name = self.policy_str[5:] if self.is_node else parse_etype(self.policy_str[5:])

    @property
    def _policy(self) -> Policy:
        return self.partition_book._book.policy(self.policy_str)

    def get_data_name(self, name: str) -> HeteroDataName:
        """Returns the full name of this type's feature `name`, such as "node~user~x"."""
        return HeteroDataName(self.policy_str, name)

    def to_local(self, id_tensor: Ids) -> Tensor:
        """Converts ids that the local partition owns to rows of its shard."""
        return self.partition_book._to_local(self._policy, id_tensor)

    def to_partid(self, id_tensor: Ids) -> Tensor:
        """Returns the partition that owns each of the ids."""
        return torch.tensor(self._policy.locate(id_tensor)[0])

    def get_part_size(self) -> int:
        """Returns the number of rows in the local partition."""
        return self._policy.rows_in(self.part_id)

    def get_size(self) -> int:
        """Returns the number of rows over all partitions."""
        return self._policy.rows

    def _shard_ids(self, part: int) -> Tensor:
        """Returns a partition's ids, in the order of their local ids if it is the local one."""
        ids = torch.from_numpy(self._policy.ids_in(part))
        return ids[self.to_local(ids).argsort()] if part == self.part_id else ids


class NodePartitionPolicy(PartitionPolicy):
    """The `PartitionPolicy` of tensors that have a row for each node of type `ntype`."""

    def __init__(self, partition_book: GraphPartitionBook, ntype: str = DEFAULT_NTYPE) -> None:
        super().__init__(f"node~{ntype}", partition_book)


class EdgePartitionPolicy(PartitionPolicy):
    """The `PartitionPolicy` of tensors that have a row for each edge of type `etype`."""

    def __init__(self, partition_book: GraphPartitionBook, etype: EdgeType = DEFAULT_ETYPE) -> None:
        super().__init__("edge~" + ":".join(etype), partition_book)


def policies_of(book: GraphPartitionBook) -> list[PartitionPolicy]:
    """Returns a policy for each of the book's node types and edge types."""
    nodes = [NodePartitionPolicy(book, ntype) for ntype in book.ntypes]
    return [*nodes, *(EdgePartitionPolicy(book, etype) for etype in book.canonical_etypes)]
