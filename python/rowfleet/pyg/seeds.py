"""Dividing the training nodes among the trainers."""

import torch

from rowfleet._arrays import Array
from rowfleet.client import Client
from rowfleet.table import Table


def split_seeds(seeds: Array | Table, client: Client, *, even: bool = True) -> torch.Tensor:
    """Returns this trainer's share of the seed nodes, as int64 ids for a loader's `input_nodes`.

    The ids are sorted and cut into one consecutive range for each rank, so that most of a rank's
    nodes are in one partition.

    Args:
        seeds: The node ids, a bool or uint8 mask of all nodes, or a table that holds such a mask.
        client: Gives this trainer's rank and the number of trainers.
        even: Give all ranks equally many nodes, and so equally many batches, which synchronous
            training needs. A rank that would be one short also takes a node of another rank's.
    """
    nodes = torch.as_tensor(seeds[:] != 0 if isinstance(seeds, Table) else seeds).reshape(-1)
    ids = (
        nodes.nonzero()[:, 0]
        if nodes.dtype in (torch.bool, torch.uint8)
        else nodes.long().sort().values
    )
    if client.world_size <= 1 or len(ids) == 0:
        return ids
    each, extra = divmod(len(ids), client.world_size)
    first = client.rank * each + min(client.rank, extra)
    count = each + (extra > (0 if even else client.rank))
    return ids[torch.arange(first, first + count) % len(ids)]
