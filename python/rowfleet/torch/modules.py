"""Embedding modules whose weights are a table in a fleet."""

import zlib
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from rowfleet._arrays import to_numpy
from rowfleet._calls import Missing
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument
from rowfleet.specs import Constant, Eviction, Initializer, Normal
from rowfleet.torch import _pooling
from rowfleet.torch._lookups import Lookup
from rowfleet.torch._weight import Weight
from rowfleet.torch.fleet_module import Finish, FleetModule
from rowfleet.torch.local import LocalKeyedEmbedding

Dense = TypeVar("Dense", bound="DenseModule")
Mode = Literal["sum", "mean", "max"]


def _or_normal(initializer: Initializer | float | None, name: str) -> Initializer | float:
    return Normal(seed=zlib.crc32(name.encode())) if initializer is None else initializer


def _check_integers(ids: Tensor) -> None:
    if not isinstance(ids, Tensor):
        raise InvalidArgument(
            f"ids are a tensor, and not a {type(ids).__name__}; torch.as_tensor converts an array, "
            "and an EmbeddingCollection takes jagged features"
        )
    if ids.dtype == torch.bool or ids.is_floating_point():
        raise InvalidArgument(f"ids are integers, and not {ids.dtype}")


class DenseModule(FleetModule):
    """The base class of `Embedding` and `EmbeddingBag`, whose ids run from 0.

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
        max_norm, norm_type: Longer rows are scaled down to this norm when they are looked up. With
            a synchronous optimizer they are also stored so, as in torch.
        scale_grad_by_freq, device: As in torch.
        sparse: It has no effect, as gradients are always sparse.
        save_rows: See `FleetModule`.

    Attributes:
        weight: The whole table, as a tensor that pulls the rows that an operation needs, and
            assigns those that it changes in place.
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
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: Any = None,
        save_rows: bool | None = None,
    ) -> None:
        super().__init__()
        if num_embeddings is None and embedding_dim is None:
            table = client.table(name)
        elif num_embeddings is None or embedding_dim is None:
            raise InvalidArgument("give both num_embeddings and embedding_dim, or neither")
        else:
            shape, initializer = (num_embeddings, embedding_dim), _or_normal(initializer, name)
            table = client.create_table(name, shape, dtype, initializer=initializer, policy=policy)
        if table.keyed:
            raise InvalidArgument(
                f'"{name}" is a keyed table, and {type(self).__name__} needs a dense one; use '
                "KeyedEmbedding or KeyedEmbeddingBag"
            )
        self._attach(table, freeze)
        self.num_embeddings = rows = table.shape[0]
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise InvalidArgument(f"padding_idx {padding_idx} is outside the {rows} rows")
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        self.save_rows = save_rows
        self._device = torch.device(device or "cpu")

    @classmethod
    def from_pretrained(
        cls: type[Dense],
        client: Client,
        name: str,
        embeddings: Any,
        freeze: bool = True,
        **options: Any,
    ) -> Dense:
        """Makes a module whose table starts as the matrix `embeddings`. Call it on every trainer.

        If the table exists it keeps its rows, which may have been trained since, and a warning says
        so if they differ. The other arguments are those of the class.
        """
        rows = torch.as_tensor(embeddings).detach()
        if rows.dim() != 2:
            raise InvalidArgument(f"the embeddings have shape {list(rows.shape)}, and not 2 axes")
        options = {"dtype": rows.dtype, "initializer": 0, **options}
        module = cls(client, name, *rows.shape, freeze=freeze, **options)
        table = module.table
        if table.created:
            module._write_state({"weight": rows})
            if module.padding_idx is not None:
                table[module.padding_idx] = rows[module.padding_idx]
        if client.world_size > 1:
            client.barrier()
        rows = rows.to(module._dtype)
        starts = range(0, 0 if table.created else len(rows), step := 1 << 16)
        if not all(
            np.array_equal(table[i : i + step], to_numpy(rows[i : i + step])) for i in starts
        ):
            module._warn_once(
                "the table {} exists with other rows than the pretrained ones, and keeps them; to "
                "overwrite them, call module.weight.copy_(embeddings)"
            )
        return module

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name != "weight" or "table" not in vars(self):
                raise
        return Weight.of(self, range(self.table.shape[0]))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and "table" in vars(self):
            if isinstance(value, Weight) and value._module is self:
                return  # As after `module.weight *= 2`.
            if isinstance(value, Tensor) and value.shape == self.table.shape:
                raise InvalidArgument(
                    "the weight is a table on the servers, and cannot be replaced; fill it with "
                    "module.weight.copy_(rows), or to share it give two modules the same name"
                )
            if isinstance(value, torch.nn.Parameter):  # A subclass has another use for the name.
                self._parameters[name] = value
        super().__setattr__(name, value)

    def _read_state(self) -> dict[str, Tensor]:
        rows = self.table.read(torch.arange(self.num_embeddings))
        if self.padding_idx is not None:
            rows[self.padding_idx] = 0
        return {"weight": rows}

    def _write_state(self, state: dict[str, Tensor]) -> None:
        rows = state["weight"]
        if rows.shape != self.table.shape:
            raise InvalidArgument(f"rows of shape {list(rows.shape)} do not fit {self.table!r}")
        if self.mode is None and self.padding_idx is not None and rows[self.padding_idx].any():
            self._warn_once("the padding row of {} reads as zeros, although the one given is not")
        # Another module may share the table, and have a use for this one's padding row.
        end = len(rows) if self.padding_idx is None else self.padding_idx
        self.table[:end], self.table[end + 1 :] = rows[:end], rows[end + 1 :]

    def _make_local(self, state: dict[str, Tensor]) -> torch.nn.Module:
        names = ["padding_idx", "max_norm", "norm_type", "scale_grad_by_freq"]
        names += [] if self.mode is None else ["mode", "include_last_offset"]
        kind = torch.nn.Embedding if self.mode is None else torch.nn.EmbeddingBag
        local: torch.nn.Module = kind.from_pretrained(
            state["weight"],
            sparse=getattr(self, "sparse", False),
            **{name: getattr(self, name) for name in names},
        )
        local.weight = state["weight"]
        return local

    def extra_repr(self) -> str:
        """Returns the table's name and sizes, which printing a model shows."""
        return f"{self.table.name!r}, {self.num_embeddings}, {self.embedding_dim}"


