"""Embedding modules whose weights are a table in a fleet."""

import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rowfleet.client import Client
from rowfleet.errors import InvalidArgument
from rowfleet.specs import Initializer, Normal


class _RemoteLookup(torch.autograd.Function):
    """Adds pulled rows to the autograd graph, and passes their gradient to `on_gradient`."""

    @staticmethod
    def forward(
        context: Any,
        anchor: Tensor,
        pull: Callable[[], Tensor],
        on_gradient: Callable[[Tensor], None],
    ) -> Tensor:
        context.on_gradient = on_gradient
        return pull()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, None]:
        context.on_gradient(gradient.detach())
        return None, None, None


_remote_lookup: Callable[..., Tensor] = _RemoteLookup.apply


def _check_integers(ids: Tensor) -> None:
    if ids.dtype == torch.bool or ids.is_floating_point():
        raise InvalidArgument(f"ids are integers, and not {ids.dtype}")


class FleetModule(torch.nn.Module):
    """The base class of `Embedding` and `EmbeddingBag`, whose weights are a table on the servers.

    The weights are in neither `parameters()` nor `state_dict()`, so torch.optim,
    DistributedDataParallel and gradient clipping do not see them. Train them with an optimizer of
    `rowfleet.torch`, and save them with `Client.save_checkpoint`. Gradients are kept only once the
    module has such an optimizer. Outputs are on the device of the input.

    Args:
        client: The connection to the fleet.
        name: The table's name. Modules with one name share their weights, on all trainers.
        num_embeddings: The number of rows. With both sizes the table is created unless it exists,
            and with neither it must exist.
        embedding_dim: The length of a row.
        padding_idx: An id that reads as zeros, is left out of bags, and gets no gradient.
        dtype: The floating-point dtype of a new table.
        initializer: A new table's first values. By default they are standard normal, with a seed
            that is derived from `name`.
        policy: How a new table's rows are spread over the servers; see `Client.create_table`.
        freeze: Compute no gradients for the weights.

    Attributes:
        table: The `rowfleet.Table` that holds the weights.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        num_embeddings: int | None = None,
        embedding_dim: int | None = None,
        *,
        padding_idx: int | None = None,
        dtype: torch.dtype = torch.float32,
        initializer: Initializer | float | None = None,
        policy: str = "range",
        freeze: bool = False,
    ) -> None:
        super().__init__()
        # Freeing a block of this size raises glibc's mmap threshold, so that it reuses the memory
        # of one step's tensors in the next. Faulting them in afresh costs a tenth of a step.
        np.empty(30 << 20, np.uint8)
        if num_embeddings is None and embedding_dim is None:
            self.table = client.table(name)
        elif num_embeddings is None or embedding_dim is None:
            raise InvalidArgument("give both num_embeddings and embedding_dim, or neither")
        else:
            if initializer is None:
                initializer = Normal(seed=zlib.crc32(name.encode()))
            self.table = client.create_table(
                name, (num_embeddings, embedding_dim), dtype, initializer=initializer, policy=policy
            )
        if self.table.keyed:
            raise InvalidArgument(
                f'"{name}" is a keyed table, and {type(self).__name__} needs a dense one; pull its '
                "rows and push their gradients yourself, as docs/keyed-tables.md shows"
            )
        if len(self.table.shape) != 2 or "float" not in self.table.dtype:
            raise InvalidArgument(f"{self.table!r} is not a matrix of floating-point numbers")
        self.num_embeddings, self.embedding_dim = self.table.shape
        if (
            padding_idx is not None
            and not -self.num_embeddings <= padding_idx < self.num_embeddings
        ):
            raise InvalidArgument(
                f"padding_idx {padding_idx} is outside the {self.num_embeddings} rows"
            )
        self.padding_idx = None if padding_idx is None else padding_idx % self.num_embeddings
        # A placeholder for the weights, in the autograd graph and in an optimizer's "params". It is
        # not a Parameter, so dense optimizers and DistributedDataParallel leave it alone.
        self._anchor = torch.zeros(1, requires_grad=not freeze)
        self._gradients: list[tuple[Tensor, Tensor]] = []
        self._has_optimizer = False

    def _record(self, ids: Tensor, gradients: Tensor) -> None:
        if self._has_optimizer:  # Without one, gradients would pile up for ever.
            own = gradients.to("cpu", copy=True)
            self._gradients.append((ids, own))
            # GradScaler sees only the placeholder's gradient. That is 1, which unscaling turns into
            # the factor to apply, or NaN if a real gradient is not finite.
            so_far = torch.ones(1) if self._anchor.grad is None else self._anchor.grad
            self._anchor.grad = so_far + 0 * own.sum(dtype=torch.float32)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Discards the gradients that have been collected since the last step.

        A parent module's `zero_grad` does not reach this one. `set_to_none` has no effect.
        """
        self._gradients.clear()
        self._anchor.grad = None

    def _rows(self, ids: Tensor) -> Tensor:
        _check_integers(ids)
        flat = ids.reshape(-1).to("cpu", torch.int64, copy=True)
        kept = slice(None) if self.padding_idx is None else flat != self.padding_idx

        def pull() -> Tensor:
            rows: Tensor = self.table.pull(ids)
            if self.padding_idx is not None:
                rows[ids == self.padding_idx] = 0
            return rows

        def on_gradient(gradient: Tensor) -> None:
            self._record(flat[kept], gradient.reshape(-1, self.embedding_dim)[kept])

        return _remote_lookup(self._anchor, pull, on_gradient)

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """Unfreezes or freezes the weights, and returns the module.

        A parent module's `requires_grad_` does not reach this one.
        """
        self._anchor.requires_grad_(requires_grad)
        return self

    def extra_repr(self) -> str:
        """Returns the table's name and sizes, which printing a model shows."""
        return f"{self.table.name!r}, {self.num_embeddings}, {self.embedding_dim}"


