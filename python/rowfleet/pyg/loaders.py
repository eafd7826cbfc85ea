"""PyG's neighbour loaders, for a graph whose edges and features stay on the servers."""

import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

import torch
import torch_geometric.loader
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler.base import SubgraphType

from rowfleet.client import Client
from rowfleet.errors import InvalidArgument, NotFound
from rowfleet.futures import read_ahead
from rowfleet.pyg._inputs import seed_ids, seed_values
from rowfleet.pyg._sampler import FleetSampler, StartedSample
from rowfleet.pyg.seeds import is_a_share, share_of
from rowfleet.sampling import Graph
from rowfleet.table import Table

# These are about worker processes and a local graph's order, of which there is none.
_IGNORED = (
    "num_workers",
    "persistent_workers",
    "multiprocessing_context",
    "worker_init_fn",
    "timeout",
    "filter_per_worker",
    "is_sorted",
)


def _graph_of(data: Graph | Client) -> Graph:
    if isinstance(data, Graph | Client):
        return data if isinstance(data, Graph) else data.graph()
    raise InvalidArgument(
        f"this loader takes client.graph(), and not a {type(data).__name__}; write a Data with "
        "rowfleet.partition_graph, and start the fleet with that as its part_config"
    )


def _feature_tables(graph: Graph, attributes: Collection[str] | None) -> list[Table]:
    found = {
        spec.name: spec.name.removeprefix(f"{spec.policy}~")
        for spec in graph.client.tables()
        if spec.policy in graph._types.by_policy and spec.name.startswith(f"{spec.policy}~")
    }
    attributes = [attributes] if isinstance(attributes, str) else attributes
    if missing := set(attributes or ()) - set(found.values()):
        raise NotFound(f"the graph has no feature {min(missing)!r}; it has {sorted(found)}")
    wanted = [name for name in sorted(found) if attributes is None or found[name] in attributes]
    return [graph.client.table(name) for name in wanted]


class _FleetLoader:
    """What both loaders add to PyG's own base classes, which assemble the batches."""

    def _prepare(
        self,
        graph: Graph,
        is_hetero: bool,
        attributes: Collection[str] | None,
        transform: Callable[[Any], Any] | None,
        options: dict[str, Any],
        **sampling: Any,
    ) -> tuple[Any, FleetSampler]:
        """Takes its own keys out of `options`. Returns a graph with no edges, and the sampler."""
        if options.pop("neighbor_sampler", None) is not None:
            raise InvalidArgument("a neighbor_sampler holds a local graph, so it cannot be used")
        if options.get("batch_size", 1) is None:
            raise InvalidArgument("batch_size cannot be None")
        for name in _IGNORED:
            options.pop(name, None)
        kind = sampling.pop("subgraph_type") if options.pop("directed", True) else "induced"
        self._depth = options.pop("prefetch_factor", None)
        self._pins = options.pop("pin_memory", False) and torch.cuda.is_available()
        self._graph, self._attributes, self._transform = graph, attributes, transform
        sampling.update(subgraph_type=SubgraphType(kind), generator=options.get("generator"))
        self._fleet_sampler = FleetSampler(graph=graph, is_hetero=is_hetero, **sampling)
        self._has_custom_output = options.get("transform_sampler_output") is not None
        self._open_features()
        empty = HeteroData() if is_hetero else Data()
        for name in graph.node_types:
            (empty[name] if is_hetero else empty).num_nodes = graph.num_nodes(name)
        for store in [empty[key] for key in graph.edge_types] if is_hetero else [empty]:
            store.edge_index = torch.empty(2, 0, dtype=torch.long)
        return empty, self._fleet_sampler

    def _open_features(self) -> None:
        self._tables = _feature_tables(self._graph, self._attributes)
        sampler = self._fleet_sampler
        keeps_edges = sampler.subgraph_type != SubgraphType.bidirectional
        # The others can be pulled only once it is known which nodes and edges are in the batch.
        sampler.features = tuple(
            table
            for table in self._tables
            if not self._has_custom_output and (keeps_edges or table.name.startswith("node~"))
        )

    def _own_share(
        self, given: Any, ids: Tensor, split: bool | None, even: bool, options: dict[str, Any]
    ) -> Tensor:
        """Returns this rank's positions in `ids`, in their order."""
        client = self._graph.client
        is_split = is_a_share(given) or isinstance(options.get("sampler"), DistributedSampler)
        if client.world_size <= 1 or (is_split if split is None else not split):
            return torch.arange(len(ids))
        if split is None and client.rank == 0:
            logging.getLogger("rowfleet").warning(
                f"{type(self).__name__} deals its {len(ids)} seeds to {client.world_size} ranks; "
                "pass split=False if they are this rank's own, or split=True to hide this line"
            )
        return ids.argsort(stable=True)[share_of(len(ids), client, even)].sort().values

    def filter_fn(self, out: StartedSample) -> Any:
        output, fetched = self._fleet_sampler.finish(out)
        batch = super().filter_fn(output)  # type: ignore[misc]
        for store in batch.node_stores:
            del store.num_nodes  # It follows from n_id, as in PyG's batches.
        for table in self._tables:
            key = self._graph._types.by_policy[table.policy.name]
            store = batch[key] if self._fleet_sampler.is_hetero else batch
            rows = fetched.get(table.name)
            if rows is None:
                rows = table.pull(store.n_id if isinstance(key, str) else store.e_id)
            store[self._attribute_of(table)] = rows
        batch = batch if self._transform is None else self._transform(batch)
        return batch.pin_memory() if self._pins else batch

    def _attribute_of(self, table: Table) -> str:
        name = table.name.removeprefix(f"{table.policy.name}~")
        # A Data has one namespace for the features of its nodes and of its edges.
        rival = f"node~{self._graph.node_types[0]}~{name}"
        clashes = table.name != rival and any(other.name == rival for other in self._tables)
        return f"edge_{name}" if clashes and not self._fleet_sampler.is_hetero else name

    def __iter__(self) -> Iterator[Any]:
        self._graph._tables.clear()
        self._open_features()
        depth = 2 if self._depth is None else self._depth
        started = DataLoader._get_iterator(self)  # type: ignore[arg-type]
        yield from map(self.filter_fn, read_ahead(started, depth))


