from typing import Any

import torch

from rowfleet.errors import FailedPrecondition

_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
)
_WRITERS = {"__setitem__", *(f"__i{name}__" for name in _OPERATORS)}


class ShardCopy(torch.Tensor):
    """What DGL gives as a writable view. A write to it, or to a view of it, would be lost."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        in_place = name in _WRITERS or (
            name[-1:] == "_" and name[-2:] != "__" and name != "requires_grad_"
        )
        first = args[0] if args else (kwargs or {}).get("tensor")  # As torch.nn.init passes it.
        if isinstance(first if in_place else (kwargs or {}).get("out"), cls):
            raise FailedPrecondition(
                "this is a copy of the shard, and not a view; write with push, or tensor[ids] = "
                "rows"
            )
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            is_view = (
                type(result) is torch.Tensor
                and isinstance(first, cls)
                and result.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
            )
        return result.as_subclass(cls) if is_view else result
