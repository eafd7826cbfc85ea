"""Graphs as people have them, from their files to the tables that a fleet serves."""

import bz2
import gzip
import json
import lzma
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import scipy.sparse
import torch
from partitioned import RING, Parts, lines, partition
from test_pyg import needs_sampler
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.transforms import ToUndirected

import rowfleet
from rowfleet import Columns
from rowfleet.pyg import FeatureStore, GraphStore
from support import ROOT

SHARED = ROOT.parent / "shared/data"
NAMED = [(f"n{source}", f"n{target}") for source, target in RING]

pytestmark = pytest.mark.usefixtures("in_a_folder")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return name


def refused(why, edges, **options):
    with pytest.raises(rowfleet.InvalidArgument, match=why):
        partition(edges, **options)


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compressed_files_are_read_whole_or_not_at_all(library):
    packed = library.compress(lines(RING).encode())
    Path("edges").write_bytes(packed)
    assert partition("edges").edges() == RING
    Path("edges").write_bytes(packed[:-20])
    refused("cut short", "edges")


def test_archives():
    with zipfile.ZipFile("one.zip", "w") as archive:
        archive.writestr("graph/edges.csv", lines(RING))
        archive.writestr("__MACOSX/graph/._edges.csv", "\0")
    assert partition("one.zip").edges() == RING
    with zipfile.ZipFile("one.zip", "a") as archive:
        archive.writestr("README", "A ring")
    refused("holds 2 files", "one.zip")

    np.savez_compressed("all.npz", edge_index=np.array(RING, np.uint32).T, x=np.arange(12) * 2)
    parts = partition("all.npz", node_features={"x": "all.npz"})
    assert (parts.edges(), parts.rows("node~_N~x")) == (RING, {i: 2 * i for i in range(12)})
    refused('no array "y", only edge_index, x', "all.npz", node_features={"y": "all.npz"})


@pytest.mark.parametrize(
    "name",
    [
        "shop {}".format,
        "https://example.org/a?b={}#top".format,
        lambda number: str(10**20 + number),
        'Zoë "{}", jr.'.format,
        "C#{}".format,
    ],
)
def test_names_come_back_as_they_were(name):
    named = [(name(source), name(target)) for source, target in RING]
    pd.DataFrame(named, columns=["from", "to"]).to_csv("edges.csv")
    assert partition("edges.csv").edges() == named


def test_numbers_may_be_names():
    assert partition(write("e", "007,7\n7,07\n07,007"), names=True).report["nodes"] == 3


def test_columns_are_chosen_by_header_or_by_flag():
    log = [(1_600_000_000 + a, a, "view" if a % 2 else "buy", b) for a, b in RING]
    refused("column 1 seems to hold times; .*--columns", write("log", lines(log)))
    parts = partition(Columns("log", [2, 4, "when=1", "what=3"]))
    assert parts.edges() == RING
    assert parts.rows("edge~_N:_E:_N~when")[5] == 1_600_000_005
    assert parts.rows("edge~_N:_E:_N~what")[5] == parts.classes("edge", "what").index("view")

    parts = partition(write("log", "time,src,event,dst\n" + lines(log)))
    assert parts.edges() == RING and parts.rows("edge~_N:_E:_N~time")[0] == 1_600_000_000
    assert 'sources are integers in column 2 ("src")' in parts.notes
    assert 'skipped column 3 ("event")' in parts.notes
    refused('no column "user"', Columns("log", ["user", "dst"]))


def test_a_first_line_that_could_be_an_edge_is_never_dropped_in_silence():
    assert "skipped the counts" in partition(write("e", "12\n" + lines(RING, " "))).notes
    refused("could count its nodes and edges", write("e", "12 12\n" + lines(RING, " ")))
    assert partition(Columns("e", header=True)).edges() == RING
    assert partition(Columns("e", header=False)).edges() == [(12, 12), *RING]

    parts = partition(write("e", "0,1\n" + lines(RING)))
    assert parts.edges() == [(0, 1), *RING] and "--header yes" in parts.notes
    refused("are in no other; pass --header", write("e", "left,right\n" + lines(NAMED)))


