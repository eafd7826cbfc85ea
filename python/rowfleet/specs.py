"""The definitions of tables. See docs/tables.md, docs/keyed-tables.md and docs/handlers.md."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, get_args

from rowfleet._arrays import dtype_name
from rowfleet.errors import InvalidArgument

Repeats = Literal["default", "in_order", "sum", "mean"]
Eviction = Literal["lru", "lfu"]

KEYED_POLICY = "hashed"


def _set_fields(instance: object, **values: Any) -> None:
    """Sets fields of a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def as_integer(what: str, value: Any, bits: int) -> int:
    """Returns `value` as an int, if it is an unsigned integer of at most that many bits."""
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 2**bits:
        raise InvalidArgument(f"{what} is {value!r}, and not an integer from 0 to 2^{bits} - 1")
    return operator.index(value)


@dataclass(frozen=True)
class Constant:
    """An initializer that sets every element to `value`, which the table's dtype must hold."""

    value: float = 0

    def __post_init__(self) -> None:
        if hasattr(self.value, "__index__") and float(self.value) != int(self.value):
            raise InvalidArgument(f"a constant is a float64, which cannot hold {self.value}")
        _set_fields(self, value=float(self.value))


@dataclass(frozen=True)
class Uniform:
    """An initializer that draws elements uniformly from [low, high).

    An integer table gets integers. The same seed gives the same table, however it is partitioned.
    """

    low: float = 0
    high: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        _set_fields(
            self,
            low=float(self.low),
            high=float(self.high),
            seed=as_integer("the seed", self.seed, 64),
        )


@dataclass(frozen=True)
class Normal:
    """An initializer that draws a floating-point table's elements from a normal distribution.

    The same seed gives the same values, however the table is partitioned, so give different tables
    different seeds.
    """

    mean: float = 0
    stddev: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        _set_fields(
            self,
            mean=float(self.mean),
            stddev=float(self.stddev),
            seed=as_integer("the seed", self.seed, 64),
        )


Initializer = Constant | Uniform | Normal


@dataclass(frozen=True)
class Handler:
    """What the servers do to a row when it is pushed to or pulled.

    Wherever a handler is expected, a string stands for `Handler(string)`. docs/handlers.md has each
    optimizer's formula and the syntax of expressions.

    Attributes:
        name: A built-in handler, an element-wise expression such as "row -= lr * value", or the
            name of code that the servers have registered. For pushes the built-ins are "assign",
            "add", "min" and "max", and the optimizers "sgd", "adagrad", "rowwise_adagrad", "adam"
            and "adamw", which take the pushed values as gradients. For pulls they are "read",
            "float16" and "bfloat16".
        parameters: The handler's numbers, such as "lr".
        repeats: What happens to the values of an id that occurs several times in a push: "in_order"
            applies them one after another, while "sum" and "mean" combine them and apply the result
            once. "default" is "sum" for optimizers and for expressions that keep state, and
            otherwise "in_order".

    Example:
        >>> adam = rowfleet.Handler("adam", {"lr": 0.01}, repeats="mean")
        >>> table = client.create_table("items", (1000, 16), push_handler=adam)
    """

    name: str
    parameters: Mapping[str, float] = field(default_factory=dict)
    repeats: Repeats = "default"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InvalidArgument(
                f"a handler is a name or an expression, and not a {type(self.name).__name__}; no "
                "code travels to the servers, but a rowfleet.Server can register a function by name"
            )
        if self.repeats not in get_args(Repeats):
            raise InvalidArgument(
                f"repeats is {self.repeats!r}, and not one of {get_args(Repeats)}"
            )
        try:
            _set_fields(
                self, parameters={name: float(value) for name, value in self.parameters.items()}
            )
        except (TypeError, ValueError):
            raise InvalidArgument(
                f"a handler's parameters are numbers, and not {self.parameters}"
            ) from None

    @property
    def _repeats_number(self) -> int:
        return get_args(Repeats).index(self.repeats)


def as_handler(handler: Handler | str) -> Handler:
    """Returns a `Handler` as it is, and makes one from a name or an expression."""
    return handler if isinstance(handler, Handler) else Handler(handler)


