"""Sampling the graph that the servers hold. See docs/sampling.md."""

import operator
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from rowfleet import _core, _fork_relay, _sample_call
from rowfleet._arrays import Array, Ids, as_result
from rowfleet._connection import Connection
from rowfleet._sample_call import Types, WantedFeature, flat_ids
from rowfleet.books import Policy
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.futures import Future
from rowfleet.subgraph import EdgeType, Links, Subgraph
from rowfleet.table import Table

Direction = Literal["in", "out"]
# The name of a feature, which stands for its table in each type that has one, or else a table.
Feature = str | Table


def _is_outgoing(direction: Direction) -> bool:
    if direction not in ("in", "out"):
        raise InvalidArgument(f'the direction is {direction!r}, and not "in" or "out"')
    return direction == "out"


def _listed(features: Feature | Iterable[Feature] | None) -> list[Feature]:
    return [features] if isinstance(features, str | Table) else list(features or ())


class _SampleFuture(Future[Subgraph]):
    """Keeps its graph alive, and makes it open the features again if one has been replaced."""

    def __init__(
        self, graph: "Graph", call: _core.PendingCall, finish: Callable[[], Subgraph]
    ) -> None:
        super().__init__(call, finish)
        self._graph = graph

    def result(self, timeout: float | None = None) -> Subgraph:
        try:
            return super().result(timeout)
        except NotFound:
            self._graph._tables.clear()
            raise