def test_matrix_market_counts_from_one():
    text = "%%MatrixMarket matrix coordinate real symmetric\n% A path\n4 4 2\n2 1 0.5\n3 2 1.5\n"
    parts = partition(write("e.mtx", text), node_features={"x": np.arange(10, 50, 10)})
    assert sorted(parts.edges()) == [(1, 2), (2, 1), (2, 3), (3, 2)]
    assert parts.rows("node~_N~x") == {1: 10, 2: 20, 3: 30, 4: 40}
    assert parts.rows("edge~_N:_E:_N~weight") == {0: 0.5, 1: 1.5}
    oblong = text.replace("symmetric", "general").replace("4 4", "4 9")
    refused("not square", write("e.mtx", oblong))
    assert partition({"a:r:b": "e.mtx"}).report["node_types"] == {"a": 4, "b": 9}


@pytest.mark.parametrize("header", ["userId,movieId", ":START_ID(User),:END_ID(Movie)"])
def test_users_and_items_that_share_ids_are_not_merged(header):
    refused("different things that share ids", write("e", f"{header}\n{lines(RING)}"))
    assert partition({"user:saw:movie": "e"}).report["nodes"] == 24
    assert partition({"_N:_E:_N": "e"}).report["nodes"] == 12


def test_features_are_joined_by_name():
    rows = [(f"n{i}", i, i / 2, "odd" if i % 2 else "even", "2024-01-02", i < 3) for i in range(13)]
    rows = rows[:0:-1]  # In another order, without the first node, and with one that has no edge.
    write("x.csv", "name,a,b,kind,joined,new\n" + lines(rows))
    write("e", "src,dst\n" + lines(NAMED))
    parts = partition("e", node_features={"x": "x.csv"}, fill=-7)
    assert parts.rows("node~_N~x") == {"n0": [-7, -7]} | {row[0]: [*row[1:3]] for row in rows}
    assert parts.classes("node", "kind") == ["even", "odd"]
    assert parts.rows("node~_N~kind") == {"n0": -1} | {row[0]: row[1] % 2 for row in rows}
    assert parts.rows("node~_N~joined")["n5"] == 1_704_153_600
    assert [parts.rows("node~_N~new")[node] for node in ("n2", "n3")] == [True, False]
    assert "adds 1 nodes" in parts.notes and "-7 for 2 missing values" in parts.notes

    features = {"x": "x.csv"}
    write("x.csv", "name,a\n" + lines([("n1", 1), ("n2", 2), ("n1", 3)]))
    refused("line 4: its node has a row already", "e", node_features=features)
    write("x.csv", "name,a\n" + lines([("N1", 1), ("N2", 2)]))
    refused("no edge has any of the nodes", "e", node_features=features)
    refused("have names, so they have no count", "e", node_features={"x": np.ones(12)})


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        (lines((i, i + 0.5) for i in range(12)), {"key": "none"}),
        ("0,1\n" + lines((i, i + 0.5) for i in range(12)), {"key": "none"}),
        (",0,1\n" + lines((i, i, i + 0.5) for i in range(12)), {}),
        (lines(((i, i, i + 0.5) for i in reversed(range(12))), "\t"), {}),
        ("sep=;\nid;a;b\n" + lines(((i, i, f"{i},5") for i in range(12)), ";"), {}),
        (
            "b,page,a\n" + lines((i + 0.5, i, i) for i in range(12)),
            {"key": "page", "columns": ["a", "b"]},
        ),
    ],
)
def test_a_matrix_as_text(text, layout):
    parts = partition(np.array(RING), node_features={"x": Columns(write("x", text), **layout)})
    assert parts.rows("node~_N~x") == {i: [i, i + 0.5] for i in range(12)}


def test_unsigned_features_keep_their_values():
    kinds = {kind: np.full(12, 2 ** (8 * int(kind[1]) - 1) + 1, kind) for kind in ("u2", "u4")}
    parts = partition(np.array(RING), node_features={**kinds, "u8": np.full(12, 2**62, "u8")})
    assert [parts.rows(f"node~_N~u{n}")[3] for n in (2, 4, 8)] == [2**15 + 1, 2**31 + 1, 2**62]
    refused("beyond int64", np.array(RING), node_features={"x": np.full(12, 2**63, "u8")})


