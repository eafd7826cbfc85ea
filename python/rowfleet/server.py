"""Running a server inside a Python process, so that Python code can fill and update its rows."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rowfleet import _arrays, _core
from rowfleet._arrays import Array, Dense
from rowfleet._at_exit import close_at_exit
from rowfleet._program import PROGRAM, StrPath
from rowfleet.books import PartitionBook
from rowfleet.errors import Error, InvalidArgument
from rowfleet.futures import milliseconds
from rowfleet.specs import TableSpec
from rowfleet.tls import Tls, as_options

_NativeRows = tuple[bytearray, str, list[int]]


@dataclass
class HandlerCall:
    """The argument of a Python push or pull handler. See `Server`.

    The handler changes `rows` in place, or assigns a new array to it. For a push these become the
    stored rows, and for a pull they are what the client receives. bfloat16 data is given as
    float32.

    Attributes:
        table: The table's name.
        parameters: The numbers that the client gave when it set the handler.
        ids: The rows' ids in the whole table. In a push they are all different.
        rows: A NumPy copy of the stored rows, one for each id.
        values: The pushed values, one row for each id, or None for a pull.
    """

    table: str
    parameters: dict[str, float]
    ids: Dense
    rows: Array
    values: Dense | None


@dataclass(frozen=True)
class Preload:
    """A table that a `Server` creates and fills before the first client can connect.

    Attributes:
        spec: The table's definition. Every server of the fleet must be given the same.
        fill: Takes a NumPy array of ids in this server's partition, in rising order, and returns
            their rows. It is called for one block of ids after another. Without it the rows come
            from the spec's initializer. A keyed table takes none, and starts empty.
    """

    spec: TableSpec
    fill: Callable[[Dense], Array] | None = None

    def __post_init__(self) -> None:
        if self.spec.keyed is not None and self.fill is not None:
            raise InvalidArgument(
                f'the keyed table "{self.spec.name}" starts empty, so it has no ids to fill; '
                "assign its rows from a client"
            )


def _unpack(rows: _NativeRows) -> Dense:
    memory, dtype, shape = rows
    array = np.frombuffer(memory, _arrays.storage_of(dtype)).reshape(shape)
    return _arrays.widen(array) if dtype == "bfloat16" else array


def _call_handler(
    handler: Callable[[HandlerCall], None],
    table: str,
    parameters: dict[str, float],
    ids: bytearray,
    rows: _NativeRows,
    values: _NativeRows,
) -> Dense:
    call = HandlerCall(
        table,
        parameters,
        np.frombuffer(ids, np.int64),
        _unpack(rows),
        _unpack(values) if values[0] else None,
    )
    handler(call)
    return _arrays.as_rows(call.rows, _arrays.storage_of(rows[1]), tuple(rows[2]), False)


def _fill(fill: Callable[[Dense], Array], call: HandlerCall) -> None:
    call.rows = fill(call.ids)


class Server:
    """One server of a fleet, running on threads of this process.

    Use it when tables are filled or updated by Python code; otherwise `rowfleet up` or `LocalFleet`
    is simpler. It is listening once it has been constructed, and finds the other servers in the
    background. Give every server the same handlers and table definitions.

    Handlers hold the GIL and work on copies of the rows, so a built-in handler or an expression is
    faster. If one raises, those rows stay unchanged and the client gets `FailedPrecondition`.

    Args:
        ip_config: The file that lists the fleet's machines.
        server_id: Which server this is, from 0.
        copies: The number of servers that hold each partition.
        push_handlers: Functions of a `HandlerCall`, by the name that clients pass to
            `Table.set_push_handler`.
        pull_handlers: The same, for `Table.set_pull_handler`.
        tables: Tables to create and fill at the start.
        book: A graph's partitioning, whose policies tables can use.
        part_config: The JSON file of a partitioned graph, whose features become tables.
        num_clients: If not 0, the fleet assigns ranks once this many clients have connected, and
            ends when they have left.
        client_timeout: Seconds after which a silent client counts as dead (60).
        handler_timeout: Seconds after which calls that need a handler fail if it has not
            returned (30).
        bind: The "host" or "host:port" to listen at, if not the one in `ip_config`.
        token: The secret that clients must have. By default it comes from ROWFLEET_TOKEN or
            ROWFLEET_TOKEN_FILE. With none, only callers on this host are admitted.
        insecure: Admit callers from other hosts without a token.
        threads: The number of threads that update rows, or 0 for one on each core.
        max_memory: The most bytes for tables, or 0 for what the machine allows.
        device: Where tables are kept unless they say otherwise, "cpu" or "cuda:N".
        bandwidth: The link speed in Gbit/s, which sizes this server's share of collectives.
        plugins: Shared libraries with C++ handlers.
        min_copies: Writes are refused while fewer copies than this would hold them.
        coordinator: With several copies, where the fleet records which are up to date: the
            "host:port" of a `rowfleet coordinator`, or "etcd://HOST". By default server 0 starts
            one.
        checkpoint_dir: An existing directory for checkpoints, on storage that all servers share.
        checkpoint_every: Seconds between automatic checkpoints. By default there are none.
        keep_checkpoints: How many automatic and how many unnamed checkpoints to keep, or 0 for all.
        checkpoint_incremental: Automatic checkpoints have only the rows that have changed.
        checkpoint_timeout: A save fails once its directory has made no progress for so many
            seconds. The default is 30.
        checkpoint_buffer: The most bytes for the old values of rows that are pushed during a save.
            With 0 it is half of this server's tables, and at least 256 MiB.
        restore: The name of a checkpoint to start from, "latest" or "latest:manual".
        restore_part_config, restore_ids: For a checkpoint of another partitioning of the graph: its
            JSON, if that has moved, and by table the type whose ids it has.
        tls: The certificates with which to encrypt all connections.
        mutual_tls: Require a certificate from callers too.
        etcd_tls: The certificates for etcd, if they are not those of `tls`.
        metrics_port: If not 0, the port of Prometheus metrics for a host's first server. Its other
            servers use the ports that follow.
        max_tables: The most tables at one time (8192).
        max_clients: The most clients at one time (8192).
        lease: Seconds after which a backup replaces a primary that was killed (0.15).
        failure_timeout: Seconds after which a silent server is replaced (3).
        max_lag: Seconds that a backup may be behind before it is removed (10).
        log_tail: The most bytes of writes to keep for a backup that is away (256 MiB).
        rebalance_after: Seconds from a rejoin until the primary moves back to the partition's
            first server (1), or 0 for never.
        handover_timeout: Seconds that `stop` waits for another copy to catch up, if this one is
            the last in sync (0).

    Example::

        def clipped_add(call):
            call.rows += call.values.clip(-1, 1)

        with rowfleet.Server("ip_config.txt", 0, push_handlers={"clipped": clipped_add}) as server:
            server.wait()
    """

    def __init__(
        self,
        ip_config: StrPath,
        server_id: int = 0,
        *,
        copies: int = 1,
        push_handlers: Mapping[str, Callable[[HandlerCall], None]] | None = None,
        pull_handlers: Mapping[str, Callable[[HandlerCall], None]] | None = None,
        tables: Sequence[Preload] = (),
        book: PartitionBook | None = None,
        part_config: StrPath | None = None,
        num_clients: int = 0,
        client_timeout: float | None = None,
        handler_timeout: float | None = None,
        bind: str | None = None,
        token: str | None = None,
        insecure: bool = False,
        threads: int = 0,
        max_memory: int = 0,
        device: str = "cpu",
        bandwidth: float = 0,
        plugins: Sequence[StrPath] = (),
        min_copies: int = 1,
        coordinator: str | None = None,
        checkpoint_dir: StrPath | None = None,
        checkpoint_every: float | None = None,
        keep_checkpoints: int = 0,
        checkpoint_incremental: bool = False,
        checkpoint_timeout: float | None = None,
        checkpoint_buffer: int = 0,
        restore: str | None = None,
        restore_part_config: StrPath | None = None,
        restore_ids: Mapping[str, str] | None = None,
        tls: Tls | None = None,
        mutual_tls: bool = False,
        etcd_tls: Tls | None = None,
        metrics_port: int = 0,
        max_tables: int | None = None,
        max_clients: int | None = None,
        lease: float | None = None,
        failure_timeout: float | None = None,
        max_lag: float | None = None,
        log_tail: int | None = None,
        rebalance_after: float | None = None,
        handover_timeout: float | None = None,
    ) -> None:
        def wrapped(handlers: Mapping[str, Callable[[HandlerCall], None]] | None) -> dict[str, Any]:
            return {name: partial(_call_handler, code) for name, code in (handlers or {}).items()}

        self._native = _core.Server(
            {
                "addresses": _core.read_ip_config(os.fspath(ip_config), copies),
                "server_id": server_id,
                "copies": copies,
                "push_handlers": wrapped(push_handlers),
                "pull_handlers": wrapped(pull_handlers),
                "tables": [
                    (table.spec, table.fill and partial(_call_handler, partial(_fill, table.fill)))
                    for table in tables
                ],
                "book": book and book._native,
                "part_config": part_config and os.fspath(part_config),
                "num_clients": num_clients,
                "client_timeout": milliseconds(client_timeout),
                "handler_timeout": milliseconds(handler_timeout),
                "bind": bind,
                "token": token,
                "insecure": bool(insecure),
                "threads": threads,
                "max_memory": max_memory,
                "device": device,
                "bandwidth": bandwidth,
                "plugins": [os.fspath(path) for path in plugins],
                "min_copies": min_copies,
                "coordinator": coordinator,
                "program": PROGRAM,
                "checkpoint_dir": checkpoint_dir and os.fspath(checkpoint_dir),
                "checkpoint_every": milliseconds(checkpoint_every),
                "keep_checkpoints": keep_checkpoints,
                "checkpoint_incremental": bool(checkpoint_incremental),
                "checkpoint_timeout": milliseconds(checkpoint_timeout),
                "checkpoint_buffer": checkpoint_buffer,
                "restore": restore,
                "restore_part_config": restore_part_config and os.fspath(restore_part_config),
                "restore_ids": dict(restore_ids or {}),
                **as_options(tls),
                "mutual_tls": bool(mutual_tls),
                **as_options(etcd_tls, "etcd"),
                "metrics_port": metrics_port,
                "max_tables": max_tables,
                "max_clients": max_clients,
                "lease": milliseconds(lease),
                "failure_timeout": milliseconds(failure_timeout),
                "max_lag": milliseconds(max_lag),
                "log_tail": log_tail,
                "rebalance_after": milliseconds(rebalance_after),
                "handover_timeout": milliseconds(handover_timeout),
            }
        )
        self._has_ended = False
        close_at_exit(self)

    def wait(self) -> None:
        """Blocks until the fleet ends or `close` is called.

        If the server finds that it cannot be part of the fleet, this raises the reason.
        """
        try:
            self._native.wait()
        except Error:
            self._has_ended = True
            raise

    def close(self) -> None:
        """Stops the server, and waits until it has. Its copy of the rows is lost.

        It first hands its partition to another copy. If there is none, it saves a checkpoint,
        provided that it has a `checkpoint_dir`.
        """
        if not self._has_ended and not _core.is_forked():
            self._native.stop()
            self.wait()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
