"""DGL's distributed tensor, which is a table in the fleet."""

import contextlib
import itertools
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

from rowfleet import _core
from rowfleet._arrays import Ids
from rowfleet.dgl.distributed import session
from rowfleet.dgl.distributed.graph_partition_book import PartitionPolicy
from rowfleet.dgl.distributed.kvstore import InitFunc, KVClient, Refused
from rowfleet.errors import Aborted
from rowfleet.table import Table

_anonymous = itertools.count()


def _delete(joined: session.Session, key: str) -> None:
    if session.find() is joined and not _core.is_forked() and key in joined.kvstore.data_store:
        with contextlib.suppress(Aborted):  # Another trainer has exited, so the table stays.
            joined.kvstore.delete_data(key)


class DistTensor:
    """A tensor on the servers, with a row for each node or each edge of one type.

    `tensor[ids]` pulls rows, and `tensor[ids] = rows` pushes them. If this client already knows a
    table of that name, the tensor attaches to it. Otherwise it creates one, which is collective.
    Unless it is `persistent`, that table is deleted when the object that created it is
    garbage-collected, which is collective too.

    Args:
        shape: The number of nodes or edges, followed by the shape of one row.
        dtype: The elements' type.
        name: The name of the data, such as "feat". Without one it gets a new name.
        init_func: `init_func(shape, dtype)` returns the first rows of one shard. By default they
            are zeros.
        part_policy: The node or edge type that the rows belong to. By default it is the one known
            type that has `shape[0]` ids.
        persistent: Keep the table after this object and this job are gone. It needs a `name`.
        is_gdata: Whether `KVClient.gdata_name_list` lists it as graph data.
        attach: Whether the job's group id is added to the table's name, as in DGL. Pass False to
            open a feature that the servers loaded with the graph.

    Raises:
        InvalidArgument: No single policy has that many rows, or the existing table has another
            shape or dtype.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: torch.dtype,
        name: str | None = None,
        init_func: InitFunc | None = None,
        part_policy: PartitionPolicy | None = None,
        persistent: bool = False,
        is_gdata: bool = True,
        attach: bool = True,
    ) -> None:
        joined = session.current()
        self.kvstore: KVClient = joined.kvstore
        self.shape = tuple(shape)
        self.dtype = dtype
        known = (
            self.kvstore.all_possible_part_policy.values() if part_policy is None else [part_policy]
        )
        fitting = [policy for policy in known if policy.get_size() == self.shape[0]]
        if len(fitting) != 1:
            raise Refused(
                f"{len(fitting)} policies have {self.shape[0]} rows; pass the part_policy, or "
                "call map_shared_data first"
            )
        self.part_policy = fitting[0]
        if name is None and persistent:
            raise Refused("a tensor with no name cannot be persistent")
        self.tensor_name = f"anonymous-default-{next(_anonymous)}" if name is None else name
        self.name = str(self.part_policy.get_data_name(self.tensor_name))
        self.kvstore_key = f"{self.name}_{joined.group_id}" if attach else self.name
        if self.kvstore_key not in self.kvstore.data_store:
            self.kvstore.init_data(
                self.kvstore_key, self.shape, dtype, self.part_policy, init_func, is_gdata
            )
            if not persistent:
                joined.temporary.add(self.kvstore_key)
                # Deleting is collective, so it is skipped at exit, when the others may be gone.
                weakref.finalize(self, _delete, joined, self.kvstore_key).atexit = False
        elif self.kvstore.get_data_meta(self.kvstore_key)[:2] != (dtype, self.shape):
            raise Refused(
                f"{self.table!r} is not {dtype} {list(self.shape)}; "
                "if an earlier job has left it in the fleet, use another name, or delete it with "
                f"get_kvstore().delete_data({self.kvstore_key!r})"
            )

    def __getitem__(self, idx: Ids) -> Tensor:
        return self.kvstore.pull(self.kvstore_key, idx)

    def __setitem__(self, idx: Ids, val: Tensor) -> None:
        self.kvstore.push(self.kvstore_key, idx, val)

    def __len__(self) -> int:
        return self.shape[0]

    def __or__(self, other: "DistTensor") -> "DistTensor":
        """Returns a new tensor with the element-wise or of the two. It is collective."""
        union = DistTensor(self.shape, self.dtype, part_policy=self.part_policy, is_gdata=False)
        client = self.kvstore._client
        first, second, output = self.table, other.table, union.table
        for part in range(client.rank, client.partitions, client.world_size):
            ids = output.policy.ids_in(part)
            output[ids] = first[ids] | second[ids]
        self.kvstore.barrier()
        return union

    def count_nonzero(self) -> int:
        """Returns the number of elements in the whole tensor that are not zero."""
        return self.kvstore.count_nonzero(self.kvstore_key)

    @property
    def table(self) -> Table:
        """The table behind the tensor, for what DGL lacks, such as `set_cache`."""
        return self.kvstore._table(self.kvstore_key)

    @property
    def local_partition(self) -> Tensor:
        """A copy of the rows in this machine's partition. Unlike in DGL, writing to it raises."""
        return self.kvstore.data_store[self.kvstore_key]
