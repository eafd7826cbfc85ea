"""Many embedding modules, looked up in one round trip."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeGuard, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from rowfleet.errors import InvalidArgument
from rowfleet.torch._lookups import Prefetch, look_up
from rowfleet.torch.fleet_module import FleetModule

Item = TypeVar("Item")


class _Jagged(NamedTuple):
    ids: Tensor
    bounds: Tensor  # Where each bag begins, and then where the last one ends.
    weights: Tensor | None


def _split_by_key(keyed: Any) -> dict[str, _Jagged]:
    """Reads a KeyedJaggedTensor, which has all the bags of one key, and then those of the next."""
    keys, lengths = keyed.keys(), keyed.lengths()
    bags = getattr(keyed, "stride_per_key", lambda: [len(lengths) // len(keys)] * len(keys))()
    if getattr(keyed, "inverse_indices_or_none", lambda: None)() is not None:
        raise InvalidArgument("a KeyedJaggedTensor with inverse_indices is not supported")
    bounds = [functional.pad(some.cumsum(0), (1, 0)) for some in lengths.split(bags)]
    sizes = torch.stack([some[-1] for some in bounds]).tolist()
    weights = getattr(keyed, "weights_or_none", lambda: None)()
    shares = [None] * len(keys) if weights is None else weights.split(sizes)
    return dict(zip(keys, map(_Jagged, keyed.values().split(sizes), bounds, shares), strict=True))


def _arguments(name: str, module: torch.nn.Module, feature: Any) -> tuple[Any, ...]:
    """Returns the arguments of the module's `forward` for a feature in any of its forms."""
    pools = getattr(module, "mode", None) is not None
    if isinstance(feature, Tensor) and not feature.is_nested:
        return (feature, None, None) if pools else (feature,)
    if not isinstance(feature, _Jagged):
        if isinstance(feature, (tuple, list)) and len(feature) and isinstance(feature[0], Tensor):
            return (*feature, None, None)[:3] if pools else (feature[0],)
        if not hasattr(feature, "offsets"):
            raise InvalidArgument(
                f"the feature {name!r} is a {type(feature).__name__}, and not a tensor, a tuple of "
                "ids and offsets, or a jagged tensor"
            )
        weights = getattr(feature, "weights_or_none", lambda: None)()
        feature = _Jagged(feature.values(), feature.offsets(), weights)
    if not pools:
        return (feature.ids,)
    offsets = feature.bounds if module.include_last_offset else feature.bounds[:-1]
    if feature.weights is None or module.mode == "sum":
        return feature.ids, offsets, feature.weights
    # A KeyedJaggedTensor has weights for all its features, or for none.
    if (feature.weights != 1).any():
        raise InvalidArgument(f'the feature {name!r} has weights, which need the mode "sum"')
    return feature.ids, offsets, None


def _as_key(name: str) -> str:
    """A ModuleDict refuses names such as "user.id" and "items"."""
    key = name.replace("%", "%25").replace(".", "%2E")
    return key + "%" if not key or hasattr(torch.nn.ModuleDict(), key) else key


