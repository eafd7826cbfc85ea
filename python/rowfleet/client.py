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
from rowfleet._tensor_list import PendingWriteBacks
from rowfleet.averager import Averager
from rowfleet.batch import Batch
from rowfleet.books import PartitionBook, Policy
from rowfleet.checkpoint import Checkpoint, checkpoint_from_native
from rowfleet.errors import FailedPrecondition, InvalidArgument
from rowfleet.futures import milliseconds
from rowfleet.group import Compression, Group
from rowfleet.specs import Handler, Initializer, TableSpec, spec_from_native
from rowfleet.table import Table

IfExists = Literal["attach", "error", "replace"]


@dataclass(frozen=True)
class JobInfo:
    """Over the roles that have connected or been declared so far."""

    world_sizes: dict[str, int]
    global_rank: int
    """Trainers come first, and the other roles follow by name."""
    global_size: int


class Client(Connection):
    """A connection to a fleet, and a member of a job. `rowfleet.connect` makes one. Thread-safe.

    Pickled into another process, it and its tables connect again, as an observer.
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
        self._at_barrier: set[int] = set()  # Threads.
        self._write_backs = PendingWriteBacks()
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
        """By default a table that exists is used as it is, if its dtype, shape and policy agree."""
        if if_exists not in get_args(IfExists):
            raise InvalidArgument(
                f"if_exists is {if_exists!r}, and not one of {get_args(IfExists)}"
            )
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
        return Table(self, self._native.create_table(spec, get_args(IfExists).index(if_exists)))

    def table(self, name: str) -> Table:
        return Table(self, self._native.table(name))

    def tables(self) -> list[TableSpec]:
        return [spec_from_native(fields) for fields in self._native.tables()]

    def delete_table(self, name: str) -> None:
        self._native.delete_table(name)

    def register_book(self, book: PartitionBook) -> None:
        """Gives the fleet the book's policies, for tables to name."""
        self._native.register_book(book._native)

    def policy(self, name: str) -> Policy:
        return Policy(self._native.policy(name))

    def batch(self) -> Batch:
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
        """Waits until all nodes have joined. By default they are the ranks of this role."""
        options = {
            "nodes": nodes,
            "peers": list(peers),
            "timeout": milliseconds(timeout),
            "all_or_nothing": all_or_nothing,
            **_node_options(listen, bind, advertise, bandwidth, silence_timeout),
        }
        return Group(_core.join_group(self._native, name, options), self._write_backs)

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
        """A group starts at once with `target_size` members, or after `window` with `min_size`."""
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
        return Averager(_core.make_averager(self._native, key, options))

    def save_checkpoint(
        self, name: str = "", *, metadata: Mapping[str, object] | None = None
    ) -> Checkpoint:
        """Flushes, and saves all tables in the servers' checkpoint directory. One client calls it.

        The metadata's values are text, or numbers, which are kept as text.
        """
        texts = {}
        for key, value in (metadata or {}).items():
            if not isinstance(key, str) or not isinstance(value, str | Number):
                raise InvalidArgument(
                    f"the metadata {key!r} is neither text nor a number by a name"
                )
            texts[key] = str(value)
        return checkpoint_from_native(self._native.save_checkpoint(name, texts))

    def restore_checkpoint(self, name: str = "latest") -> Checkpoint:
        """Its tables replace those of the same names, all or none, so open them afterwards."""
        return checkpoint_from_native(self._native.restore_checkpoint(name))

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        return [checkpoint_from_native(fields) for fields in self._native.checkpoints()]

    def restored_checkpoint(self) -> Checkpoint | None:
        """The one that the fleet last restored, at its start or since."""
        fields = self._native.restored_checkpoint()
        return None if fields is None else checkpoint_from_native(fields)

    def describe_job(self) -> JobInfo:
        return JobInfo(*self._native.describe_job())

    def flush(self) -> None:
        """Waits for the asynchronous calls so far, and raises the first failure that nobody saw."""
        self._native.flush()
        _core.release_finished()

    def barrier(self, *, all_roles: bool = False) -> None:
        """Flushes, and waits for every member of this role, or of the whole job."""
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
        """Flushes, and leaves the job. The tables stay in the fleet.

        On the way out from Ctrl-C, it gives the asynchronous calls only two seconds.
        """
        if _core.is_forked():
            return
        _clients_by_key.pop(self._key, None)
        try:
            self._native.close_with_deadline() if is_ending_at_ctrl_c() else self._native.close()
        finally:
            self._write_backs.write_back_finished()
            _core.release_finished()
            fleet, self._own_fleet = self._own_fleet, None
            if fleet is not None:
                fleet.close()

    def _next_step(self, table: Table) -> int:
        """For the optimizers, so that a table's numbers rise from one of them to the next."""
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
_observers: list[Client] = []  # Kept, as a pool's worker unpickles a handle for each task.
_reconnect_lock = threading.Lock()


def _reconnect(key: str, addresses: list[str], copies: int, options: dict[str, Any]) -> Client:
    with _reconnect_lock:
        client = _clients_by_key.get(key)
        if client is None:
            no_identity = dict.fromkeys(["job", "role", "rank", "world_size", "roles"])
            options = {**options, **no_identity, "observer": True}
            client = Client(_core.connect(addresses, copies, options), options, key)
            _observers.append(client)
        return client
