"""Converts the arguments of `Graph.sample` for native/sampling.cc, and its result for the user."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rowfleet._arrays import INT64, Array, Dense, Ids, as_ids, as_result, storage_of, to_numpy
from rowfleet.books import Policy
from rowfleet.errors import InvalidArgument
from rowfleet.subgraph import EdgeType, Links, Subgraph
from rowfleet.table import Table

_NONE = np.empty(0, INT64)
_EXCLUSIONS = None, "links", "reverse"  # In the order of the C++ enum.


class Types:
    """A graph's types, each with its policy."""

    def __init__(self, nodes: Sequence[Policy], edges: Sequence[Policy]) -> None:
        self.nodes = {policy.name[5:]: policy for policy in nodes}
        self.edges: dict[Any, Policy] = {tuple(one.name[5:].split(":")): one for one in edges}
        self.by_policy = {policy.name: key for key, policy in (self.nodes | self.edges).items()}
        self.several = len(nodes) > 1 or len(edges) > 1

    def node(self, name: str | None) -> str:
        return str(self._only("node", name, [key for key in self.nodes if name in (None, key)]))

    def edge(self, name: EdgeType | str | None) -> EdgeType:
        name = tuple(name) if isinstance(name, list) else name
        fitting = [key for key in self.edges if name in (None, key, key[1], ":".join(key))]
        found: EdgeType = self._only("edge", name, fitting)
        return found

    def _only(self, kind: str, name: object, fitting: list[Any]) -> Any:
        if len(fitting) == 1:
            return fitting[0]
        known = list(self.nodes if kind == "node" else self.edges)
        if name is None:
            raise InvalidArgument(f"say which {kind} type is meant, of {known}")
        count = "more than one" if fitting else "no"
        raise InvalidArgument(f"there is {count} {kind} type {name!r}; the graph has {known}")


def is_mask(ids: Ids, policy: Policy) -> bool:
    """DGL stores masks as uint8, and as ids those would be the nodes 0 and 1 over and over."""
    dtype = str(getattr(ids, "dtype", "")).removeprefix("torch.")
    if dtype not in ("bool", "uint8") or tuple(ids.shape) != (policy.rows,):
        return False
    return dtype == "bool" or (policy.rows > 2 and int(ids.max()) <= 1)


def flat_ids(ids: Ids, policy: Policy, what: str) -> Dense:
    """Takes ids, or a mask of all the policy's ids."""
    if is_mask(ids, policy):
        return np.flatnonzero(to_numpy(ids))
    if str(getattr(ids, "dtype", "")).endswith("bool"):
        raise InvalidArgument(
            f"{what}: a mask of {policy.rows} ids has the shape {list(ids.shape)}"
        )
    try:
        array = as_ids(ids, policy.rows)
    except InvalidArgument as error:
        raise type(error)(f"{what}: {error}") from None
    if array.ndim > 1:
        raise InvalidArgument(f"{what} must have one axis, and have the shape {list(array.shape)}")
    return array.reshape(-1)


def _times(times: Array) -> Dense:
    array = _NONE if times is None else to_numpy(times)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise InvalidArgument(
            f"times are integers, in the unit of their table, and not {array.dtype}"
        )
    return as_ids(array, None).reshape(-1)


def _by_type(given: Any) -> Mapping[Any, Any]:
    return given if isinstance(given, Mapping) else {} if given is None else {None: given}


def _fanout_list(given: Any) -> list[int]:
    try:
        return [operator.index(fanout) for fanout in given]
    except TypeError:
        raise InvalidArgument(
            f"fanouts are a list with an integer for each hop, and not {given!r}"
        ) from None


def _links(links: Links, types: Types) -> dict[str, Any]:
    edge_type = types.edge(links.edge_type)
    if (links.edge_ids is None) == (links.pairs is None):
        raise InvalidArgument("links are given by their edge_ids, or else as pairs")
    if links.exclude not in _EXCLUSIONS:
        raise InvalidArgument(f"exclude is {links.exclude!r}, and not one of {_EXCLUSIONS}")
    ids = sources = targets = _NONE
    if links.pairs is None:
        ids = flat_ids(links.edge_ids, types.edges[edge_type], "the links' edge ids")
    elif len(links.pairs) == 2:
        sources, targets = (as_ids(ends, None).reshape(-1) for ends in links.pairs)
    else:
        raise InvalidArgument(f"pairs are sources and targets, and not {len(links.pairs)} rows")
    return {
        "edge_ids": ids,
        "sources": sources,
        "targets": targets,
        "type": ":".join(edge_type),
        "times": _times(links.times),
        "negatives": links.negatives,
        "exclude": _EXCLUSIONS.index(links.exclude),
        "reverse_type": links.reverse_type and ":".join(types.edge(links.reverse_type)),
    }