class EmbeddingCollection(torch.nn.Module):
    """Looks up many features in one round trip. Their gradients go back in one, at the step.

    Args:
        embeddings: The module for each feature's name: dense or keyed, pooled or not. Features
            share a table if they have the same module, or modules with the same table. The modules
            must share a client. Those of torch, such as `torch.nn.Embedding`, may be among them.

    Example:
        >>> ads = rowfleet.torch.KeyedEmbedding(client, "ads", 16)
        >>> seen = rowfleet.torch.KeyedEmbeddingBag(client, "ads", mode="mean")
        >>> collection = rowfleet.torch.EmbeddingCollection({"ad": ads, "seen": seen})
        >>> ids, offsets = torch.tensor([5, 6, 7]), torch.tensor([0, 2])
        >>> rows = collection({"ad": torch.tensor([8, 9]), "seen": (ids, offsets)})
        >>> torch.cat([rows["ad"], rows["seen"]], dim=1).shape
        torch.Size([2, 32])
    """

    def __init__(self, embeddings: Mapping[str, torch.nn.Module]) -> None:
        super().__init__()
        # A module is saved under the first of its features' names, whatever the order of the dict.
        keys: dict[torch.nn.Module, str] = {}
        for name in sorted(embeddings):
            keys.setdefault(embeddings[name], _as_key(name))
        self.embeddings = torch.nn.ModuleDict({key: module for module, key in keys.items()})
        self._keys = {name: keys[module] for name, module in embeddings.items()}
        if len({one.table.client for one in keys if isinstance(one, FleetModule)}) > 1:
            raise InvalidArgument("the modules of one collection must share a client")

    def __getitem__(self, feature: str) -> Any:
        """Returns a feature's module."""
        return self.embeddings[self._keys[feature]]

    def __iter__(self) -> Iterator[str]:
        """Yields the features' names."""
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def _calls(self, features: Any) -> list[tuple[str, torch.nn.Module, tuple[Any, ...]]]:
        if not isinstance(features, Mapping) and hasattr(features, "lengths"):
            features = _split_by_key(features)
        calls = []
        for name, key in self._keys.items():
            if name not in features:
                raise InvalidArgument(f"there is no feature {name!r} among {list(features.keys())}")
            module = self.embeddings[key]
            calls.append((name, module, _arguments(name, module, features[name])))
        return calls

    def forward(self, features: Any) -> dict[str, Tensor]:
        """Returns what each feature's module would, by the features' names and in their order.

        Args:
            features: TorchRec's `KeyedJaggedTensor`, or a dict. Each value in that is a tensor of
                ids, a tuple of the arguments of `EmbeddingBag.forward`, a nested tensor with the
                jagged layout, or TorchRec's `JaggedTensor`. Other names are ignored. For a jagged
                feature, a module that does not pool gives one row for each id.
        """
        calls = self._calls(features)
        plans = {name: one._plan(*inputs) for name, one, inputs in calls if _is_remote(one)}
        pulled = dict(zip(plans, look_up([lookup for lookup, _ in plans.values()])))  # noqa: B905
        outputs = {}
        for name, module, inputs in calls:
            if name not in plans:
                outputs[name] = module(*inputs)
            else:
                finish = plans[name][1]
                outputs[name] = pulled[name] if finish is None else finish(pulled[name])
        return outputs

    def prefetch(
        self, batches: Iterable[Item], features: Callable[[Item], Any] = lambda batch: batch
    ) -> Iterator[Item]:
        """Yields the batches, and pulls each one's rows while the one before it is trained.

        Those rows are one step stale: they lack the update of the batch before. The gradients are
        still applied to the present rows, so no update is lost, and with a synchronous optimizer
        the results are reproducible.

        Args:
            batches: Such as a DataLoader.
            features: Gives the part of a batch that the collection will be called with.

        Example::

            for features, labels in collection.prefetch(loader, lambda batch: batch[0]):
                train(collection(features), labels)
        """
        if any(_is_remote(one) and one.max_norm is not None for one in self.embeddings.values()):
            raise InvalidArgument("max_norm stores the rows that it reads, so they cannot be stale")
        ahead: list[tuple[Item, Prefetch | None]] = []

        def drop_first() -> None:
            if (early := ahead.pop(0)[1]) is not None:
                early.drop()

        try:
            for batch in batches:
                calls = self._calls(features(batch)) if ahead else []
                lookups = [one._plan(*inputs)[0] for _, one, inputs in calls if _is_remote(one)]
                ahead.append((batch, Prefetch(lookups) if lookups else None))
                if len(ahead) == 2:
                    yield ahead[0][0]
                    drop_first()
            if ahead:
                yield ahead[0][0]
        finally:
            while ahead:
                drop_first()


def _is_remote(module: torch.nn.Module) -> TypeGuard[FleetModule]:
    """One with hooks or its own `forward` is called by itself, as torch's modules are."""
    return isinstance(module, FleetModule) and not (
        module._has_own_forward or module._forward_hooks or module._forward_pre_hooks
    )