def test_the_folders_of_the_open_graph_benchmark():
    write("one/raw/edge.csv.gz", lines(RING))
    write("one/raw/num-node-list.csv.gz", "13\n")
    write("one/raw/node-feat.csv.gz", lines((i, -i) for i in range(13)))
    write("one/raw/node_year.csv.gz", lines((2000 + i,) for i in range(13)))
    parts = partition("one")
    assert parts.edges() == RING
    assert (parts.rows("node~_N~feat")[12], parts.rows("node~_N~year")[12]) == ([12, -12], 2012)

    write("two/num-node-dict.csv.gz", "author,paper\n14,12\n")
    write("two/relations/author___writes___paper/edge.csv.gz", lines(RING))
    write("two/node-label/paper/node-label.csv.gz", lines((i % 3,) for i in range(12)))
    parts = partition("two")
    assert parts.report["node_types"] == {"author": 14, "paper": 12}
    assert parts.rows("node~paper~label") == {i: i % 3 for i in range(12)}

    Path("large").mkdir()
    arrays = {"edge_index": np.array(RING).T, "node_feat": np.eye(13), "num_nodes_list": [13]}
    np.savez("large/data.npz", **arrays)
    assert partition("large").rows("node~_N~feat")[12][12] == 1


def test_what_only_python_reads():
    sources, targets = np.array(RING).T
    pyarrow.parquet.write_table(pyarrow.table({"dst": targets, "src": sources}), "e.parquet")
    torch.save(torch.tensor(RING).T, "e.pt")
    torch.save(Data(edge_index=torch.tensor(RING).T, num_nodes=12), "data.pt")
    matrix = scipy.sparse.csr_matrix((np.ones(12), (sources, targets)))
    scipy.sparse.save_npz("e.npz", matrix)
    files = ["e.parquet", "e.pt", "data.pt", "e.npz"]
    for edges in (*files, matrix, pd.DataFrame(RING), (sources, targets)):
        assert partition(edges).edges() == RING
    refused("pass its indices", torch.eye(2).to_sparse())
    for file in files:
        with pytest.raises(rowfleet.InvalidArgument, match=r"pass it to rowfleet.partition_graph"):
            rowfleet._program.run(["partition", "--edges", file, "--parts=2", "--out=unused"])

    table = pyarrow.table({"id": sources[::-1], "x": [[i / 2, 1] for i in sources[::-1]]})
    frame = pd.DataFrame({"y": sources[::-1] * 3}, index=pd.Index(sources[::-1], name="node"))
    parts = partition(matrix * 2, node_features={"x": table, "y": frame, "z": matrix})
    assert (parts.rows("node~_N~x")[3], parts.rows("node~_N~y")[3]) == ([1.5, 1], 9)
    assert parts.rows("node~_N~z")[3][4] == 1 and parts.rows("edge~_N:_E:_N~weight")[0] == 2


def as_parquet(frame):
    frame.to_parquet("frame.parquet")
    return "frame.parquet"


@pytest.mark.parametrize("save", [as_parquet, lambda frame: frame])
def test_a_data_frame_is_read_exactly(save):
    odd = [("#ai", "%HP"), ("007", "7"), ("src", "dst"), ("7", "#ai")]
    frame = pd.DataFrame(odd, columns=["src", "dst"])
    assert partition(save(frame)).edges() == odd
    frame = pd.DataFrame(RING, columns=["a", "b"]).iloc[[5, 2, 3]]
    for edges in frame, frame.rename_axis("transfer"):
        assert partition(Columns(save(edges), [2, 1])).edges() == [(6, 5), (3, 2), (4, 3)]
        assert partition(save(edges)).edges() == [(5, 6), (2, 3), (3, 4)]

    def rows(frame, *columns):
        features = {"x": Columns(save(frame), columns)}
        return partition(np.array(RING), node_features=features, fill=-1).rows("node~_N~x")

    values = pd.DataFrame({"value": [1_600_000_000.5 + i for i in range(12)]})
    for frame in values[::-1], values.sample(frac=1, random_state=1).rename_axis("user_id"):
        assert rows(frame) == values["value"].to_dict()
    assert list(rows(pd.DataFrame({"value": [None, *range(11)]})).values()).count(-1) == 1
    lists = pd.DataFrame({"label": [np.array([i, 0.5]) for i in range(12)], "year": 2000})
    assert rows(lists, "label") == {i: [i, 0.5] for i in range(12)}


