"""Which partition holds each row of a table, or each node and edge of a graph.

See docs/tables.md.
"""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from rowfleet import _core
from rowfleet._arrays import INT64, Dense, Ids, as_ids, as_keys
from rowfleet._program import StrPath
from rowfleet.errors import InvalidArgument, OutOfRange
from rowfleet.specs import KEYED_POLICY

# For each type, by type id, its [start, end) of homogeneous ids in each partition.
TypeRanges = Mapping[str, Sequence[Sequence[int]]]


class Policy:
    """Maps each id of a table to the partition that holds it, and to a local row there.

    Get one from `Table.policy`, `Client.policy` or a `PartitionBook`. Its methods need no server,
    and raise `OutOfRange` for an id or a partition that does not exist.

    A keyed table's policy is "hashed". It has no rows of its own: `locate` gives the partition of
    any key, with a local row of 0, and `rows_in` and `ids_in` raise `InvalidArgument`.

    Attributes:
        name: Such as "range", "interleaved" or "node~user".
        rows: The number of ids, which run from 0.
        partitions: The number of partitions.
    """

    def __init__(self, native: _core.Policy) -> None:
        self._native = native
        self.name = native.name
        self.rows = native.rows
        self.partitions = native.partitions

    def _check(self, partition: int) -> int:
        if self.name == KEYED_POLICY:
            raise InvalidArgument(
                "only the servers know a keyed table's keys; use policy.locate(table.keys())"
            )
        if not 0 <= partition < self.partitions:
            raise OutOfRange(f"partition {partition} is outside [0, {self.partitions})")
        return int(partition)

    def rows_in(self, partition: int) -> int:
        """Returns the number of rows that a partition holds."""
        return self._native.rows_in(self._check(partition))

    def ids_in(self, partition: int) -> Dense:
        """Returns the ids that a partition holds, in the order of its local rows."""
        return np.frombuffer(self._native.ids_in(self._check(partition)), INT64)

    def locate(self, ids: Ids) -> tuple[Dense, Dense]:
        """Returns two NumPy arrays shaped like `ids`: each id's partition, and its local row."""
        dense = as_keys(ids) if self.name == KEYED_POLICY else as_ids(ids, self.rows)
        places = np.frombuffer(self._native.locate(dense), INT64).reshape(*dense.shape, 2)
        return places[..., 0], places[..., 1]

    def __repr__(self) -> str:
        held = "any keys" if self.name == KEYED_POLICY else f"{self.rows} rows"
        return f"<Policy {self.name!r}: {held} in {self.partitions} partitions>"


class PartitionBook:
    """Says which partition owns each node and edge of a graph, with DGL's numbering.

    It has a `Policy` for each type, named "node~TYPE" or "edge~SRC:REL:DST". After
    `Client.register_book`, a table with such a policy keeps each row in the partition of its node
    or edge.

    Tables use *type-wise* ids, which run from 0 for each type. *Homogeneous* ids number all types
    together, by partition first and by type second; "node" and "edge" are their policies.

    Example:
        >>> book = rowfleet.PartitionBook.from_ranges(
        ...     {"user": [(0, 3), (5, 7)], "item": [(3, 5), (7, 11)]}
        ... )
        >>> book.to_homogeneous("node~item", 3)
        8
    """

    def __init__(self, native: _core.PartitionBook) -> None:
        self._native = native

    @classmethod
    def from_ranges(
        cls, node_types: TypeRanges, edge_types: TypeRanges | None = None
    ) -> "PartitionBook":
        """Makes a book in which each type has one range of ids in each partition.

        Both arguments map a type's name to its `(start, end)` of homogeneous ids in each partition,
        like DGL's node_map and edge_map. An edge type's name is "SRC:REL:DST".
        """
        nodes, edges = (
            [
                (name, [(int(start), int(end)) for start, end in ranges])
                for name, ranges in types.items()
            ]
            for types in (node_types, edge_types or {})
        )
        return cls(_core.PartitionBook.from_ranges(nodes, edges))

    @classmethod
    def from_maps(cls, partitions: int, node_owners: Ids, edge_owners: Ids = ()) -> "PartitionBook":
        """Makes a book for a graph of one type, from the partition of each node and each edge."""
        return cls(
            _core.PartitionBook.from_maps(
                partitions, as_ids(node_owners, None), as_ids(edge_owners, None)
            )
        )

    @classmethod
    def load(cls, part_config: StrPath) -> "PartitionBook":
        """Reads the JSON file that DGL's or Rowfleet's `partition_graph` wrote."""
        return cls(_core.PartitionBook.load(os.fspath(part_config)))

    @property
    def policies(self) -> list[Policy]:
        """All the book's policies, for nodes and for edges."""
        return [Policy(native) for native in self._native.policies()]

    def policy(self, name: str) -> Policy:
        """Returns the policy of that name, such as "node~user", or raises `NotFound`."""
        return Policy(self._native.policy(name))

    def to_homogeneous(self, policy: str, id: int) -> int:
        """Converts a type-wise id to a homogeneous one. `policy` names the type's policy."""
        return self._native.to_homogeneous(policy, int(id))

    def node_from_homogeneous(self, id: int) -> tuple[str, int]:
        """Returns the name of the policy for a node's type, and the node's type-wise id."""
        return self._native.node_from_homogeneous(int(id))

    def edge_from_homogeneous(self, id: int) -> tuple[str, int]:
        """Returns the name of the policy for an edge's type, and the edge's type-wise id."""
        return self._native.edge_from_homogeneous(int(id))
