"""Dividing the selected nodes or edges among the trainers, by the same rules as DGL."""

from typing import Any

import numpy as np
import torch

from rowfleet._arrays import Dense, to_numpy
from rowfleet.books import Policy
from rowfleet.dgl.distributed import session
from rowfleet.dgl.distributed.dist_tensor import DistTensor
from rowfleet.dgl.distributed.graph_partition_book import GraphPartitionBook
from rowfleet.dgl.distributed.kvstore import Refused
from rowfleet.dgl.distributed.names import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType


def _book_of(mask: Any, book: GraphPartitionBook | None) -> GraphPartitionBook:
    if book is not None:
        return book
    if not isinstance(mask, DistTensor):
        raise Refused("a mask that is no DistTensor needs its partition_book")
    return mask.part_policy.partition_book


def _by_trainer_ids(
    ids: Dense, trainer_ids: Any, part: int, trainers: int, each: int, place: int
) -> Dense:
    owners = (
        trainer_ids[:].numpy() if isinstance(trainer_ids, DistTensor) else to_numpy(trainer_ids)
    )
    planned = int(owners.max()) + 1
    if planned > trainers and planned % trainers != 0:
        raise Refused(
            f"the graph was cut for {planned} trainers, which is no multiple of {trainers}"
        )
    owners = owners[ids] // max(planned // trainers, 1)
    is_local = owners // each == part
    local = ids[is_local][np.argsort(owners[is_local] % each, kind="stable")]
    return np.concatenate([np.array_split(group, each)[place] for group in (local, ids[~is_local])])


def split(
    selected: Dense,
    policy: Policy,
    part: int,
    rank: int,
    trainers: int,
    force_even: bool,
    trainer_ids: Any,
) -> Dense:
    """Returns one trainer's share of the ids that the mask `selected` marks.

    This is `node_split` without a connection: the trainer is `rank` of `trainers`, and runs on the
    machine of partition `part`.
    """
    if len(selected) != policy.rows:
        raise Refused(
            f"the mask has {len(selected)} entries, and {policy.name!r} has {policy.rows}"
        )
    if force_even and trainers % policy.partitions != 0:
        raise Refused(
            f"{trainers} trainers cannot be shared evenly by {policy.partitions} partitions"
        )
    ids: Dense = np.flatnonzero(selected)
    each = max(trainers // policy.partitions, 1)
    place = rank % each
    if not force_even:
        own: Dense = ids[policy.locate(ids)[0] == part]
        size = len(own) // each
        return own[place * size : None if place == each - 1 else (place + 1) * size]
    ids = np.array_split(ids, policy.partitions)[part]
    if each == 1:
        return ids
    if trainer_ids is not None:
        return _by_trainer_ids(ids, trainer_ids, part, trainers, each, place)
    pieces: list[Dense] = np.array_split(np.random.RandomState(part).permutation(ids), each)
    return np.sort(pieces[place])


def _split_here(
    mask: Any, policy: Policy, part: int, rank: int | None, force_even: bool, trainer_ids: Any
) -> torch.Tensor:
    client = session.current().client
    selected = to_numpy(mask[:] if isinstance(mask, DistTensor) else mask)
    if session.current().has_own_graph and len(selected) == policy.rows:
        return torch.from_numpy(np.flatnonzero(selected))  # Every part is this one trainer's.
    rank = client.rank if rank is None else rank
    return torch.tensor(
        split(selected, policy, part, rank, client.world_size, force_even, trainer_ids)
    )


def node_split(
    nodes: Any,
    partition_book: GraphPartitionBook | None = None,
    ntype: str = DEFAULT_NTYPE,
    rank: int | None = None,
    force_even: bool = True,
    node_trainer_ids: Any = None,
) -> torch.Tensor:
    """Returns the ids of this trainer's share of the selected nodes, such as the training set.

    Args:
        nodes: A mask with an entry for each node of the type, as a tensor or a `DistTensor`.
        partition_book: The graph's book. It may be left out if `nodes` is a `DistTensor`.
        ntype: The nodes' type.
        rank: The trainer to compute the share of, among those of the book's local partition. By
            default it is this one.
        force_even: Give all trainers nearly equally many nodes, even if some then come from another
            partition. Otherwise each gets only nodes of the book's local partition.
        node_trainer_ids: With `force_even`, the trainer that the partitioning chose for each node,
            which guides the split among one machine's trainers.

    Raises:
        InvalidArgument: The mask has the wrong length, or with `force_even` the number of trainers
            is not a multiple of the number of partitions.
    """
    book = _book_of(nodes, partition_book)
    return _split_here(nodes, book._nodes(ntype), book.partid, rank, force_even, node_trainer_ids)


def edge_split(
    edges: Any,
    partition_book: GraphPartitionBook | None = None,
    etype: str | EdgeType = DEFAULT_ETYPE[1],
    rank: int | None = None,
    force_even: bool = True,
    edge_trainer_ids: Any = None,
) -> torch.Tensor:
    """Returns the ids of this trainer's share of the edges that the mask `edges` selects.

    The arguments are those of `node_split`, for edges of the type `etype`.
    """
    book = _book_of(edges, partition_book)
    return _split_here(edges, book._edges(etype), book.partid, rank, force_even, edge_trainer_ids)
