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
    """Puts rows that were pulled into the graph, and hands their gradient to `on_gradient`."""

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
    """What the two modules share. `table` holds the weights, which are in no `state_dict`.

    It creates the table `name`, or attaches to it. With no sizes it opens one that exists. The
    default initializer is the standard normal, seeded by the name. Outputs are on the device of the
    input.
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
        # Once glibc has seen such a block freed, it keeps a step's tensors for the next one, and
        # does not fault them in again. That is a tenth of a step.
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
        # It stands for the weights in the graph and in an optimizer. It is no Parameter, so dense
        # optimizers and DistributedDataParallel leave it alone.
        self._anchor = torch.zeros(1, requires_grad=not freeze)
        self._gradients: list[tuple[Tensor, Tensor]] = []
        self._has_optimizer = False

    def _record(self, ids: Tensor, gradients: Tensor) -> None:
        if self._has_optimizer:  # Otherwise nothing would ever let them go.
            own = gradients.to("cpu", copy=True)
            self._gradients.append((ids, own))
            # For GradScaler: 1, which it may unscale, or NaN if a gradient is not finite.
            so_far = torch.ones(1) if self._anchor.grad is None else self._anchor.grad
            self._anchor.grad = so_far + 0 * own.sum(dtype=torch.float32)

    def zero_grad(self, set_to_none: bool = True) -> None:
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
        self._anchor.requires_grad_(requires_grad)
        return self

    def extra_repr(self) -> str:
        return f"{self.table.name!r}, {self.num_embeddings}, {self.embedding_dim}"


class Embedding(FleetModule):
    """torch.nn.Embedding, with its weights in a fleet. The row of `padding_idx` reads as zeros."""

    def forward(self, input: Tensor) -> Tensor:
        return self._rows(input)


class EmbeddingBag(FleetModule):
    """torch.nn.EmbeddingBag. The servers pool sums and means, so a bag comes back as one row."""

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
            # These gradients depend on the rows themselves.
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
