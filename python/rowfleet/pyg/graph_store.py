"""A PyG graph store that holds the edges in the trainer's memory."""

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_geometric.data
from torch_geometric.data import EdgeAttr

from rowfleet._program import StrPath
from rowfleet.books import PartitionBook
from rowfleet.errors import InvalidArgument


class GraphStore(torch_geometric.data.GraphStore):  # type: ignore[misc]
    """A `torch_geometric.data.GraphStore` to use beside `FeatureStore`.

    It holds the whole edge list in this process's memory, where PyG's samplers need it.

    Args:
        part_config: The JSON file that `rowfleet.partition_graph` wrote. Its edges are loaded, in
            the renumbered ids that the fleet's tables use. Without it the store starts empty: add
            edges with `put_edge_index`.

    Raises:
        InvalidArgument: Another tool wrote `part_config`, or its file of edges does not match it.
    """

    def __init__(self, part_config: StrPath | None = None) -> None:
        super().__init__()
        self._edges: dict[tuple[Any, Any], tuple[EdgeAttr, tuple[torch.Tensor, torch.Tensor]]] = {}
        if part_config is not None:
            self._load(Path(part_config))

    def _load(self, config: Path) -> None:
        book = PartitionBook.load(config)
        own = json.loads(config.read_bytes()).get("rowfleet")
        if own is None:
            raise InvalidArgument(
                f"`rowfleet partition` did not write {config}; give the edges with put_edge_index"
            )
        if "folders" not in own:
            return self._load_type(book, config.parent / own["edges"], None)
        for policy, folder in own["folders"].items():
            if policy.startswith("edge~"):
                source, relation, target = policy.removeprefix("edge~").split(":")
                path = config.parent / folder / "edges.npy"
                self._load_type(book, path, (source, relation, target))

    def _load_type(
        self, book: PartitionBook, path: Path, type: tuple[str, str, str] | None
    ) -> None:
        names = type or ("_N", "_E", "_N")
        size = book.policy(f"node~{names[0]}").rows, book.policy(f"node~{names[2]}").rows
        count = book.policy("edge~" + ":".join(names)).rows
        try:
            edges = np.load(path, mmap_mode="r" if count else None)
        except (OSError, ValueError, EOFError) as error:
            raise InvalidArgument(f"cannot read {path}: {error}") from None
        # PyG's samplers do not check that ids are in range, so it is done here.
        if edges.shape != (count, 2) or (
            count and (edges.min() < 0 or (edges.max(0) >= size).any())
        ):
            raise InvalidArgument(
                f"{path} is not the {count} edges from {size[0]} to {size[1]} nodes of its graph"
            )
        source, target = (torch.from_numpy(np.array(column, np.int64)) for column in edges.T)
        self.put_edge_index((source, target), edge_type=type, layout="coo", size=size)

    def _put_edge_index(self, edge_index: Any, edge_attr: EdgeAttr) -> bool:
        self._edges[edge_attr.edge_type, edge_attr.layout] = (
            edge_attr,
            (edge_index[0], edge_index[1]),
        )
        return True

    def _get_edge_index(self, edge_attr: EdgeAttr) -> tuple[torch.Tensor, torch.Tensor] | None:
        found = self._edges.get((edge_attr.edge_type, edge_attr.layout))
        return None if found is None else found[1]

    def _remove_edge_index(self, edge_attr: EdgeAttr) -> bool:
        return self._edges.pop((edge_attr.edge_type, edge_attr.layout), None) is not None

    def get_all_edge_attrs(self) -> list[EdgeAttr]:
        """Returns the type, layout and size of each edge index in the store."""
        return [copy.copy(attr) for attr, _ in self._edges.values()]
