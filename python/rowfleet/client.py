"""The client, through which a program creates tables and synchronizes with other trainers."""

import threading
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal, get_args

from rowfleet import _core
from rowfleet._at_exit import close_at_exit, is_ending_at_ctrl_c
from rowfleet._connection import Connection
from rowfleet.averager import Averager
from rowfleet.batch import Batch
from rowfleet.books import PartitionBook, Policy
from rowfleet.checkpoint import Checkpoint, checkpoint_from_native
from rowfleet.errors import FailedPrecondition, InvalidArgument
from rowfleet.futures import milliseconds
from rowfleet.group import Compression, Group
from rowfleet.sampling import Graph
from rowfleet.specs import (
    Eviction,
    Handler,
    Initializer,
    KeyedOptions,
    TableSpec,
    as_shape,
    spec_from_native,
)
from rowfleet.table import Table

IfExists = Literal["attach", "error", "replace"]


@dataclass(frozen=True)
class JobInfo:
    """The size of a job, counting the roles that have connected or been declared so far.

    Attributes:
        world_sizes: The number of clients in each role.
        global_rank: This client's rank over all roles. Trainers come first, and the other roles
            follow in the order of their names.
        global_size: The number of clients over all roles.
    """

    world_sizes: dict[str, int]
    global_rank: int
    global_size: int


