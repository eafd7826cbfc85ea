"""The wire protocol as a descriptor set: what it promises, and a stock client made from it."""

import subprocess
import sys

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support import PATIENCE

Field = descriptor_pb2.FieldDescriptorProto


def compile_protos(protos, out):
    """Writes the descriptor set of the folder `protos` to the file `out`, and returns `out`."""
    files = sorted(protos.glob("rowfleet/v1/*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", "--include_imports"]
    subprocess.run([*protoc, f"--descriptor_set_out={out}", *files], check=True, timeout=PATIENCE)
    return out


def read_files(descriptors):
    return descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file


def _types(scope, messages, enums):
    for enum in enums:
        for value in enum.value:
            yield f"{scope}.{enum.name}.{value.name}", [f"number {value.number}"]
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name, []
        for field in message.field:
            words = [f"number {field.number}", field.type_name or Field.Type.Name(field.type)]
            in_oneof = field.HasField("oneof_index")
            oneof = message.oneof_decl[field.oneof_index].name if in_oneof else None
            yield f"{name}.{field.name}", [*words, Field.Label.Name(field.label), f"oneof {oneof}"]
        yield from _types(name, message.nested_type, message.enum_type)


def promises(files):
    """A listing, as in surface.py. Names count too: generated code and JSON manifests use them."""
    listing = {}
    for file in files:
        listing.update(_types(file.package, file.message_type, file.enum_type))
        for service in file.service:
            for method in service.method:
                listing[f"{file.package}.{service.name}/{method.name}"] = [
                    f"takes {'stream ' * method.client_streaming}{method.input_type}",
                    f"returns {'stream ' * method.server_streaming}{method.output_type}",
                ]
    return listing


class StockClient:
    """Calls servers with grpcio, knowing only a descriptor set."""

    def __init__(self, descriptors):
        self._pool = descriptor_pool.DescriptorPool()
        for file in read_files(descriptors):
            self._pool.Add(file)

    def call(self, address, name, *requests):
        """Sends a method such as "Fleet.Describe" its requests, as dicts. Returns its replies."""
        import grpc  # Only in a process that calls, as it starts threads.

        method = self._pool.FindMethodByName(f"rowfleet.v1.{name}")
        request = message_factory.GetMessageClass(method.input_type)
        reply = message_factory.GetMessageClass(method.output_type)
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            # On the wire, a call with one request or one reply is a stream of one.
            stream = channel.stream_stream(
                f"/{method.containing_service.full_name}/{method.name}",
                request.SerializeToString,
                reply.FromString,
            )
            return list(stream(iter([request(**one) for one in requests]), timeout=PATIENCE))
