"""DGL's distributed loaders, which give the blocks of one batch of seeds after another."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from rowfleet._sample_call import typed_field
from rowfleet.dgl._graphs import make_block
from rowfleet.dgl.distributed.dist_graph import DistGraph
from rowfleet.dgl.distributed.graph_partition_book import as_tensor
from rowfleet.dgl.distributed.kvstore import Refused
from rowfleet.dgl.distributed.names import EID, NID, EdgeType
from rowfleet.futures import read_ahead
from rowfleet.subgraph import Subgraph

# Waits for a batch that has been started, and returns it.
_Finish = Callable[[], Any]
_SAMPLED_IN_ONE_CALL = "NeighborSampler", "MultiLayerFullNeighborSampler"


class DistDataLoader:
    """Yields `collate_fn` of each batch of the dataset's items, which it gets as a list.

    Args:
        dataset: The items, such as a tensor of node ids.
        batch_size: The number of items in a batch.
        shuffle: Give the items in a new random order each time.
        collate_fn: Runs in this process, when its batch is due.
        drop_last: Leave out a last batch that is short.
        queue_size: The number of batches that the node and edge loaders sample ahead.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        shuffle: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        queue_size: int | None = None,
    ) -> None:
        if batch_size < 1:
            raise Refused(f"batch_size is {batch_size}, and must be 1 or more")
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.collate_fn = collate_fn
        self.drop_last = drop_last
        self.queue_size = 2 if queue_size is None else queue_size
        self._batches: Iterator[Any] | None = None

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> "DistDataLoader":
        self._batches = self._one_epoch()
        return self

    def __next__(self) -> Any:
        return next(self._batches or iter(self))

    def _one_epoch(self) -> Iterator[Any]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.dataset))
        started = map(self._start, order.split(self.batch_size)[: len(self)])
        for finish in read_ahead(started, self.queue_size):
            yield finish()

    def _start(self, places: Tensor) -> _Finish:
        def collate() -> Any:
            if isinstance(self.dataset, Tensor):
                items = self.dataset[places].tolist()
            else:
                items = [_as_scalars(self.dataset[place]) for place in places.tolist()]
            return items if self.collate_fn is None else self.collate_fn(items)

        return collate


def _as_scalars(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_as_scalars, item))
    return item.item() if hasattr(item, "item") else item


def _to_blocks(g: DistGraph, sample: Subgraph) -> list[Any]:
    """Returns a block for each hop of a sample that expanded all nodes. The seeds' is the last."""
    nodes, node_ends = (typed_field(one, g.ntypes) for one in (sample.nodes, sample.nodes_per_hop))
    node_ends = {ntype: list(accumulate(counts)) for ntype, counts in node_ends.items()}
    counts = typed_field(sample.edges_per_hop, g.canonical_etypes)
    sources, targets, ids = (
        {key: one.split(counts[key]) for key, one in typed_field(field, g.canonical_etypes).items()}
        for field in (sample.sources, sample.targets, sample.edge_ids)
    )
    blocks = []
    for hop in range(len(counts[g.canonical_etypes[0]])):
        found, expanded = (
            {key: ends[at] for key, ends in node_ends.items()} for at in (hop + 1, hop)
        )
        edges = {key: (sources[key][hop], targets[key][hop]) for key in ids}
        blocks.append(block := make_block(edges, found, expanded))
        for ntype, own in nodes.items():
            block.srcnodes[ntype].data[NID] = own[: found[ntype]]
            block.dstnodes[ntype].data[NID] = own[: expanded[ntype]]
        for etype, own in ids.items():
            block.edges[etype].data[EID] = own[hop]
    return blocks[::-1]


class _BlockLoader(DistDataLoader):
    """The dataset is the ids of all types, one type after another."""

    def __init__(
        self, g: DistGraph, ids: Any, graph_sampler: Any, device: Any, options: dict[str, Any]
    ) -> None:
        for of_other_processes in ("num_workers", "pin_memory"):
            options.pop(of_other_processes, None)
        self.g = g
        self.graph_sampler = graph_sampler
        self.device = torch.device(device or "cpu")
        self._ids = (
            {key: as_tensor(own) for key, own in ids.items()} if isinstance(ids, Mapping) else None
        )
        joined = as_tensor(ids) if self._ids is None else torch.cat(list(self._ids.values()))
        super().__init__(joined, **options)

    def _ids_at(self, places: Tensor) -> Any:
        if self._ids is None:
            return self.dataset[places]
        by_type, first = {}, 0
        for key, own in self._ids.items():
            if len(mine := places[(places >= first) & (places < first + len(own))]):
                by_type[key] = self.dataset[mine]
            first += len(own)
        return by_type

    def _start_blocks(self, g: Any, seeds: Any, excluded: Any) -> _Finish:
        """Its result is the input nodes and the blocks."""
        sampler = self.graph_sampler
        kind = type(sampler)
        is_dgls = kind.__module__.removeprefix("rowfleet.").startswith("dgl.")
        if not (is_dgls and kind.__name__ in _SAMPLED_IN_ONE_CALL and isinstance(g, DistGraph)):
            options = {} if excluded is None else {"exclude_eids": excluded}
            return lambda: sampler.sample_blocks(g, seeds, **options)[::2]
        if sampler.edge_dir != "in":
            raise Refused('a block has the edges into its seeds, so edge_dir must be "in"')
        arguments = g._sampling_arguments(seeds, sampler.fanouts[::-1], sampler.prob, excluded)
        future = g._graph.sample_async(**arguments, replace=sampler.replace, expand_all=True)

        def finish() -> Any:
            blocks = _to_blocks(g, future.result())
            return blocks[0].srcdata[NID], blocks

        return finish

    def _moved(self, graphs: list[Any]) -> list[Any]:
        return graphs if self.device.type == "cpu" else [one.to(self.device) for one in graphs]