def _select(values: Any, positions: Tensor) -> Any:
    return None if values is None else torch.as_tensor(values)[positions]


class NeighborLoader(_FleetLoader, torch_geometric.loader.NodeLoader):  # type: ignore[misc]
    """`torch_geometric.loader.NeighborLoader`, sampling on the servers.

    It takes PyG's arguments, and gives the same `Data`, or `HeteroData` if the graph has several
    types or `input_nodes` names one. The next `prefetch_factor` batches, two by default, are
    sampled on threads while you train, so `num_workers` has no effect. These arguments differ or
    are new:

    Args:
        data: `client.graph()`, or the client.
        input_nodes: As in PyG, in the fleet's ids. A mask may be a feature's name or table.
        input_time: It too may be a feature's name or table.
        attributes: The names of the node and edge features to put in a batch. By default it has
            all.
        split: Whether each rank takes its own share of `input_nodes`, as `split_seeds` cuts them.
            By default it does, unless they come from `split_seeds` or a `DistributedSampler`.
        even: Give all ranks equally many seeds, and so equally many batches, by repeating a few.

    Example::

        train = client.table("node~_N~train_mask")
        loader = NeighborLoader(client.graph(), [15, 10], train, batch_size=1024, shuffle=True)
    """

    def __init__(
        self,
        data: Graph | Client,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        *,
        attributes: Collection[str] | None = None,
        split: bool | None = None,
        even: bool = True,
        **kwargs: Any,
    ) -> None:
        graph = _graph_of(data)
        if input_time is not None and time_attr is None:
            raise InvalidArgument("input_time needs a time_attr")
        named, given = None, input_nodes
        if isinstance(given, str) and (given in graph.node_types or graph._types.several):
            named, given = given, None
        elif isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str):
            named, given = given
        elif isinstance(given, Table) and graph._types.several:
            named = graph._types.by_policy.get(given.policy.name)
        if named is None and len(graph.node_types) > 1:
            raise InvalidArgument(
                f"input_nodes must be TYPE or (TYPE, seeds), of {graph.node_types}"
            )
        node_type = graph._types.node(named)
        policy = graph._types.nodes[node_type]
        ids, by_mask = seed_ids(graph, policy, given, "input_nodes")
        times = seed_values(graph, policy, input_time, ids, len(ids), "input_time")
        kwargs["transform_sampler_output"] = transform_sampler_output
        is_hetero = graph._types.several or named is not None
        empty, sampler = self._prepare(
            graph,
            is_hetero,
            attributes,
            transform,
            kwargs,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
        )
        own = self._own_share(given, ids, split, even, kwargs)
        input_id = _select(kwargs.pop("input_id", None), own)
        super().__init__(
            empty,
            sampler,
            input_nodes=(node_type, ids[own]) if is_hetero else ids[own],
            input_time=_select(times, own),
            input_id=(ids[own] if by_mask else own) if input_id is None else input_id,
            filter_per_worker=False,
            **kwargs,
        )


