"""Runs a handler that was written for DGL inside a Rowfleet server.

Such a handler indexes a whole shard, as in `target[name][ids]`. The server has only copies of the
rows of one call, so proxies translate the indices and refuse any other access.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from rowfleet.dgl.distributed.graph_partition_book import GraphPartitionBook
from rowfleet.errors import InvalidArgument
from rowfleet.server import HandlerCall


def registered_name(func: Callable[..., Any]) -> str:
    """Returns a function's name on the servers. A prefix keeps it apart from the built-ins."""
    return "dgl." + getattr(func, "__name__", type(func).__name__)


def _refuse_access(what: str) -> NoReturn:
    raise InvalidArgument(f"a handler reaches only the rows target[name][ids], and not {what}")


class _RowProxy:
    """Stands for the shard `target[name]`: it is indexed by local ids, but has only some rows."""

    def __init__(self, rows: torch.Tensor, ids: torch.Tensor) -> None:
        self.dtype, self.device = rows.dtype, rows.device
        self._rows = rows
        self._ids, self._places = ids.sort()

    def _find(self, index: Any, axis: int = 0) -> tuple[Any, ...]:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if axis != 0 or isinstance(first, slice) or first is Ellipsis:
            _refuse_access("the whole shard")
        ids = torch.as_tensor(first)
        found = torch.searchsorted(self._ids, ids.long()).clamp(max=len(self._ids) - 1)
        if ids.dtype == torch.bool or not torch.equal(self._ids[found], ids.long()):
            _refuse_access("other rows")
        # One id gives a view, as it does of a tensor.
        return int(self._places[found]) if ids.dim() == 0 else self._places[found], *rest

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._rows[self._find(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._rows[self._find(index)] = value

    def index_select(self, axis: int, index: Any) -> torch.Tensor:
        return self._rows[self._find(index, axis)]

    def index_copy_(self, axis: int, index: Any, value: torch.Tensor) -> None:
        self._rows[self._find(index, axis)] = value

    def index_add_(self, axis: int, index: Any, value: torch.Tensor, alpha: float = 1) -> None:
        self._rows.index_add_(0, self._find(index, axis)[0], value, alpha=alpha)

    def __getattr__(self, name: str) -> NoReturn:
        _refuse_access(f"the whole shard's {name}")


class _SingleTableStore(dict[str, _RowProxy]):
    def __missing__(self, name: str) -> NoReturn:
        _refuse_access(f"the table {name!r}")

    def __setitem__(self, name: str, value: object) -> NoReturn:
        _refuse_access("the whole shard")


def run(func: Callable[..., Any], book: GraphPartitionBook | None, call: HandlerCall) -> None:
    """Calls a DGL push or pull handler with the rows of `call`, and their local ids.

    The call's parameter "policy" is the index of the table's policy among those of `book`.
    """
    if book is None:
        raise InvalidArgument("the server has no partition book to find the local ids in")
    policy = book._book.policies[int(call.parameters["policy"])]
    parts, rows = policy.locate(call.ids)
    ids = book._to_local(policy, call.ids) if parts[0] == book.partid else torch.tensor(rows)
    target = _SingleTableStore({call.table: _RowProxy(torch.from_numpy(call.rows), ids)})
    if call.values is None:
        call.rows = func(target, call.table, ids)
    else:
        func(target, call.table, ids, torch.from_numpy(call.values))
