"""Pulls rows for modules, in one round trip, and hands their gradients back to the modules.

In eager mode that is one autograd function. Under torch.compile it is custom operators, which take
only tensors, so a module is found by the number in its anchor.
"""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional, Protocol

import numpy as np
import torch
from torch import Tensor

from rowfleet._arrays import Dense
from rowfleet._calls import Missing
from rowfleet.batch import Batch
from rowfleet.errors import Error, NotFound
from rowfleet.futures import Future
from rowfleet.table import Table


class RowOwner(Protocol):
    """What a lookup needs of its module. `FleetModule` has it all."""

    table: Table
    embedding_dim: int
    padding_idx: int | None
    max_norm: float | None
    scale_grad_by_freq: bool
    missing: Missing
    _anchor: Tensor
    _dtype: torch.dtype
    _gradient_dtype: type[np.floating[Any]]
    _is_being_initialized: bool
    _prefetches: list["Prefetch"]

    @property
    def mode(self) -> str | None: ...
    def _wants_gradients(self) -> bool: ...
    def _add_gradients(self, ids: Dense, rows: Dense) -> None: ...
    def _limit_norms(self, ids: Dense, rows: Dense) -> None: ...


owners: "weakref.WeakValueDictionary[int, RowOwner]" = weakref.WeakValueDictionary()


def make_anchor(module: RowOwner, requires_grad: bool) -> Tensor:
    """Returns the leaf that stands for the module's weights in the autograd graph."""
    owners[id(module)] = module
    return torch.tensor([id(module)], dtype=torch.float64, device="cpu").requires_grad_(
        requires_grad
    )


class Lookup(NamedTuple):
    """Asks for a row for each id, or with `bounds` for a pooled row for each bag."""

    module: RowOwner
    ids: Tensor
    bounds: Tensor | None = None  # Where each bag begins, and then where the last one ends.
    weights: Tensor | None = None
    is_raw: bool = False  # The rows as stored, with no pull handler and no max_norm.


class _Pull:
    """A Lookup with its own copies of the ids, on the host and without the padding."""

    def __init__(self, lookup: Lookup) -> None:
        self.module = module = lookup.module
        self._is_raw = lookup.is_raw
        self._device = lookup.ids.device
        self._shape = tuple(lookup.ids.shape)
        self._ids: Dense = lookup.ids.numpy(force=True).astype(np.int64, order="C").reshape(-1)
        self._bounds: Dense | None = None
        self._weights: Dense | None = None
        self._padding: Dense | None = None  # Marks the rows of the result that are zeros.
        if lookup.bounds is not None:
            self._bounds = lookup.bounds.numpy(force=True).astype(np.int64)
            self._shape = (len(self._bounds) - 1,)
            self._ids = self._ids[: self._bounds[-1]]
        if lookup.weights is not None:
            weights = lookup.weights.to(torch.float64).numpy(force=True)
            self._weights = weights.reshape(-1)[: len(self._ids)].copy()
        if module.padding_idx is None:
            return
        kept = self._ids != module.padding_idx
        if self._bounds is None:
            self._padding = ~kept
        else:
            self._bounds = np.concatenate([[0], kept.cumsum()])[self._bounds]
            self._ids = self._ids[kept]
            self._weights = None if self._weights is None else self._weights[kept]

    def asks_the_same(self, other: "_Pull") -> bool:
        def arrays(pull: _Pull) -> tuple[Any, ...]:
            return pull._ids, pull._bounds, pull._weights, pull._is_raw

        return self.module is other.module and all(map(np.array_equal, arrays(self), arrays(other)))

    def add_to(self, batch: Batch) -> None:
        module = self.module
        if module._is_being_initialized and not self._is_raw:
            module._is_being_initialized = False
        if self._bounds is None:
            add = batch.read if self._is_raw else batch.pull
            add(module.table, self._ids, missing=module.missing)
        else:
            batch.pull_pooled(
                module.table,
                self._ids,
                self._bounds[:-1],
                weights=self._weights,
                mode="sum" if module.mode == "sum" else "mean",
                missing=module.missing,
            )

    def to_output(self, rows: Dense) -> Tensor:
        if self._padding is not None:
            rows[self._padding] = 0
        if self.module.max_norm is not None and not self._is_raw:
            self.module._limit_norms(self._ids, rows)
        output = torch.from_numpy(rows.reshape(*self._shape, rows.shape[-1]))
        return output.to(self._device, self.module._dtype)

    def record(self, gradient: Tensor) -> None:
        module, ids = self.module, self._ids
        if not module._wants_gradients():
            return
        rows = np.empty(gradient.shape, module._gradient_dtype)
        torch.from_numpy(rows).copy_(gradient.detach())
        rows = rows.reshape(-1, module.embedding_dim)
        if self._padding is not None:
            ids, rows = ids[~self._padding], rows[~self._padding]
        if self._bounds is not None:
            sizes = np.diff(self._bounds)
            if module.mode == "mean":
                rows /= np.maximum(sizes, 1).astype(rows.dtype)[:, None]
            rows = rows.repeat(sizes, axis=0)
            if self._weights is not None:
                rows *= self._weights.astype(rows.dtype)[:, None]
        if module.scale_grad_by_freq and not self._is_raw:
            _, places, counts = np.unique(ids, return_inverse=True, return_counts=True)
            rows /= counts.astype(rows.dtype)[places, None]
        module._add_gradients(ids, rows)


def _batch_of(pulls: Sequence[_Pull]) -> Batch:
    batch: Batch = pulls[0].module.table.client.batch()
    for pull in pulls:
        pull.add_to(batch)
    return batch


