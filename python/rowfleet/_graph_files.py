"""Turns what Python users hold, or only Python can read, into files for `rowfleet partition`."""

import os
import pickle
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rowfleet import _arrays, _csv_files
from rowfleet.errors import InvalidArgument


@dataclass
class Graph:
    """The types are "" in a graph that names none. Features are by "TYPE~NAME", or by "NAME"."""

    edges: dict[str, Any] = field(default_factory=dict)
    node_features: dict[str, Any] = field(default_factory=dict)
    edge_features: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def type_name(key: str | tuple[str, str, str]) -> str:
    return key if isinstance(key, str) else ":".join(key)


def labelled(type: str, name: str) -> str:
    return f"{type}~{name}" if type else name


def _is_instance(value: object, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, one) for one in names))


def _is_sparse_tensor(value: Any) -> bool:
    return _arrays.is_tensor(value) and "sparse" in str(value.layout)


def _load_torch(path: Path) -> Any:
    import torch

    try:
        import torch_geometric.data as pyg
    except ImportError:
        containers = []
    else:
        containers = [pyg.Data, pyg.HeteroData, pyg.data.DataEdgeAttr, pyg.data.DataTensorAttr]
        containers += [pyg.storage.GlobalStorage, pyg.storage.NodeStorage, pyg.storage.EdgeStorage]
        containers += [pyg.storage.BaseStorage, pyg.storage.AttrType]
    try:
        with torch.serialization.safe_globals(containers):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InvalidArgument(
            f"{path} could be read only by running pickled code; if you trust it, load it "
            "yourself, and pass what it holds"
        ) from error
    except RuntimeError as error:
        raise InvalidArgument(f"cannot read {path}: {error}") from None
    if isinstance(loaded, tuple) and loaded and not _arrays.is_tensor(loaded[0]):
        raise InvalidArgument(f"{path} is the cache of a data set of PyG; pass its dataset[0]")
    return loaded


def load(given: Any) -> Any:
    """Reads a file that the program cannot. Anything else is returned as it is."""
    if not isinstance(given, str | os.PathLike):
        return given
    path, start, members = Path(given), b"", []
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(8)
        if zipfile.is_zipfile(path) and start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                members = archive.namelist()
    if start.startswith(b"PAR1\x15") or (path.is_dir() and any(path.rglob("*.parquet"))):
        import pyarrow.dataset

        try:
            return pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        except pyarrow.ArrowException as error:
            raise InvalidArgument(f"cannot read {path}: {error}") from None
    if start.startswith(b"\x80\x02\x8a") or any(one.endswith("data.pkl") for one in members):
        return _load_torch(path)
    if {"format.npy", "shape.npy"} <= set(members):
        import scipy.sparse

        return scipy.sparse.load_npz(path)
    return given


def _add_store(store: Any, type: str, of_edges: bool, graph: Graph) -> None:
    """Takes the attributes of PyG's store that have a row for each node, or for each edge."""
    is_mine = store.is_edge_attr if of_edges else store.is_node_attr
    for name, value in store.items():
        label, note = labelled(type, name), "skipped {!r}, which is not a tensor of features"
        if name in ("edge_index", "num_nodes"):
            continue
        is_array = _arrays.is_tensor(value) or isinstance(value, np.ndarray)
        if is_array and "index" not in name and is_mine(name):
            (graph.edge_features if of_edges else graph.node_features)[label] = value
        elif note.format(label) not in graph.notes and (
            is_mine(name) or not (store.is_node_attr(name) or store.is_edge_attr(name))
        ):
            graph.notes.append(note.format(label))
    if not of_edges:
        if store.num_nodes is not None:
            graph.nodes[type] = store.num_nodes
    elif "edge_index" in store:
        graph.edges[type] = store.edge_index.T
    else:
        raise InvalidArgument(f"the graph has no edge_index{type and f' for {type!r}'}")


def _add_matrix(matrix: Any, type: str, graph: Graph) -> None:
    entries = matrix.tocoo()
    graph.edges[type] = np.stack([entries.row, entries.col], axis=1)
    if (entries.data != 1).any():
        graph.edge_features[labelled(type, "weight")] = entries.data
    source, _, target = type.split(":") if type.count(":") == 2 else ("", "", "")
    if source == target and matrix.shape[0] != matrix.shape[1]:
        raise InvalidArgument(
            f"the matrix has the shape {matrix.shape}, so it joins two types of node; name them, "
            "as in {'user:rates:item': matrix}"
        )
    graph.nodes |= {source: matrix.shape[0], target: matrix.shape[1]}


def take_apart(given: Any) -> Graph:
    graph, given = Graph(), load(given)
    if _is_instance(given, "torch_geometric.data", "Data"):
        for of_edges in False, True:
            _add_store(given.stores[0], "", of_edges, graph)
    elif _is_instance(given, "torch_geometric.data", "HeteroData"):
        for store in given.node_stores + given.edge_stores:
            _add_store(store, type_name(store._key), isinstance(store._key, tuple), graph)
    else:
        if isinstance(given, Mapping) and "edge_index" in given:
            graph.notes.append(f"took edge_index alone, of {list(given)}")
            given = given["edge_index"]
        for key, edges in given.items() if isinstance(given, Mapping) else [("", given)]:
            if hasattr(edges := load(edges), "tocoo"):
                _add_matrix(edges, type_name(key), graph)
            elif _is_sparse_tensor(edges):
                raise InvalidArgument("for the edges of a sparse tensor, pass its indices().T")
            else:
                is_pair = isinstance(edges, tuple) and all(
                    getattr(one, "ndim", 0) == 1 for one in edges
                )
                graph.edges[type_name(key)] = (
                    np.stack(list(map(_arrays.to_numpy, edges)), axis=1) if is_pair else edges
                )
    return graph


def write(given: Any, stem: Path, name: str = "") -> tuple[str, _csv_files.Places]:
    """Returns the path of a file with this data, and where a table's columns are in it."""
    value = load(given)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value), {}
    if isinstance(value, Mapping):
        if name not in value and len(value) != 1:
            raise InvalidArgument(f"{given} has no tensor {name!r}, only {list(value)}")
        value = value[name] if name in value else next(iter(value.values()))
    text = stem.with_suffix(".csv")
    if _is_instance(value, "pandas", "DataFrame", "Series"):
        return str(text), _csv_files.write_frame(value, text)
    if hasattr(value, "schema"):
        return str(text), _csv_files.write_arrow(value, text)
    if hasattr(value, "toarray"):
        value = value.toarray()
    elif _is_sparse_tensor(value):
        value = value.to_dense()
    array = _arrays.to_numpy(value)
    if array.dtype.kind in "USO":
        _csv_files.write_array(array, text)
        return str(text), {}
    np.save(stem.with_suffix(".npy"), array)
    return str(stem.with_suffix(".npy")), {}


def index_name(given: Any) -> str | None:
    """The name of a data frame's index."""
    is_named = _is_instance(given, "pandas", "DataFrame", "Series") and given.index.name
    return str(given.index.name) if is_named else None
