"""Extends the few functions of torch that must know of rows which are not in `parameters()`.

A parameter that stood for the rows would do it without patches. But a dense optimizer would then
drop their gradients at its `zero_grad`, and its saved states would no longer load. For a model with
no Rowfleet module, each function does just what it did.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad
from torch.optim.optimizer import register_optimizer_step_post_hook

from rowfleet import _at_exit
from rowfleet.torch._lockstep import ddp_models
from rowfleet.torch.fleet_module import all_modules, find_modules
from rowfleet.torch.optimizers import Optimizer


def _zero_grad(original: Any, model: torch.nn.Module, *arguments: Any, **options: Any) -> None:
    original(model, *arguments, **options)
    for module in find_modules(model):
        module._set_gradients_aside()


def _after_step(optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
    if not (torch.compiler.is_compiling() or isinstance(optimizer, Optimizer)):
        for module in all_modules():
            module._is_past_dense_step = True


def _requires_grad(original: Any, model: torch.nn.Module, requires_grad: bool = True) -> Any:
    for module in find_modules(model):
        if module._anchor.requires_grad != requires_grad:
            module._warn_once(
                "a model's requires_grad_() does not reach the rows of {}; call it on that module"
            )
    return original(model, requires_grad)


def _clip(original: Any, *arguments: Any, **options: Any) -> Any:
    # Including the rows here would give each trainer another norm, or make it wait for the others.
    for module in [] if torch.compiler.is_compiling() else all_modules():
        if module._gradients:
            module._warn_once(
                "torch does not clip the gradients of {}, or count them in the norm; call "
                "rowfleet.torch.clip_grad_norm_(model, max_norm) or clip_grad_value_ instead"
            )
    return original(*arguments, **options)


def _wrap_in_ddp(original: Any, model: Any, *arguments: Any, **options: Any) -> None:
    original(model, *arguments, **options)
    ddp_models[id(model)] = model


def _enter_join(original: Any, join: Any) -> Any:
    size = torch.distributed.get_world_size(join._process_group) if join._enable else 0
    clients = _at_exit.still_open()  # All trainers have made them in the same order.
    locksteps = [getattr(client, "_lockstep", None) for client in clients]
    join._rowfleet = [one for one in locksteps if one and one.takes_part(size)]
    for lockstep in join._rowfleet:
        lockstep.enter_join()
    return original(join)


def _exit_join(original: Any, join: Any, kind: Any, *details: Any) -> Any:
    has_failed = True
    try:
        for lockstep in join._rowfleet if kind is None else []:
            lockstep.run_out()
        result = original(join, kind, *details)
        has_failed = kind is not None
        return result
    finally:
        for lockstep in join._rowfleet:
            lockstep.leave_join(has_failed)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, wrapped)


def install() -> None:
    register_optimizer_step_post_hook(_after_step)
    _wrap(torch.nn.Module, "zero_grad", _zero_grad)
    _wrap(torch.nn.Module, "requires_grad_", _requires_grad)
    _wrap(DistributedDataParallel, "__init__", _wrap_in_ddp)
    _wrap(Join, "__enter__", _enter_join)
    _wrap(Join, "__exit__", _exit_join)
    # Every way of clipping calls this, under whatever name the program has imported it.
    if hasattr(clip_grad, "_group_tensors_by_device_and_dtype"):
        _wrap(clip_grad, "_group_tensors_by_device_and_dtype", _clip)
