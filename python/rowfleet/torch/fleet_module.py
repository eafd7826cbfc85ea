"""What all modules whose weights are a table have in common."""

import copy
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rowfleet import _core
from rowfleet._arrays import Dense
from rowfleet._calls import Missing
from rowfleet.errors import InvalidArgument
from rowfleet.table import Table
from rowfleet.torch._lookups import Lookup, Prefetch, look_up, make_anchor, owners

# Turns the rows of a module's Lookup into its output.
Finish = Callable[[Tensor], Tensor]


class StepKind(NamedTuple):
    """The settings of a module's optimizer."""

    synchronous: bool
    average: bool
    sums_repeats: bool
    thread: int  # The one that made the optimizer.


class FleetModule(torch.nn.Module):
    """The base class of the modules whose weights are a table on the servers.

    The weights are not in `parameters()`, so torch.optim and DistributedDataParallel do not see
    them. Train them with an optimizer of `rowfleet.torch`, and save them with
    `rowfleet.torch.save`. Outputs are on the device of the input. `to(dtype)` changes their dtype,
    and not the table's.

    Attributes:
        table: The `rowfleet.Table` that holds the weights. It follows a restored checkpoint.
        embedding_dim: The length of a row.
        save_rows: Whether `state_dict`, `copy.deepcopy` and `torch.save` read the whole table into
            this process. The last two then give a module as `to_local` does. With False, or with
            None and a warning, `state_dict` has no rows, and a copy shares the live table.
    """

    # The defaults also serve modules that an earlier release has pickled.
    save_rows: bool | None = None
    padding_idx: int | None = None
    max_norm: float | None = None
    norm_type: float = 2.0
    scale_grad_by_freq: bool = False
    missing: Missing = "initial"
    mode: str | None = None  # How it pools, if it does.

    def _attach(self, table: Table, freeze: bool) -> None:
        """Ends a subclass's `__init__`."""
        # Freeing a block of this size raises glibc's mmap threshold, so that it reuses the memory
        # of one step's tensors in the next. Faulting them in afresh costs a tenth of a step.
        np.empty(30 << 20, np.uint8)
        if len(table.shape) != 2 or "float" not in table.dtype:
            raise InvalidArgument(f"{table!r} is not a matrix of floating-point numbers")
        self.table = table
        table.client._module_tables.add(table)
        self.embedding_dim = table.shape[1]
        self._dtype: torch.dtype = getattr(torch, table.dtype)
        self._device = torch.device("cpu")
        self._gradient_dtype: type[np.floating[Any]] = (
            np.float64 if table.dtype == "float64" else np.float32
        )
        self._anchor = make_anchor(self, not freeze)
        self._gradients: list[tuple[Dense, Dense]] = []  # Ids, and a row for each.
        self._set_aside: list[tuple[Dense, Dense]] = []
        self._is_past_dense_step = False  # Since its last gradient.
        self._is_being_initialized = False  # See Weight.
        self._prefetches: list[Prefetch] = []
        self._step_kind: StepKind | None = None
        self._has_own_forward = not type(self).forward.__module__.startswith("rowfleet.")

    def _plan(self, *inputs: Any) -> tuple[Lookup, Finish | None]:
        """Takes the arguments of `forward`."""
        raise NotImplementedError

    def _run(self, *inputs: Any) -> Tensor:
        lookup, finish = self._plan(*inputs)
        rows = look_up([lookup])[0]
        return rows if finish is None else finish(rows)

    def _warn_once(self, message: str) -> None:
        given = self.table.client._warnings_given
        if message not in given:
            given.add(message)
            warnings.warn(message.format(repr(self.table.name)), stacklevel=_users_stack_level())

    def _wants_gradients(self) -> bool:
        if self._step_kind is None:  # Gradients would pile up for ever.
            self._warn_once(
                "the rows of {} are not being trained, as they are not in parameters(); give the "
                "model to an optimizer of rowfleet.torch too, or pass freeze=True"
            )
        return self._step_kind is not None

    def _add_gradients(self, ids: Dense, rows: Dense) -> None:
        if self.table.keyed and not self.training:
            known = self.table.contains(ids)
            ids, rows = ids[known], rows[known]
        self._gradients.append((ids, rows))
        self._set_aside, self._is_past_dense_step = [], False

    def _set_gradients_aside(self) -> None:
        """Drops them, but after a dense optimizer's step lets the next step take them back."""
        if self._gradients and self._is_past_dense_step:
            self._set_aside = list(self._gradients)
        self._gradients.clear()

    def _drop_gradients(self) -> None:
        self._gradients.clear()
        self._set_aside = []

    def _limit_norms(self, ids: Dense, rows: Dense) -> None:
        norms = np.linalg.norm(rows.astype(self._gradient_dtype), self.norm_type, axis=1)
        over = norms > self.max_norm
        rows[over] *= (self.max_norm / (norms[over].astype(np.float64) + 1e-7))[:, None]
        # A synchronous step cannot come between this trainer's pull and its assign. Any other push
        # could, and would be lost.
        kind = self._step_kind
        is_trainer = kind and kind.thread == threading.get_ident() and not _core.is_forked()
        if over.any() and kind and kind.synchronous and is_trainer:
            self.table.assign(ids[over], rows[over])

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Discards the gradients that have been collected since the last step."""
        super().zero_grad(set_to_none)
        self._drop_gradients()

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """Unfreezes or freezes the weights, and returns the module."""
        self._anchor.requires_grad_(requires_grad)
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], *arguments: Any, **options: Any) -> Any:
        """Follows `to`, `half`, `cuda` and the like."""
        sample = fn(torch.empty(0, dtype=self._dtype, device=self._device))
        self._dtype, self._device = sample.dtype, sample.device
        return super()._apply(fn, *arguments, **options)

    # Saving and copying.

    def _read_state(self) -> dict[str, Tensor]:
        """Returns the whole table, by the names that it has in a state_dict."""
        raise NotImplementedError

    def _write_state(self, state: dict[str, Tensor]) -> None:
        raise NotImplementedError

    def _make_local(self, state: dict[str, Tensor]) -> torch.nn.Module:
        """Returns a module that needs no fleet. The weight in `state` is a Parameter."""
        raise NotImplementedError

    def _to_local(self, states: dict[Any, dict[str, Tensor]]) -> torch.nn.Module:
        """`states` lets the modules that share a table share its copy."""
        if self._has_own_forward:
            raise InvalidArgument(
                f"{type(self).__name__} has its own forward, which a local module would lack; "
                "make the Rowfleet module a member of it, and not its base class"
            )
        key = self.table.client, self.table.name, self._dtype, self.padding_idx
        if key not in states:
            states[key] = state = self._read_state()
            state["weight"] = torch.nn.Parameter(
                state["weight"].to(self._dtype), self._anchor.requires_grad
            )
        local = self._make_local(states[key]).to(self._device).train(self.training)
        vars(local).update(
            {
                k: v.copy()
                for k, v in vars(self).items()
                if k.startswith("_forward_") and "hooks" in k
            }
        )
        return local

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.save_rows:
            destination.update({prefix + name: rows for name, rows in self._read_state().items()})
        elif self.save_rows is None:
            self._warn_once(
                "state_dict() leaves out the rows of {}, which are on the servers; save the whole "
                "job with rowfleet.torch.save, or give the module save_rows=True to include them, "
                "or save_rows=False to leave them out with no warning"
            )

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        names = ["keys", "weight"] if self.table.keyed else ["weight"]
        names = [name for name in names if name not in self._parameters | self._buffers]
        state = {
            name: state_dict.pop(prefix + name) for name in names if prefix + name in state_dict
        }
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        if state and len(state) == len(names):
            try:
                self._write_state(state)
            except InvalidArgument as error:
                error_msgs.append(f"{prefix}weight: {error}")
        elif state or self.save_rows:
            missing_keys.extend(prefix + name for name in names if name not in state)
        elif self.save_rows is None:
            self._warn_once(
                "load_state_dict() found no rows for {}, so they stay as they are on the servers; "
                "bring the whole job back with rowfleet.torch.resume, or give the module "
                "save_rows=True when you save, or save_rows=False for no warning"
            )

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.save_rows:
            return copy.copy, (self._to_local({}),)
        if self.save_rows is None:
            self._warn_once(
                "a copy or a pickle of this module holds no rows, and shares the live table {}; "
                "for a snapshot use rowfleet.torch.to_local(model), or give the module "
                "save_rows=True, or save_rows=False to share the table with no warning"
            )
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return {**state, "_gradients": [], "_set_aside": [], "_prefetches": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._attach(self.table, not self._anchor.requires_grad)
        vars(self).update({name: state[name] for name in ("_dtype", "_device") if name in state})


def _users_stack_level() -> int:
    """How far from its caller the program's own code is, for `warnings.warn`."""
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 1):
        if frame.f_globals.get("__name__", "").split(".")[0] not in ("rowfleet", "torch", "copy"):
            return level
    return 1


def all_modules() -> list[FleetModule]:
    """Returns those that exist in this process."""
    return [owner for owner in list(owners.values()) if isinstance(owner, FleetModule)]


def find_modules(models: Any) -> list[FleetModule]:
    """Returns each FleetModule in a model, or in a list of them, once."""
    listed = [models] if isinstance(models, torch.nn.Module) else list(models)
    if not all(isinstance(model, torch.nn.Module) for model in listed):
        raise InvalidArgument("give it the model or its modules, and not their parameters")
    found = (module for model in listed for module in torch.nn.Module.modules(model))
    return list(dict.fromkeys(module for module in found if isinstance(module, FleetModule)))
