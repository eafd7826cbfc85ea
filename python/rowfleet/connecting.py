"""Connecting to a fleet."""

import os
import re
from collections.abc import Mapping, Sequence

from rowfleet import _core
from rowfleet._program import StrPath
from rowfleet.client import Client
from rowfleet.errors import InvalidArgument
from rowfleet.futures import milliseconds
from rowfleet.local_fleet import LocalFleet
from rowfleet.tls import Tls, as_options


def _find(fleet: StrPath | Sequence[str]) -> tuple[list[str], int | None]:
    """Returns the fleet's addresses, and 1, or else None if the address is just one of many."""
    if isinstance(fleet, str) and re.fullmatch(r"[^/]+:\d+", fleet) and not os.path.exists(fleet):
        return [fleet], None
    if isinstance(fleet, str | os.PathLike):
        return _core.read_ip_config(os.fspath(fleet), 1), 1
    return list(fleet), 1


def connect(
    fleet: StrPath | Sequence[str] | LocalFleet | None = None,
    *,
    job: str | None = None,
    role: str | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    roles: Mapping[str, int] | None = None,
    observer: bool = False,
    token: str | None = None,
    tls: Tls | None = None,
    same_host: bool = True,
    timeout: float | None = None,
    connect_timeout: float | None = None,
    outage_timeout: float | None = None,
    barrier_timeout: float | None = None,
    chunk_bytes: int | None = None,
) -> Client:
    """Connects to a fleet, waiting until all its servers are up, and returns the client.

    Under torchrun, Open MPI or Slurm, the job, rank and world size come from the launcher's
    environment variables. With no launcher and no arguments, the client is a job of its own.
    Timeouts are in seconds.

    Args:
        fleet: The path of an ip_config (the file that lists the servers), a list of the addresses
            in it, any one server's "host:port", or a `LocalFleet`. By default it is the file that
            ROWFLEET_IP_CONFIG names, or else a new `LocalFleet` that ends with the client.
        job: The name of the set of clients that share ranks, barriers and synchronous steps. All
            jobs on a fleet see the same tables.
        role: The kind of worker, "trainer" by default. Each role has its own ranks.
        rank: This client's rank in its role. With only `world_size`, it is the lowest free one.
        world_size: How many clients the role has.
        roles: The world size of each role, for jobs whose roles connect at different times.
        observer: Use tables without joining a job, so that no barrier waits for this client.
        token: The fleet's shared secret. By default it comes from ROWFLEET_TOKEN or
            ROWFLEET_TOKEN_FILE.
        tls: The certificates for an encrypted fleet.
        same_host: Whether to pull through shared memory from servers on this host.
        timeout: How long a connected server may make no progress (60). If given, it is also the
            default of `connect_timeout` and `barrier_timeout`.
        connect_timeout: How long to wait for all servers to be up (120).
        outage_timeout: How long to wait for a lost server to return or a backup to take over (7).
        barrier_timeout: How long to wait for slow clients at a barrier or a step (1800).
        chunk_bytes: The bytes of rows in one message. Results do not depend on it.

    Raises:
        Unauthenticated: The token or the certificate is missing or wrong.
        AlreadyExists: Another live client has this rank.
        InvalidArgument: No fleet was named, and this is one of several trainers.

    Example::

        client = rowfleet.connect("ip_config.txt")  # In each process that torchrun starts.
        features = client.table("features")
    """
    options = {
        "job": job,
        "role": role,
        "rank": None if rank is None else int(rank),
        "world_size": None if world_size is None else int(world_size),
        "roles": None if roles is None else dict(roles),
        "observer": bool(observer),
        "token": token,
        **as_options(tls),
        "same_host": bool(same_host),
        "timeout": milliseconds(timeout),
        "connect_timeout": milliseconds(timeout if connect_timeout is None else connect_timeout),
        "outage_timeout": milliseconds(outage_timeout),
        "barrier_timeout": milliseconds(timeout if barrier_timeout is None else barrier_timeout),
        "chunk_bytes": chunk_bytes,
    }
    if fleet is None:
        fleet = os.environ.get("ROWFLEET_IP_CONFIG") or None
    own = None
    if fleet is None:
        fleet = own = LocalFleet()
    try:
        addresses, copies = _find(fleet.ip_config if isinstance(fleet, LocalFleet) else fleet)
        client = Client(_core.connect(addresses, copies, options), options)
    except BaseException:
        if own is not None:
            own.close()
        raise
    client._own_fleet = own
    if own is not None and client.world_size > 1:
        client.close()
        raise InvalidArgument(
            f"this is one of {client.world_size} trainers, and each would start a fleet of its "
            "own; "
            "start one with `rowfleet up`, and pass its ip_config or set ROWFLEET_IP_CONFIG"
        )
    return client
