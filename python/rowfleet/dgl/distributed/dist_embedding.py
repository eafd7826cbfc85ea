import torch
from torch import Tensor

from rowfleet.dgl.distributed.dist_tensor import DistTensor
from rowfleet.dgl.distributed.graph_partition_book import PartitionPolicy
from rowfleet.dgl.distributed.kvstore import InitFunc


class DistEmbedding:
    """A float32 DistTensor, zeros by default, that an optimizer in `optim` can train."""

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
        ids = torch.as_tensor(idx).to("cpu", torch.int64, copy=True)
        rows = self.weight[ids].view(*ids.shape, self.embedding_dim).to(device).detach()
        if torch.is_grad_enabled():
            self._trace.append((ids, rows.requires_grad_()))
        return rows

    def reset_trace(self) -> None:
        self._trace = []