@dataclass(frozen=True)
class KeyedOptions:
    """Which keys a keyed table keeps. Its attributes are arguments of `Client.create_keyed_table`.

    Example:
        >>> client.create_keyed_table("ads", 16, capacity=1000).describe().keyed
        KeyedOptions(capacity=1000, admit_after=1, evict='lru', ttl=None)
    """

    capacity: int | None = None
    admit_after: int = 1
    evict: Eviction = "lru"
    ttl: float | None = None

    def __post_init__(self) -> None:
        if self.evict not in get_args(Eviction):
            raise InvalidArgument(f"evict is {self.evict!r}, and not one of {get_args(Eviction)}")
        if not isinstance(self.ttl, Real | None):
            raise InvalidArgument(f"the ttl is {self.ttl!r}, and not a number of seconds or None")
        _set_fields(
            self,
            capacity=None
            if self.capacity is None
            else as_integer("the capacity", self.capacity, 63),
            admit_after=as_integer("admit_after", self.admit_after, 31),
            ttl=None if self.ttl is None else float(self.ttl),
        )

    @property
    def _evict_number(self) -> int:
        return get_args(Eviction).index(self.evict)


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """Returns a shape as a tuple. A single number is a shape of one axis."""
    axes: Any = shape if hasattr(shape, "__len__") else [shape]
    return tuple(as_integer("an axis of the shape", axis, 63) for axis in axes)


@dataclass(frozen=True, init=False)
class TableSpec:
    """A table's definition, as `Table.describe` returns it and `Preload` takes it.

    Its arguments and attributes are those of `Client.create_table`. In a definition that comes from
    the fleet, `state` also names the arrays that the push handler keeps; see `Table.state`.

    `keyed` is None for a dense table. A keyed table has `KeyedOptions` there, its policy is
    "hashed", and its shape begins with 0, as in `TableSpec("ads", (0, 64), keyed=KeyedOptions())`.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    policy: str
    weights: tuple[float, ...]
    initializer: Initializer
    push_handler: Handler
    pull_handler: Handler
    device: str
    state: tuple[str, ...] = field(default=(), compare=False)
    keyed: KeyedOptions | None = None

    def __init__(
        self,
        name: str,
        shape: int | Sequence[int],
        dtype: Any = "float32",
        *,
        policy: str = "range",
        weights: Sequence[float] = (),
        initializer: Initializer | float = 0,
        push_handler: Handler | str = "assign",
        pull_handler: Handler | str = "read",
        device: Any = "",
        keyed: KeyedOptions | None = None,
    ) -> None:
        if not isinstance(name, str) or not isinstance(policy, str):
            raise InvalidArgument(f"the name {name!r} and the policy {policy!r} must be strings")
        if not isinstance(keyed, KeyedOptions | None):
            raise InvalidArgument(f"keyed is {keyed!r}, and not a rowfleet.KeyedOptions or None")
        _set_fields(
            self,
            name=name,
            shape=as_shape(shape),
            dtype=dtype_name(dtype),
            policy=KEYED_POLICY if keyed and policy == "range" else policy,
            weights=tuple(map(float, weights)),
            initializer=initializer
            if isinstance(initializer, Initializer)
            else Constant(initializer),
            push_handler=as_handler(push_handler),
            pull_handler=as_handler(pull_handler),
            device=str(device),
            keyed=keyed,
        )


def spec_from_native(fields: dict[str, Any]) -> TableSpec:
    """Makes a `TableSpec` from the dict that the native module returns."""
    kind, *numbers = fields["initializer"]
    fields["initializer"] = {"Constant": Constant, "Uniform": Uniform, "Normal": Normal}[kind](
        *numbers
    )
    for key in ("push_handler", "pull_handler"):
        name, parameters, repeats = fields[key]
        fields[key] = Handler(name, parameters, get_args(Repeats)[repeats])
    if fields["keyed"] is not None:
        capacity, admit_after, evict, ttl = fields["keyed"]
        fields["keyed"] = KeyedOptions(capacity, admit_after, get_args(Eviction)[evict], ttl)
    state = tuple(fields.pop("state"))
    spec = TableSpec(**fields)
    _set_fields(spec, state=state)
    return spec
