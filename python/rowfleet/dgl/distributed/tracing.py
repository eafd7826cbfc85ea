"""Turns a handler that was written for DGL into an expression, by running it on symbols.

The handler is called once, with objects that record each operation in place of tensors. What they
record is written out in the syntax of docs/handlers.md, which the servers can run.
"""

import functools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch


class Untraceable(Exception):
    """A handler does something that no element-wise expression can. The message says what."""

    pass


@dataclass(frozen=True, eq=False)
class _Node:
    template: str  # With a {} for each operand.
    operands: tuple["_Node", ...] = ()
    is_condition: bool = False


# The template of each operation that gives a number, by its name in torch.
_NUMBERS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "pow": "{} ** {}",
    "neg": "-{}",
    "square": "{} ** 2",
    "reciprocal": "1 / {}",
    "rsqrt": "1 / sqrt({})",
    "relu": "max({}, 0)",
    "minimum": "min({}, {})",
    "maximum": "max({}, {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "clamp_min": "max({}, {})",
    "clamp_max": "min({}, {})",
    "where": "select({}, {}, {})",
} | {
    name: name + "({})"
    for name in ("abs", "sign", "sqrt", "exp", "log", "tanh", "sigmoid", "floor", "ceil", "round")
}
_CONDITIONS = {
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "logical_and": "{} and {}",
    "logical_or": "{} or {}",
    "logical_not": "not {}",
    "isnan": "isnan({})",
    "isfinite": "isfinite({})",
}
_ALIASES = {
    "truediv": "div",
    "true_divide": "div",
    "divide": "div",
    "multiply": "mul",
    "subtract": "sub",
    "clip": "clamp",
    "and": "logical_and",
    "or": "logical_or",
    "invert": "logical_not",
}
_SAME = ("clone", "detach", "contiguous", "cpu")


def _node_of(value: Any) -> _Node:
    if isinstance(value, _Symbol):
        return value.node
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, numbers.Integral):
        return _Node(f"({int(value)})")
    if isinstance(value, numbers.Real) and not math.isnan(value):
        return _Node(f"({float(value)!r})")
    raise Untraceable(
        f"it computes with a {type(value).__name__}, and not only with the rows and numbers"
    )


def _as_number(node: _Node) -> _Node:
    return _Node("select({}, 1, 0)", (node,)) if node.is_condition else node


def _apply(name: str, *arguments: Any, **options: Any) -> "_Symbol":
    name = _ALIASES.get(name, name)
    if name in _SAME:
        return _Symbol(_node_of(arguments[0]))
    if name in ("zeros_like", "ones_like") and not options:
        return _Symbol(_node_of(name == "ones_like"))
    if name == "clamp" and set(options) <= {"min", "max"}:
        bounds = dict(zip(("min", "max"), arguments[1:], strict=False)) | options
        result = _apply("clone", arguments[0])
        for side in ("min", "max"):
            if bounds.get(side) is not None:
                result = _apply(f"clamp_{side}", result, bounds[side])
        return result
    if name in ("add", "sub") and "alpha" in options:
        arguments = arguments[0], _apply("mul", arguments[1], options.pop("alpha"))
    template = (_NUMBERS | _CONDITIONS).get(name, "")
    # With a number, min and max reduce along that axis.
    reduces = name in ("min", "max") and isinstance(arguments[-1], int)
    if template.count("{}") != len(arguments) or options or reduces:
        raise Untraceable(f"it calls {name} in a way that is not element-wise arithmetic")
    operands = [_node_of(argument) for argument in arguments]
    conditions = len(operands) if name.startswith("logical") else int(name == "where")
    operands[conditions:] = map(_as_number, operands[conditions:])
    return _Symbol(_Node(template, tuple(operands), name in _CONDITIONS))


