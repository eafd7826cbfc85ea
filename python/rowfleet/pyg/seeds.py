import torch

from rowfleet._arrays import Array
from rowfleet.client import Client
from rowfleet.table import Table


def split_seeds(seeds: Array | Table, client: Client, *, even: bool = True) -> torch.Tensor:
    """This rank's share of the seed nodes, which are ids, a mask of bool or uint8, or its table.

    The ids are sorted and cut into runs, so most of a rank's are in one partition. If they are to
    be `even`, a rank that is one short takes its neighbour's first too, and all have as many
    batches.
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
