import pickle
import subprocess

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


def test_a_fleet_with_tls_serves_only_clients_that_have_it(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=test -addext"
    subprocess.run(
        [*request.split(), "subjectAltName=DNS:test", "-out", cert, "-keyout", key], check=True
    )
    tls = rowfleet.Tls(ca=cert, cert=cert, key=key, name="test")
    with rowfleet.LocalFleet(tls=tls) as fleet:
        with rowfleet.connect(fleet.ip_config, tls=tls) as client:
            table = client.create_table("t", 2, initializer=3)
            assert pickle.loads(pickle.dumps(table)).pull([1]).tolist() == [3]
        with pytest.raises(rowfleet.Error, match="not for"):
            rowfleet.connect(fleet.ip_config, tls=rowfleet.Tls(ca=cert))
