"""Makes the blocks and graphs that sampling returns: DGL's own, or without DGL plain stand-ins."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from rowfleet.dgl import _real
from rowfleet.errors import InvalidArgument
from rowfleet.subgraph import EdgeType

Edges = Mapping[EdgeType, tuple[Tensor, Tensor]]
Counts = Mapping[str, int]


def _only(spaces: Mapping[Any, Any], key: Any) -> Any:
    """Returns the type that `key` names. An edge type may be named by its relation."""
    found = [one for one in spaces if key in (None, one) or (key,) == one[1:2]]
    if len(found) != 1:
        raise InvalidArgument(f"{key!r} is not just one of the types {list(spaces)}")
    return found[0]


class _Spaces:
    """The features of each type, as in `graph.nodes["user"].data["x"]`."""

    def __init__(self, keys: Mapping[Any, Any]) -> None:
        self.data: dict[Any, dict[str, Tensor]] = {key: {} for key in keys}

    def __getitem__(self, key: Any) -> SimpleNamespace:
        return SimpleNamespace(data=self.data[_only(self.data, key)])

    def by_name(self) -> dict[str, Any]:
        if len(self.data) == 1:
            return next(iter(self.data.values()))
        names = {name for features in self.data.values() for name in features}
        return {
            name: {key: own[name] for key, own in self.data.items() if name in own}
            for name in names
        }


class _EdgeSpaces(_Spaces):
    def __init__(self, ends: Edges) -> None:
        super().__init__(ends)
        self.ends = dict(ends)

    def __call__(self, etype: Any = None) -> tuple[Tensor, Tensor]:
        return self.ends[_only(self.ends, etype)]


def _total(counts: Counts, ntype: str | None) -> int:
    return sum(counts.values()) if ntype is None else counts[ntype]


class PlainGraph:
    """The structure and the features of a DGLGraph or a block, with none of its operators."""

    def __init__(self, edges: Edges, sources: Counts, targets: Counts | None = None) -> None:
        self.is_block = targets is not None
        self.ntypes = list(sources)
        self.canonical_etypes = list(edges)
        self.etypes = [etype[1] for etype in edges]
        self._sources, self._targets = sources, targets or sources
        self.edges = _EdgeSpaces(edges)
        self.nodes = self.srcnodes = _Spaces(sources)
        self.dstnodes = _Spaces(sources) if self.is_block else self.nodes

    @property
    def srcdata(self) -> dict[str, Any]:
        return self.srcnodes.by_name()

    @property
    def dstdata(self) -> dict[str, Any]:
        return self.dstnodes.by_name()

    @property
    def edata(self) -> dict[str, Any]:
        return self.edges.by_name()

    def num_src_nodes(self, ntype: str | None = None) -> int:
        return _total(self._sources, ntype)

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        return _total(self._targets, ntype)

    def num_nodes(self, ntype: str | None = None) -> int:
        return self.num_src_nodes(ntype) + self.is_block * self.num_dst_nodes(ntype)

    def num_edges(self, etype: Any = None) -> int:
        return sum(len(self.edges(one)[0]) for one in ([etype] if etype else self.edges.ends))

    def to(self, device: Any, **options: Any) -> "PlainGraph":
        tensors = [tensor for ends in self.edges.ends.values() for tensor in ends]
        for spaces in (self.srcnodes, self.dstnodes, self.edges):
            tensors += [tensor for own in spaces.data.values() for tensor in own.values()]
        return copy.deepcopy(self, {id(one): one.to(device, **options) for one in tensors})

    ndata = srcdata
    number_of_nodes, number_of_edges = num_nodes, num_edges
    number_of_src_nodes, number_of_dst_nodes = num_src_nodes, num_dst_nodes


def make_graph(edges: Edges, counts: Counts) -> Any:
    if not _real.is_installed():
        return PlainGraph(edges, counts)
    return _real.attribute("dgl", "heterograph")(dict(edges), dict(counts))


def make_block(edges: Edges, sources: Counts, targets: Counts) -> Any:
    if not _real.is_installed():
        return PlainGraph(edges, sources, targets)
    return _real.attribute("dgl", "create_block")(dict(edges), dict(sources), dict(targets))
