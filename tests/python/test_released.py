"""What the last release offered is still there. tests/released checks more, with its programs."""

import json
import struct

import pytest
import surface
from protocol import Field, StockClient, compile_protos, promises, read_files
from surface import SAMPLES, broken_calls, lost_words, parameters

from support import ROOT, spawn_all


def released(title):
    return json.loads((SAMPLES / f"{title}.json").read_text())


def test_every_flag_is_still_there_and_no_more_are_required():
    old, new = released("flags"), surface.flags()
    assert lost_words(old, new) == []
    added = [name for name in new if name not in old and name.partition(" --")[0] in old]
    assert [name for name in added if "optional" not in new[name]] == []


def test_every_metric_and_key_of_the_status_is_still_there(tmp_path):
    assert lost_words(released("reports"), surface.reports(tmp_path)) == []


def test_every_python_name_still_takes_the_same_arguments():
    assert broken_calls(released("python"), surface.python_names()) == []


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda ids, out=None, *, step=None: None, False),
        (lambda ids=(), out=None: None, False),
        (lambda ids: None, True),
        (lambda keys, out=None: None, True),
        (lambda ids, out=0: None, True),
        (lambda ids, *, out=None: None, True),
        (lambda ids, step=None, out=None: None, True),
        (lambda ids, out=None, *, step: None, True),
    ],
)
def test_only_a_signature_that_breaks_a_call_is_reported(changed, is_broken):
    old = {"pull": parameters(lambda ids, out=None: None)}
    assert bool(broken_calls(old, {"pull": parameters(changed)})) == is_broken


def test_a_fleet_yaml_with_all_settings_gives_the_same_tables(tmp_path):
    assert surface.configured_tables(tmp_path) == released("tables")


def test_a_fleet_yaml_may_list_the_servers(client, tmp_path):
    (tmp_path / "fleet.yaml").write_text(f"servers: {list(client.addresses)}")
    status = json.loads(surface.run("status", "--config", tmp_path / "fleet.yaml", "--json"))
    assert [server["address"] for server in status["servers"]] == list(client.addresses)


def test_a_network_file_gives_the_same_cost():
    files = ["--network", SAMPLES / "network.json", "--evaluate", SAMPLES / "layout.json"]
    sizes = ["--gradient-gb=1", "--activation-gb=0.5"]
    plan = json.loads(surface.run("plan", "placement", *files, *sizes, "--json"))
    # By the formulas of docs/planning.md, the links from 1 to 0 and from 1 to 3 are the slowest.
    assert plan["cost"] == pytest.approx(2 * (0.004 + 4 / 2) + 2 * (0.006 + 4 / 1))


def test_the_protocol_has_only_grown(tmp_path):
    today = read_files(compile_protos(ROOT / "protos", tmp_path / "today.binpb"))
    assert lost_words(promises(read_files(SAMPLES / "protocol.binpb")), promises(today)) == []


@pytest.mark.parametrize(
    ("attribute", "value"),
    [("name", "x"), ("number", 99), ("type", Field.TYPE_FLOAT), ("label", Field.LABEL_REPEATED)],
)
def test_a_changed_field_is_reported(attribute, value):
    files = read_files(SAMPLES / "protocol.binpb")
    old = promises(files)
    (greeting,) = (one for file in files for one in file.message_type if one.name == "Greeting")
    setattr(greeting.field[0], attribute, value)
    (loss,) = lost_words(old, promises(files))
    assert loss.startswith("rowfleet.v1.Greeting.protocol_version")


def use_the_released_protocol(address):
    call = StockClient(SAMPLES / "protocol.binpb").call
    (info,) = call(address, "Fleet.Describe", {"protocol_version": 1})
    controller, other = info.addresses
    spec = {"name": "t", "dtype": "DTYPE_FLOAT32", "dense": {"rows": 6}, "row_shape": [2]}
    spec["push_handler"] = {"name": "add"}
    call(controller, "Control.ChangeCatalogue", {"create_table": {"spec": spec}})
    (listed,) = call(controller, "Control.ListTables", {"name": "t"})

    header = {"generation": info.generation, "table_id": listed.tables[0].id, "row_bytes": 8}
    ids, rows = struct.pack("<2q", 4, 5), struct.pack("<4f", 1, 2, 3, 4)
    push = {"header": {**header, "operation": "OPERATION_PUSH"}, "ids": ids, "rows": rows}
    pull = {"header": {**header, "operation": "OPERATION_PULL"}, "ids": ids}
    replies = call(other, "Rows.Exchange", push, push, pull)
    assert [reply.header.code for reply in replies] == [0, 0, 0]
    assert struct.unpack("<4f", replies[2].rows) == (2, 4, 6, 8)


def test_a_stock_client_of_the_released_protocol_creates_pushes_and_pulls(client):
    spawn_all((use_the_released_protocol, [client.addresses[1]], {}))
    assert client.table("t")[5].tolist() == [6, 8]
