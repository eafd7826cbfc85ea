"""A server that a Python program sets up, as DGL's KVServer."""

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
    """What a server is to start with. It opens no socket: `start_server` does."""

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
        """The first rows. Pushes do not change them."""
        self.part_policy: dict[str, PartitionPolicy] = {}
        self.orig_data: set[str] = set()
        self._is_backup = server_id % num_servers != 0
        self._policies: dict[str, PartitionPolicy] = {}
        self._handlers: dict[str, Callable[..., Any]] = {}

    def is_backup_server(self) -> bool:
        return self._is_backup

    def add_part_policy(self, policy: PartitionPolicy) -> None:
        self._policies[policy.policy_str] = policy

    def find_policy(self, policy_str: str) -> PartitionPolicy:
        if canonical_policy(policy_str) not in self._policies:
            raise RuntimeError(f"the policy {policy_str!r} has not been added to this server")
        return self._policies[canonical_policy(policy_str)]

    def init_data(
        self, name: str, policy_str: str, data_tensor: torch.Tensor | None = None
    ) -> None:
        """With a tensor, that is this machine's shard. A backup gets its rows from its primary."""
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
        return int(self.data_store[name].count_nonzero())

    def register_handler(self, func: Callable[..., Any]) -> None:
        """For a push or pull handler that cannot be traced. Clients find it by its name.

        It can reach only the rows `target[name][ids]`.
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
    """Serves until all the clients have come and gone."""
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
