"""Starting and current a client, or a server that the launcher has started."""

import os
import sys
import warnings

import rowfleet
from rowfleet._program import StrPath
from rowfleet.dgl.distributed import session
from rowfleet.dgl.distributed.kvstore import KVClient
from rowfleet.errors import FailedPrecondition, InvalidArgument


def _required(name: str) -> str:
    if not os.environ.get(name):
        raise InvalidArgument(f"DGL_ROLE is server, so {name} must be set")
    return os.environ[name]


def _serve() -> None:
    with rowfleet.Server(
        _required("DGL_IP_CONFIG"),
        int(_required("DGL_SERVER_ID")),
        copies=int(_required("DGL_NUM_SERVER")),
        num_clients=int(_required("DGL_NUM_CLIENT")),
        part_config=_required("DGL_CONF_PATH"),
    ) as server:
        server.wait()


def _connect(ip_config: StrPath, num_servers: int, samplers: int, group_id: int, mode: str) -> None:
    if session.find() is not None:
        raise FailedPrecondition("this process is connected already; call exit_client first")
    if mode == "standalone":
        client = rowfleet.connect(rank=0, world_size=1)
        session.replace(session.Session(client, [], group_id))
    else:
        session.replace(session.Session.join(ip_config, samplers, group_id))
    session.current().kvstore = KVClient(ip_config, num_servers)


def initialize(
    ip_config: StrPath,
    max_queue_size: int = 0,
    net_type: str | None = None,
    num_worker_threads: int = 1,
    use_graphbolt: bool = False,
) -> None:
    """Connects, once all clients have come. With DGL_ROLE=server it serves instead, and exits."""
    if net_type is not None:
        warnings.warn("net_type has no effect", stacklevel=2)
    if os.environ.get("DGL_ROLE") == "server":
        _serve()
        sys.exit()
    copies, samplers, group_id = (
        int(os.environ.get(name, default))
        for name, default in (("DGL_NUM_SERVER", 1), ("DGL_NUM_SAMPLER", 0), ("DGL_GROUP_ID", 0))
    )
    _connect(ip_config, copies, samplers, group_id, os.environ.get("DGL_DIST_MODE", "standalone"))


def connect_to_server(
    ip_config: StrPath, num_servers: int, max_queue_size: int = 0, group_id: int = 0
) -> None:
    _connect(ip_config, num_servers, 0, group_id, "distributed")


def exit_client() -> None:
    """Waits for all clients, and leaves. The servers end once all have."""
    current = session.find()
    session.replace(None)
    if current is not None:
        current.leave()
