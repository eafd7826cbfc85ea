"""Clipping the gradients of a whole model, those of its rows included."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from rowfleet._arrays import Dense
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument
from rowfleet.torch._lockstep import Lockstep
from rowfleet.torch._trainers import no_gradients, norm_of
from rowfleet.torch.fleet_module import FleetModule, find_modules

Models = torch.nn.Module | Iterable[torch.nn.Module]


def _split(models: Models) -> tuple[list[Tensor], list[list[FleetModule]]]:
    """Returns the dense gradients, and for each trained table its modules."""
    listed = [models] if isinstance(models, torch.nn.Module) else list(models)
    by_table: dict[tuple[Client, str], list[FleetModule]] = {}
    for module in find_modules(listed):
        if module._step_kind is not None:
            by_table.setdefault((module.table.client, module.table.name), []).append(module)
    dense = []
    for parameter in dict.fromkeys(one for model in listed for one in model.parameters()):
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            dense.append(parameter.grad._values())
        elif parameter.grad is not None:
            dense.append(parameter.grad)
    return dense, list(by_table.values())


def _gradients_in(tables: list[list[FleetModule]]) -> list[Tensor]:
    return [torch.from_numpy(rows) for some in tables for one in some for _, rows in one._gradients]


def _coalesce(modules: list[FleetModule]) -> tuple[Dense, Dense]:
    gradients = [pair for module in modules for pair in module._gradients]
    if not gradients:
        return no_gradients(modules[0].embedding_dim)
    ids, rows = (np.concatenate(column) for column in zip(*gradients, strict=True))
    distinct, places = np.unique(ids, return_inverse=True)
    sums = np.zeros((len(distinct), rows.shape[1]), rows.dtype)
    torch.from_numpy(sums).index_add_(0, torch.from_numpy(places), torch.from_numpy(rows))
    return distinct, sums


def _norms_of_rows(tables: list[list[FleetModule]], order: float) -> list[float]:
    norms = []
    together: dict[Lockstep, list[tuple[Dense, Dense]]] = {}
    for modules in tables:
        lockstep, (ids, rows) = Lockstep.of(modules[0].table.client), _coalesce(modules)
        synchronous, average, *_ = modules[0]._step_kind or (False, False)
        # Under DDP all trainers must scale by the same factor, or their models would part.
        if lockstep.size > 1 and (synchronous or lockstep.is_under_ddp()):
            share = rows / lockstep.size if synchronous and average else rows
            together.setdefault(lockstep, []).append((ids, share))
        else:
            norms.append(norm_of(rows, order))
    return norms + [lockstep.norm_of_sum(shares, order) for lockstep, shares in together.items()]


@torch.no_grad()
def clip_grad_norm_(
    model: Models, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Like `torch.nn.utils.clip_grad_norm_`, for a model's parameters and its rows together.

    With a synchronous optimizer, or under DistributedDataParallel, every trainer must call it. The
    norm is then that of all trainers' combined gradients, so the result is that of one process with
    the whole batch. With a GradScaler, first call `unscale_` for both optimizers.

    Args:
        model: A model or a list of them, and not their `parameters()`.

    Returns:
        The norm before clipping. If that is not finite, the rows' gradients are dropped.
    """
    order = float(norm_type)
    if not order > 0:
        raise InvalidArgument(f"norm_type is {norm_type}, and must be above 0")
    dense, tables = _split(model)
    device = dense[0].device if dense else "cpu"
    norms = [torch.linalg.vector_norm(one, order).to(device) for one in dense if one.numel()]
    of_rows = norm_of(np.array(_norms_of_rows(tables, order)), order)
    total: Tensor = torch.linalg.vector_norm(
        torch.stack([*norms, torch.tensor(of_rows, device=device)]), order
    )
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' norm is {float(total)}, so they cannot be clipped")
    factor = float((max_norm / (total + 1e-6)).clamp(max=1))
    if not total.isfinite():
        # Torch would make all gradients NaN, also those that a GradScaler has already passed.
        factor = 0
        for module in (module for modules in tables for module in modules):
            module._drop_gradients()
    for gradient in [*dense, *_gradients_in(tables)] if factor != 1 else []:
        gradient.mul_(factor)
    return total


@torch.no_grad()
def clip_grad_value_(model: Models, clip_value: float) -> None:
    """Like `torch.nn.utils.clip_grad_value_`, for a model's parameters and its rows.

    Each trainer clips its own gradients of the rows, before the servers combine them.
    """
    dense, tables = _split(model)
    for first, *others in tables:
        if first._step_kind and first._step_kind.sums_repeats:
            alike = [one for one in others if one._step_kind is first._step_kind]
            first._gradients[:] = [_coalesce([first, *alike])]
            for module in alike:
                module._gradients.clear()
    for gradient in [*dense, *_gradients_in(tables)]:
        gradient.clamp_(-clip_value, clip_value)
