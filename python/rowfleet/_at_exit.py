"""Closes the clients, servers and local fleets that are still open when the program ends."""

import atexit
import os
import sys
import weakref
from typing import Protocol

from rowfleet.errors import Error


class Closable(Protocol):
    def close(self) -> None: ...


# Keyed by id(), in the order of opening. They are closed in reverse.
_open: "weakref.WeakValueDictionary[int, Closable]" = weakref.WeakValueDictionary()
_watched_pid = 0


def close_at_exit(thing: Closable) -> None:
    global _watched_pid
    _open[id(thing)] = thing
    # A forked child of multiprocessing ends without atexit.
    if _watched_pid != os.getpid() and (util := sys.modules.get("multiprocessing.util")):
        _watched_pid = os.getpid()
        util.Finalize(None, _close_all, exitpriority=-100)


def still_open() -> list[Closable]:
    return list(_open.values())


def is_ending_at_ctrl_c() -> bool:
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    return isinstance(sys.exc_info()[1] or uncaught, KeyboardInterrupt)


def _close_all() -> None:
    for thing in reversed(still_open()):
        try:
            thing.close()
        except (Error, KeyboardInterrupt) as error:
            print(f"rowfleet, at exit: {error!r}", file=sys.stderr)


atexit.register(_close_all)
os.register_at_fork(after_in_child=_open.clear)
