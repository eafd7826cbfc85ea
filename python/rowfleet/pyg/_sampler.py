"""A PyG sampler that starts each sample on the servers, and returns before it is done."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput
from torch_geometric.sampler.base import NumNeighbors, SubgraphType
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

from rowfleet._sample_call import typed_field
from rowfleet.errors import InvalidArgument
from rowfleet.futures import Future
from rowfleet.pyg.seeds import pieces_of
from rowfleet.sampling import Graph
from rowfleet.subgraph import Links, Subgraph
from rowfleet.table import Table


@dataclass
class StartedSample:
    """PyG's functions that choose the seeds take this for their output, and fill it in."""

    future: Future[Subgraph]
    # If disjoint, for each seed the subgraph that PyG counts it to. By node type, if there are any.
    batch: Any
    metadata: Any = None


class _NodeTimes:
    """Stands for the tensor of all nodes' times, where PyG draws negatives that exist in time."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, ids: Tensor) -> Any:
        return self._table.read(ids).reshape(ids.shape)

    def argmin(self) -> int:
        return self._earliest

    @cached_property
    def _earliest(self) -> int:
        pieces = pieces_of(self._table)
        return min((int(rows.min()), first + int(rows.argmin())) for first, rows in pieces)[1]


@dataclass(kw_only=True, eq=False)
class FleetSampler(BaseSampler):  # type: ignore[misc]
    graph: Graph
    is_hetero: bool
    num_neighbors: Any
    replace: bool
    subgraph_type: SubgraphType
    disjoint: bool
    temporal_strategy: str
    time_attr: str | None
    weight_attr: str | None
    generator: torch.Generator | None
    # Both rows of a link loader's input then hold the edges' ids, and not their ends.
    has_edge_ids: bool = False
    exclude: Any = None
    reverse_type: Any = None
    features: tuple[Table, ...] = ()

    def __post_init__(self) -> None:
        if self.temporal_strategy not in ("uniform", "last"):
            raise InvalidArgument(
                f'temporal_strategy is {self.temporal_strategy!r}, and not "uniform" or "last"'
            )
        if isinstance(self.num_neighbors, NumNeighbors):
            self.num_neighbors = self.num_neighbors.get_values(self.graph.edge_types)
        self.disjoint |= self.time_attr is not None
        self._node_times = {
            self.graph._types.by_policy[table.policy.name]: _NodeTimes(table)
            for table in ([] if self.time_attr is None else self.graph._open(self.time_attr, True))
            if table.policy.name.startswith("node~")
        }

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        return node_sample(index, self._start)

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        if self.has_edge_ids:
            sources, targets = self.graph.find_edges(index.row, index.input_type)
            index = replace(index, row=sources, col=targets)
        counts: Any = {name: self.graph.num_nodes(name) for name in self.graph.node_types}
        times: Any = self._node_times or None
        if not self.is_hetero:
            counts, times = self.graph.num_nodes(), next(iter(self._node_times.values()), None)
        excluded = self.exclude and Links(
            pairs=(index.row, index.col),
            edge_type=index.input_type,
            exclude=self.exclude,
            reverse_type=self.reverse_type,
        )
        start = partial(self._start, exclude=excluded)
        return edge_sample(index, start, counts, self.disjoint, times, neg_sampling)

    def _start(self, seeds: Any, seed_times: Any, exclude: Links | None = None) -> StartedSample:
        future = self.graph.sample_async(
            seeds,
            self.num_neighbors,
            seed=int(torch.randint(2**62, (), generator=self.generator)),
            features=self.features,
            replace=self.replace,
            weight=self.weight_attr,
            time=self.time_attr,
            seed_times=seed_times,
            latest=self.temporal_strategy == "last" and self.time_attr is not None,
            disjoint=self.disjoint,
            induced=self.subgraph_type == SubgraphType.induced,
            exclude=exclude,
        )
        if not isinstance(seeds, Mapping):
            return StartedSample(future, torch.arange(len(seeds)))
        numbers = torch.arange(sum(map(len, seeds.values())))
        return StartedSample(future, dict.fromkeys(self.graph.node_types, numbers))

    def finish(self, started: StartedSample) -> tuple[Any, dict[str, Tensor]]:
        """Returns PyG's output, and the rows of the `features` by their tables' names."""
        sample = started.future.result()
        several = self.graph._types.several

        def typed(value: Any, keys: list[Any]) -> Any:
            return typed_field(value, keys) if self.is_hetero else value

        nodes, edges = self.graph.node_types, self.graph.edge_types
        batch = typed(sample.subgraphs, nodes) if self.disjoint else None
        if isinstance(batch, dict):
            batch = {name: started.batch[name][numbers] for name, numbers in batch.items()}
        elif batch is not None:
            batch = started.batch[batch]
        has_hops = self.subgraph_type != SubgraphType.induced
        output = (HeteroSamplerOutput if self.is_hetero else SamplerOutput)(
            node=typed(sample.nodes, nodes),
            row=typed(sample.sources, edges),
            col=typed(sample.targets, edges),
            edge=typed(sample.edge_ids, edges),
            batch=batch,
            num_sampled_nodes=typed(sample.nodes_per_hop, nodes) if has_hops else None,
            num_sampled_edges=typed(sample.edges_per_hop, edges) if has_hops else None,
            metadata=started.metadata,
        )
        if self.subgraph_type == SubgraphType.bidirectional:
            output = output.to_bidirectional()
        return output, {
            name: next(iter(rows.values())) if several else rows
            for name, rows in sample.features.items()
        }
