"""Pushes and pulls with grpcio and the .proto files alone: stock_client.py PROTOS FOLDER SERVER"""

import glob
import struct
import sys
from importlib import import_module
from pathlib import Path

import grpc
from grpc_tools import protoc

protos, folder, address = sys.argv[1:]
outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
assert protoc.main(["", f"-I{protos}", *outputs, *glob.glob(f"{protos}/rowfleet/v1/*.proto")]) == 0
Path(folder, "rowfleet/__init__.py").touch()  # In place of the package.
sys.path.insert(0, folder)
fleet, fleet_grpc, control, control_grpc, rows, rows_grpc = (
    import_module(f"rowfleet.v1.{name}_pb2{suffix}")
    for name in ("fleet", "control", "rows")
    for suffix in ("", "_grpc")
)

info = fleet_grpc.FleetStub(grpc.insecure_channel(address)).Describe(fleet.Greeting())
servers = [grpc.insecure_channel(server) for server in info.addresses]
(listed,) = control_grpc.ControlStub(servers[0]).ListTables(control.ListTablesRequest(name="t"))
Request = rows.RowsRequest


def request(operation, values=b""):
    header = Request.Header(
        operation=operation, generation=info.generation, table_id=listed.tables[0].id, row_bytes=8
    )
    return Request(header=header, ids=struct.pack("<2q", 4, 5), rows=values)


requests = [
    request(Request.OPERATION_PUSH, struct.pack("<4f", 1, 2, 3, 4)),
    request(Request.OPERATION_PULL),
]
pushed, pulled = rows_grpc.RowsStub(servers[1]).Exchange(iter(requests), timeout=60)
print(pushed.header.code, *struct.unpack("<4f", pulled.rows))