class Prefetch:
    """Rows on their way, which the first lookups that ask for the same take in place of a pull."""

    def __init__(self, lookups: Sequence[Lookup]) -> None:
        self.pulls = [_Pull(lookup) for lookup in lookups]
        self.future: Future[list[Dense]] = _batch_of(self.pulls).run_async()
        self._queue = lookups[0].module._prefetches
        self._queue.append(self)

    def drop(self) -> None:
        if self in self._queue:
            self._queue.remove(self)
            self.future.exception()  # Or the client's next flush would raise it.


def _take_prefetched(pulls: Sequence[_Pull]) -> list[Dense] | None:
    for early in pulls[0].module._prefetches:
        if len(early.pulls) == len(pulls) and all(map(_Pull.asks_the_same, early.pulls, pulls)):
            early.drop()
            with contextlib.suppress(Error):  # A fresh pull raises it, if it still holds.
                return early.future.result()
            break
    return None


def _fetch(pulls: Sequence[_Pull]) -> list[Tensor]:
    try:
        rows = _take_prefetched(pulls) or _batch_of(pulls).run()
    except NotFound:
        if not pulls[0].module.table.client._reopen_module_tables():
            raise
        rows = _batch_of(pulls).run()
    return [pull.to_output(some) for pull, some in zip(pulls, rows, strict=True)]


class _RemoteLookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pulls: list[_Pull], *anchors: Tensor) -> tuple[Tensor, ...]:
        context.pulls = pulls
        context.set_materialize_grads(False)  # Zeros would count as an update, and create keys.
        outputs = _fetch(pulls)
        context.mark_non_differentiable(
            *(out for out, anchor in zip(outputs, anchors, strict=True) if not anchor.requires_grad)
        )
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[None, ...]:
        for pull, gradient in zip(context.pulls, gradients, strict=True):
            if gradient is not None:
                pull.record(gradient)
        return (None,) * (1 + len(gradients))


def look_up(lookups: Sequence[Lookup]) -> Sequence[Tensor]:
    """Returns the rows of each lookup, in the autograd graph. The modules share a client."""
    if not lookups:
        return []
    anchors = [lookup.module._anchor for lookup in lookups]
    if not (_CAN_COMPILE and torch.compiler.is_compiling()):
        outputs: Sequence[Tensor] = _RemoteLookup.apply(list(map(_Pull, lookups)), *anchors)
        return outputs
    pulled = torch.ops.rowfleet.pull(
        [anchor.detach() for anchor in anchors],
        [lookup.ids for lookup in lookups],
        [lookup.bounds for lookup in lookups],
        [None if lookup.weights is None else lookup.weights.detach() for lookup in lookups],
        [torch.empty(0, one.module.embedding_dim, dtype=one.module._dtype) for one in lookups],
    )
    return [
        torch.ops.rowfleet.attach(anchor, rows, lookup.ids, lookup.bounds, lookup.weights)
        for anchor, rows, lookup in zip(anchors, pulled, lookups, strict=True)
    ]


def _pull_for(anchor: Tensor, ids: Tensor, bounds: Tensor | None, weights: Tensor | None) -> _Pull:
    return _Pull(Lookup(owners[int(anchor.item())], ids, bounds, weights))


def _define_operators() -> None:
    """`pull` has no gradient. Each of its results gets its own, so an unused one gets none."""

    @torch.library.custom_op("rowfleet::pull", mutates_args=())
    def pull(
        anchors: Sequence[Tensor],
        ids: Sequence[Tensor],
        bounds: Sequence[Optional[Tensor]],  # noqa: UP045 (torch knows only this spelling.)
        weights: Sequence[Optional[Tensor]],  # noqa: UP045
        no_rows: Sequence[Tensor],
    ) -> list[Tensor]:
        return _fetch(list(map(_pull_for, anchors, ids, bounds, weights)))

    @pull.register_fake
    def _(anchors: Any, ids: Any, bounds: Any, weights: Any, no_rows: Any) -> list[Tensor]:
        return [
            some.new_empty(
                (*(some.shape if bags is None else [bags.shape[0] - 1]), like.shape[1]),
                dtype=like.dtype,
            )
            for some, bags, like in zip(ids, bounds, no_rows, strict=True)
        ]

    @torch.library.custom_op("rowfleet::attach", mutates_args=())
    def attach(
        anchor: Tensor, rows: Tensor, ids: Tensor, bounds: Tensor | None, weights: Tensor | None
    ) -> Tensor:
        return rows.clone()

    @torch.library.custom_op("rowfleet::record", mutates_args=())
    def record(
        gradient: Tensor,
        token: Tensor,
        anchor: Tensor,
        ids: Tensor,
        bounds: Tensor | None,
        weights: Tensor | None,
    ) -> Tensor:
        """Its result is the anchor's gradient, without which the compiler would drop the call."""
        if gradient.any():  # The compiler gives zeros for an output that was not used.
            _pull_for(anchor, ids, bounds, weights).record(gradient)
        return torch.zeros_like(anchor)

    def keep_inputs(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], *inputs[2:])

    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        token = torch.empty(0)  # The compiler merges equal calls, but never two of torch.empty.
        return record(gradient, token, *context.saved_tensors), None, None, None, None

    attach.register_fake(lambda anchor, rows, *_: torch.empty_like(rows))
    record.register_fake(lambda gradient, token, anchor, *_: torch.empty_like(anchor))
    attach.register_autograd(backward, setup_context=keep_inputs)


_CAN_COMPILE = hasattr(torch.library, "custom_op")  # From PyTorch 2.4 on.
if _CAN_COMPILE:
    _define_operators()
