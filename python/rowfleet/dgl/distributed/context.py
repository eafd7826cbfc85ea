"""Connecting a trainer to the fleet and disconnecting it, or serving under DGL's launcher."""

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


def _stand_alone(client: rowfleet.Client, group_id: int) -> None:
    session.replace(joined := session.Session(client, [], group_id))
    joined.kvstore = KVClient("", 1)
    joined.is_standalone = True


def _connect(ip_config: StrPath, num_servers: int, samplers: int, group_id: int, mode: str) -> None:
    if session.find() is not None:
        raise FailedPrecondition("this process is connected already; call exit_client first")
    if mode == "standalone":
        if os.environ.get("WORLD_SIZE", "1") != "1":
            warnings.warn(
                "each of this job's trainers starts a private fleet, and is its rank 0; to share "
                f"the servers of {ip_config}, set DGL_DIST_MODE=distributed",
                stacklevel=3,
            )
        _stand_alone(rowfleet.connect(rank=0, world_size=1), group_id)
    else:
        session.replace(session.Session.join(ip_config, samplers, group_id))
        session.current().kvstore = KVClient(ip_config, num_servers)


def serve_standalone(part_config: StrPath | None) -> None:
    """Replaces the empty private fleet of standalone mode by one that holds a graph."""
    old = session.current()
    if part_config is None or old.client.tables():
        raise FailedPrecondition(
            "DGL_DIST_MODE is not distributed, so DistGraph starts a private fleet: give it the "
            "part_config, and make it before any DistTensor"
        )
    fleet = rowfleet.LocalFleet(part_config=part_config)
    client = rowfleet.connect(fleet, rank=0, world_size=1)
    client._own_fleet = fleet
    old.client.close()
    _stand_alone(client, old.group_id)
    session.current().has_own_graph = True


def initialize(
    ip_config: StrPath,
    max_queue_size: int = 0,
    net_type: str | None = None,
    num_worker_threads: int = 1,
    use_graphbolt: bool = False,
) -> None:
    """Connects this process to the fleet. Call it before anything else in this package.

    What it does depends on the environment variables that DGL's launcher sets:
        DGL_ROLE=server: It serves the graph of DGL_CONF_PATH until all clients have left, and then
            exits the process.
        DGL_DIST_MODE=distributed: It connects to the servers in the file `ip_config`, and waits
            until all clients have.
        Neither: It starts a private fleet on this machine, and ignores `ip_config`.

    The other arguments are accepted for compatibility with DGL, and have no effect.

    Raises:
        FailedPrecondition: This process is already connected.
    """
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
    """Connects to running servers, whatever DGL_DIST_MODE says, and waits for all clients.

    Clients with the same `group_id` form one job. `num_servers` and `max_queue_size` have no
    effect.
    """
    _connect(ip_config, num_servers, 0, group_id, "distributed")


def exit_client() -> None:
    """Waits for all clients, deletes the tensors that are not persistent, and disconnects.

    Servers that were told their number of clients end once all have left. It does nothing if this
    process is not connected.
    """
    current = session.find()
    session.replace(None)
    if current is not None:
        current.leave()
