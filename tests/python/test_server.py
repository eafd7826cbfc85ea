import numpy as np
import pytest

import rowfleet
from support import ip_config


def test_a_hosted_server_runs_python_handlers_and_fills(tmp_path):
    def clipped(call):
        if (call.values < 0).any():
            raise ValueError("no negatives")
        call.rows += np.minimum(call.values, int(call.parameters["limit"]))

    def with_ids(call):
        call.rows = call.rows + 100 * call.ids

    table = rowfleet.Preload(rowfleet.TableSpec("t", 5, "int32"), lambda ids: ids * 2)
    with (
        ip_config(tmp_path) as path,
        rowfleet.Server(
            path,
            tables=[table],
            push_handlers={"clipped": clipped},
            pull_handlers={"with_ids": with_ids},
        ),
        rowfleet.connect(path) as client,
    ):
        t = client.table("t")
        t.set_push_handler("clipped", limit=10)
        t.push([1, 1, 4], [3, 50, 1])
        with pytest.raises(rowfleet.FailedPrecondition, match="ValueError.*no negatives"):
            t.push([0, 2], [1, -1])
        t.set_pull_handler("with_ids")
        assert t.pull(range(5)).tolist() == [0, 115, 204, 306, 409]


def test_a_fill_that_fails_ends_the_server(tmp_path):
    table = rowfleet.Preload(rowfleet.TableSpec("t", (5, 2)), lambda ids: ids)
    with (
        ip_config(tmp_path) as path,
        rowfleet.Server(path, tables=[table]) as server,
        pytest.raises(rowfleet.Error, match=r"shape \[5\]"),
    ):
        server.wait()
