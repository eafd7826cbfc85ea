"""Lets a forked child use its parent's clients and tables, by having the parent make the calls.

gRPC does not survive a fork. So each fork gets a socket, and a thread in the parent that serves it
until the child ends. In the child, every native client and table is replaced by a `_Remote`, and
the functions of `_core` that take them by the ones below. The Python classes above notice nothing.
"""

import contextlib
import itertools
import os
import pickle
import socket
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rowfleet import _core
from rowfleet._calls import ASSIGN, PUSH
from rowfleet.errors import ForkError, raise_forked

_NATIVE = (_core.Client, _core.Table, _core.Policy, _core.ScanCursor, _core.Graph)

# The Python objects whose attributes are native clients and tables.
owners: "weakref.WeakSet[Any]" = weakref.WeakSet()


class _Remote:
    """In the child, stands for one of the parent's native objects."""

    def __init__(self, handle: int, kind: int) -> None:
        self._handle = handle
        self._kind = kind  # Its place in _NATIVE.
        self._parent = _parent

    def __getattr__(self, name: str) -> Any:
        if name.startswith("barrier"):
            raise_forked()
        if name == "flush":  # The child's calls have all ended, and the parent's are not its own.
            return lambda: None
        if callable(getattr(_NATIVE[self._kind], name)):
            return partial(_ask, _call_method, self, name)
        return _ask(getattr, self, name)

    def __del__(self) -> None:
        if self._parent is not None:
            self._parent.dropped.append(self._handle)


def _kind_of(value: object) -> int | None:
    if isinstance(value, _Remote):  # The parent may itself be a child.
        return value._kind
    return _NATIVE.index(type(value)) if type(value) in _NATIVE else None


