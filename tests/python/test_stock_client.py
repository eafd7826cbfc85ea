import struct
import subprocess
import sys

from protocol import StockClient, compile_protos

from support import PATIENCE, ROOT, spawn_all


def test_grpcio_pushes_and_pulls_with_only_the_protos(client, tmp_path):
    table = client.create_table("t", (6, 2), push_handler="add", initializer=1)
    command = [
        sys.executable,
        ROOT / "tests/python/stock_client.py",
        ROOT / "protos",
        tmp_path,
        client.addresses[1],
    ]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "0 2.0 3.0 4.0 5.0\n"
    assert table[5].tolist() == [4, 5]


def partition_of(key, partitions):
    """By the formula in tables.proto."""
    z = (key + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return ((z ^ z >> 31) >> 32) * partitions >> 32


KEYS = [key for key in range(-(2**63), 2**63, 2**60) if partition_of(key, 2) == 1][:3]


def use_a_keyed_table(descriptors, address):
    call = StockClient(descriptors).call
    (info,) = call(address, "Fleet.Describe", {"protocol_version": 1})
    controller, other = info.addresses
    spec = {"name": "t", "dtype": "DTYPE_FLOAT32", "keyed": {}, "push_handler": {"name": "add"}}
    spec["initializer"] = {"constant": 1}
    call(controller, "Control.ChangeCatalogue", {"create_table": {"spec": spec}})
    (listed,) = call(controller, "Control.ListTables", {"name": "t"})

    def ask(operation, keys=(), floats=(), **header):
        header.update(generation=info.generation, table_id=listed.tables[0].id, row_bytes=4)
        request = {
            "header": {"operation": f"OPERATION_{operation}", **header},
            "ids": struct.pack(f"<{len(keys)}q", *keys),
            "rows": struct.pack(f"<{len(floats)}f", *floats),
        }
        (reply,) = call(other, "Rows.Exchange", request)
        assert reply.header.code == 0, reply.header.message
        return reply

    ask("PUSH", KEYS[:2], [10, 20])
    assert struct.unpack("<3f", ask("PULL", KEYS).rows) == (11, 21, 1)
    assert struct.unpack("<3f", ask("PULL", KEYS, missing_as_zeros=True).rows) == (11, 21, 0)
    assert struct.unpack("<qf", ask("NEAREST", (), [2], nearest={"k": 1}).rows) == (KEYS[1], 42)
    ask("ERASE", KEYS[:1])
    assert list(ask("CONTAINS", KEYS).rows) == [0, 1, 0]
    assert ask("COUNT_KEYS").header.count == 1
    assert struct.unpack("<qf", ask("SCAN", scan={"with_rows": True}).rows) == (KEYS[1], 21)


def test_grpcio_creates_and_uses_a_keyed_table(client, tmp_path):
    descriptors = compile_protos(ROOT / "protos", tmp_path / "protocol.binpb")
    spawn_all((use_a_keyed_table, [descriptors, client.addresses[1]], {}))
    assert client.table("t").pull(KEYS).tolist() == [1, 21, 1]
