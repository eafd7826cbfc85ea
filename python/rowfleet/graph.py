"""Partitioning a graph and its features for a fleet to serve. See docs/partitioning.md."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rowfleet import _graph_files, _program
from rowfleet._program import StrPath
from rowfleet.errors import InvalidArgument


@dataclass(frozen=True)
class Columns:
    """Says how `partition_graph` is to read a text file, a Parquet file or a data frame.

    Attributes:
        data: The file's path, or the frame.
        columns: Names, or numbers from 1. For edges they are the source, the target, and any
            features. "NAME=COLUMN" makes a feature of its own with that name.
        header: Whether the first line of a text file is a header.
        key: For node features, the column that names the node, or "none" for rows in order.
    """

    data: Any
    columns: Sequence[str | int] = ()
    header: bool | None = None
    key: str | int | None = None


class _Files:
    """Writes what is not a file yet, and gives the flags for each."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self.shown: dict[str, str] = {}  # What to call each file that was written, by its path.

    def flags(self, flag: str, label: str, given: Any) -> list[str]:
        layout = given if isinstance(given, Columns) else Columns(given)
        if "=" in label or (flag != "edges" and (not label or "/" in label.rpartition("~")[2])):
            raise InvalidArgument(f"the name {label!r} is empty, or has a '=' or a '/'")
        stem = Path(tempfile.mkdtemp(dir=self._folder), "data")
        path, places = _graph_files.write(layout.data, stem, label.rpartition("~")[2])
        is_path = isinstance(layout.data, str | os.PathLike)
        self.shown[path] = os.fspath(layout.data) if is_path else label or flag
        columns = [place for one in layout.columns for place in places.get(one, [one])]
        key = layout.key
        if key is None and flag == "node_feature":
            key = _graph_files.index_name(layout.data)
        return _program.flags(
            **{flag: f"{label}={path}" if label else path if path.startswith("/") else f"./{path}"},
            columns=",".join(map(str, columns)) or None,
            header=None if layout.header is None else "yes" if layout.header else "no",
            key=None if key is None else places.get(key, [key])[0],
        )

    def rename(self, text: str) -> str:
        for path, name in self.shown.items():
            text = text.replace(f'"{path}"', f'"{name}"')
        return text


def partition_graph(
    edges: Any,
    out: StrPath,
    parts: int | None = None,
    *,
    node_features: Mapping[str, Any] | None = None,
    edge_features: Mapping[str, Any] | None = None,
    capacities: Sequence[float] | None = None,
    method: Literal["metis", "stream", "random"] = "metis",
    seed: int = 0,
    name: str = "graph",
    nodes: int | Mapping[str, int] | None = None,
    sparse_ids: bool = False,
    undirected: bool = False,
    names: bool = False,
    fill: float | None = None,
    balance: Sequence[str] = (),
    max_memory: int | str | None = None,
) -> dict[str, Any]:
    """Splits a graph into parts, and writes them to a folder.

    It runs `rowfleet partition`. Nodes and edges are renumbered so that each part has a range of
    ids; new_node_id.npy and original_node_id.npy in the folder map between the numberings.

    Edges and features may be any file that the program reads, Parquet, a .pt file, an array or a
    tensor, a data frame, or a sparse matrix of SciPy. Wrap one in `Columns` to choose its columns.
    Pickled code in a .pt file is never run.

    Args:
        edges: An edge list, a dict of them by type, such as "user:rates:item", or PyG's `Data` or
            `HeteroData` with all its features. An array has the shape [E, 2] or [2, E], and one of
            [2, 2] has an edge in each row. A tuple of two arrays is the sources and the targets.
        out: The folder to write, which must be new or empty.
        parts: The number of parts, one for each partition of the fleet.
        node_features: By "NAME", or with several types by "TYPE~NAME": a row for each node. The
            fleet serves each as the table "node~TYPE~NAME", where TYPE is "_N" if there is one.
        edge_features: The same, with a row for each edge.
        capacities: Each part's relative share of the nodes. It implies `parts`.
        method: "metis" cuts the fewest edges, and gives way to "stream" for a graph that does not
            fit in memory. "random" is the fastest.
        seed: The same seed gives the same parts.
        name: The graph's name, which is also that of its JSON file.
        nodes: The number of nodes, or of each type's, if the last ones have no edges.
        sparse_ids: Count as nodes only the ids that occur in `edges`.
        undirected: Write each edge in both directions.
        names: The ids in text and in frames are names, even if they look like numbers.
        fill: What stands for a value that text or a frame lacks, in place of NaN.
        balance: What to share out beside the nodes: "edges", or a mask such as "train_mask".
        max_memory: The most bytes for the program to take, or a size such as "2G".

    Returns:
        A report on the cut and the balance, with "notes" on how the data was read. Its "config" is
            the path of the JSON file, which `LocalFleet` and `Server` take as `part_config`.

    Raises:
        InvalidArgument: The partitioning failed. The message says why.

    Example::

        report = rowfleet.partition_graph(edge_index, "parts", 2, node_features={"x": x})
        fleet = rowfleet.LocalFleet(part_config=report["config"])
    """
    graph = _graph_files.take_apart(edges)
    if nodes is not None:
        graph.nodes |= nodes if isinstance(nodes, Mapping) else {"": nodes}
    with tempfile.TemporaryDirectory(prefix="rowfleet-") as folder:
        files, flags = _Files(folder), []
        for flag, given in (
            ("edges", graph.edges),
            ("node_feature", {**graph.node_features, **(node_features or {})}),
            ("edge_feature", {**graph.edge_features, **(edge_features or {})}),
        ):
            for label, data in given.items():
                flags += files.flags(flag, label, data)
        flags += _program.flags(
            out=os.fspath(out),
            parts=parts,
            capacities=None if capacities is None else ",".join(map(str, capacities)),
            method=method,
            seed=seed,
            name=name,
            nodes=graph.nodes,
            sparse_ids=sparse_ids,
            undirected=undirected,
            names=names,
            fill=fill,
            balance=[balance] if isinstance(balance, str) else list(balance),
            max_memory=max_memory,
        )
        try:
            report = dict(_program.run(["partition", *flags, "--json", "--quiet"]))
        except InvalidArgument as error:
            raise InvalidArgument(files.rename(str(error))) from None
    report["notes"] = graph.notes + list(map(files.rename, report["notes"]))
    return report