class LinkNeighborLoader(_FleetLoader, torch_geometric.loader.LinkLoader):  # type: ignore[misc]
    """`torch_geometric.loader.LinkNeighborLoader`, sampling on the servers.

    It takes PyG's arguments, and `data`, `attributes`, `split` and `even` as `NeighborLoader` does.
    With no `edge_label_index`, or only its type, the seeds are all the edges of the type, whose
    ends are looked up batch by batch. As in PyG, a batch may contain its own seed edges, unless you
    `exclude` them.

    Args:
        edge_ids: The seeds as edges of the graph: their ids, a mask, or a table that holds a mask.
            `edge_label_index` then gives at most their type.
        edge_label, edge_label_time: If the seeds are edges of the graph, each may be a feature's
            name or table.
        exclude: "links" drops the sampled edges that join the ends of a batch's positive seeds, and
            "reverse" also those that join them the other way.
        reverse_type: The type of those, as in `rowfleet.Links`.

    Example::

        rates = "user", "rates", "film"
        loader = LinkNeighborLoader(graph, [10, 5], rates, neg_sampling="binary", batch_size=256)
    """

    def __init__(
        self,
        data: Graph | Client,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        *,
        edge_ids: Any = None,
        exclude: Literal["links", "reverse"] | None = None,
        reverse_type: Any = None,
        attributes: Collection[str] | None = None,
        split: bool | None = None,
        even: bool = True,
        **kwargs: Any,
    ) -> None:
        graph = _graph_of(data)
        if (edge_label_time is None) != (time_attr is None):
            raise InvalidArgument("sampling links by time takes both edge_label_time and time_attr")
        named: Any = None
        given = edge_label_index
        if isinstance(given, str) or (
            isinstance(given, tuple | list) and isinstance(given[-1], str)
        ):
            named, given = given, None
        elif isinstance(given, tuple | list) and isinstance(given[0], tuple | str | None):
            named, given = given
        if named is None and len(graph.edge_types) > 1:
            raise InvalidArgument(
                f"edge_label_index must be TYPE or (TYPE, pairs), of {graph.edge_types}"
            )
        edge_type = graph._types.edge(named)
        policy = graph._types.edges[edge_type]
        if given is not None:
            pairs = torch.stack([torch.as_tensor(ends).cpu().long() for ends in given])
            if edge_ids is not None or pairs.dim() != 2 or len(pairs) != 2:
                raise InvalidArgument(
                    f"edge_label_index has the shape {list(pairs.shape)}; give one of the shape "
                    "[2, links], or else edge_ids"
                )
        else:
            pairs = seed_ids(graph, policy, edge_ids, "edge_ids")[0].expand(2, -1)
        ids = pairs[0] if given is None else None
        labels = seed_values(graph, policy, edge_label, ids, pairs.shape[1], "edge_label")
        times = seed_values(graph, policy, edge_label_time, ids, pairs.shape[1], "edge_label_time")
        kwargs["transform_sampler_output"] = transform_sampler_output
        is_hetero = graph._types.several or named is not None
        empty, sampler = self._prepare(
            graph,
            is_hetero,
            attributes,
            transform,
            kwargs,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            has_edge_ids=given is None,
            exclude=exclude,
            reverse_type=reverse_type,
        )
        own = self._own_share(edge_ids, pairs[1], split, even, kwargs)
        pairs = pairs[0, own].expand(2, -1) if given is None else pairs[:, own]
        input_id = _select(kwargs.pop("input_id", None), own)
        super().__init__(
            empty,
            sampler,
            edge_label_index=(edge_type, pairs) if is_hetero else pairs,
            edge_label=_select(labels, own),
            edge_label_time=_select(times, own),
            neg_sampling=neg_sampling,
            neg_sampling_ratio=neg_sampling_ratio,
            input_id=own if input_id is None else input_id,
            filter_per_worker=False,
            **kwargs,
        )
        # PyG moves labels that begin at 0 up by one, to make room for the negatives' 0. All ranks
        # must agree on that, whichever labels their shares have.
        if labels is not None and self.neg_sampling is not None:
            self.input_data.label = _select(labels + int(labels.min() == 0), own)
