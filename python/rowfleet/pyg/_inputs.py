"""Turns a loader's seeds, labels and times, in any of their forms, into tensors."""

import warnings
from typing import Any

import torch
from torch import Tensor

from rowfleet._sample_call import flat_ids, is_mask
from rowfleet.books import Policy
from rowfleet.errors import InvalidArgument
from rowfleet.pyg.seeds import selected_by
from rowfleet.sampling import Graph
from rowfleet.table import Table

_MASK_DTYPES = "bool", "uint8"


def _warn_if_in_original_order(graph: Graph, policy: Policy, values: Any, what: str) -> None:
    """Partitioning renumbers, so a feature of the user's own `Data` is a shuffle of the fleet's."""
    given = torch.as_tensor(values).cpu()
    dtype = str(given.dtype).removeprefix("torch.")
    dtypes = _MASK_DTYPES if dtype in _MASK_DTYPES else (dtype,)
    shuffles = []
    for spec in graph.client.tables():
        if spec.policy == policy.name and spec.shape == given.shape and spec.dtype in dtypes:
            rows = graph.client.table(spec.name).pull(torch.arange(policy.rows)).to(given.dtype)
            if torch.equal(rows, given):
                return
            if torch.equal(rows.sort(0).values, given.sort(0).values):
                shuffles.append(spec.name)
    if shuffles:
        warnings.warn(
            f'{what} has the values of the table "{shuffles[0]}" in another order, as if it were '
            f"from before partitioning gave out new ids; pass the name "
            f"{shuffles[0].rpartition('~')[2]!r} in its place",
            stacklevel=4,
        )


def _table_of(graph: Graph, policy: Policy, given: Any) -> Table | None:
    if isinstance(given, str):
        given = graph.client.table(f"{policy.name}~{given}")
    return given if isinstance(given, Table) else None


def seed_ids(graph: Graph, policy: Policy, given: Any, what: str) -> tuple[Tensor, bool]:
    """Returns the ids that `given` selects, by default all, and whether it is a mask."""
    if (table := _table_of(graph, policy, given)) is not None:
        if table.dtype not in _MASK_DTYPES:
            raise InvalidArgument(f"{what} is {table!r}, and a mask is bool or uint8")
        return selected_by(table, policy.rows), True
    if masks := is_mask(given, policy):
        _warn_if_in_original_order(graph, policy, given, what)
    return torch.tensor(flat_ids(slice(None) if given is None else given, policy, what)), masks


def seed_values(
    graph: Graph, policy: Policy, given: Any, ids: Tensor | None, count: int, what: str
) -> Any:
    """Returns a row for each of `count` seeds, or None. Their `ids` are None if they are pairs."""
    if given is None:
        return None
    if (table := _table_of(graph, policy, given)) is not None:
        if ids is None:
            raise InvalidArgument(
                f"{what} can be a feature only if the seeds are edges of the graph"
            )
        return table.pull(ids)
    if len(given) != count:
        raise InvalidArgument(f"{what} has {len(given)} entries, for {count} seeds")
    if ids is not None and count == policy.rows and torch.equal(ids, torch.arange(count)):
        _warn_if_in_original_order(graph, policy, given, what)
    return torch.as_tensor(given).cpu()