class DistNodeDataLoader(_BlockLoader):
    """Yields `(input_nodes, seeds, blocks)` for each batch of the nodes `nids`.

    Args:
        g: The graph.
        nids: This trainer's seeds, as from `node_split`, or a dict of them by type.
        graph_sampler: DGL's neighbour samplers are run on the servers in one call, ahead of time.
            Any other one's `sample_blocks` is called with `g` when the batch is due.
        device: Where to put the blocks.
        **kwargs: Those of `DistDataLoader`, except `collate_fn`.
    """

    def __init__(
        self, g: DistGraph, nids: Any, graph_sampler: Any, device: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(g, nids, graph_sampler, device, kwargs)

    def _start(self, places: Tensor) -> _Finish:
        seeds = self._ids_at(places)
        finish_blocks = self._start_blocks(self.g, seeds, None)

        def finish() -> Any:
            input_nodes, blocks = finish_blocks()
            return input_nodes, seeds, self._moved(blocks)

        return finish


class DistEdgeDataLoader(_BlockLoader):
    """Yields `(input_nodes, pair_graph, blocks)` for each batch of the edges `eids`.

    With a `negative_sampler`, the graph of its edges comes after `pair_graph`. Both have the nodes
    that are the last block's destinations. The other arguments are those of `DistNodeDataLoader`.

    Args:
        g_sampling: The graph in which to sample the blocks, if not `g`. Nothing is then excluded.
        exclude: "self" keeps a batch's edges out of its blocks. "reverse_id" also keeps out the
            edges that `reverse_eids` has at their ids, and "reverse_types" those of the same ids in
            the types that `reverse_etypes` maps theirs to.
        negative_sampler: Is called with `g` and a batch's edge ids, and returns sources and
            targets.
    """

    def __init__(
        self,
        g: DistGraph,
        eids: Any,
        graph_sampler: Any,
        device: Any = None,
        *,
        g_sampling: Any = None,
        exclude: str | None = None,
        reverse_eids: Any = None,
        reverse_etypes: Mapping[Any, Any] | None = None,
        negative_sampler: Callable[[DistGraph, Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        needs = {
            None: True,
            "self": True,
            "reverse_id": reverse_eids,
            "reverse_types": reverse_etypes,
        }
        if needs.get(exclude) is None:
            raise Refused(
                f'exclude is {exclude!r}; it takes "self", "reverse_id" with reverse_eids, or '
                '"reverse_types" with reverse_etypes'
            )
        super().__init__(g, eids, graph_sampler, device, kwargs)
        self.g_sampling = g if g_sampling is None else g_sampling
        self.exclude = exclude if g_sampling is None else None
        self.negative_sampler = negative_sampler
        canonical = g.to_canonical_etype
        if exclude == "reverse_id":
            by_type = reverse_eids if isinstance(reverse_eids, Mapping) else {None: reverse_eids}
            self._reverse_ids = {canonical(key): ids for key, ids in by_type.items()}
        self._reverse_types = {
            canonical(a): canonical(b) for a, b in (reverse_etypes or {}).items()
        }

    def _excluded(self, ids: dict[EdgeType, Tensor]) -> Any:
        if self.exclude is None:
            return None
        excluded = dict(ids)
        for etype, own in ids.items():
            if self.exclude == "reverse_id":
                excluded[etype] = torch.cat([own, as_tensor(self._reverse_ids[etype][own])])
            elif self.exclude == "reverse_types" and (other := self._reverse_types.get(etype)):
                excluded[other] = torch.cat([excluded.get(other, own[:0]), own])
        return excluded

    def _start(self, places: Tensor) -> _Finish:
        g, given = self.g, self._ids_at(places)
        ids = g._edge_ids_by_type(given)
        edge_sets = [{etype: g.find_edges(own, etype) for etype, own in ids.items()}]
        if self.negative_sampler is not None:
            drawn = self.negative_sampler(g, given)
            drawn = drawn if isinstance(drawn, Mapping) else {None: drawn}
            edge_sets.append(
                dict.fromkeys(g.canonical_etypes, (torch.arange(0), torch.arange(0)))
                | {g.to_canonical_etype(key): ends for key, ends in drawn.items()}
            )
        pairs = g._compact(list(edge_sets))
        for etype, own in ids.items():
            pairs[0].edges[etype].data[EID] = own
        finish_blocks = self._start_blocks(
            self.g_sampling, pairs[0].ndata[NID], self._excluded(ids)
        )

        def finish() -> Any:
            input_nodes, blocks = finish_blocks()
            return input_nodes, *self._moved(pairs), self._moved(blocks)

        return finish
