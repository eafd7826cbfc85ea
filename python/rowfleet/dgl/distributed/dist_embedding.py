"""DGL's trainable embedding, with its rows on the servers."""

import torch
from torch import Tensor

from rowfleet.dgl.distributed.dist_tensor import DistTensor
from rowfleet.dgl.distributed.graph_partition_book import PartitionPolicy
from rowfleet.dgl.distributed.kvstore import InitFunc


class DistEmbedding:
    """A float32 embedding table on the servers, which an optimizer in `optim` can train.

    Making a new one is collective. It is not a `torch.nn.Module`. `name`, `init_func` and
    `part_policy` are as for `DistTensor`, so the rows start as zeros by default.

    Attributes:
        weight: The `DistTensor` that holds the rows.

    Example::

        emb = dgl.distributed.DistEmbedding(num_nodes, 16, "emb", init_func)
        optimizer = dgl.distributed.optim.SparseAdagrad([emb], lr=0.05)
        optimizer.zero_grad()
        loss(emb(ids)).backward()
        optimizer.step()
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        name: str | None = None,
        init_func: InitFunc | None = None,
        part_policy: PartitionPolicy | None = None,
    ) -> None:
        self.weight = DistTensor(
            (num_embeddings, embedding_dim), torch.float32, name, init_func, part_policy
        )
        self.name = self.weight.tensor_name
        self.data_name = self.weight.name
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.part_policy = part_policy
        self.kvstore = self.weight.kvstore
        self.optm_state = None
        self._trace: list[tuple[Tensor, Tensor]] = []

    def __call__(self, idx: Tensor, device: torch.device | str = "cpu") -> Tensor:
        """Returns the rows of `idx` on `device`, and records the lookup for the optimizer."""
        ids = torch.as_tensor(idx).to("cpu", torch.int64, copy=True)
        rows = self.weight[ids].view(*ids.shape, self.embedding_dim).to(device).detach()
        if torch.is_grad_enabled():
            self._trace.append((ids, rows.requires_grad_()))
        return rows

    def reset_trace(self) -> None:
        """Forgets the recorded lookups, so that no step applies their gradients."""
        self._trace = []
