"""From a graph's new ids back to the user's, and on to those of another partitioning."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from partitioned import RING, partition

import rowfleet
from rowfleet import _program

pytestmark = pytest.mark.usefixtures("in_a_folder")

NAMES = [f"shop, no. {number}" for number in range(12)]
EDGES = pd.DataFrame([(NAMES[a], NAMES[b]) for a, b in RING], columns=["src", "dst"])


def number_of(name):
    return NAMES.index(name) if isinstance(name, str) else name


def train_and_save(parts, **tables):
    """Each row of each table gets the gradient of its original id, plus 1."""
    Path("saved").mkdir()
    with (
        rowfleet.LocalFleet(part_config=parts.config, checkpoint_dir="saved") as fleet,
        rowfleet.connect(fleet) as client,
    ):
        for name, (type, policy) in tables.items():
            numbers = np.array([number_of(one) for one in parts.originals(type)], np.float32)
            table = client.create_table(name, len(numbers), policy=policy, push_handler="adagrad")
            table.push(np.arange(len(numbers)), numbers + 1)
            table[np.arange(len(numbers))] = numbers
        client.save_checkpoint("run")


def restore(parts, **options):
    return rowfleet.LocalFleet(
        part_config=parts.config, checkpoint_dir="saved", restore="run", **options
    )


def assert_rows_follow(fleet, parts, name, type):
    numbers = np.array([number_of(one) for one in parts.originals(type)])
    with rowfleet.connect(fleet) as client:
        ids, table = np.arange(len(numbers)), client.table(name)
        assert table[ids].tolist() == numbers.tolist()
        assert table.state("sum")[ids] == pytest.approx((numbers + 1) ** 2)


def export(out, *flags):
    command = [_program.PROGRAM, "export", "--table=emb", "--checkpoint=saved/run", "--out", out]
    return subprocess.run([*command, *flags], capture_output=True, text=True).stderr


def test_an_export_is_in_the_order_of_the_users_names():
    parts = partition(EDGES, method="random")
    train_and_save(parts, emb=("node~_N", "node~_N"))
    export("emb.csv", "--part-config", parts.config)
    export("emb.npy", "--part-config", parts.config)
    assert pd.read_csv("emb.csv").values.tolist() == [[name, number_of(name)] for name in NAMES]
    assert np.load("emb.npy").tolist() == list(range(12))
    for count, seed in (3, 0), (2, 1):
        other = partition(EDGES, count, method="random", seed=seed)
        assert "another partitioning" in export("wrong.npy", "--part-config", other.config)
    assert not Path("wrong.npy").exists()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_rows_and_state_move_to_their_new_ids(count):
    options = {"method": "random", "undirected": True}
    edges = {"user:likes:shop": EDGES, "user:knows:user": EDGES}
    types = {"shops": "node~shop", "ties": "edge~user:knows:user"}
    train_and_save(
        partition(edges, 2, **options), **{name: (one, one) for name, one in types.items()}
    )
    parts = partition(edges, count, seed=1, **options)
    with restore(parts) as fleet:
        for name, type in types.items():
            assert_rows_follow(fleet, parts, name, type)


def test_names_are_matched_whatever_the_order_of_the_file():
    train_and_save(partition(EDGES), emb=("node~_N", "node~_N"))
    parts = partition(EDGES[::-1].reset_index(drop=True), 3)
    with restore(parts) as fleet:
        assert_rows_follow(fleet, parts, "emb", "node~_N")
    with pytest.raises(rowfleet.Error, match="differ in"):
        restore(partition(EDGES.replace(NAMES[3], "another shop"), 3))


def test_the_rows_of_edges_are_not_restored_onto_a_list_in_another_order():
    train_and_save(partition(np.array(RING)), weights=("edge~_N:_E:_N",) * 2)
    with pytest.raises(rowfleet.Error, match="the same edges in the same order"):
        restore(partition(np.array(RING[::-1]), 3))


def test_a_restore_asks_for_what_it_cannot_know():
    before = partition(np.array(RING), method="random")
    train_and_save(before, emb=("node~_N", "range"))
    parts = partition(np.array(RING), 3, method="random")
    with pytest.raises(rowfleet.Error, match="--restore-ids"):
        restore(parts)
    with restore(parts, restore_ids={"emb": "none"}) as fleet:
        assert_rows_follow(fleet, before, "emb", "node~_N")

    shutil.move(before.config.parent, "moved")
    ids = {"emb": "node~_N"}
    with pytest.raises(rowfleet.Error, match="--restore-part-config"):
        restore(parts, restore_ids=ids)
    with pytest.raises(rowfleet.Error, match="is not that one"):
        restore(parts, restore_ids=ids, restore_part_config=parts.config)
    with restore(parts, restore_ids=ids, restore_part_config="moved/graph.json") as fleet:
        assert_rows_follow(fleet, parts, "emb", "node~_N")
