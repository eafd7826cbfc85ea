"""The part of a client that its tables and batches use."""

import weakref
from collections import Counter
from typing import Any

from rowfleet import _core, _fork_relay
from rowfleet._tensor_list import PendingWriteBacks
from rowfleet.specs import Handler


class Connection:
    """The base class of `Client`. It lets `Table` and `Batch` do without importing that."""

    def __init__(self, native: _core.Client) -> None:
        self._native = native
        self._write_backs = PendingWriteBacks()
        # By the table's name: the push handler that this client set last, and the number of the
        # last synchronous step that its optimizers took.
        self._push_handlers: dict[str, Handler] = {}
        self._steps: Counter[str] = Counter()
        # What `rowfleet.torch` keeps for each client.
        self._module_tables: weakref.WeakSet[Any] = weakref.WeakSet()
        self._created_tables: set[str] = set()
        self._warnings_given: set[str] = set()
        self._lockstep: Any = None
        _fork_relay.owners.add(self)

    def _reopen_module_tables(self) -> set[str]:
        """Points the modules at tables that have replaced theirs, and returns those names."""
        return {table.name for table in list(self._module_tables) if table._reopen_if_replaced()}
