"""Dividing the training nodes among the trainers."""

from collections.abc import Iterator

import torch

from rowfleet._arrays import Array
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument
from rowfleet.table import Table

_PIECE_ROWS = 1 << 20


def pieces_of(table: Table) -> Iterator[tuple[int, torch.Tensor]]:
    """Yields a dense table's rows a piece at a time, each with the id of its first row."""
    for first in range(0, len(table), _PIECE_ROWS):
        yield first, table.pull(torch.arange(first, min(first + _PIECE_ROWS, len(table))))


def selected_by(mask: Table, rows: int) -> torch.Tensor:
    """Returns the ids that a table marks, which must have one element for each of `rows` ids."""
    if mask.shape[0] != rows or any(axis != 1 for axis in mask.row_shape):
        raise InvalidArgument(f"{mask!r} is not a mask of {rows} ids")
    found = [first + piece.view(-1).nonzero()[:, 0] for first, piece in pieces_of(mask)]
    return torch.cat([torch.arange(0), *found])


def share_of(count: int, client: Client, even: bool) -> torch.Tensor:
    """Returns this trainer's consecutive range of `count` places. See `split_seeds`."""
    if client.world_size <= 1 or count == 0:
        return torch.arange(count)
    each, extra = divmod(count, client.world_size)
    first = client.rank * each + min(client.rank, extra)
    return torch.arange(first, first + each + (extra > (0 if even else client.rank))) % count


def is_a_share(seeds: object) -> bool:
    """Returns whether `split_seeds` has returned these seeds."""
    return hasattr(seeds, "_is_one_ranks_share")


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
    if isinstance(seeds, Table):
        ids = selected_by(seeds, len(seeds))
    elif (nodes := torch.as_tensor(seeds).reshape(-1)).dtype in (torch.bool, torch.uint8):
        ids = nodes.nonzero()[:, 0]
    else:
        ids = nodes.long().sort().values
    share = ids[share_of(len(ids), client, even)]
    vars(share)["_is_one_ranks_share"] = True
    return share
