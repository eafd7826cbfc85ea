"""Modules whose weights are in a fleet, and what training them takes. See docs/pytorch.md."""

from rowfleet.torch import _patches
from rowfleet.torch.clipping import clip_grad_norm_, clip_grad_value_
from rowfleet.torch.collection import EmbeddingCollection
from rowfleet.torch.ddp import HookState, all_reduce_hook
from rowfleet.torch.fleet_module import FleetModule
from rowfleet.torch.local import LocalKeyedEmbedding, to_local
from rowfleet.torch.modules import Embedding, EmbeddingBag, KeyedEmbedding, KeyedEmbeddingBag
from rowfleet.torch.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RowwiseAdagrad
from rowfleet.torch.resuming import resume, save

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingCollection",
    "FleetModule",
    "HookState",
    "KeyedEmbedding",
    "KeyedEmbeddingBag",
    "LocalKeyedEmbedding",
    "Optimizer",
    "RowwiseAdagrad",
    "all_reduce_hook",
    "clip_grad_norm_",
    "clip_grad_value_",
    "resume",
    "save",
    "to_local",
]

_patches.install()