def convert_seeds(seeds: Any, seed_times: Any, types: Types) -> dict[str, Any]:
    if isinstance(seeds, Links):
        if seed_times is not None:
            raise InvalidArgument("give the times of links as Links(times=...)")
        return {"nodes": [], "links": _links(seeds, types)}
    times = {types.node(key): _times(one) for key, one in _by_type(seed_times).items()}
    nodes = []
    for key, ids in _by_type(seeds).items():
        name = types.node(key)
        nodes.append((flat_ids(ids, types.nodes[name], "the seeds"), name, times.get(name, _NONE)))
    return {"nodes": nodes, "links": None}


def convert_fanouts(fanouts: Any, types: Types) -> dict[str, Any]:
    if not isinstance(fanouts, Mapping):
        return {"fanouts": _fanout_list(fanouts), "type_fanouts": None}
    by_type = {":".join(types.edge(key)): _fanout_list(one) for key, one in fanouts.items()}
    return {"fanouts": None, "type_fanouts": by_type}


def convert_excluded(exclude: Any, types: Types) -> dict[str, Any]:
    if isinstance(exclude, Links):
        links = replace(exclude, exclude=exclude.exclude or "links")
        return {"excluded_edges": {}, "excluded_links": _links(links, types)}
    by_type = {types.edge(key): ids for key, ids in _by_type(exclude).items()}
    edges = {
        ":".join(key): flat_ids(ids, types.edges[key], "the excluded edges")
        for key, ids in by_type.items()
    }
    return {"excluded_edges": edges, "excluded_links": None}


def example_of(seeds: Any) -> Any:
    """Returns one of the arrays in the seeds, which decides between tensors and NumPy's arrays."""
    if isinstance(seeds, Links):
        return seeds.edge_ids if seeds.pairs is None else seeds.pairs[0]
    return next(iter(_by_type(seeds).values()), None)


def typed_field(value: Any, types: list[Any]) -> dict[Any, Any]:
    """Returns a field of a `Subgraph` as a dict by type, even if the graph has only one."""
    return value if isinstance(value, dict) else {types[0]: value}


@dataclass
class WantedFeature:
    name: str
    table: Table
    # Whether the user listed it under `edge_features`.
    is_listed_for_edges: bool


def to_subgraph(
    native: tuple[Any, ...],
    request: dict[str, Any],
    wanted: list[WantedFeature],
    types: Types,
    example: Any,
) -> Subgraph:
    nodes = dict(zip(types.nodes, native[0], strict=True))
    edges = dict(zip(types.edges, native[1], strict=True))

    def typed(values: dict[Any, Any]) -> Any:
        return values if types.several else next(iter(values.values()))

    def field(side: dict[Any, Any], index: int) -> Any:
        values = {key: fields[index] for key, fields in side.items()}
        if index >= 0:
            values = {key: as_result(array, example) for key, array in values.items()}
        return typed(values)

    features: list[dict[str, dict[Any, Any]]] = [{}, {}]
    for feature, memory in zip(wanted, native[2], strict=True):
        table, key = feature.table, types.by_policy[feature.table.policy.name]
        count = len(nodes[key][0] if key in nodes else edges[key][2])
        storage = storage_of(table.dtype)
        rows = np.ndarray((count, *table.row_shape), storage, memory)
        listed = features[feature.is_listed_for_edges].setdefault(feature.name, {})
        listed[key] = as_result(rows, example)
    links: list[Any] = [None] * 3
    if request["links"] is not None:
        sources, targets, negatives = native[3]
        negatives = negatives.reshape(len(sources), request["links"]["negatives"])
        links = [as_result(array, example) for array in (sources, targets, negatives)]
    return Subgraph(
        field(nodes, 0),
        field(edges, 0),
        field(edges, 1),
        field(edges, 2),
        {name: typed(rows) for name, rows in features[0].items()},
        {name: typed(rows) for name, rows in features[1].items()},
        field(nodes, -1),
        field(edges, -1),
        field(nodes, 1) if request["disjoint"] or request["times"] else None,
        *links,
    )
