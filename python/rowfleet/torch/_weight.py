"""The `weight` of a module: a tensor that reads the table when it is used, and writes to it."""

import traceback
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from rowfleet.torch._lookups import Lookup, look_up
from rowfleet.torch.fleet_module import FleetModule

_ATTRIBUTES = {"shape", "dtype", "device", "layout", "ndim", "is_cpu", "is_cuda", "is_sparse"}
_METHODS = {"size", "dim", "numel", "nelement", "element_size", "is_floating_point", "__len__"}
_INITIALIZERS = {"uniform_", "normal_", "zero_", "fill_"}
_ASSIGNMENTS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"}


class Weight(Tensor):
    """Some or all of a table's rows, or a view of them. It has no memory of its own.

    An operation runs on a copy of the rows, which is pulled for it. If it works in place, the rows
    that it has changed are then assigned.
    """

    _module: FleetModule
    _rows: range
    _views: tuple[Callable[[Tensor], Tensor], ...]  # These lead from the rows to this tensor.
    _is_detached: bool

    @staticmethod
    def of(
        module: FleetModule,
        rows: range,
        views: tuple[Callable[[Tensor], Tensor], ...] = (),
        shape: tuple[int, ...] | None = None,
        is_detached: bool = False,
    ) -> "Weight":
        weight: Weight = Tensor._make_wrapper_subclass(  # type: ignore[attr-defined]
            Weight,
            (len(rows), module.embedding_dim) if shape is None else shape,
            dtype=module._dtype,
            device=module._device,
        )
        weight._module, weight._rows, weight._views = module, rows, views
        weight._is_detached = is_detached
        return weight

    def _pull(self, ids: Tensor) -> Tensor:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self._is_detached):
            return look_up([Lookup(self._module, ids.to(self.device), is_raw=True)])[0]

    def _ids(self) -> Tensor:
        return torch.arange(len(self._rows)) * self._rows.step + self._rows.start

    def _view_of(self, rows: Tensor) -> Tensor:
        for view in self._views:
            rows = view(rows)
        return rows

    def _copy(self) -> Tensor:
        return self._view_of(self._pull(self._ids()))

    def _leaves_table_alone(self, operation: str) -> bool:
        """Only the client that has made a table initializes it, so a restart wipes no rows.

        An initializer may take several operations, so this lasts until the module's next lookup.
        """
        module, table = self._module, self._module.table
        if len(self._rows) < table.shape[0] or table.name in table.client._created_tables:
            return False
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if (operation in _INITIALIZERS and not self._views) or "torch.nn.init" in callers:
            module._is_being_initialized = True
            module._warn_once(
                "this trainer has not created the table {}, so it leaves out its initialization, "
                "and the rows stay as their creator or earlier training has left them; to start "
                "afresh, call client.delete_table first"
            )
        return module._is_being_initialized

    def _change(self, change: Callable[[Tensor], object]) -> None:
        with torch.no_grad():
            ids = self._ids()
            before = self._pull(ids)
            after = before.clone()
            change(self._view_of(after))
            changed = (after != before).any(1)
            self._module.table.assign(ids[changed.cpu()], after[changed])

    def _ids_at(self, index: Any) -> Tensor | None:
        """Returns the ids that a tensor or a list of row numbers picks, and else None."""
        if self._views or not isinstance(index, Tensor | list):
            return None
        places, count = torch.as_tensor(index), len(self._rows)
        if places.dtype not in (torch.int32, torch.int64):
            return None
        if ((places < -count) | (places >= count)).any():
            raise IndexError(f"an index is outside the {count} rows")
        return places.long() % count * self._rows.step + self._rows.start

    def __getitem__(self, index: Any) -> Tensor:
        if (ids := self._ids_at(index)) is not None:
            return self._pull(ids)
        if self._views or not isinstance(index, int | slice):
            return super().__getitem__(index)
        if isinstance(index, slice):
            return Weight.of(self._module, self._rows[index], is_detached=self._is_detached)
        row = range(self._rows[index], self._rows[index] + 1)
        return Weight.of(
            self._module, row, (lambda rows: rows[0],), self.shape[1:], self._is_detached
        )

    def __setitem__(self, index: Any, values: Any) -> None:
        if (ids := self._ids_at(index)) is not None:
            self._module.table.assign(ids, values._copy() if type(values) is Weight else values)
        elif not self._views and isinstance(index, int | slice):
            self[index].copy_(torch.as_tensor(values))
        else:
            super().__setitem__(index, values)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def detach(self) -> "Weight":
        return Weight.of(self._module, self._rows, self._views, self.shape, True)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, rows: Tensor) -> None:
        self.copy_(rows)

    @property
    def requires_grad(self) -> bool:
        return not self._is_detached and self._module._anchor.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not self._is_detached:
            self._module.requires_grad_(value)

    def requires_grad_(self, mode: bool = True) -> Tensor:
        if self._is_detached:
            return self._copy().requires_grad_(mode)
        self.requires_grad = mode
        return self

    @property
    def grad(self) -> Tensor | None:
        """A copy of this trainer's gradient since the last step, as a sparse tensor."""
        module = self._module
        if self._is_detached or self.shape != module.table.shape or not module._gradients:
            return None
        ids, rows = (
            torch.cat(list(map(torch.tensor, c))) for c in zip(*module._gradients, strict=True)
        )
        return torch.sparse_coo_tensor(ids[None], rows, self.shape).to(self.device, self.dtype)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            raise TypeError("the gradient of a table can only be set to None")
        self._module.zero_grad()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<the weight of {self._module.table.name!r}: {self.dtype} {list(self.shape)}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach()._copy().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.detach()._copy()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if name in _METHODS or (name == "__get__" and func.__self__.__name__ in _ATTRIBUTES):
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)

        def call(subject: Weight, value: Tensor) -> Any:
            """Calls the function with `value` for `subject`, and copies for other Weights."""
            plain_args, plain_kwargs = tree_map_only(
                Weight, lambda one: value if one is subject else one._copy(), (args, kwargs)
            )
            return func(*plain_args, **plain_kwargs)

        in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__"))
        written = kwargs.get(
            "out", (args[0] if args else kwargs.get("tensor")) if in_place else None
        )
        if isinstance(written, Weight):
            if not written._leaves_table_alone(name):
                written._change(lambda value: call(written, value))
            return written
        subject = next(one for one in tree_leaves((args, kwargs)) if isinstance(one, Weight))
        value = subject._copy()
        result = call(subject, value)
        if isinstance(result, np.ndarray):
            result.flags.writeable = False  # A write to this copy would be lost.

        def wrap(part: Any, pick: Callable[[Any], Tensor]) -> Any:
            if type(part) is not Tensor or part is value or not _share_memory(part, value):
                return part
            views = (*subject._views, lambda rows: pick(call(subject, rows)))
            return Weight.of(
                subject._module, subject._rows, views, part.shape, subject._is_detached
            )

        if type(result) is tuple:
            return tuple(wrap(part, itemgetter(place)) for place, part in enumerate(result))
        return wrap(result, lambda whole: whole)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Serves the few functions that skip `__torch_function__`, such as `torch.tensor`."""
        args, kwargs = tree_map_only(Weight, lambda one: one.detach()._copy(), (args, kwargs or {}))
        return func(*args, **kwargs)


def _share_memory(one: Tensor, other: Tensor) -> bool:
    if one.layout != torch.strided or one.dtype != other.dtype:
        return False
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr() != 0
