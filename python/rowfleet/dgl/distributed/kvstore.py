"""DGL's KVClient. Its collective calls have barriers inside, over the trainers."""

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
    """For what DGL refuses with an assertion."""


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
    """The process must have called `initialize`. Every KVClient in it is the same client."""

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
        self._client.barrier()

    def map_shared_data(self, partition_book: GraphPartitionBook) -> None:
        """Learns the book's policies, and the tables that use them. Collective."""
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
        """`init_func` runs once for each shard, on one of the trainers. Collective."""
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
            with contextlib.suppress(NotFound):  # Or a second try would find it, half filled.
                client.delete_table(name)
            raise
        self._add_table(table, part_policy, is_gdata)
        self.barrier()

    def add_data(self, name: str, tensor: Tensor, part_policy: PartitionPolicy) -> None:
        """As in DGL's standalone mode: a table of these rows."""
        self.init_data(name, tensor.shape, tensor.dtype, part_policy, None)
        self._tables[name][:] = tensor

    def delete_data(self, name: str) -> None:
        """Collective."""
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
        """`func(target, name, ids, data)`, or one of Rowfleet's own handlers. Collective."""
        self._register(name, func, tracing.trace_push, self._table(name).set_push_handler)
        self._session.optimized.discard(name)

    def register_pull_handler(self, name: str, func: Callable[..., Any] | str) -> None:
        """`func(target, name, ids)`, which gives the rows. Collective."""
        self._register(name, func, tracing.trace_pull, self._table(name).set_pull_handler)

    def _ids(self, table: Table, ids: Ids) -> Tensor:
        return torch.from_numpy(as_ids(ids, len(table)).reshape(-1))

    def push(self, name: str, id_tensor: Ids, data_tensor: Tensor) -> None:
        table = self._table(name)
        # In DGL a push to an embedding overwrites its rows, as its optimizer is no handler.
        send = table.assign if name in self._session.optimized else table.push
        send(self._ids(table, id_tensor), data_tensor)

    def pull(self, name: str, id_tensor: Ids) -> Tensor:
        table = self._table(name)
        rows: Tensor = table.pull(self._ids(table, id_tensor))
        return rows

    def get_partid(self, name: str, id_tensor: Ids) -> Tensor:
        return torch.tensor(self._table(name).policy.locate(id_tensor)[0])

    def get_data_meta(self, name: str) -> tuple[torch.dtype, tuple[int, ...], PartitionPolicy]:
        table = self._table(name)
        return getattr(torch, table.dtype), table.shape, self._policy_of[name]

    def data_name_list(self) -> list[str]:
        return list(self._tables)

    def gdata_name_list(self) -> list[str]:
        return list(self._graph_data)

    def count_nonzero(self, name: str) -> int:
        return self._table(name).count_nonzero()

    def union(self, operand1_name: str, operand2_name: str, output_name: str) -> None:
        """The bitwise or, in the shards on this host."""
        first, second, output = map(self._table, (operand1_name, operand2_name, output_name))
        for part in self._session.own_partitions:
            ids = output.policy.ids_in(part)
            output[ids] = first[ids] | second[ids]


def get_kvstore() -> KVClient | None:
    """The KVClient that `initialize` made."""
    joined = session.find()
    store: KVClient | None = None if joined is None else joined.kvstore
    return store