class Graph:
    """The graph that the servers were given with `--part-config`. `Client.graph` returns it.

    A node or an edge is known by its type and its id within that type, which is also its row in
    the type's tables. It is thread-safe, and can be pickled like its client.

    Attributes:
        client: The connection to the fleet.
        name: The graph's name.
        node_types: The names of the node types. If the graph names none, there is one, "_N".
        edge_types: The `(source, relation, target)` triple of each edge type.
    """

    def __init__(self, client: Connection, native: _core.Graph) -> None:
        self.client: Any = client
        self._native = native
        self.name, nodes, edges = self._native.attributes()
        self._types = Types([*map(Policy, nodes)], [*map(Policy, edges)])
        self.node_types: list[str] = list(self._types.nodes)
        self.edge_types: list[EdgeType] = list(self._types.edges)
        self._tables: dict[tuple[str, bool], list[Table]] = {}
        _fork_relay.owners.add(self)

    def num_nodes(self, node_type: str | None = None) -> int:
        """Returns the number of nodes of a type, which may be left out if there is only one."""
        return self._types.nodes[self._types.node(node_type)].rows

    def num_edges(self, edge_type: EdgeType | str | None = None) -> int:
        """Returns the number of edges of a type, which may be left out if there is only one."""
        return self._types.edges[self._types.edge(edge_type)].rows

    def degrees(
        self, nodes: Ids, edge_type: EdgeType | str | None = None, direction: Direction = "in"
    ) -> Array:
        """Returns how many edges of a type enter each node, or with "out" leave it."""
        outgoing, key = _is_outgoing(direction), self._types.edge(edge_type)
        ids = flat_ids(nodes, self._types.nodes[key[0 if outgoing else 2]], "the nodes")
        return as_result(self._native.degrees(ids, ":".join(key), outgoing), nodes)

    def find_edges(
        self, edge_ids: Ids, edge_type: EdgeType | str | None = None
    ) -> tuple[Array, Array]:
        """Returns the ids of the edges' sources, and those of their targets."""
        key = self._types.edge(edge_type)
        ids = flat_ids(edge_ids, self._types.edges[key], "the edge ids")
        sources, targets = self._native.find_edges(ids, ":".join(key))
        return as_result(sources, edge_ids), as_result(targets, edge_ids)

    def sample(
        self,
        seeds: Ids | Mapping[str, Ids] | Links,
        fanouts: Sequence[int] | Mapping[Any, Sequence[int]],
        **options: Any,
    ) -> Subgraph:
        """Samples the seeds' neighbourhoods, and pulls the features of what it finds.

        Args:
            seeds: The nodes to start from, as ids or a mask, or a dict of those by node type. For
                link prediction, `Links`.
            fanouts: For each hop, starting at the seeds, the most edges of each type to draw for a
                node, or -1 for all. It may be a dict with such a list for every edge type.
            **options: These, all by keyword:

                seed: An integer. The same call with the same seed gives the same subgraph, through
                    retries and failovers. By default it is drawn with Python's `random`.
                features: The names of the node features to pull, or tables. A name that no node has
                    is looked for among the edges.
                edge_features: The same, for the edges.
                replace: Draw with replacement, so that a node with any edge gets its whole fanout.
                direction: "in" follows the edges that enter a node, and "out" those that leave it.
                weight: The name of a feature, or tables, with a number for each edge, or else for
                    each neighbour. Edges are drawn in proportion to it, and never if it is 0.
                time: The same, with an integer time. Only edges that are not after their seed's
                    time are drawn, and the subgraphs are disjoint.
                seed_times: Each seed's time, in the form of `seeds`. By default, its own `time`.
                latest: With `time`, take the latest edges, and not a random choice.
                disjoint: Give each seed a subgraph of its own.
                induced: Return all edges between the nodes found, in place of those drawn.
                expand_all: Have each hop expand all the nodes so far, as DGL does, and not only the
                    newest, as PyG does.
                exclude: The ids of edges to drop if they are drawn, a dict of those by type, or
                    `Links` that are not seeds.
                max_edges: The most edges that the sample may have. It is 100 million by default.

        Raises:
            OutOfRange: A seed is not a node of the graph.
            ResourceExhausted: The sample would have more than `max_edges`.

        Example::

            batch = client.graph().sample(seeds, [15, 10], features=["x", "y"])
            scores = model(batch.features["x"], torch.stack([batch.sources, batch.targets]))
        """
        try:
            request, finish = self._prepare(seeds, fanouts, **options)
            return finish(self._native.sample(request))
        except NotFound:
            self._tables.clear()  # A feature's table may have been replaced.
        request, finish = self._prepare(seeds, fanouts, **options)
        return finish(self._native.sample(request))

    def sample_async(
        self,
        seeds: Ids | Mapping[str, Ids] | Links,
        fanouts: Sequence[int] | Mapping[Any, Sequence[int]],
        **options: Any,
    ) -> Future[Subgraph]:
        """Starts a `sample` on another thread. Use it with `rowfleet.prefetch`.

        The arguments are copied. `flush` and `barrier` do not wait for it, and its features may
        include pushes that are made after this call.
        """
        if _core.is_forked():
            subgraph = self.sample(seeds, fanouts, **options)
            return Future(_fork_relay.FINISHED_CALL, lambda: subgraph)
        request, finish = self._prepare(seeds, fanouts, **options)
        call, result = self._native.start_sample(request)
        return _SampleFuture(self, call, lambda: finish(result.take()))

    def feature_tables(self, name: str, *, of_edges: bool = False) -> list[Table]:
        """Returns the tables of a feature: one for each type of node, or of edge, that has it.

        Example::

            for table in graph.feature_tables("feat"):
                table.make_read_only()
                table.set_cache(2 << 30)
        """
        return list(self._open(name, of_edges))

    def _open(self, feature: Feature, of_edges: bool) -> list[Table]:
        """Looks on the other side too, if the side that is asked for has no such feature."""
        if isinstance(feature, Table):
            return [feature]
        if not isinstance(feature, str):
            raise InvalidArgument(f"a feature is a name or a table, and not {feature!r}")
        if (tables := self._tables.get((feature, of_edges))) is None:
            try:
                natives = self._native.feature(feature, not of_edges)
            except NotFound as error:
                try:
                    natives = self._native.feature(feature, of_edges)
                except NotFound:
                    raise error from None
            tables = [Table(self.client, native) for native in natives]
            self._tables[feature, of_edges] = tables
        return tables

    def _prepare(
        self,
        seeds: Any,
        fanouts: Any,
        *,
        seed: int | None = None,
        features: Feature | Iterable[Feature] | None = None,
        edge_features: Feature | Iterable[Feature] | None = None,
        replace: bool = False,
        direction: Direction = "in",
        weight: Feature | Iterable[Feature] | None = None,
        time: Feature | Iterable[Feature] | None = None,
        seed_times: Any = None,
        latest: bool = False,
        disjoint: bool = False,
        induced: bool = False,
        expand_all: bool = False,
        exclude: Any = None,
        max_edges: int | None = None,
    ) -> tuple[dict[str, Any], Callable[[Any], Subgraph]]:
        wanted = [
            WantedFeature(one if isinstance(one, str) else one.name, table, of_edges)
            for of_edges, listed in ((False, features), (True, edge_features))
            for one in _listed(listed)
            for table in self._open(one, of_edges)
        ]

        def natives(listed: Any) -> list[_core.Table]:
            return [table._native for one in _listed(listed) for table in self._open(one, True)]

        request = {
            **_sample_call.convert_seeds(seeds, seed_times, self._types),
            **_sample_call.convert_fanouts(fanouts, self._types),
            **_sample_call.convert_excluded(exclude, self._types),
            "seed": random.getrandbits(64) if seed is None else operator.index(seed) % 2**64,
            "features": [feature.table._native for feature in wanted],
            "weights": natives(weight),
            "times": natives(time),
            "outgoing": _is_outgoing(direction),
            "replace": bool(replace),
            "latest": bool(latest),
            "disjoint": bool(disjoint),
            "induced": bool(induced),
            "expand_all": bool(expand_all),
            "max_edges": max_edges,
        }
        example = _sample_call.example_of(seeds)
        return request, partial(
            _sample_call.to_subgraph,
            request=request,
            wanted=wanted,
            types=self._types,
            example=example,
        )

    def __repr__(self) -> str:
        nodes, edges = (
            {key: policy.rows for key, policy in side.items()}
            for side in (self._types.nodes, self._types.edges)
        )
        return f"Graph({self.name!r}, nodes={nodes}, edges={edges})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.client.graph, ()

    def __deepcopy__(self, memo: object) -> "Graph":
        return self
