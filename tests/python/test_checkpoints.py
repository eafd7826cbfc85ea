import json
import os
import signal
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import rowfleet
from support import PATIENCE


def test_the_stock_library_reads_what_is_saved_and_a_new_fleet_starts_from_it(tmp_path):
    ids = torch.arange(5)
    with rowfleet.LocalFleet(2, checkpoint_dir=tmp_path) as fleet:
        client = rowfleet.connect(fleet)
        assert client.restored_checkpoint() is None
        emb = client.create_table("emb", (5, 3), "bfloat16", push_handler="adagrad")
        emb.push(ids, torch.rand(5, 3))
        client.create_table("empty in one part", 1, "bool", initializer=1)
        rows, sums = emb.pull(ids), emb.state("sum")[ids]
        with pytest.raises(rowfleet.InvalidArgument, match="neither text nor a number"):
            client.save_checkpoint(metadata={"step": None})
        saved = client.save_checkpoint(metadata={"step": np.int64(7), "note": "é\n"})
        assert saved.metadata == {"step": "7", "note": "é\n"}
        assert abs(saved.saved - datetime.now(timezone.utc)) < timedelta(hours=1)
        assert client.checkpoints() == [saved]

    folder = tmp_path / saved.name
    first, second = (
        [safetensors.torch.load_file(folder / part["name"]) for part in table["parts"]]
        for table in json.loads((folder / "manifest.json").read_text())["tables"]
    )
    assert torch.equal(torch.cat([part["rows"] for part in first]), rows)
    assert torch.equal(torch.cat([part["state.sum"] for part in first]), sums)
    assert torch.cat([part["rows"] for part in second]).tolist() == [True]

    with rowfleet.LocalFleet(checkpoint_dir=tmp_path, restore="latest") as fleet:
        client = rowfleet.connect(fleet)
        assert client.restored_checkpoint() == saved
        client.table("emb")[ids] = 0
        assert client.restore_checkpoint(saved.name) == saved
        assert torch.equal(client.table("emb").pull(ids), rows)


@pytest.mark.parametrize("ends_the_coordinator", [False, True])
def test_a_signal_to_all_of_a_fleets_processes_saves_it(tmp_path, ends_the_coordinator):
    with rowfleet.LocalFleet(2, copies=2, checkpoint_dir=tmp_path) as fleet:
        with rowfleet.connect(fleet) as client:
            client.create_table("t", 4)[[0, 3]] = [5, 7]
        up = fleet._up
        if ends_the_coordinator:  # As systemd and Slurm do. It is the first child.
            children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
            os.kill(int(children[0]), signal.SIGTERM)
        os.killpg(up.pid, signal.SIGINT)
        assert up.wait(PATIENCE) == 0
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path, restore="latest") as fleet:
        assert rowfleet.connect(fleet).table("t")[[0, 3]].tolist() == [5, 7]


def test_an_incremental_checkpoint_lists_its_rows_for_the_stock_library(tmp_path):
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path) as fleet:
        client = rowfleet.connect(fleet)
        table = client.create_table("t", (1000, 2))
        whole = client.save_checkpoint(incremental=True)
        table[[900, 7]] = [[1, 2], [3, 4]]
        changes = client.save_checkpoint(incremental=True)
    assert (whole.parent, changes.parent) == (None, whole.name)
    part = safetensors.torch.load_file(tmp_path / changes.name / "table-0.part-0.safetensors")
    assert part["index.rows"].tolist() == [7, 900]
    assert part["rows"].tolist() == [[3, 4], [1, 2]]


def test_an_automatic_checkpoint_says_why_it_has_no_step(tmp_path):
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path, checkpoint_every=0.02) as fleet:
        client = rowfleet.connect(fleet)
        client.save_checkpoint(metadata={"step": 1})
        client.create_table("t", 4)
        deadline = time.monotonic() + PATIENCE
        while not client.checkpoints()[-1].automatic:
            assert time.monotonic() < deadline
        with pytest.raises(KeyError, match="latest:manual"):
            client.restore_checkpoint().metadata["step"]
        assert client.restore_checkpoint("latest:manual").metadata == {"step": "1"}
