"""DGL's key-value client, which pulls and pushes the rows of tables by name."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rowfleet._arrays import Ids, as_ids
from rowfleet._program import StrPath
from rowfleet.dgl.distributed import session, tracing
from rowfleet.dgl.distributed.graph_partition_book import (
    GraphPartitionBook,
    PartitionPolicy,
    policies_of,
)
from rowfleet.dgl.distributed.named_handlers import registered_name
from rowfleet.dgl.distributed.role import init_role
from rowfleet.dgl.distributed.serving import KVServer
from rowfleet.dgl.distributed.shard_copy import ShardCopy
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.table import Table

__all__ = ["KVClient", "KVServer", "get_kvstore"]

InitFunc = Callable[[tuple[int, ...], torch.dtype], Tensor]


class Refused(InvalidArgument, AssertionError):
    """An `InvalidArgument` that is also an `AssertionError`, which DGL raises in its place."""


class _Shards(Mapping[str, Tensor]):
    """Copies of this machine's shards, which are read when they are asked for."""

    def __init__(self, store: "KVClient") -> None:
        self._store = store

    def __getitem__(self, name: str) -> Tensor:
        policy = self._store._policy_of[name]
        rows: Tensor = self._store._table(name).read(policy._shard_ids(policy.part_id))
        return rows.as_subclass(ShardCopy)

    def __contains__(self, name: object) -> bool:
        return name in self._store._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._store._tables)

    def __len__(self) -> int:
        return len(self._store._tables)


