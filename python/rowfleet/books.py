"""Who owns each row. See docs/tables.md."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from rowfleet import _core
from rowfleet._arrays import INT64, Dense, Ids, as_ids
from rowfleet._program import StrPath
from rowfleet.errors import OutOfRange

# For each type, by type id, its [start, end) of homogeneous ids in each partition.
TypeRanges = Mapping[str, Sequence[Sequence[int]]]


class Policy:
    """Maps the ids 0 to `rows` - 1 to a partition and a row in it."""

    def __init__(self, native: _core.Policy) -> None:
        self._native = native
        self.name = native.name
        self.rows = native.rows
        self.partitions = native.partitions

    def _check(self, partition: int) -> int:
        if not 0 <= partition < self.partitions:
            raise OutOfRange(f"partition {partition} is outside [0, {self.partitions})")
        return int(partition)

    def rows_in(self, partition: int) -> int:
        return self._native.rows_in(self._check(partition))

    def ids_in(self, partition: int) -> Dense:
        return np.frombuffer(self._native.ids_in(self._check(partition)), INT64)

    def locate(self, ids: Ids) -> tuple[Dense, Dense]:
        """The partition of each id, and its row there."""
        dense = as_ids(ids, self.rows)
        places = np.frombuffer(self._native.locate(dense), INT64).reshape(*dense.shape, 2)
        return places[..., 0], places[..., 1]

    def __repr__(self) -> str:
        return f"<Policy {self.name!r}: {self.rows} rows in {self.partitions} partitions>"


class PartitionBook:
    """Who owns each node and edge of a graph, with DGL's numbering."""

    def __init__(self, native: _core.PartitionBook) -> None:
        self._native = native

    @classmethod
    def from_ranges(
        cls, node_types: TypeRanges, edge_types: TypeRanges | None = None
    ) -> "PartitionBook":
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
        """For a graph of one type, from the partition of each node and of each edge."""
        return cls(
            _core.PartitionBook.from_maps(
                partitions, as_ids(node_owners, None), as_ids(edge_owners, None)
            )
        )

    @classmethod
    def load(cls, part_config: StrPath) -> "PartitionBook":
        """From the JSON of DGL's partition_graph, or of `rowfleet partition`."""
        return cls(_core.PartitionBook.load(os.fspath(part_config)))

    @property
    def policies(self) -> list[Policy]:
        return [Policy(native) for native in self._native.policies()]

    def policy(self, name: str) -> Policy:
        return Policy(self._native.policy(name))

    def to_homogeneous(self, policy: str, id: int) -> int:
        return self._native.to_homogeneous(policy, int(id))

    def node_from_homogeneous(self, id: int) -> tuple[str, int]:
        """The policy of the node's type, and its id under that."""
        return self._native.node_from_homogeneous(int(id))

    def edge_from_homogeneous(self, id: int) -> tuple[str, int]:
        return self._native.edge_from_homogeneous(int(id))
