"""The seeds and the results of `Graph.sample`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from rowfleet._arrays import Array, Ids

# A triple of source type, relation and target type. As an argument it may also be "SRC:REL:DST", or
# the relation alone if no other type has it.
EdgeType = tuple[str, str, str]
# For a graph with several types, a dict from the node or edge type to such a value.
ByType = Any


@dataclass(frozen=True, eq=False)
class Links:
    """Seeds for link prediction: pairs of nodes, whose ends are all expanded.

    Attributes:
        edge_ids: Edges of the graph.
        pairs: In place of `edge_ids`, any sources and targets, as two arrays or one of the
            shape [2, n].
        edge_type: The links' type, if the graph has several.
        times: For sampling by time, each link's. By default they are the edges' own.
        negatives: The number of other targets to draw for each link, uniformly. They may happen to
            be real ones.
        exclude: "links" drops the sampled edges that join a link's ends, so that the model cannot
            see the answer. "reverse" also drops those that join them the other way.
        reverse_type: The type of those. By default it is the type whose relation is "rev_" and the
            links' own, or else the links' type.
    """

    edge_ids: Ids = None
    _: KW_ONLY
    pairs: Any = None
    edge_type: EdgeType | str | None = None
    times: Array = None
    negatives: int = 0
    exclude: Literal["links", "reverse"] | None = None
    reverse_type: EdgeType | str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Subgraph:
    """The sampled nodes and edges, with their features. A *position* is an index into `nodes`.

    The arrays are tensors if the seeds were, and otherwise NumPy's. If the graph has several types,
    each array or list but the links' is a dict by node or edge type, and a position is among the
    nodes of one type.

    Attributes:
        nodes: The nodes' ids: the seeds first, as they were given, and then each hop's new nodes.
        sources: The position of each edge's source. For incoming edges, that is the neighbour.
        targets: The position of each edge's target. For incoming edges, that is the node that was
            expanded.
        edge_ids: The edges' ids, hop by hop.
        features: By name, a row for each of `nodes`.
        edge_features: By name, a row for each of `edge_ids`.
        nodes_per_hop: The number of seeds, and then of each hop's new nodes.
        edges_per_hop: The number of each hop's edges. An induced subgraph has only their total.
        subgraphs: If they are disjoint, the number of each node's seed. Otherwise None.
        link_sources: If the seeds were `Links`, the position of each one's source. Otherwise None.
        link_targets: The same for their targets.
        negative_targets: The same for their negative targets, with the shape [links, negatives].
    """

    nodes: ByType
    sources: ByType
    targets: ByType
    edge_ids: ByType
    features: dict[str, ByType]
    edge_features: dict[str, ByType]
    nodes_per_hop: ByType
    edges_per_hop: ByType
    subgraphs: ByType = None
    link_sources: Array = None
    link_targets: Array = None
    negative_targets: Array = None

    def __repr__(self) -> str:
        def size(ids: ByType) -> object:
            return (
                {key: len(one) for key, one in ids.items()} if isinstance(ids, dict) else len(ids)
            )

        return (
            f"Subgraph(nodes={size(self.nodes)}, edges={size(self.edge_ids)}, "
            f"features={[*self.features, *self.edge_features]})"
        )
