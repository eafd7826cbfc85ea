import json
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
import safetensors.torch
import torch

import rowfleet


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
