"""What the released programs write, today's open whole."""

import signal

import numpy as np
import pytest
from releases import RELEASED, TODAY

from support import ROOT


def test_training_goes_on_from_a_checkpoint_with_the_same_bits(start_fleet, tmp_path):
    flags = [f"--checkpoint-dir={tmp_path}", "--plugin", RELEASED.plugin]
    old = start_fleet([RELEASED] * 2, *flags)
    saved = RELEASED.tables(old, "create", "train")
    RELEASED.run("rowfleet", "checkpoint", "save", "old", old.at, "--metadata=step=1")
    listed = RELEASED.json("checkpoint", "list", old.at)
    trained = RELEASED.tables(old, "train")
    assert trained != saved
    old.stop(0)
    old.stop(1)

    new = start_fleet([TODAY] * 4, *flags, "--restore=latest")
    (before,), (after,) = (
        listed["checkpoints"],
        TODAY.json("checkpoint", "list", new.at)["checkpoints"],
    )
    assert before.items() <= after.items()
    assert TODAY.tables(new) == saved
    assert TODAY.tables(new, "train") == trained
    new.verify()

    for release in (RELEASED, TODAY):
        what = ["--checkpoint", tmp_path / "old", "--table=adam", "--state=v"]
        release.run("rowfleet", "export", *what, "--out", tmp_path / f"{release}.npy")
    assert np.array_equal(np.load(tmp_path / "today.npy"), np.load(tmp_path / "released.npy"))


def test_the_release_reads_a_whole_checkpoint_and_refuses_an_incremental_one(tmp_path, capfd):
    samples = ROOT / "tests/data/checkpoint_2"
    export = ["rowfleet", "export", "--table=emb", "--out", tmp_path / "emb.npy", "--checkpoint"]
    RELEASED.run(*export, samples / "whole")
    with pytest.raises(AssertionError):
        RELEASED.run(*export, samples / "changes")
    assert "format 2" in capfd.readouterr().err


def test_a_partitioned_graph_is_served(start_fleet, tmp_path):
    nodes = np.arange(50)
    features = {"node": np.float32(nodes[:, None] * [1, -1]), "edge": nodes % 3 == 0}
    np.save(tmp_path / "edges.npy", np.stack([nodes, (nodes * 7 + 1) % 50], 1))
    parts = tmp_path / "parts"
    flags = ["--edges", tmp_path / "edges.npy", "--parts=2", "--out", parts]
    for kind, rows in features.items():
        np.save(tmp_path / f"{kind}.npy", rows)
        flags.append(f"--{kind}-feature=x={tmp_path}/{kind}.npy")
    RELEASED.run("rowfleet", "partition", *flags)

    fleet = start_fleet([TODAY] * 2, "--part-config", parts / "graph.json")
    for kind, table in {"node": "node~_N~x", "edge": "edge~_N:_E:_N~x"}.items():
        out = tmp_path / f"served-{kind}.npy"
        TODAY.run("rowfleet", "export", fleet.at, "--table", table, "--out", out)
        expected = features[kind][np.load(parts / f"original_{kind}_id.npy")]
        np.testing.assert_array_equal(np.load(out), expected, strict=True)


def test_network_files_and_plans_cost_what_they_did(start_fleet, tmp_path):
    probed, plan = tmp_path / "probed.json", tmp_path / "plan.json"
    fleet = start_fleet([RELEASED] * 2)
    RELEASED.run("rowfleet", "probe", fleet.at, "--seconds=0.01", "--out", probed)
    examples = sorted(RELEASED.source.glob("examples/networks/*.yaml"))
    assert examples
    for network in [probed, *examples]:
        place = ["plan", "placement", "--network", network, "--gradient-gb=1", "--activation-gb=2"]
        quickly = ["--stages=2", "--method=random", "--samples=3", "--json"]
        plan.write_text(RELEASED.run("rowfleet", *place, *quickly))
        old, new = (release.json(*place, "--evaluate", plan) for release in (RELEASED, TODAY))
        assert new["cost"] == pytest.approx(old["cost"])
        assert new.keys() >= old.keys()


def test_a_fleet_fails_over_from_the_views_that_a_released_coordinator_stored(start_fleet):
    fleet = start_fleet([RELEASED] * 4)
    fleet.replace(0, RELEASED, signal.SIGKILL)
    assert fleet.primaries() == [3, 2]
    fleet.stop("coordinator", signal.SIGKILL)
    fleet.start_coordinator(TODAY)
    fleet.replace(3, RELEASED, signal.SIGKILL)
    assert fleet.primaries() == [0, 2]
    fleet.verify()
