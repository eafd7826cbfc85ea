"""Optimizers for the modules of `rowfleet.torch`, whose updates and state are on the servers."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.distributed.algorithms.join import JoinHook

from rowfleet._calls import wire_dtype_name
from rowfleet.batch import Batch
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.futures import Future
from rowfleet.specs import Handler, Repeats
from rowfleet.table import Table
from rowfleet.torch._lockstep import Lockstep, Push
from rowfleet.torch._scaler import StandIn
from rowfleet.torch._trainers import no_gradients
from rowfleet.torch.fleet_module import FleetModule, StepKind, find_modules

# A model, several models, or parameter groups as in torch.optim with models as their "params".
Modules = torch.nn.Module | Iterable[torch.nn.Module] | Iterable[Mapping[str, Any]]


class Optimizer(torch.optim.Optimizer):
    """Trains the modules of `rowfleet.torch` by sending their gradients to the servers.

    It sets a push handler on the modules' tables, which applies the gradients and keeps the
    optimizer's state on the servers, so that state is not in `state_dict()`. Only the rows that
    were looked up change. Learning-rate schedulers and GradScaler work as usual. The rest of the
    model needs its own torch.optim optimizer.

    While another job trains a table, building an optimizer leaves its handler alone, and a step
    with another kind of handler raises `rowfleet.FailedPrecondition`.

    Use a subclass such as `Adam`, or this class for any other handler.

    Args:
        modules: A model, or a list of models or modules, and not their `parameters()`. It finds the
            Rowfleet modules in them, which must share a client. Parameter groups work too, with
            modules as their "params".
        handler: The name or the expression of a push handler; see `rowfleet.Handler`.
        synchronous: If true, all trainers must call `step` equally often, or do so inside `join`,
            and the servers apply their gradients together as one update. If false, `step` returns
            at once, and each trainer's gradients are applied as they arrive.
        average: Whether a synchronous step takes the mean over the trainers, as
            DistributedDataParallel does, rather than the sum.
        repeats: How to combine the gradients of an id that occurs several times; see
            `rowfleet.Handler`.
        wire_dtype: `torch.bfloat16` or `torch.float16` sends the gradients of float32 tables in 16
            bits; see `rowfleet.Table.push`.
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
        wire_dtype: Any = None,
        **parameters: Any,
    ) -> None:
        self.handler = handler
        self.synchronous = synchronous
        self.average = average
        self.repeats = repeats
        self.wire_dtype = wire_dtype_name(wire_dtype)
        self._parameters = list(parameters)
        self._modules: dict[torch.Tensor, FleetModule] = {}
        self._last_step: Future[Any] | None = None
        given: list[Any] = [modules] if isinstance(modules, torch.nn.Module) else list(modules)
        super().__init__(
            given if given and isinstance(given[0], dict) else [{"params": given}], parameters
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds the modules under "params", with the group's own settings such as "lr".

        This sets the push handler of their tables, unless another job is training them.
        """
        modules = find_modules(param_group["params"])
        if not modules:
            raise InvalidArgument(
                "there is no module of rowfleet.torch in it; give the model, not its parameters"
            )
        if len({module.table.client for module in [*self._modules.values(), *modules]}) > 1:
            raise InvalidArgument("the modules of one optimizer must share a client")
        if set(modules) & set(self._modules.values()):
            raise InvalidArgument("a module is in more than one parameter group")
        stand_ins = [torch.zeros(1, device="cpu").as_subclass(StandIn) for _ in modules]
        super().add_param_group({**param_group, "params": stand_ins})
        kind = StepKind(
            self.synchronous,
            self.average,
            self.repeats in ("default", "sum"),
            threading.get_ident(),
        )
        for stand_in, module in zip(stand_ins, modules, strict=True):
            stand_in._unscale = weakref.WeakMethod(self._unscale)
            self._modules[stand_in] = module
            module._step_kind = kind
            self._retry_reopened(
                module.table._suggest_push_handler, self._handler_of(self.param_groups[-1])
            )
        self._lockstep.has_optimizer = True

    @property
    def _client(self) -> Client:
        client: Client = next(iter(self._modules.values())).table.client
        return client

    @property
    def _lockstep(self) -> Lockstep:
        return Lockstep.of(self._client)

    def _retry_reopened(self, call: Callable[[Handler], None], handler: Handler) -> None:
        try:
            call(handler)
        except NotFound:
            if not self._client._reopen_module_tables():
                raise
            call(handler)

    def _handler_of(self, group: dict[str, Any]) -> Handler:
        values = {name: group[name] for name in self._parameters}
        if "betas" in values:
            values["beta1"], values["beta2"] = values.pop("betas")
        return Handler(self.handler, values, self.repeats)

    def _update_handler(self, table: Table, group: dict[str, Any]) -> None:
        """Claims the table, and sets the handler again if it differs in more than the rate.

        Each push carries the rate. A scheduler may have changed the momentum, or another optimizer
        the handler.
        """

        def but_for_rate(handler: Handler | None) -> object:
            return handler and (handler.name, handler.repeats, {**handler.parameters, "lr": 0})

        wanted = self._handler_of(group)
        if not table._is_claimed or but_for_rate(table._last_push_handler()) != but_for_rate(
            wanted
        ):
            self._retry_reopened(table._claim_push_handler, wanted)

    def _take_back_gradients(self) -> None:
        """In `dense.step(); model.zero_grad(); sparse.step()`, the gradients are still wanted."""
        has_newer = any(module._gradients for module in self._modules.values())
        for module in self._modules.values():
            module._gradients.extend([] if has_newer else module._set_aside)
            module._set_aside = []

    def _scale_gradients(self, factor: float) -> None:
        for module in self._modules.values() if factor != 1 else []:
            for _, rows in module._gradients:
                torch.from_numpy(rows).mul_(factor)

    def _unscale(self, factor: float) -> bool:
        """GradScaler's call, through the stand-ins. Returns whether there is an overflow."""
        self._take_back_gradients()
        self._scale_gradients(factor)
        overflowed = not all(
            np.isfinite(rows).all() for one in self._modules.values() for _, rows in one._gradients
        )
        # DDP averages scaled gradients, so all trainers must change their scales alike.
        lockstep = self._lockstep
        return lockstep.has_any_overflowed(overflowed) if lockstep.is_under_ddp() else overflowed

    def _take_pushes(self) -> list[Push]:
        """Removes the gradients from the modules. Those that share a table share its push."""
        self._take_back_gradients()
        if getattr(self, "found_inf", False):  # GradScaler sets it, and grad_scale.
            self.zero_grad()
        elif (scale := getattr(self, "grad_scale", None)) is not None:
            self._scale_gradients(1 / float(scale))
        by_table: dict[str, tuple[Table, dict[str, Any], list[Any]]] = {}
        for group in self.param_groups:
            for module in (self._modules[stand_in] for stand_in in group["params"]):
                entry = by_table.setdefault(module.table.name, (module.table, group, []))
                entry[2].extend(module._gradients)
        for table, group, _ in by_table.values():
            self._update_handler(table, group)
        self.zero_grad()
        pushes = []
        for table, group, pairs in by_table.values():
            ids, rows = pairs[0] if pairs else no_gradients(table.shape[1])
            if len(pairs) > 1:
                ids, rows = (np.concatenate(column) for column in zip(*pairs, strict=True))
            divisor = max(self._client.world_size, 1) if self.synchronous and self.average else 1
            if divisor > 1 and rows.dtype.name != table.dtype:  # Before they are rounded to that.
                rows /= divisor
                divisor = 1
            lr = float(group["lr"]) if "lr" in group else None
            pushes.append(Push(table, ids, rows, lr, divisor))
        return pushes

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Discards the modules' gradients, as `step` does too. `set_to_none` has no effect."""
        for module in self._modules.values():
            module._drop_gradients()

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
        if self._lockstep.has_run_out:  # The program's own JoinHook asks for what is being done.
            return loss
        pushes = self._take_pushes()
        together = self.synchronous and self._client.world_size > 1
        steps = self._lockstep.number_step(pushes) if together else [(None, p.lr) for p in pushes]

        def batch() -> Batch:
            made = self._client.batch()
            for push, (step, lr) in zip(pushes, steps, strict=True):
                wire_dtype = self.wire_dtype if push.table.dtype == "float32" else None
                made.push(
                    push.table,
                    push.ids,
                    push.rows,
                    step=step,
                    lr=lr,
                    wire_dtype=wire_dtype,
                    divisor=push.divisor,
                )
            return made

        if not self.synchronous:
            self._last_step = batch().run_async()
            return loss
        try:
            batch().run()
        except NotFound:
            # If a restore has replaced all the tables, no part of the step is in them.
            if not self._client._reopen_module_tables() >= {push.table.name for push in pushes}:
                raise
            for group in self.param_groups:
                for stand_in in group["params"]:
                    self._update_handler(self._modules[stand_in].table, group)
            batch().run()
        return loss

    def wait(self) -> None:
        """Waits until the last asynchronous step has been applied, and raises if it failed."""
        last, self._last_step = self._last_step, None
        if last is not None:
            last.result()

    @contextlib.contextmanager
    def join(self) -> Iterator[None]:
        """Returns a context in which the trainers may take different numbers of steps.

        Every trainer enters it. One that reaches its end takes part in the others' steps, with no
        gradients, until all have. It covers every optimizer of this client. With
        DistributedDataParallel use its `join()` instead, which does this too.
        """
        lockstep, has_failed = self._lockstep, True
        lockstep.enter_join()
        try:
            yield
            if lockstep.joins == 1:  # Or the others may be waiting for this trainer in DDP's.
                lockstep.run_out()
            has_failed = False
        finally:
            lockstep.leave_join(has_failed)

    # These let it be listed in torch's Join, which covers it even if it is not.

    def join_hook(self, **options: Any) -> JoinHook:
        """Returns a hook that does nothing, for `torch.distributed.algorithms.Join`."""
        return JoinHook()

    join_device = None
    join_process_group = property(lambda _: torch.distributed.group.WORLD)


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
