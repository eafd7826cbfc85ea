"""Loaders and stores for PyTorch Geometric. See docs/pyg.md."""

from rowfleet.pyg.feature_store import FeatureStore
from rowfleet.pyg.graph_store import GraphStore
from rowfleet.pyg.loaders import LinkNeighborLoader, NeighborLoader
from rowfleet.pyg.seeds import split_seeds

__all__ = ["FeatureStore", "GraphStore", "LinkNeighborLoader", "NeighborLoader", "split_seeds"]
