"""Who this process is. Trainers have the role "default"."""

from rowfleet.dgl.distributed import session
from rowfleet.errors import InvalidArgument


def init_role(role: str) -> None:
    if role != "default":
        raise InvalidArgument(
            f"a process that called initialize is a trainer; for {role!r} use "
            "rowfleet.connect(role=...)"
        )


def get_role() -> str:
    return "default"


def get_trainer_rank() -> int:
    return session.current().client.rank


def get_num_trainers() -> int:
    return session.current().client.world_size


def get_global_rank() -> int:
    return session.current().job.global_rank


def get_rank(role: str | None = None) -> int:
    """The rank in `role`, or without one the client's id, which is -1 before it has connected."""
    if role is None:
        return -1 if session.find() is None else get_global_rank()
    init_role(role)
    return get_trainer_rank()


def get_num_client() -> int:
    return session.current().job.global_size


def get_num_machines() -> int:
    return session.current().client.partitions


def get_machine_id() -> int:
    return session.current().machine_id


def get_group_id() -> int:
    return session.current().group_id


def client_barrier() -> None:
    session.current().barrier()
