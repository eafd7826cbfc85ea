"""A PyG feature store whose tensors are tables in a fleet."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
import torch_geometric.data
from torch_geometric.data import TensorAttr

from rowfleet._arrays import as_ids, dtype_name
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.table import Table


def _policy_of(group: str | tuple[str, str, str] | None) -> str:
    if group is None or isinstance(group, str):
        return f"node~{group or '_N'}"
    return "edge~" + ":".join(group)


def _name_of(attr: TensorAttr) -> str:
    return f"{_policy_of(attr.group_name)}~{attr.attr_name}"


class FeatureStore(torch_geometric.data.FeatureStore):  # type: ignore[misc]
    """A `torch_geometric.data.FeatureStore` that pulls features from the servers.

    The table "node~TYPE~NAME" is the attribute NAME of the group TYPE. For a graph with one node
    type, such as `rowfleet.partition_graph` writes, the group is None. An edge type's group is its
    `(source, relation, target)` triple.

    A loader gets its node attributes in one round trip for each batch. It sees the tables that
    existed when the store was made, and those put through the store since. With `index=None`,
    `put_tensor` creates a table if there is none, and `remove_tensor` deletes it.

    Args:
        client: The connection to the fleet.
        attributes: The names of the node attributes that loaders fetch. By default they fetch all.

    Raises:
        NotFound: No node type has one of the `attributes`.

    Example::

        stores = FeatureStore(client, ["x", "y"]), GraphStore("parts/graph.json")
        loader = NeighborLoader(stores, num_neighbors=[15, 10], input_nodes=seeds, batch_size=1024)
    """

    def __init__(self, client: Client, attributes: Collection[str] | None = None) -> None:
        super().__init__()
        self.client = client
        self._tables: dict[str, Table] = {}
        self._attributes = attributes
        names = [
            spec.name
            for spec in client.tables()
            if spec.name.startswith("node~") and spec.name.count("~") == 2
        ]
        self._node_tables = sorted(names)
        if missing := set(attributes or ()) - {name.split("~")[2] for name in names}:
            raise NotFound(
                f"no node has the attribute {min(missing)!r}; the fleet has {self._node_tables}"
            )

    def _table(self, attr: TensorAttr) -> Table:
        name = _name_of(attr)
        if name not in self._tables:
            table = self.client.table(name)
            if table.keyed:
                raise InvalidArgument(
                    f'"{name}" is a keyed table, and PyG needs a row for each id from 0 on; '
                    "use a dense table, or pull from this one yourself"
                )
            self._tables[name] = table
        return self._tables[name]

    def _has(self, attr: TensorAttr) -> bool:
        try:
            self._table(attr)
        except NotFound:
            return False
        return True

    def get_all_tensor_attrs(self) -> list[TensorAttr]:
        """Lists the node attributes that loaders fetch.

        Edge attributes are left out, as PyG's loaders would take them for those of nodes.
        `get_tensor` still fetches them.
        """
        parts = [name.split("~") for name in self._node_tables]
        return [
            TensorAttr(None if group == "_N" else group, attribute)
            for _, group, attribute in parts
            if self._attributes is None or attribute in self._attributes
        ]

    def _multi_get_tensor(self, attrs: list[TensorAttr]) -> list[Any]:
        found = [self._has(attr) for attr in attrs]
        batch = self.client.batch()
        for attr in itertools.compress(attrs, found):
            table, ids = self._table(attr), attr.index
            if not isinstance(ids, torch.Tensor | np.ndarray):
                ids = torch.from_numpy(as_ids(slice(None) if ids is None else ids, len(table)))
            batch.pull(table, ids)
        rows = iter(batch.run())
        return [next(rows) if exists else None for exists in found]

    def _get_tensor(self, attr: TensorAttr) -> Any:
        return self._multi_get_tensor([attr])[0]

    def _put_tensor(self, tensor: Any, attr: TensorAttr) -> bool:
        """Assigns rows. With the index None it assigns all, and first creates a missing table."""
        name = _name_of(attr)
        if attr.index is None and not self._has(attr):
            policy = _policy_of(attr.group_name)
            try:
                self.client.policy(policy)
            except NotFound:
                policy = "range"
            self._tables[name] = self.client.create_table(
                name, tensor.shape, tensor.dtype, policy=policy
            )
        table = self._table(attr)
        ids = as_ids(slice(None) if attr.index is None else attr.index, len(table))
        if tuple(tensor.shape) != ids.shape + table.shape[1:]:
            raise InvalidArgument(
                f"a tensor of shape {list(tensor.shape)} is not {ids.size} rows of {table!r}"
            )
        if attr.index is None and dtype_name(tensor.dtype) != table.dtype:
            raise InvalidArgument(f"{table!r} cannot become {tensor.dtype}; remove it first")
        table.assign(ids, tensor)
        if name.startswith("node~") and name not in self._node_tables:
            self._node_tables.append(name)
        return True

    def update_tensor(self, tensor: Any, *args: Any, **kwargs: Any) -> bool:
        """Overwrites the rows at the given index, just as `put_tensor` does, and returns True."""
        # The inherited method would first remove the tensor, which deletes the whole table.
        return bool(self.put_tensor(tensor, *args, **kwargs))

    def _remove_tensor(self, attr: TensorAttr) -> bool:
        """Deletes the whole table, as single rows cannot be removed."""
        if attr.index is not None:
            raise InvalidArgument(
                "rows cannot be removed; pass index=None to delete the whole table"
            )
        if not self._has(attr):
            return False
        name = _name_of(attr)
        self.client.delete_table(self._tables.pop(name).name)
        self._node_tables = [other for other in self._node_tables if other != name]
        return True

    def _get_tensor_size(self, attr: TensorAttr) -> tuple[int, ...] | None:
        if not self._has(attr):
            return None
        shape = self._table(attr).shape
        return shape if attr.index is None else as_ids(attr.index, shape[0]).shape + shape[1:]
