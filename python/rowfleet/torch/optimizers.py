"""Optimizers for `Embedding` and `EmbeddingBag`, whose updates and state are on the servers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from rowfleet.errors import InvalidArgument
from rowfleet.futures import Future
from rowfleet.specs import Handler, Repeats
from rowfleet.table import Table
from rowfleet.torch.modules import FleetModule

# A model, several models, or parameter groups as in torch.optim with models as their "params".
Modules = torch.nn.Module | Iterable[torch.nn.Module] | Iterable[Mapping[str, Any]]


def _find(models: Any) -> list[FleetModule]:
    """Returns each FleetModule in the models, once."""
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
    """Trains `Embedding` and `EmbeddingBag` modules by sending their gradients to the servers.

    It sets a push handler on the modules' tables, which applies the gradients and keeps the
    optimizer's state on the servers, so that state is not in `state_dict()`. Only the rows that
    were looked up change. Learning-rate schedulers and GradScaler work as usual. The rest of the
    model needs its own torch.optim optimizer.

    Use a subclass such as `Adam`, or this class for any other handler.

    Args:
        modules: A model, or a list of models or modules, and not their `parameters()`. It finds the
            Rowfleet modules in them, which must share a client. Parameter groups work too, with
            modules as their "params".
        handler: The name or the expression of a push handler; see `rowfleet.Handler`.
        synchronous: If true, all trainers must call `step` equally often, and the servers apply
            their gradients together as one update. If false, `step` returns at once, and each
            trainer's gradients are applied as they arrive.
        average: Whether a synchronous step takes the mean over the trainers, as
            DistributedDataParallel does, rather than the sum.
        repeats: How to combine the gradients of an id that occurs several times; see
            `rowfleet.Handler`.
        **parameters: The handler's numbers, such as `lr`.

    Example::

        dense = torch.optim.Adam(model.parameters())
        sparse = rowfleet.torch.Adagrad(model, lr=0.05)
        loss(model(batch)).backward()
        dense.step()
        sparse.step()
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
        """Adds the modules under "params", with the group's own settings such as "lr".

        This sets the push handler of their tables.
        """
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
        """Sets the handler again if it differs in more than the rate, which each push carries.

        A scheduler may have changed the momentum, or another optimizer the handler.
        """

        def but_for_rate(handler: Handler | None) -> object:
            return handler and (handler.name, handler.repeats, {**handler.parameters, "lr": 0})

        if but_for_rate(table._last_push_handler()) != but_for_rate(self._handler_of(group)):
            table.set_push_handler(self._handler_of(group))

    def _take_gradients(self, module: FleetModule) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Removes and returns a module's (ids, gradients) pairs, undoing GradScaler's scale."""
        pairs, factor = list(module._gradients), module._anchor.grad
        module.zero_grad()
        overflowed = getattr(self, "found_inf", None)  # GradScaler sets it, and grad_scale.
        if overflowed is None or factor is None:
            return pairs
        scale = getattr(self, "grad_scale", None)
        unscale = float(factor) / (1 if scale is None else float(scale))
        return [] if overflowed else [(ids, gradients * unscale) for ids, gradients in pairs]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Discards the modules' gradients, as `step` does too. `set_to_none` has no effect."""
        for module in self._modules.values():
            module.zero_grad()

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Sends all modules' gradients in one round trip, and clears them.

        A synchronous step returns once the servers have applied every trainer's gradients, and
        raises `rowfleet.Aborted` if a trainer is gone. An asynchronous one returns at once, and its
        failure is raised by the next `step` or `wait`.

        Returns:
            What `closure` returns, which is called first, or None without one.
        """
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
        """Waits until the last asynchronous step has been applied, and raises if it failed."""
        last, self._last_step = self._last_step, None
        if last is not None:
            last.result()


class SGD(Optimizer):
    """Stochastic gradient descent on the servers, like `torch.optim.SGD`.

    Momentum and weight decay affect a row only in the steps that use it. `Optimizer` describes
    `modules` and the other options.
    """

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
    """Adagrad on the servers, like `torch.optim.Adagrad`.

    `Optimizer` describes `modules` and the other options.
    """

    def __init__(
        self, modules: Modules, lr: float = 1e-2, eps: float = 1e-10, **options: Any
    ) -> None:
        super().__init__(modules, "adagrad", lr=lr, eps=eps, **options)


class RowwiseAdagrad(Optimizer):
    """Adagrad that keeps one accumulator for each row rather than each element, to save memory.

    The accumulator grows by the mean of the row's squared gradients. `Optimizer` describes
    `modules` and the other options.
    """

    def __init__(
        self, modules: Modules, lr: float = 1e-2, eps: float = 1e-10, **options: Any
    ) -> None:
        super().__init__(modules, "rowwise_adagrad", lr=lr, eps=eps, **options)


class Adam(Optimizer):
    """Adam on the servers, like `torch.optim.Adam` but updating only the rows that were used.

    Other rows and their moments do not change, and each row counts its own steps for the bias
    correction. `Optimizer` describes `modules` and the other options.
    """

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
    """`Adam` with decoupled weight decay, like `torch.optim.AdamW`.

    A row decays only in the steps that use it. `Optimizer` describes `modules` and the other
    options.
    """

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