class KeyedModule(FleetModule):
    """The base class of `KeyedEmbedding` and `KeyedEmbeddingBag`, whose ids are any 64 bits.

    A key gets its row at the first step that has a gradient for it. In `eval()` only the keys that
    have a row get gradients, so none is created.

    Args:
        client: The connection to the fleet.
        name: The keyed table's name. Modules with one name share their weights, on all trainers.
        embedding_dim: The length of a row. With it the table is created unless it exists, and
            without it the table must exist.
        padding_idx: A key that reads as zeros, is left out of bags, and gets no gradient.
        missing: What a key with no row reads as: "initial" for the row that it would start from, or
            "zeros".
        capacity, admit_after, evict, ttl: As for `Client.create_keyed_table`.
        dtype, initializer, freeze: As for `Embedding`.
        save_rows: See `FleetModule`. A state_dict has the tensors "keys" and "weight".
    """

    def __init__(
        self,
        client: Client,
        name: str,
        embedding_dim: int | None = None,
        *,
        padding_idx: int | None = None,
        missing: Missing = "initial",
        capacity: int | None = None,
        admit_after: int = 1,
        evict: Eviction = "lru",
        ttl: float | None = None,
        dtype: torch.dtype = torch.float32,
        initializer: Initializer | float | None = None,
        freeze: bool = False,
        save_rows: bool | None = None,
    ) -> None:
        super().__init__()
        if embedding_dim is None:
            table = client.table(name)
        else:
            table = client.create_keyed_table(
                name,
                embedding_dim,
                dtype,
                initializer=_or_normal(initializer, name),
                capacity=capacity,
                admit_after=admit_after,
                evict=evict,
                ttl=ttl,
            )
        if not table.keyed:
            raise InvalidArgument(
                f'"{name}" is a dense table, and {type(self).__name__} needs a keyed one; use '
                "Embedding or EmbeddingBag"
            )
        self._attach(table, freeze)
        table._handle(missing)  # Checks it.
        self.missing = missing
        if padding_idx is not None:
            self.padding_idx = int(table._converter.keys([padding_idx])[0])
        self.save_rows = save_rows

    def _read_state(self) -> dict[str, Tensor]:
        found = np.unique(self.table.keys())
        keys = torch.from_numpy(found[found != self.padding_idx])
        return {"keys": keys, "weight": self.table.read(keys, missing=self.missing)}

    def _write_state(self, state: dict[str, Tensor]) -> None:
        keys, rows = self.table._converter.keys(state["keys"]), state["weight"]
        if rows.shape != (keys.size, self.embedding_dim):
            raise InvalidArgument(
                f"rows of shape {list(rows.shape)} do not fit {keys.size} keys of {self.table!r}"
            )
        self.table.erase(np.setdiff1d(self.table.keys(), keys))
        self.table.assign(keys, rows)

    def _make_local(self, state: dict[str, Tensor]) -> torch.nn.Module:
        if self.missing != "zeros" and self.table.describe().initializer not in (0, Constant(0)):
            self._warn_once(
                "in a local copy of {}, a key with no row reads as zeros, and not as its initial "
                'row; give the module missing="zeros" for the same results from both'
            )
        return LocalKeyedEmbedding(
            state["keys"],
            state["weight"],
            self.mode,
            getattr(self, "include_last_offset", False),
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        """Returns the table's name and the length of a row, which printing a model shows."""
        return f"{self.table.name!r}, {self.embedding_dim}"


class _Unpooled(FleetModule):
    def _plan(self, *inputs: Any) -> tuple[Lookup, Finish | None]:
        _check_integers(inputs[0])
        return Lookup(self, inputs[0]), None

    def forward(self, input: Tensor) -> Tensor:
        """Returns the rows of the ids in `input`, with the shape `(*input.shape, embedding_dim)`.

        In a dense table, an id that is negative or too large raises `rowfleet.OutOfRange`.
        """
        return self._run(input)


class _Pooled(FleetModule):
    mode: str
    include_last_offset: bool

    def _plan(self, *inputs: Any) -> tuple[Lookup, Finish | None]:
        ids, offsets, weights = inputs
        _check_integers(ids)
        bounds = _pooling.bounds_of(ids, offsets, self.include_last_offset)
        if weights is not None and (self.mode != "sum" or weights.shape != ids.shape):
            raise InvalidArgument(
                'per_sample_weights have the shape of the input, and need the mode "sum"'
            )
        ids = ids.reshape(-1)
        learns_weights = weights is not None and weights.requires_grad
        if self.mode != "max" and self.max_norm is None and not learns_weights:
            return Lookup(self, ids, bounds, weights), None
        # The result or the gradients depend on single rows, so those are pulled and pooled here.
        ids = ids.long()
        if ids.shape[0] > 0:  # What lies beyond the last bag need not be an id.
            ids = ids.where(torch.arange(ids.shape[0], device=ids.device) < bounds[-1], ids[0])
        skipped = None if self.padding_idx is None else ids == self.padding_idx
        pool = partial(
            _pooling.pool, bounds=bounds, mode=self.mode, weights=weights, skipped=skipped
        )
        return Lookup(self, ids), pool

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns one pooled row for each bag, with the shape `(bags, embedding_dim)`.

        Args:
            input: 1-D ids with `offsets`, or 2-D ids with one bag in each row.
            offsets: Where in `input` each bag begins.
            per_sample_weights: A factor for each id, shaped like `input`. It needs the mode "sum".
        """
        return self._run(input, offsets, per_sample_weights)


class Embedding(DenseModule, _Unpooled):
    """Like `torch.nn.Embedding`, with the weights in a table on the servers.

    Each forward pass pulls the rows that it needs. The weights are not in `parameters()`, so they
    need an optimizer of `rowfleet.torch`. `DenseModule` describes the arguments.

    Example:
        >>> items = rowfleet.torch.Embedding(client, "items", 1000, 16)
        >>> optimizer = rowfleet.torch.Adagrad(items, lr=0.05)
        >>> items(torch.tensor([3, 900])).square().sum().backward()
        >>> optimizer.step()
    """


class EmbeddingBag(DenseModule, _Pooled):
    """Like `torch.nn.EmbeddingBag`, with the weights in a table on the servers.

    The servers compute sums and means, so a bag's rows do not have to travel. With the mode "max",
    with `max_norm`, or with `per_sample_weights` that need a gradient, the rows are pulled and
    pooled here. `DenseModule` describes the other arguments.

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
        mode: Mode = "mean",
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        _pooling.check_mode(mode)
        super().__init__(client, name, num_embeddings, embedding_dim, **options)
        self.mode = mode
        self.include_last_offset = include_last_offset


class KeyedEmbedding(KeyedModule, _Unpooled):
    """An `Embedding` for raw ids or hashes, which needs no size. `KeyedModule` has the arguments.

    Example:
        >>> ads = rowfleet.torch.KeyedEmbedding(client, "ads", 16, capacity=1_000_000)
        >>> ads(torch.from_numpy(rowfleet.hash_keys(["68fd1e64", "05db9164"]))).shape
        torch.Size([2, 16])
    """


class KeyedEmbeddingBag(KeyedModule, _Pooled):
    """An `EmbeddingBag` for raw ids or hashes. `KeyedModule` describes the other arguments.

    Args:
        mode, include_last_offset: As for `EmbeddingBag`.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        embedding_dim: int | None = None,
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        _pooling.check_mode(mode)
        super().__init__(client, name, embedding_dim, **options)
        self.mode = mode
        self.include_last_offset = include_last_offset
