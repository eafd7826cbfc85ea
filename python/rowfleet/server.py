"""A server in the Python process, for handlers and first rows that are Python's."""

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
from rowfleet.errors import Error
from rowfleet.futures import milliseconds
from rowfleet.specs import TableSpec
from rowfleet.tls import Tls, as_options

_NativeRows = tuple[bytearray, str, list[int]]


@dataclass
class HandlerCall:
    """A handler changes `rows`, or sets them. bfloat16 comes as float32."""

    table: str
    parameters: dict[str, float]
    ids: Dense
    """Global. Those of a push all differ."""
    rows: Array
    values: Dense | None
    """For a push."""


@dataclass(frozen=True)
class Preload:
    """A table that exists before the first client is let in. All servers get the same specs."""

    spec: TableSpec
    fill: Callable[[Dense], Array] | None = None
    """Gives the rows of some rising ids of this server's partition."""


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
    """One server of a fleet. It listens when it is made, and the fleet forms in the background.

    The options are the flags of `rowfleet server`, with `max_memory` in bytes. Clients name the
    handlers in `set_push_handler` and `set_pull_handler`. They run on the server's threads, on
    copies of the rows, and an exception leaves those as they were. Every server is given the same.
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
        restore: str | None = None,
        tls: Tls | None = None,
        mutual_tls: bool = False,
        etcd_tls: Tls | None = None,
        metrics_port: int = 0,
        max_tables: int | None = None,
        max_clients: int | None = None,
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
                "restore": restore,
                **as_options(tls),
                "mutual_tls": bool(mutual_tls),
                **as_options(etcd_tls, "etcd"),
                "metrics_port": metrics_port,
                "max_tables": max_tables,
                "max_clients": max_clients,
            }
        )
        self._has_ended = False
        close_at_exit(self)

    def wait(self) -> None:
        """Until the fleet ends or `close` is called. It raises if the server could not join."""
        try:
            self._native.wait()
        except Error:
            self._has_ended = True
            raise

    def close(self) -> None:
        """Stops it. Its rows are gone."""
        if not self._has_ended and not _core.is_forked():
            self._native.stop()
            self.wait()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
