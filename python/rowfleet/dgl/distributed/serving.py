"""Setting up and running a server from Python, as with DGL's KVServer."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import rowfleet
from rowfleet import _core
from rowfleet._arrays import Dense
from rowfleet._program import StrPath
from rowfleet.dgl.distributed import named_handlers
from rowfleet.dgl.distributed.graph_partition_book import GraphPartitionBook, PartitionPolicy
from rowfleet.dgl.distributed.names import canonical_policy
from rowfleet.errors import InvalidArgument


class KVServer:
    """Collects the policies, tables and handlers that a server is to start with.

    It serves nothing by itself: pass it to `start_server` in a `ServerState`.

    Args:
        server_id: Which server this is, counting all servers of the first machine first.
        ip_config: The file that lists the machines.
        num_servers: The number of servers for each partition. All but the first are backups.
        num_clients: The number of clients that will connect.

    Attributes:
        part_id: The partition that this server holds.
        data_store: The first rows of each table's shard. Pushes do not change these tensors.
        part_policy: Each table's policy, by the table's name.
    """

    def __init__(
        self, server_id: int, ip_config: StrPath, num_servers: int, num_clients: int
    ) -> None:
        servers = len(_core.read_ip_config(os.fspath(ip_config), num_servers))
        if not 0 <= server_id < servers or num_clients < 0:
            raise InvalidArgument(
                f"there cannot be a server {server_id} of {servers}, for {num_clients} clients"
            )
        self.server_id = server_id
        self.part_id = server_id // num_servers
        self.num_clients = num_clients
        self.data_store: dict[str, torch.Tensor] = {}
        self.part_policy: dict[str, PartitionPolicy] = {}
        self.orig_data: set[str] = set()
        self._is_backup = server_id % num_servers != 0
        self._policies: dict[str, PartitionPolicy] = {}
        self._handlers: dict[str, Callable[..., Any]] = {}

    def is_backup_server(self) -> bool:
        """Returns whether this server starts as a backup, rather than its partition's primary."""
        return self._is_backup

    def add_part_policy(self, policy: PartitionPolicy) -> None:
        """Adds a policy, which `init_data` can then refer to by name."""
        self._policies[policy.policy_str] = policy

    def find_policy(self, policy_str: str) -> PartitionPolicy:
        """Returns the added policy of that name, or raises `RuntimeError`."""
        if canonical_policy(policy_str) not in self._policies:
            raise RuntimeError(f"the policy {policy_str!r} has not been added to this server")
        return self._policies[canonical_policy(policy_str)]

    def init_data(
        self, name: str, policy_str: str, data_tensor: torch.Tensor | None = None
    ) -> None:
        """Declares a table that the server is to start with.

        Args:
            name: The table's name.
            policy_str: The name of a policy that has been added.
            data_tensor: The rows of this server's partition, which are copied. A backup needs none,
                as it gets its rows from the primary.

        Raises:
            RuntimeError: The name is empty or in use, or the policy has not been added.
            InvalidArgument: The tensor has another number of rows than the partition.
        """
        if not name or name in self.part_policy:
            raise RuntimeError(f"the name {name!r} is empty, or in use")
        policy = self.find_policy(policy_str)
        if data_tensor is not None:
            if data_tensor.shape[:1] != (policy.get_part_size(),):
                raise InvalidArgument(
                    f"{name!r} has shape {list(data_tensor.shape)}, and this part of "
                    f"{policy_str!r} has {policy.get_part_size()} rows"
                )
            self.data_store[name] = data_tensor.detach().to("cpu", copy=True)
        self.part_policy[name] = policy

    def count_local_nonzero(self, name: str) -> int:
        """Returns the number of nonzero elements in the tensor that `init_data` was given."""
        return int(self.data_store[name].count_nonzero())

    def register_handler(self, func: Callable[..., Any]) -> None:
        """Adds a push or pull handler that is more than element-wise arithmetic.

        Call it on every server before `start_server`. `KVClient.register_push_handler` and
        `register_pull_handler` then find the function by its `__name__`. It can access only the
        rows `target[name][ids]`.
        """
        name = named_handlers.registered_name(func)
        if self._handlers.setdefault(name, func) is not func:
            raise InvalidArgument(f"another handler is called {name.removeprefix('dgl.')}")

    def _preloads(self) -> list[rowfleet.Preload]:
        def fill(name: str, ids: Dense) -> torch.Tensor:
            return self.data_store[name][self.part_policy[name].to_local(ids)]

        tables = []
        for name, rows in self.data_store.items():
            policy = self.part_policy[name]
            spec = rowfleet.TableSpec(
                name, (policy.get_size(), *rows.shape[1:]), rows.dtype, policy=policy.policy_str
            )
            tables.append(rowfleet.Preload(spec, partial(fill, name)))
        return tables


@dataclass
class ServerState:
    """What `start_server` serves.

    Attributes:
        kv_store: The tables and handlers, or None to start with none.
        local_g: Has no effect. Servers read the edges from the files of DGL_CONF_PATH.
        partition_book: The graph's book, which is used if `kv_store` has no policies.
        use_graphbolt: Has no effect.
    """

    kv_store: KVServer | None
    local_g: Any = None
    partition_book: GraphPartitionBook | None = None
    use_graphbolt: bool = False


def start_server(
    server_id: int,
    ip_config: StrPath,
    num_servers: int,
    num_clients: int,
    server_state: ServerState,
    max_queue_size: int = 0,
    net_type: str | None = None,
) -> None:
    """Runs a server in this process, and returns once all clients have connected and left.

    The first four arguments are those of `KVServer`. `max_queue_size` and `net_type` have no
    effect.
    """
    store = server_state.kv_store or KVServer(server_id, ip_config, num_servers, num_clients)
    book = next(
        (policy.partition_book for policy in store._policies.values()), server_state.partition_book
    )
    handlers = {
        name: partial(named_handlers.run, func, book) for name, func in store._handlers.items()
    }
    with rowfleet.Server(
        ip_config,
        server_id,
        copies=num_servers,
        num_clients=num_clients,
        book=None if book is None else book._book,
        tables=[] if store.is_backup_server() else store._preloads(),
        push_handlers=handlers,
        pull_handlers=handlers,
    ) as server:
        server.wait()