class _Symbol:
    """Stands for a tensor of rows, and records the operations on it."""

    __array_ufunc__ = None  # So that a NumPy number on the left defers to this.

    def __init__(self, node: _Node) -> None:
        self.node = node

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> "_Symbol":
        return _apply(function.__name__, *arguments, **(options or {}))

    def _change(self, name: str, *arguments: Any, **options: Any) -> "_Symbol":
        self.node = _apply(name, self, *arguments, **options).node
        return self

    def __getattr__(self, name: str) -> Any:
        base = _ALIASES.get(name.removesuffix("_"), name.removesuffix("_"))
        if base == "where" or base not in (*_NUMBERS, *_CONDITIONS, *_SAME, "clamp"):
            raise (
                AttributeError(name)
                if name.startswith("__")
                else Untraceable(f"it uses the rows' {name}")
            )
        if name in ("detach", "contiguous", "cpu"):
            return lambda: self  # In torch these return the same memory, and not a copy.
        return (
            functools.partial(self._change, base)
            if name.endswith("_")
            else functools.partial(_apply, base, self)
        )

    def __bool__(self) -> NoReturn:
        raise Untraceable("it branches on the values; torch.where can be traced")


def _define_operators(name: str) -> None:
    setattr(_Symbol, f"__{name}__", lambda self, *other: _apply(name, self, *other))
    setattr(_Symbol, f"__r{name}__", lambda self, other: _apply(name, other, self))
    setattr(_Symbol, f"__i{name}__", lambda self, other: self._change(name, other))


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "pow",
    "and",
    "or",
    "neg",
    "abs",
    "invert",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]:
    _define_operators(_name)


class _Ids:
    def long(self) -> "_Ids":
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise (
            AttributeError(name)
            if name.startswith("__")
            else Untraceable(f"it uses the ids' {name}")
        )

    def __eq__(self, other: object) -> NoReturn:
        raise Untraceable("it compares the ids")


class _Shard:
    """Stands for `target[name]`, and records what is assigned to its rows."""

    def __init__(self) -> None:
        self.row = _Node("row")

    def _check(self, index: Any, axis: int = 0) -> None:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if (
            axis != 0
            or not isinstance(first, _Ids)
            or any(part not in (..., slice(None)) for part in rest)
        ):
            raise Untraceable("it reaches other elements than the whole rows of the ids")

    def __getitem__(self, index: Any) -> _Symbol:
        self._check(index)
        return _Symbol(self.row)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._check(index)
        self.row = _as_number(_node_of(value))

    def index_select(self, axis: int, index: Any) -> _Symbol:
        self._check(index, axis)
        return self[index]

    def index_copy_(self, axis: int, index: Any, value: Any) -> None:
        self._check(index, axis)
        self[index] = value

    def index_add_(self, axis: int, index: Any, value: Any, **options: Any) -> None:
        self.index_copy_(axis, index, _apply("add", self[index], value, **options))


class _Target:
    def __init__(self, name: str) -> None:
        self.name = name
        self.shard = _Shard()

    def __getitem__(self, name: str) -> _Shard:
        if name != self.name:
            raise Untraceable(f"it uses another table, {name!r}")
        return self.shard


def _write(result: str, root: _Node) -> str:
    """Writes the expression with an assignment for each operation, so that none is repeated."""
    names: dict[_Node, str] = {}
    lines: list[str] = []

    def text_of(node: _Node) -> str:
        return node.template.format(*map(name_of, node.operands))

    def name_of(node: _Node) -> str:
        if not node.operands:
            return node.template
        if node not in names:
            text = text_of(node)
            names[node] = f"t{len(lines)}"
            lines.append(f"{names[node]} = {text}")
        return names[node]

    last = f"{result} = {text_of(root)}"
    return "; ".join([*lines, last])


def _run(handler: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return handler(*arguments)
    except Untraceable:
        raise
    except Exception as error:
        raise Untraceable(f"on symbols it raised {error!r}") from error


def trace_push(handler: Callable[..., Any], name: str) -> str:
    """Returns the expression, or the built-in's name, for a push handler of the table `name`.

    Raises `Untraceable` if there is none.
    """
    target = _Target(name)
    _run(handler, target, name, _Ids(), _Symbol(_Node("value")))
    expression = _write("row", target.shard.row)
    return {"row = value": "assign", "row = row + value": "add"}.get(expression, expression)


def trace_pull(handler: Callable[..., Any], name: str) -> str:
    """Returns the expression, or "read", for a pull handler of the table `name`.

    Raises `Untraceable` if there is none.
    """
    target = _Target(name)
    row = target.shard.row
    expression = _write("value", _as_number(_node_of(_run(handler, target, name, _Ids()))))
    if target.shard.row is not row:
        raise Untraceable("it changes the table")
    return "read" if expression == "value = row" else expression
