"""A tensor that refuses writes, for where DGL returns a writable view of a server's memory."""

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
    """A copy of one partition's rows, which raises `FailedPrecondition` if it is written to.

    In DGL such a write would change the table, and here it would be silently lost. Views of it
    refuse writes too, and `clone()` gives an ordinary tensor.
    """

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