class _Channel:
    """Carries pickles in which native objects are handles."""

    def __init__(
        self,
        end: socket.socket,
        to_handle: Callable[[Any], Any],
        from_handle: Callable[[Any], Any],
    ) -> None:
        self._file = end.makefile("rwb")
        self._pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": to_handle})
        self._unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": from_handle})

    def send(self, message: object) -> None:
        self._pickler(self._file, pickle.HIGHEST_PROTOCOL).dump(message)
        self._file.flush()

    def receive(self) -> Any:
        return self._unpickler(self._file).load()

    def close(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._file.close()


# The parent's side.


def _serve(end: socket.socket, natives: dict[int, Any]) -> None:
    new_handles = itertools.count(-1, -1)  # Those that were inherited are addresses.

    def to_handle(value: object) -> tuple[int, int] | None:
        if (kind := _kind_of(value)) is None:
            return None
        natives[handle := next(new_handles)] = value
        return handle, kind

    channel = _Channel(end, staticmethod(to_handle), natives.__getitem__)
    with (
        end,
        contextlib.closing(channel),
        contextlib.suppress(EOFError, OSError, pickle.PickleError),
    ):
        while True:
            function, arguments, dropped = channel.receive()
            for handle in dropped:
                natives.pop(handle, None)
            try:
                reply: tuple[Any, Exception | None] = function(*arguments), None
            except Exception as error:
                reply = None, error
            channel.send(reply)


def _call_method(native: Any, name: str, *arguments: Any) -> Any:
    return getattr(native, name)(*arguments)


def _call_core(name: str, *arguments: Any) -> Any:
    return getattr(_core, name)(*arguments)


def _find_keys(table: Any, keys: Any) -> Any:
    _core.contains(table, keys, found := np.empty(keys.shape, np.bool_))
    return found


def _make_calls(client: Any, calls: list[tuple[Any, ...]]) -> list[Any]:
    """Returns each pull's rows, and None for a write. Without a client there is one call."""
    prepared, pulled = [], []
    for table, kind, ids, rows, options in calls:
        pulled.append(None if kind in (PUSH, ASSIGN) else np.empty(*rows))
        converted = ids, rows if pulled[-1] is None else pulled[-1], options, None
        prepared.append((table, lambda *_, done=converted: done, kind, None, None, options))
    if client is None:
        _core.run_one(*prepared[0])
    else:
        _core.run(client, [_core.RowCall(*arguments) for arguments in prepared])
    return pulled


# The child's side.


class _Parent:
    def __init__(self, end: socket.socket) -> None:
        self.end = end
        self.dropped: list[int] = []
        self.lock = threading.Lock()
        self.channel = _Channel(
            end,
            staticmethod(lambda value: value._handle if isinstance(value, _Remote) else None),
            staticmethod(lambda handle: _Remote(*handle)),
        )


_parent: _Parent | None = None


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs the function in the parent."""
    if _parent is None:
        raise_forked()
    with _parent.lock:
        dropped = [_parent.dropped.pop() for _ in range(len(_parent.dropped))]
        try:
            _parent.channel.send((function, arguments, dropped))
            result, error = _parent.channel.receive()
        except BaseException as failure:
            _parent.channel.close()  # Or the next call would get this one's reply.
            if not isinstance(failure, EOFError | OSError | ValueError | pickle.UnpicklingError):
                raise
            raise ForkError(
                "this forked process makes its calls through its parent, which has ended, or one "
                "of those calls was interrupted"
            ) from None
    if error is not None:
        raise error
    return result


class _RowCall:
    def __init__(
        self, table: _Remote, convert: Any, kind: int, ids: Any, rows: Any, options: Any
    ) -> None:
        self._table, self._kind = table, kind
        self._ids, self.rows, self._options, self._finish = convert(kind, ids, rows, options)

    def copy_ids(self) -> None:
        self._ids = self._ids.copy()

    def describe(self) -> tuple[Any, ...]:
        rows = self.rows if self._kind in (PUSH, ASSIGN) else (self.rows.shape, self.rows.dtype)
        return self._table, self._kind, self._ids, rows, self._options

    def result(self) -> Any:
        return None if self._finish is None else self._finish()


def _run(client: _Remote | None, calls: list[_RowCall]) -> None:
    pulled = _ask(_make_calls, client, [call.describe() for call in calls])
    for call, rows in zip(calls, pulled, strict=True):
        if rows is not None:
            call.rows[...] = rows


def _run_one(*arguments: Any) -> Any:
    _run(None, [call := _RowCall(*arguments)])
    return call.result()


class _FinishedCall:
    """A child's asynchronous call ends, or raises, before it returns."""

    def wait_for(self, milliseconds: int) -> bool:
        return True

    def wait(self) -> None:
        pass


FINISHED_CALL: Any = _FinishedCall()


def _run_now(client: _Remote, calls: list[_RowCall]) -> Any:
    _run(client, calls)
    return FINISHED_CALL


def _contains(table: _Remote, keys: Any, found: Any) -> None:
    found[...] = _ask(_find_keys, table, keys)


_IN_A_CHILD = {
    "RowCall": _RowCall,
    "PendingCall": _run_now,
    "run": _run,
    "run_one": _run_one,
    "contains": _contains,
    **{
        name: partial(_ask, _call_core, name)
        for name in ("erase", "scan_piece", "ScanCursor", "open_graph")
    },
    **dict.fromkeys(["join_group", "make_averager"], lambda *_: raise_forked()),
}


# Forking.

_fork = threading.local()  # Has `ends` and `natives` while this thread forks.
_served_ends: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def _before_fork() -> None:
    _fork.ends = None
    _fork.natives = [
        (owner, name, value)
        for owner in list(owners)
        for name, value in vars(owner).copy().items()
        if _kind_of(value) is not None
    ]
    if _fork.natives:
        _fork.ends = socket.socketpair()
        for end in _fork.ends:
            end.settimeout(None)
        _served_ends.add(_fork.ends[0])


def _after_fork_in_parent() -> None:
    natives = {id(value): value for _, _, value in vars(_fork).pop("natives", [])}
    if (ends := vars(_fork).pop("ends", None)) is not None:
        ends[1].close()
        threading.Thread(
            target=_serve, args=(ends[0], natives), name="rowfleet-fork", daemon=True
        ).start()


def _after_fork_in_child() -> None:
    global _parent
    # These would hide the end of a process from the one that it talks to.
    for end in [*_served_ends, *([] if _parent is None else [_parent.end])]:
        if (descriptor := end.detach()) >= 0:
            os.close(descriptor)
    ends = vars(_fork).pop("ends", None)
    _parent = None if ends is None else _Parent(ends[1])
    if _parent is None:
        return
    remotes: dict[int, _Remote] = {}
    for owner, name, value in vars(_fork).pop("natives"):
        if id(value) not in remotes:
            remotes[id(value)] = _Remote(id(value), _kind_of(value) or 0)
        setattr(owner, name, remotes[id(value)])
    vars(_core).update(_IN_A_CHILD)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
