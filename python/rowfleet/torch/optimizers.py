from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from rowfleet.errors import InvalidArgument
from rowfleet.futures import Future
from rowfleet.specs import Handler, Repeats
from rowfleet.table import Table
from rowfleet.torch.modules import FleetModule

# A model, whose modules in a fleet are found, or several, or groups of them as in torch.optim.
Modules = torch.nn.Module | Iterable[torch.nn.Module] | Iterable[Mapping[str, Any]]


def _find(models: Any) -> list[FleetModule]:
    listed = [models] if isinstance(models, torch.nn.Module) else list(models)
    if not all(isinstance(model, torch.nn.Module) for model in listed):
        raise InvalidArgument("give it the model or its modules, and not their parameters")
    found = [
        module for model in listed for module in model.modules() if isinstance(module, FleetModule)
    ]
    if not found:
        raise InvalidArgument("there is no rowfleet.torch.Embedding or EmbeddingBag in it")
    return list(dict.fromkeys(found))


class Optimizer(torch.optim.Optimizer):
    """Sends the modules' gradients to the push handler `handler`, which it sets on their tables.

    Learning-rate schedulers work on it as on any optimizer. `step` uses the gradients up.

    If it is `synchronous`, every trainer steps together, and the servers apply the mean of their
    gradients once, as DistributedDataParallel would; with `average` false, their sum. Otherwise
    `step` returns at once, and each trainer's gradients are applied as they arrive.
    """

    # GradScaler then calls step() even at an overflow, as the other trainers wait for it.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        modules: Modules,
        handler: str,
        *,
        synchronous: bool = True,
        average: bool = True,
        repeats: Repeats = "default",
        **parameters: Any,
    ) -> None:
        self.handler = handler
        self.synchronous = synchronous
        self.average = average
        self.repeats = repeats
        self._parameters = list(parameters)
        self._modules: dict[torch.Tensor, FleetModule] = {}
        self._last_step: Future[Any] | None = None
        given: list[Any] = [modules] if isinstance(modules, torch.nn.Module) else list(modules)
        super().__init__(
            given if given and isinstance(given[0], dict) else [{"params": given}], parameters
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        modules = _find(param_group["params"])
        self._modules.update({module._anchor: module for module in modules})
        if len({module.table.client for module in self._modules.values()}) > 1:
            raise InvalidArgument("the modules of one optimizer must share a client")
        super().add_param_group({**param_group, "params": [module._anchor for module in modules]})
        for module in modules:
            module._has_optimizer = True
            module.table.set_push_handler(self._handler_of(self.param_groups[-1]))

    def _handler_of(self, group: dict[str, Any]) -> Handler:
        values = {name: group[name] for name in self._parameters}
        if "betas" in values:
            values["beta1"], values["beta2"] = values.pop("betas")
        return Handler(self.handler, values, self.repeats)

    def _update_handler(self, table: Table, group: dict[str, Any]) -> None:
        """After a scheduler, or another optimizer, has changed more than the rate."""

        def but_for_rate(handler: Handler | None) -> object:
            return handler and (handler.name, handler.repeats, {**handler.parameters, "lr": 0})

        if but_for_rate(table._last_push_handler()) != but_for_rate(self._handler_of(group)):
            table.set_push_handler(self._handler_of(group))

    def _take_gradients(self, module: FleetModule) -> list[tuple[torch.Tensor, torch.Tensor]]:
        pairs, factor = list(module._gradients), module._anchor.grad
        module.zero_grad()
        overflowed = getattr(self, "found_inf", None)  # GradScaler sets it, and grad_scale.
        if overflowed is None or factor is None:
            return pairs
        scale = getattr(self, "grad_scale", None)
        unscale = float(factor) / (1 if scale is None else float(scale))
        return [] if overflowed else [(ids, gradients * unscale) for ids, gradients in pairs]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for module in self._modules.values():
            module.zero_grad()

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self.wait()
        # Modules that share a table share its push, so that it takes one step.
        by_table: dict[str, tuple[FleetModule, dict[str, Any], list[Any]]] = {}
        for group in self.param_groups:
            for module in (self._modules[anchor] for anchor in group["params"]):
                by_table.setdefault(module.table.name, (module, group, []))[2].extend(
                    self._take_gradients(module)
                )
        client = next(iter(self._modules.values())).table.client
        together = self.synchronous and client.world_size > 1
        batch = client.batch()
        for module, group, pairs in by_table.values():
            self._update_handler(module.table, group)
            ids, gradients = pairs[0] if pairs else (torch.empty(0), torch.empty(0))
            if len(pairs) > 1:
                ids, gradients = (torch.cat(column) for column in zip(*pairs, strict=True))
            if together and self.average:
                gradients /= client.world_size
            step = client._next_step(module.table) if together else None
            batch.push(module.table, ids, gradients, step=step, lr=group.get("lr"))
        if self.synchronous:
            batch.run()
        else:
            self._last_step = batch.run_async()
        return loss

    def wait(self) -> None:
        """Until the servers have applied the last step. The next `step` does so too."""
        last, self._last_step = self._last_step, None
        if last is not None:
            last.result()


class SGD(Optimizer):
    def __init__(
        self,
        modules: Modules,
        lr: float = 1e-3,
        momentum: float = 0,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            modules, "sgd", lr=lr, momentum=momentum, weight_decay=weight_decay, **options
        )


class Adagrad(Optimizer):
    def __init__(
        self, modules: Modules, lr: float = 1e-2, eps: float = 1e-10, **options: Any
    ) -> None:
        super().__init__(modules, "adagrad", lr=lr, eps=eps, **options)


class RowwiseAdagrad(Optimizer):
    """Adagrad with one number of state to a row."""

    def __init__(
        self, modules: Modules, lr: float = 1e-2, eps: float = 1e-10, **options: Any
    ) -> None:
        super().__init__(modules, "rowwise_adagrad", lr=lr, eps=eps, **options)


class Adam(Optimizer):
    """Each row counts its own steps, and changes only in those that touch it."""

    def __init__(
        self,
        modules: Modules,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            modules, "adam", lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, **options
        )


class AdamW(Optimizer):
    def __init__(
        self,
        modules: Modules,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        **options: Any,
    ) -> None:
        super().__init__(
            modules, "adamw", lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, **options
        )