def test_the_key_is_the_column_that_has_the_types_nodes():
    write("x", "user_id,year,movie_id\n" + lines((i, 2000 + i, 11 - i) for i in range(12)))
    features = {"movie~x": Columns("x", ["year"])}
    parts = partition({"user:saw:movie": np.array(RING)}, node_features=features)
    assert parts.rows("node~movie~x")[0] == 2011
    write("x", "name,id,seen\n" + lines((f"Mr. {i}", f"n{i}", i == 3 or "") for i in range(12)))
    edges = write("e", "src,dst\n" + lines(NAMED))
    parts = partition(edges, node_features={"x": Columns("x", ["seen"])}, fill=-1)
    assert parts.rows("node~_N~x") == {f"n{i}": 1 if i == 3 else -1 for i in range(12)}


def test_edge_features_that_name_their_edges_must_be_in_order():
    write("w", "src,dst,w\n" + lines((a, b, 10 * a) for a, b in RING))
    assert partition(np.array(RING), edge_features={"w": "w"}).rows("edge~_N:_E:_N~w")[3] == 30
    refused("line 2: its ends are not those", np.array(RING[::-1]), edge_features={"w": "w"})


def test_what_is_left_out_of_pygs_data_is_reported():
    edges = torch.tensor(RING[:11]).T
    data = Data(torch.ones(12, 1), edges, edge_label_index=edges, train_idx=torch.arange(3))
    torch.save(ToUndirected()(Data(data.x, edges, torch.ones(11))), "data.pt")
    assert partition("data.pt").report["edges"] == 22
    notes = partition(data).notes
    assert "skipped 'train_idx'" in notes and "skipped 'edge_label_index'" in notes


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_pickled_code_is_never_run():
    torch.save(Trap(), "e.pt")
    refused("only by running pickled code", "e.pt")
    Path("e.pkl").write_bytes(pickle.dumps(Trap()))
    refused("is a pickle", "e.pkl")
    assert not Path("sprung").exists()


@needs_sampler
def test_hetero_data_is_sampled_from_its_parts():
    data = HeteroData()
    data["user"].x, data["item"].x = torch.arange(13.0), -torch.arange(12.0)
    data["user", "/shop/buys", "item"].edge_index = torch.tensor(RING).T
    data["user", "/shop/buys", "item"].paid = torch.arange(12) * 5
    parts = partition(data, undirected=True)
    assert parts.edges("item:rev_/shop/buys:user") == [edge[::-1] for edge in RING]
    assert parts.rows("edge~user:/shop/buys:item~paid") == {i: 5 * i for i in range(12)}
    with rowfleet.LocalFleet(part_config=parts.config) as fleet, rowfleet.connect(fleet) as client:
        stores = FeatureStore(client), GraphStore(parts.config)
        (batch,) = NeighborLoader(
            stores, [-1], input_nodes=("item", torch.arange(12)), batch_size=12
        )
    users, items = batch["user", "/shop/buys", "item"].edge_index
    assert len(users) == 12
    assert torch.equal((batch["user"].x[users] + 1) % 12, -batch["item"].x[items])


def test_a_part_may_hold_nothing_of_a_type():
    edges = {"user:runs:shop": np.array([(user, 0) for user in range(12)])}
    parts = partition(edges, 3, node_features={"shop~size": np.array([7])})
    assert parts.rows("node~shop~size") == {0: 7}


def test_format_2_still_opens():
    config = ROOT / "tests/data/partition_2/graph.json"
    assert json.loads(config.read_text())["rowfleet"]["format"] == 2
    parts = Parts({"config": config, "notes": []})
    assert parts.edges("user:rates:film") == [("ann", 1), ("bob", 1), ("bob", 2), ("cy", 5)]
    assert parts.rows("node~user~age") == {"ann": 30, "bob": 40, "cy": 50}


@pytest.mark.skipif(not SHARED.exists(), reason="no ../shared/data")
def test_movielens_as_it_is():
    ratings = SHARED / "movielens/ratings.inter"
    refused("pass --edges user:to:item=FILE", ratings)
    parts = partition({"user:rates:item": ratings}, 4)
    assert parts.report["node_types"] == {"user": 943, "item": 1682}
    assert parts.edges("user:rates:item")[0] == (196, 242)
    assert parts.rows("edge~user:rates:item~timestamp")[0] == 881250949
