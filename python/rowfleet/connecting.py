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
    """Joins a fleet, once all its servers are up.

    `fleet` is an ip_config's path, any one server's "host:port", or a list of the ip_config's
    addresses. Without it, it is the file that ROWFLEET_IP_CONFIG names, or else a `LocalFleet` that
    ends with the client. The options are those of docs/client.md, with timeouts in seconds.
    `timeout` is also the default of `connect_timeout` and `barrier_timeout`.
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
