"""Cutting a graph for a fleet. See docs/data.md."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from rowfleet import _arrays, _program
from rowfleet._arrays import Array
from rowfleet._program import StrPath
from rowfleet.errors import InvalidArgument


def partition_graph(
    edges: StrPath | Array,
    out: StrPath,
    parts: int | None = None,
    *,
    node_features: Mapping[str, StrPath | Array] | None = None,
    edge_features: Mapping[str, StrPath | Array] | None = None,
    capacities: Sequence[float] | None = None,
    method: Literal["metis", "random"] = "metis",
    seed: int = 0,
    name: str = "graph",
    nodes: int | None = None,
    sparse_ids: bool = False,
    undirected: bool = False,
) -> dict[str, Any]:
    """Runs `rowfleet partition`, and gives its report, whose "config" is the part config.

    The edges and each feature are a file, or an array or tensor, which is first saved to a
    temporary one. Edges of shape [2, 2] are two rows.
    """
    with tempfile.TemporaryDirectory(prefix="rowfleet-") as folder:

        def path_of(data: StrPath | Array) -> str:
            if isinstance(data, str | os.PathLike):
                return os.fspath(data)
            path = os.path.join(folder, f"{len(os.listdir(folder))}.npy")
            np.save(path, _arrays.to_numpy(data))
            return path

        def named(features: Mapping[str, StrPath | Array] | None) -> list[str]:
            if bad := [key for key in features or {} if not key or "=" in key or "/" in key]:
                raise InvalidArgument(
                    f"the feature name {bad[0]!r} is empty, or has a '=' or a '/'"
                )
            return [f"{key}={path_of(data)}" for key, data in (features or {}).items()]

        flags = _program.flags(
            edges=path_of(edges),
            out=os.fspath(out),
            parts=parts,
            node_feature=named(node_features),
            edge_feature=named(edge_features),
            capacities=None if capacities is None else ",".join(map(str, capacities)),
            method=method,
            seed=seed,
            name=name,
            nodes=nodes,
            sparse_ids=sparse_ids,
            undirected=undirected,
        )
        return dict(_program.run(["partition", *flags, "--json", "--quiet"]))
