"""Partitioning a graph and its features for a fleet to serve. See docs/data.md."""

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
    """Splits a graph of one node type and one edge type into parts, and writes them to a folder.

    It runs `rowfleet partition`. Nodes and edges are renumbered so that each part has a range of
    ids; new_node_id.npy and original_node_id.npy in the folder map between the numberings.

    Args:
        edges: A text or .npy file, or an array or tensor, of shape [E, 2] or [2, E]. One of shape
            [2, 2] is read as one edge in each row.
        out: The folder to write, which must be new or empty.
        parts: The number of parts, one for each partition of the fleet.
        node_features: By name, a file, array or tensor with a row for each node. The fleet serves
            each as the table "node~_N~NAME".
        edge_features: The same, with a row for each edge.
        capacities: Each part's relative share of the nodes. It implies `parts`.
        method: "metis" cuts few edges, and "random" also takes graphs too large for METIS.
        seed: The same seed gives the same parts.
        name: The graph's name, which is also that of its JSON file.
        nodes: The number of nodes, if the last ones have no edges.
        sparse_ids: Count as nodes only the ids that occur in `edges`.
        undirected: Write each edge in both directions.

    Returns:
        A report on the cut and the balance. Its "config" is the path of the JSON file, which
            `LocalFleet` and `Server` take as `part_config`.

    Raises:
        InvalidArgument: The partitioning failed. The message says why.

    Example::

        report = rowfleet.partition_graph(edge_index, "parts", 2, node_features={"x": x})
        fleet = rowfleet.LocalFleet(part_config=report["config"])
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