class Client(Connection):
    """A connection to a fleet, made by `rowfleet.connect`. It is thread-safe.

    Use it in a `with` block or call `close`; otherwise it is closed when the program ends. It can
    be pickled, and so can its tables: in another process it reconnects as an observer, which no
    barrier waits for. A forked child can use its tables, through the parent.

    Attributes:
        job: The name of the job that this client belongs to.
        role: Its role in the job, such as "trainer".
        rank: Its rank within that role.
        world_size: The number of clients in that role, or 0 for an observer.
        addresses: The "host:port" of every server.
        partitions: The number of parts that each table is split into.
        copies: The number of servers that hold each partition.
    """

    def __init__(
        self, native: _core.Client, options: dict[str, Any], key: str | None = None
    ) -> None:
        super().__init__(native)
        self.job, self.role, self.rank, self.world_size = native.identity()
        self.addresses, self.copies = native.fleet()
        self.partitions = len(self.addresses) // self.copies
        self._options = options
        self._key = key or uuid.uuid4().hex
        self._own_fleet: Any = None
        self._native_graph: _core.Graph | None = None
        self._is_closed = False
        self._at_barrier: set[int] = set()  # The threads that are in barrier().
        _clients_by_key[self._key] = self
        close_at_exit(self)

    def create_table(
        self,
        name: str,
        shape: int | Sequence[int],
        dtype: Any = "float32",
        *,
        policy: str = "range",
        weights: Sequence[float] = (),
        initializer: Initializer | float = 0,
        push_handler: Handler | str = "assign",
        pull_handler: Handler | str = "read",
        device: Any = "",
        if_exists: IfExists = "attach",
    ) -> Table:
        """Creates a dense table, which has a fixed number of rows, and returns a handle to it.

        Every trainer may make the same call: one creates the table, and the others attach to it.
        The table stays in the fleet after this client has closed.

        Args:
            name: The name by which any client can open it.
            shape: The number of rows, followed by the shape of one row.
            dtype: A name such as "float32", or a NumPy or PyTorch dtype.
            policy: How rows are assigned to partitions. "range" gives each a contiguous range of
                ids, and "interleaved" takes the id modulo the number of partitions. A registered
                `PartitionBook` adds policies such as "node~user".
            weights: For "range", the relative size of each partition. By default they are equal.
            initializer: The rows' first values: a number, `Constant`, `Uniform` or `Normal`.
            push_handler: What a push does to a row, such as "assign", "add" or "adam". See
                `Handler`.
            pull_handler: What a pull returns for a row. "read" returns it unchanged.
            device: Where the servers keep the rows, "cpu" or "cuda:N". By default each server uses
                its own `--device`.
            if_exists: What to do if the name is taken. "attach" uses that table with its present
                rows and handlers, "error" raises, and "replace" makes a new table in its place.

        Raises:
            AlreadyExists: The name is taken and `if_exists` is "error", or the table to attach to
                has another dtype, shape or policy.
            ResourceExhausted: A server lacks the memory for its part.

        Example:
            >>> emb = client.create_table(
            ...     "emb", (1000, 16), initializer=rowfleet.Normal(stddev=0.01), push_handler="adam"
            ... )
            >>> emb.pull(torch.tensor([3, 900])).shape
            torch.Size([2, 16])
        """
        spec = TableSpec(
            name,
            shape,
            dtype,
            policy=policy,
            weights=weights,
            initializer=initializer,
            push_handler=push_handler,
            pull_handler=pull_handler,
            device=device,
        )
        return self._create(spec, if_exists)

    def create_keyed_table(
        self,
        name: str,
        row_shape: int | Sequence[int],
        dtype: Any = "float32",
        *,
        initializer: Initializer | float = 0,
        push_handler: Handler | str = "assign",
        pull_handler: Handler | str = "read",
        capacity: int | None = None,
        admit_after: int = 1,
        evict: Eviction = "lru",
        ttl: float | None = None,
        device: Any = "",
        if_exists: IfExists = "attach",
    ) -> Table:
        """Creates a keyed table, whose ids are any 64-bit integers, and returns a handle to it.

        The table starts empty. A push or an assign gives a new key its row, and a pull stores
        nothing. `rowfleet.hash_keys` turns strings into keys. See docs/keyed-tables.md.

        Args:
            row_shape: The shape of one row, such as 64 or `(4, 16)`, or `()` for a single number.
            initializer: What a new row starts as. Its values depend only on the key.
            capacity: The most keys that the table holds, of which each partition has an equal
                share. By default only the servers' memory limits it.
            admit_after: A key gets its row at this push, and its earlier pushes are dropped. A push
                counts once, however often it repeats the key. An assign never waits.
            evict: Which keys make room at the capacity: "lru" for those that were written least
                recently, or "lfu" for those written least often. Pulls do not count.
            ttl: Seconds after its last push or assign at which a key is removed. By default keys
                do not expire.
            name, dtype, push_handler, pull_handler, device, if_exists: As for `create_table`.

        Raises:
            AlreadyExists: The name is taken and `if_exists` is "error", or the table to attach to
                is dense, or differs in dtype, row shape, capacity, admit_after, evict or ttl.

        Example:
            >>> clicks = client.create_keyed_table("clicks", (), "int64", push_handler="add")
            >>> clicks.push(rowfleet.hash_keys(["ann", "bob", "ann"]), 1)
            >>> clicks.pull(rowfleet.hash_keys(["ann", "eve"])).tolist(), len(clicks)
            ([2, 0], 2)
        """
        spec = TableSpec(
            name,
            (0, *as_shape(row_shape)),
            dtype,
            initializer=initializer,
            push_handler=push_handler,
            pull_handler=pull_handler,
            device=device,
            keyed=KeyedOptions(capacity, admit_after, evict, ttl),
        )
        return self._create(spec, if_exists)

    def _create(self, spec: TableSpec, if_exists: IfExists) -> Table:
        if if_exists not in get_args(IfExists):
            raise InvalidArgument(
                f"if_exists is {if_exists!r}, and not one of {get_args(IfExists)}"
            )
        table = Table(self, self._native.create_table(spec, get_args(IfExists).index(if_exists)))
        if table.created:
            self._created_tables.add(table.name)
        return table

    def table(self, name: str) -> Table:
        """Opens an existing table. Raises `NotFound` if the fleet has none of that name."""
        return Table(self, self._native.table(name))

    def tables(self) -> list[TableSpec]:
        """Returns the definitions of all tables in the fleet, whichever job created them."""
        return [spec_from_native(fields) for fields in self._native.tables()]

    def delete_table(self, name: str) -> None:
        """Deletes a table for all clients. Calls on its handles then raise `NotFound`."""
        self._native.delete_table(name)

    def register_book(self, book: PartitionBook) -> None:
        """Sends a graph's partitioning to the fleet, so that tables can follow it.

        Afterwards `create_table` accepts the book's policies, such as `policy="node~user"`. A
        policy can be replaced by a different one only while no table uses it.
        """
        self._native.register_book(book._native)

    def policy(self, name: str) -> Policy:
        """Returns a registered book's policy, such as "node~user", or raises `NotFound`."""
        return Policy(self._native.policy(name))

    def graph(self) -> Graph:
        """Opens the graph of the servers' `--part-config`, for sampling.

        The first call in a fleet waits while the servers read the edges. It raises
        `FailedPrecondition` if they were given no graph, or lack its files.
        """
        if self._native_graph is None:
            self._native_graph = _core.open_graph(self._native)
        return Graph(self, self._native_graph)

    def batch(self) -> Batch:
        """Returns an empty `Batch`, which sends calls on several tables in one round trip."""
        return Batch(self)

    def group(
        self,
        name: str,
        *,
        nodes: int | None = None,
        peers: Sequence[int] = (),
        timeout: float | None = None,
        all_or_nothing: bool = False,
        listen: bool = True,
        bind: str = "",
        advertise: str = "",
        bandwidth: float | None = None,
        silence_timeout: float | None = None,
    ) -> Group:
        """Joins a group for collectives such as all-reduce, and waits until all have joined.

        A *node* is a process, and hosts one or more *peers*, such as its GPUs. By default the nodes
        are the clients of this role, each with one peer whose id is its rank.

        Args:
            name: The group's name, which all its nodes give.
            nodes: The number of processes, for a group that is not simply this role.
            peers: With `nodes`, the ids of the peers that this process hosts.
            timeout: Seconds to wait for a slow node, to join or in one collective. By default it is
                the client's `barrier_timeout`.
            all_or_nothing: Leave the tensors unchanged if a node dies during a collective. This
                costs one more copy.
            listen: Whether other nodes can connect to this one. Pass False behind a firewall.
            bind: The "host" or "host:port" to listen at. By default it is a free port.
            advertise: The "host" or "host:port" that the others connect to, if that differs.
            bandwidth: This node's link speed in Gbit/s. Slower nodes get less of the work.
            silence_timeout: Seconds after which a node that answers no ping counts as dead (20).
        """
        options = {
            "nodes": nodes,
            "peers": list(peers),
            "timeout": milliseconds(timeout),
            "all_or_nothing": all_or_nothing,
            **_node_options(listen, bind, advertise, bandwidth, silence_timeout),
        }
        return Group(_core.join_group(self._native, name, options), self)

    def averager(
        self,
        key: str,
        *,
        target_size: int = 8,
        min_size: int = 2,
        window: float = 3,
        dimensions: int = 1,
        strategy: str = "auto",
        compression: Compression = "none",
        share: bool = True,
        listen: bool = True,
        bind: str = "",
        advertise: str = "",
        bandwidth: float | None = None,
        silence_timeout: float | None = None,
    ) -> Averager:
        """Returns an `Averager`, which averages tensors among trainers that come and go.

        Args:
            key: Trainers are matched only with those that use the same key.
            target_size: A group starts as soon as this many trainers are waiting.
            min_size: The fewest trainers with which a group starts once `window` has passed.
            window: Seconds to wait for `target_size` trainers.
            dimensions: Above 1, partners change from round to round so that this many rounds give
                the exact mean of `target_size ** dimensions` trainers.
            strategy: How the data travels, as for `Group`. A ring or a tree is refused.
            compression: A smaller number format for the data on the network, as for `Group`.
            share: Whether to keep a copy of the last mean, for others to `Averager.fetch`.
            listen, bind, advertise, bandwidth, silence_timeout: As for `group`.
        """
        options = {
            "target_size": target_size,
            "min_size": min_size,
            "window": milliseconds(window),
            "dimensions": dimensions,
            "strategy": strategy,
            "compression": compression,
            "share": share,
            **_node_options(listen, bind, advertise, bandwidth, silence_timeout),
        }
        return Averager(_core.make_averager(self._native, key, options), self)

    def save_checkpoint(
        self,
        name: str = "",
        *,
        metadata: Mapping[str, object] | None = None,
        incremental: bool = False,
    ) -> Checkpoint:
        """Saves all tables, with their handlers and optimizer state, and describes the result.

        The servers write to their `--checkpoint-dir`. Call it on one client only, and between two
        barriers if the checkpoint is to show one moment of training. It first waits for this
        client's asynchronous calls. A model's dense parameters are not saved.

        Args:
            name: Letters, digits, ".", "_" and "-". By default it is the next of
                "checkpoint-000001" and so on.
            metadata: Your own values, such as the step. Numbers are stored as text.
            incremental: Write only the rows that have changed since the last checkpoint, which
                this one then needs. The fleet saves whole tables instead where it cannot tell, and
                when a chain has grown long.
        """
        texts = {}
        for key, value in (metadata or {}).items():
            if not isinstance(key, str) or not isinstance(value, str | Number):
                raise InvalidArgument(
                    f"the metadata {key!r} is neither text nor a number by a name"
                )
            texts[key] = str(value)
        return checkpoint_from_native(self._native.save_checkpoint(name, texts, bool(incremental)))

    def restore_checkpoint(
        self, name: str = "latest", *, tables: Sequence[str] | None = None
    ) -> Checkpoint:
        """Loads the checkpoint of that name, or the latest, and returns its description.

        "latest:manual" is the latest that the fleet did not save by itself.

        Its tables replace those of the same names, and other tables stay. Handles to the replaced
        tables stop working, so open them again. The modules of `rowfleet.torch` do that by
        themselves. If it fails, no table has changed.

        Args:
            tables: The names of the tables to restore. By default it restores all. Naming one that
                another job is training raises `FailedPrecondition`.
        """
        if tables is None:
            fields = self._native.restore_checkpoint(name)
        else:
            fields = self._native.restore_tables(
                name, [tables] if isinstance(tables, str) else [*tables]
            )
        self._reopen_module_tables()
        return checkpoint_from_native(fields)

    def checkpoints(self) -> list[Checkpoint]:
        """Returns the checkpoints in the servers' checkpoint directory, oldest first."""
        return [checkpoint_from_native(fields) for fields in self._native.checkpoints()]

    def restored_checkpoint(self) -> Checkpoint | None:
        """Returns the checkpoint that the fleet last restored, or None if it has restored none.

        Read its `metadata` at the start of a program to find the step to resume from.
        """
        fields = self._native.restored_checkpoint()
        return None if fields is None else checkpoint_from_native(fields)

    def describe_job(self) -> JobInfo:
        """Returns the size of each role in this client's job, and its rank over all of them."""
        return JobInfo(*self._native.describe_job())

    def flush(self) -> None:
        """Waits for this client's asynchronous calls on tables.

        If any failed, and its `Future` has not reported that, it raises the first such error.
        """
        self._native.flush()
        _core.release_finished()

    def barrier(self, *, all_roles: bool = False) -> None:
        """Calls `flush`, then waits until every client of this role has called `barrier`.

        Afterwards a pull sees every push that any of them made before the barrier.

        Args:
            all_roles: Wait for the clients of every role in the job.

        Raises:
            Aborted: One of those clients has died or left. The message names it.
            DeadlineExceeded: One is alive but has not come within `barrier_timeout`.
        """
        thread = threading.get_ident()
        if thread in self._at_barrier:
            raise FailedPrecondition(
                "a signal handler cannot enter a barrier while it interrupts one"
            )
        self._at_barrier.add(thread)
        try:
            self._native.barrier_all_roles() if all_roles else self._native.barrier()
        finally:
            self._at_barrier.discard(thread)
        _core.release_finished()

    def close(self) -> None:
        """Calls `flush` and leaves the job.

        The tables stay in the fleet, unless `connect` started that fleet for this client. If Ctrl-C
        is ending the program, asynchronous calls get only two more seconds.
        """
        if _core.is_forked():
            return
        _clients_by_key.pop(self._key, None)
        self._is_closed = True
        try:
            self._native.close_with_deadline() if is_ending_at_ctrl_c() else self._native.close()
        finally:
            self._write_backs.write_back_finished()
            _core.release_finished()
            self._native_graph = None
            fleet, self._own_fleet = self._own_fleet, None
            if fleet is not None:
                fleet.close()

    def _next_step(self, table: Table) -> int:
        """Numbers an optimizer's step. The numbers keep rising if another optimizer takes over."""
        self._steps[table.name] += 1
        return self._steps[table.name]

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        who = f"{self.role} {self.rank} of {self.world_size}" if self.world_size else "an observer"
        return f"<Client of {self.addresses[0]}: {who}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reconnect, (self._key, self.addresses, self.copies, self._options)

    def __deepcopy__(self, memo: object) -> "Client":
        return self


def _node_options(
    listen: bool, bind: str, advertise: str, bandwidth: float | None, silence_timeout: float | None
) -> dict[str, Any]:
    return {
        "listen": listen,
        "bind": bind,
        "advertise": advertise,
        "bandwidth": bandwidth,
        "silence_timeout": milliseconds(silence_timeout),
    }


_clients_by_key: "weakref.WeakValueDictionary[str, Client]" = weakref.WeakValueDictionary()
# Unpickled clients stay open, as a pool's worker would otherwise reconnect for every task.
_observers: list[Client] = []
_reconnect_lock = threading.Lock()


def _reconnect(key: str, addresses: list[str], copies: int, options: dict[str, Any]) -> Client:
    """Unpickles a client: the original if it is in this process, or else one shared observer."""
    with _reconnect_lock:
        client = _clients_by_key.get(key)
        if client is None:
            no_identity = dict.fromkeys(["job", "role", "rank", "world_size", "roles"])
            options = {**options, **no_identity, "observer": True}
            client = Client(_core.connect(addresses, copies, options), options, key)
            _observers.append(client)
        return client