class KVClient:
    """Pulls and pushes the rows of named tables. `get_kvstore` returns the usual one.

    The process must have called `initialize`, and every KVClient uses that connection, so
    `ip_config` and `num_servers` have no effect. A client knows a table only after `init_data` or
    `map_shared_data`; any other name raises `InvalidArgument`. Every trainer must make the calls
    that are described as collective.

    Attributes:
        client_id: This process's rank among all the job's clients.
        machine_id: The partition that is served on this host.
        num_servers: The number of servers, including backups.
        group_count: The number of servers that hold each partition.
        all_possible_part_policy: The known policies, by name.
        data_store: Maps a table's name to a read-only copy of the local partition's rows.
    """

    def __init__(self, ip_config: StrPath, num_servers: int, role: str = "default") -> None:
        init_role(role)
        self._session = session.current()
        self._client = self._session.client
        self.role = role
        self.client_id = self._session.job.global_rank
        self.machine_id = self._session.machine_id
        self.num_servers = len(self._client.addresses)
        self.group_count = self._client.copies
        self.all_possible_part_policy: dict[str, PartitionPolicy] = {}
        self.data_store = _Shards(self)
        self._tables: dict[str, Table] = {}
        self._policy_of: dict[str, PartitionPolicy] = {}
        self._graph_data: set[str] = set()

    def _table(self, name: str) -> Table:
        if name not in self._tables:
            raise Refused(f"this client knows no data {name!r}; call init_data or map_shared_data")
        return self._tables[name]

    def _add_table(self, table: Table, policy: PartitionPolicy, is_gdata: bool) -> None:
        self._tables[table.name] = table
        self._policy_of[table.name] = policy
        self.all_possible_part_policy.setdefault(policy.policy_str, policy)
        if is_gdata:
            self._graph_data.add(table.name)

    def barrier(self) -> None:
        """Waits until every trainer has called it. Raises `Aborted` if one has died."""
        self._client.barrier()

    def map_shared_data(self, partition_book: GraphPartitionBook) -> None:
        """Makes the book's policies known to this client, and every table that uses them.

        Call it to reach the features that the servers loaded. It is collective.
        """
        known = self.all_possible_part_policy
        known.update({policy.policy_str: policy for policy in policies_of(partition_book)})
        self.barrier()
        for spec in self._client.tables():
            if spec.policy in known and spec.name not in self._tables:
                self._add_table(self._client.table(spec.name), known[spec.policy], True)
        self.barrier()

    def init_data(
        self,
        name: str,
        shape: Sequence[int],
        dtype: torch.dtype,
        part_policy: PartitionPolicy,
        init_func: InitFunc | None,
        is_gdata: bool = True,
    ) -> None:
        """Creates a table, or attaches to one that the fleet already has. It is collective.

        Args:
            name: The table's name, which this client must not know yet.
            shape: The policy's number of ids, followed by the shape of one row.
            dtype: The elements' type.
            part_policy: The node or edge type that the rows belong to.
            init_func: `init_func(shape, dtype)` returns the first rows of one shard of a new table.
                It runs on one of the trainers. With None the rows are zeros.
            is_gdata: Whether `gdata_name_list` lists it as graph data.
        """
        if name in self._tables:
            raise Refused(f"this client has data {name!r} already")
        client = self._client
        self.barrier()
        is_new = all(spec.name != name for spec in client.tables())
        if client.rank == 0:
            client.register_book(part_policy.partition_book._book)
        self.barrier()
        table = client.create_table(name, shape, dtype, policy=part_policy.policy_str)
        try:
            for part in range(client.rank, client.partitions, client.world_size):
                if is_new and init_func is not None:
                    ids = part_policy._shard_ids(part)
                    table.assign(ids, init_func((len(ids), *table.shape[1:]), dtype))
        except BaseException:
            # A second try would otherwise attach to the half-filled table.
            with contextlib.suppress(NotFound):
                client.delete_table(name)
            raise
        self._add_table(table, part_policy, is_gdata)
        self.barrier()

    def add_data(self, name: str, tensor: Tensor, part_policy: PartitionPolicy) -> None:
        """Creates a table that holds all of `tensor`, as in DGL's standalone mode.

        It is collective.
        """
        self.init_data(name, tensor.shape, tensor.dtype, part_policy, None)
        self._tables[name][:] = tensor

    def delete_data(self, name: str) -> None:
        """Deletes a table from the servers. It is collective."""
        self._table(name)
        self.barrier()
        if self._client.rank == 0:
            self._client.delete_table(name)
        self._remove_table(name)
        self.barrier()

    def _remove_table(self, name: str) -> None:
        del self._tables[name], self._policy_of[name]
        self._graph_data.discard(name)
        self._session.temporary.discard(name)
        self._session.optimized.discard(name)

    def _register(
        self,
        name: str,
        func: Callable[..., Any] | str,
        trace: Callable[[Any, str], str],
        install: Callable[..., None],
    ) -> None:
        self.barrier()
        try:
            install(func if isinstance(func, str) else trace(func, name))
        except (tracing.Untraceable, InvalidArgument) as cause:
            if isinstance(func, str):
                raise
            own_name = registered_name(func).removeprefix("dgl.")
            policy = self._policy_of[name]
            names = [known.name for known in policy.partition_book._book.policies]
            try:
                install(registered_name(func), policy=names.index(policy.policy_str))
            except (NotFound, InvalidArgument):
                raise InvalidArgument(
                    f"the handler {own_name} cannot be traced into an expression: {cause}. "
                    "If it needs only its own rows, register it by name in every server, with "
                    f"KVServer.register_handler({own_name}) before start_server"
                ) from None
        self.barrier()

    def register_push_handler(self, name: str, func: Callable[..., Any] | str) -> None:
        """Sets what a push does to a table's rows. It is collective.

        No code is sent to the servers. The function is run once on symbolic arguments, and the
        element-wise arithmetic that it does is sent as an expression. A function that does more
        must have been given to `KVServer.register_handler` on every server.

        Args:
            name: The table's name.
            func: `func(target, name, ids, data)`, which updates `target[name][ids]`, or the name or
                expression of a `rowfleet.Handler`.

        Raises:
            InvalidArgument: The function is not element-wise, and the servers do not have it.

        Example::

            def add(target, name, ids, data):
                target[name][ids] += data

            kvstore.register_push_handler("counts", add)
        """
        self._register(name, func, tracing.trace_push, self._table(name).set_push_handler)
        self._session.optimized.discard(name)

    def register_pull_handler(self, name: str, func: Callable[..., Any] | str) -> None:
        """Sets what a pull returns for a table's rows. It is collective.

        `func(target, name, ids)` computes the result from `target[name][ids]`. The rest is as for
        `register_push_handler`.
        """
        self._register(name, func, tracing.trace_pull, self._table(name).set_pull_handler)

    def _ids(self, table: Table, ids: Ids) -> Tensor:
        return torch.from_numpy(as_ids(ids, len(table)).reshape(-1))

    def push(self, name: str, id_tensor: Ids, data_tensor: Tensor) -> None:
        """Sends a row of `data_tensor` for each id, and waits until they have been applied.

        They overwrite the table's rows, unless a push handler has been registered.
        """
        table = self._table(name)
        # In DGL a push to an embedding overwrites its rows, as its optimizer is no handler.
        send = table.assign if name in self._session.optimized else table.push
        send(self._ids(table, id_tensor), data_tensor)

    def pull(self, name: str, id_tensor: Ids) -> Tensor:
        """Returns a CPU tensor with the table's row for each id, through any pull handler."""
        table = self._table(name)
        rows: Tensor = table.pull(self._ids(table, id_tensor))
        return rows

    def get_partid(self, name: str, id_tensor: Ids) -> Tensor:
        """Returns the partition that holds each of these rows of the table."""
        return torch.tensor(self._table(name).policy.locate(id_tensor)[0])

    def get_data_meta(self, name: str) -> tuple[torch.dtype, tuple[int, ...], PartitionPolicy]:
        """Returns a table's dtype, shape and partition policy."""
        table = self._table(name)
        return getattr(torch, table.dtype), table.shape, self._policy_of[name]

    def data_name_list(self) -> list[str]:
        """Returns the names of all tables that this client knows."""
        return list(self._tables)

    def gdata_name_list(self) -> list[str]:
        """Returns the names of the known tables that are graph data (see `is_gdata`)."""
        return list(self._graph_data)

    def count_nonzero(self, name: str) -> int:
        """Returns the number of elements in the whole table that are not zero."""
        return self._table(name).count_nonzero()

    def union(self, operand1_name: str, operand2_name: str, output_name: str) -> None:
        """Writes the bitwise or of two tables to a third, in this host's partitions only."""
        first, second, output = map(self._table, (operand1_name, operand2_name, output_name))
        for part in self._session.own_partitions:
            ids = output.policy.ids_in(part)
            output[ids] = first[ids] | second[ids]


def get_kvstore() -> KVClient | None:
    """Returns the `KVClient` that `initialize` made, or None if the process is not connected."""
    joined = session.find()
    store: KVClient | None = None if joined is None else joined.kvstore
    return store
