"""DGL's distributed graph, whose edges and features stay on the servers."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rowfleet._arrays import Ids
from rowfleet._program import StrPath
from rowfleet._sample_call import typed_field
from rowfleet.dgl._graphs import Edges, make_graph
from rowfleet.dgl.distributed import context, role, session
from rowfleet.dgl.distributed.dist_tensor import DistTensor
from rowfleet.dgl.distributed.graph_partition_book import (
    EdgePartitionPolicy,
    GraphPartitionBook,
    NodePartitionPolicy,
    PartitionPolicy,
    as_tensor,
)
from rowfleet.dgl.distributed.kvstore import Refused
from rowfleet.dgl.distributed.loading import book_of
from rowfleet.dgl.distributed.names import EID, NID, EdgeType
from rowfleet.table import Table

_ALL = "__ALL__"  # DGL's word for all nodes.


class _Scheme(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class _TypeViews:
    """`graph.nodes` or `graph.edges`, whose items have the `data` of one type."""

    def __init__(self, features: Mapping[Any, dict[str, DistTensor]], find_type: Any) -> None:
        self._features, self._find_type = features, find_type

    def __getitem__(self, key: Any) -> SimpleNamespace:
        return SimpleNamespace(data=self._features[self._find_type(key)])


class DistGraph:
    """The graph that the servers were started with. Making one is collective.

    Ids are those of each type. An edge type is a triple, or a relation's name if that is unique,
    and may be left out if the graph has only one.

    Args:
        graph_name: The name in the graph's JSON file.
        gpb: Has no effect, as the servers give the partition book.
        part_config: The JSON file. It is read only in standalone mode, to start a private fleet.

    Attributes:
        nodes: `nodes[ntype].data` is a dict of that type's features, each a `DistTensor`.
        edges: The same for the edge types.
        ntypes: The node types.
        canonical_etypes: The edge types' triples.
        etypes: The relation of each of those.
        local_partition: None, as a trainer holds no part of the graph.

    Raises:
        InvalidArgument: The servers have a graph of another name.
    """

    idtype = torch.int64
    device = torch.device("cpu")
    local_partition = None

    def __init__(
        self, graph_name: str, gpb: object = None, part_config: StrPath | None = None
    ) -> None:
        if session.current().is_standalone and not session.current().has_own_graph:
            context.serve_standalone(part_config)
        joined = session.current()
        self.graph_name = graph_name
        self._graph = joined.client.graph()
        if self._graph.name not in (graph_name, ""):
            raise Refused(
                f"the servers have the graph {self._graph.name!r}, and not {graph_name!r}"
            )
        types = self._graph._types
        self._book = book_of([*types.nodes.values(), *types.edges.values()], joined.machine_id)
        self.ntypes = self._book.ntypes
        self.canonical_etypes = self._book.canonical_etypes
        self.etypes = self._book.etypes
        self._client = joined.kvstore  # DGL's own examples use this name.
        self._client.map_shared_data(self._book)
        features: dict[Any, dict[str, DistTensor]] = {key: {} for key in types.by_policy.values()}
        for name in sorted(self._client.gdata_name_list()):
            dtype, shape, policy = self._client.get_data_meta(name)
            short = name.removeprefix(f"{policy.policy_str}~")
            if short != name and policy.type_name in features:
                tensor = DistTensor(shape, dtype, short, part_policy=policy, attach=False)
                features[policy.type_name][short] = tensor
        self.nodes = _TypeViews(features, types.node)
        self.edges = _TypeViews(features, types.edge)

    @property
    def ndata(self) -> Any:
        """The features of the only node type, by name."""
        return self.nodes[None].data

    @property
    def edata(self) -> Any:
        """The features of the only edge type, by name."""
        return self.edges[None].data

    def node_attr_schemes(self) -> dict[str, Any]:
        """Returns the `shape` of a row and the `dtype` of each of `ndata`."""
        return {name: _Scheme(one.shape[1:], one.dtype) for name, one in self.ndata.items()}

    def edge_attr_schemes(self) -> dict[str, Any]:
        """Returns the `shape` of a row and the `dtype` of each of `edata`."""
        return {name: _Scheme(one.shape[1:], one.dtype) for name, one in self.edata.items()}

    def is_pinned(self) -> bool:
        """Returns False."""
        return False

    def rank(self) -> int:
        """Returns this process's rank among all the job's clients."""
        return role.get_global_rank()

    def barrier(self) -> None:
        """Waits until every trainer has called it."""
        self._client.barrier()

    def get_partition_book(self) -> GraphPartitionBook:
        """Returns the book, whose local partition is this machine's."""
        return self._book

    def get_node_partition_policy(self, ntype: str) -> PartitionPolicy:
        """Returns the policy of tensors with a row for each node of the type."""
        return NodePartitionPolicy(self._book, ntype)

    def get_edge_partition_policy(self, etype: str | EdgeType) -> PartitionPolicy:
        """Returns the policy of tensors with a row for each edge of the type."""
        return EdgePartitionPolicy(self._book, self.to_canonical_etype(etype))

    def to_canonical_etype(self, etype: str | EdgeType | None) -> EdgeType:
        """Returns an edge type's triple."""
        return self._graph._types.edge(etype)

    def get_ntype_id(self, ntype: str | None) -> int:
        """Returns the type's place in `ntypes`."""
        return self.ntypes.index(self._graph._types.node(ntype))

    def get_etype_id(self, etype: str | EdgeType | None) -> int:
        """Returns the type's place in `canonical_etypes`."""
        return self.canonical_etypes.index(self.to_canonical_etype(etype))

    def num_nodes(self, ntype: str | None = None) -> int:
        """Returns the number of nodes of one type, or by default of all."""
        return sum(map(self._graph.num_nodes, self.ntypes if ntype is None else [ntype]))

    def num_edges(self, etype: str | EdgeType | None = None) -> int:
        """Returns the number of edges of one type, or by default of all."""
        return sum(map(self._graph.num_edges, self.canonical_etypes if etype is None else [etype]))

    number_of_nodes = num_nodes
    number_of_edges = num_edges

    def _degrees(self, nodes: Ids, etype: Any, direction: Any) -> Tensor:
        nodes = slice(None) if isinstance(nodes, str) and nodes == _ALL else nodes
        return torch.as_tensor(self._graph.degrees(nodes, etype, direction)).cpu()

    def in_degrees(self, v: Ids = _ALL, etype: str | EdgeType | None = None) -> Tensor:
        """Returns the number of edges into each of the nodes, or by default into every node."""
        return self._degrees(v, etype, "in")

    def out_degrees(self, u: Ids = _ALL, etype: str | EdgeType | None = None) -> Tensor:
        """Returns the number of edges out of each of the nodes, or by default out of every node."""
        return self._degrees(u, etype, "out")

    def find_edges(self, edges: Ids, etype: str | EdgeType | None = None) -> tuple[Tensor, Tensor]:
        """Returns the edges' sources and their targets."""
        return self._graph.find_edges(as_tensor(edges), etype)

    def edge_subgraph(self, edges: Any, relabel_nodes: bool = True, store_ids: bool = True) -> Any:
        """Returns the graph of these edges, which are ids or a dict of them by type.

        It has their ids in `edata[EID]`. With `relabel_nodes` it has only their ends, whose ids are
        in `ndata[NID]`. `store_ids` has no effect.
        """
        ids = self._edge_ids_by_type(edges)
        ends = {etype: self.find_edges(own, etype) for etype, own in ids.items()}
        graph = self._compact([ends])[0] if relabel_nodes else make_graph(ends, self._node_counts())
        for etype, own in ids.items():
            graph.edges[etype].data[EID] = own
        return graph

    def sample_neighbors(
        self,
        seed_nodes: Any,
        fanout: Any,
        edge_dir: str = "in",
        prob: str | None = None,
        exclude_edges: Any = None,
        replace: bool = False,
        etype_sorted: bool = True,
        output_device: Any = None,
    ) -> Any:
        """Samples one hop, and returns a graph of all nodes with the edges that were drawn.

        Args:
            seed_nodes: The nodes' ids, or a dict of them by type.
            fanout: The most edges of each type for a node, or -1 for all. It may be a dict by type.
            edge_dir: "in" or "out".
            prob: The name of an edge feature, in proportion to which edges are drawn.
            exclude_edges: The ids of edges to drop if they are drawn, or a dict of them by type.
            replace: Draw with replacement.
            etype_sorted: Has no effect.
            output_device: Where to put the result.
        """
        arguments = self._sampling_arguments(seed_nodes, [fanout], prob, exclude_edges)
        sample = self._graph.sample(**arguments, direction=edge_dir, replace=replace)
        nodes = typed_field(sample.nodes, self.ntypes)
        sources, targets, ids = (
            typed_field(field, self.canonical_etypes)
            for field in (sample.sources, sample.targets, sample.edge_ids)
        )
        ends = {key: (nodes[key[0]][sources[key]], nodes[key[2]][targets[key]]) for key in ids}
        frontier = make_graph(ends, self._node_counts())
        for etype, own in ids.items():
            frontier.edges[etype].data[EID] = own
        return frontier if output_device is None else frontier.to(output_device)

    def _node_counts(self) -> dict[str, int]:
        return {ntype: self.num_nodes(ntype) for ntype in self.ntypes}

    def _edge_ids_by_type(self, edges: Any) -> dict[EdgeType, Tensor]:
        by_type = edges if isinstance(edges, Mapping) else {None: edges}
        return {self.to_canonical_etype(key): as_tensor(ids) for key, ids in by_type.items()}

    def _compact(self, edge_sets: list[Edges]) -> list[Any]:
        """Returns a graph for each set of edges. All have the same nodes: the ends of any edge."""
        ends: dict[str, list[Tensor]] = {ntype: [torch.arange(0)] for ntype in self.ntypes}
        for edges in edge_sets:
            for (source_type, _, target_type), (sources, targets) in edges.items():
                ends[source_type].append(sources)
                ends[target_type].append(targets)
        nodes = {ntype: torch.cat(own).unique() for ntype, own in ends.items()}
        graphs = []
        for edges in edge_sets:
            local = {
                key: (torch.searchsorted(nodes[key[0]], u), torch.searchsorted(nodes[key[2]], v))
                for key, (u, v) in edges.items()
            }
            graphs.append(make_graph(local, {ntype: len(ids) for ntype, ids in nodes.items()}))
            for ntype, ids in nodes.items():
                graphs[-1].nodes[ntype].data[NID] = ids
        return graphs

    def _weights(self, prob: str | None) -> list[Table]:
        tensors = [self.edges[etype].data.get(prob) for etype in self.canonical_etypes]
        found = [tensor for tensor in tensors if tensor is not None]
        if prob is not None and (not found or not all(isinstance(t, DistTensor) for t in found)):
            raise Refused(f"the edges have no DistTensor {prob!r} to sample by")
        return [self._client._table(tensor.kvstore_key) for tensor in found]

    def _sampling_arguments(
        self, seeds: Any, fanouts: list[Any], prob: str | None, excluded: Any
    ) -> dict[str, Any]:
        """Converts DGL's arguments to those of `Graph.sample`. The first fanout is the seeds'."""
        by_type: dict[EdgeType, list[int]] = {etype: [] for etype in self.canonical_etypes}
        for fanout in fanouts:
            given = fanout if isinstance(fanout, Mapping) else dict.fromkeys(by_type, fanout)
            for etype, count in given.items():
                by_type[self.to_canonical_etype(etype)].append(count)
        if excluded is not None and not isinstance(excluded, Mapping):
            types, ids = self._book.map_to_per_etype(excluded)
            excluded = {key: ids[types == at] for at, key in enumerate(self.canonical_etypes)}
        seeds = seeds if isinstance(seeds, Mapping) else {None: seeds}
        return {
            "seeds": {key: as_tensor(ids) for key, ids in seeds.items()} or torch.arange(0),
            "fanouts": by_type,
            "weight": self._weights(prob),
            "exclude": excluded,
            "seed": int(torch.randint(2**62, ())),
        }


def sample_neighbors(
    g: DistGraph,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    exclude_edges: Any = None,
    replace: bool = False,
    etype_sorted: bool = True,
    use_graphbolt: bool = False,
) -> Any:
    """Returns `g.sample_neighbors` of the other arguments. The last two have no effect."""
    return g.sample_neighbors(nodes, fanout, edge_dir, prob, exclude_edges, replace)


sample_etype_neighbors = sample_neighbors


def in_subgraph(g: DistGraph, nodes: Any) -> Any:
    """Returns a graph of all nodes, with all the edges into `nodes`."""
    return g.sample_neighbors(nodes, -1)


def find_edges(g: DistGraph, edge_ids: Ids) -> tuple[Tensor, Tensor]:
    """Returns the edges' sources and their targets. All three are homogeneous ids."""
    book = g.get_partition_book()
    types, ids = book.map_to_per_etype(edge_ids)
    ends = torch.empty_like(ids), torch.empty_like(ids)
    for number, etype in enumerate(g.canonical_etypes):
        own = types == number
        for out, found, ntype in zip(ends, g.find_edges(ids[own], etype), etype[::2], strict=True):
            out[own] = book.map_to_homo_nid(found, ntype)
    return ends
