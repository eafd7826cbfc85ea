"""The part of a client that its tables and batches use."""

from collections import Counter

from rowfleet import _core
from rowfleet.specs import Handler


class Connection:
    """The base class of `Client`. It lets `Table` and `Batch` do without importing that."""

    def __init__(self, native: _core.Client) -> None:
        self._native = native
        # By the table's name: the push handler that this client set last, and the number of the
        # last synchronous step that its optimizers took.
        self._push_handlers: dict[str, Handler] = {}
        self._steps: Counter[str] = Counter()
