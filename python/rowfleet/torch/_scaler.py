"""Lets GradScaler unscale gradients, and check them, that are not those of a parameter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Multiplies all of an optimizer's gradients by a factor, and returns whether any is not finite.
Unscale = Callable[[float], bool]


class StandIn(Tensor):
    """Stands for a module in an optimizer's "params"."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _unscale: Callable[[], Unscale | None]  # A weak reference.

    @property
    def grad(self) -> Tensor:
        # It must be on the scaler's device, from which the scaler would copy without waiting.
        device = "cuda" if torch.cuda.is_initialized() else "cpu"
        gradient = torch.zeros(1, device=device).as_subclass(_StandInGradient)
        gradient._unscale = self._unscale  # type: ignore[attr-defined]
        return gradient

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        pass

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.zeros, (1,)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return torch.zeros(1)


class _StandInGradient(Tensor):
    """Catches the one call in which the scaler unscales and checks all of an optimizer's."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch._amp_foreach_non_finite_check_and_unscale_:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        gradients, found_inf, factor = args
        if gradients[0]._unscale()(float(factor)):
            found_inf.fill_(1)
        return None
