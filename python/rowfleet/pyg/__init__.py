"""Stores for PyTorch Geometric's loaders. See docs/pyg.md."""

from rowfleet.pyg.feature_store import FeatureStore
from rowfleet.pyg.graph_store import GraphStore
from rowfleet.pyg.seeds import split_seeds

__all__ = ["FeatureStore", "GraphStore", "split_seeds"]
