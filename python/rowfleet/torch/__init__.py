"""Modules whose weights are in a fleet, their optimizers, and a DDP hook. See docs/pytorch.md."""

from rowfleet.torch.ddp import HookState, all_reduce_hook
from rowfleet.torch.modules import Embedding, EmbeddingBag
from rowfleet.torch.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RowwiseAdagrad

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Embedding",
    "EmbeddingBag",
    "HookState",
    "Optimizer",
    "RowwiseAdagrad",
    "all_reduce_hook",
]