class Embedding(FleetModule):
    """Like `torch.nn.Embedding`, with the weights in a table on the servers.

    Each forward pass pulls the rows that it needs. The weights are not in `parameters()`, so they
    need an optimizer of `rowfleet.torch`. `FleetModule` describes the arguments.

    Example:
        >>> items = rowfleet.torch.Embedding(client, "items", 1000, 16)
        >>> optimizer = rowfleet.torch.Adagrad(items, lr=0.05)
        >>> items(torch.tensor([3, 900])).square().sum().backward()
        >>> optimizer.step()
    """

    def forward(self, input: Tensor) -> Tensor:
        """Returns the rows of the ids in `input`, with the shape `(*input.shape, embedding_dim)`.

        Raises `rowfleet.OutOfRange` if an id is negative or too large.
        """
        return self._rows(input)


class EmbeddingBag(FleetModule):
    """Like `torch.nn.EmbeddingBag`, with the weights in a table on the servers.

    The servers compute sums and means, so a bag's rows do not have to travel. With the mode "max",
    or with `per_sample_weights` that need a gradient, the rows are pulled and pooled here.
    `FleetModule` describes the other arguments.

    Args:
        mode: How a bag's rows are combined: "sum", "mean" or "max".
        include_last_offset: Whether `offsets` has one more entry, where the last bag ends.

    Example:
        >>> history = rowfleet.torch.EmbeddingBag(client, "history", 1000, 16, mode="sum")
        >>> history(torch.tensor([4, 8, 15]), offsets=torch.tensor([0, 2])).shape
        torch.Size([2, 16])
    """

    def __init__(
        self,
        client: Client,
        name: str,
        num_embeddings: int | None = None,
        embedding_dim: int | None = None,
        *,
        mode: Literal["sum", "mean", "max"] = "mean",
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise InvalidArgument(f'the mode is {mode!r}, and not "sum", "mean" or "max"')
        super().__init__(client, name, num_embeddings, embedding_dim, **options)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns one pooled row for each bag, with the shape `(bags, embedding_dim)`.

        Args:
            input: 1-D ids with `offsets`, or 2-D ids with one bag in each row.
            offsets: Where in `input` each bag begins.
            per_sample_weights: A factor for each id, shaped like `input`. It needs the mode "sum".
        """
        _check_integers(input)
        weights = per_sample_weights
        if input.dim() != (2 if offsets is None else 1):
            raise InvalidArgument("give a 1-D input and its offsets, or a 2-D input alone")
        if weights is not None and (self.mode != "sum" or weights.shape != input.shape):
            raise InvalidArgument(
                'per_sample_weights have the shape of the input, and need the mode "sum"'
            )
        if offsets is None:
            offsets = torch.arange(len(input), device=input.device) * input.shape[1]
        elif self.include_last_offset:
            input, offsets = input[: offsets[-1]], offsets[:-1]
        ids, offsets = input.reshape(-1).long(), offsets.long()
        if weights is not None:
            weights = weights.reshape(-1)[: len(ids)]
        if self.padding_idx is not None:
            kept = ids != self.padding_idx
            offsets = functional.pad(kept.cumsum(0), (1, 0))[offsets]
            ids, weights = ids[kept], None if weights is None else weights[kept]
        if self.mode == "max" or (weights is not None and weights.requires_grad):
            # These gradients depend on the rows' values, so the rows are pulled and pooled here.
            places = torch.arange(len(ids), device=ids.device)
            return functional.embedding_bag(
                places, self._rows(ids), offsets, mode=self.mode, per_sample_weights=weights
            )
        return self._pool(ids, offsets, weights)

    def _pool(self, ids: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
        flat = ids.to("cpu", copy=True)
        sizes = offsets.diff(append=offsets.new_tensor([len(ids)]))

        def pull() -> Tensor:
            mode: Literal["sum", "mean"] = "sum" if self.mode == "sum" else "mean"
            rows: Tensor = self.table.pull_pooled(ids, offsets, weights=weights, mode=mode)
            return rows

        def on_gradient(gradient: Tensor) -> None:
            if self.mode == "mean":
                gradient = gradient / sizes.clamp(min=1)[:, None]
            each = gradient.repeat_interleave(sizes, dim=0)
            self._record(flat, each if weights is None else each * weights[:, None])

        return _remote_lookup(self._anchor, pull, on_gradient)
