"""PyTorch modules whose weights are in a fleet, and their optimizers. See docs/pytorch.md."""

from rowfleet.torch.modules import Embedding, EmbeddingBag
from rowfleet.torch.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RowwiseAdagrad

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Embedding",
    "EmbeddingBag",
    "Optimizer",
    "RowwiseAdagrad",
]
