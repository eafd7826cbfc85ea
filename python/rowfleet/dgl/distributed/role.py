"""This process's rank, and the size of its job. Trainers have the role "default".

The functions that need a connection raise `FailedPrecondition` before `initialize`.
"""

from rowfleet.dgl.distributed import session
from rowfleet.errors import InvalidArgument


def init_role(role: str) -> None:
    """Accepts the role "default", and raises `InvalidArgument` for any other."""
    if role != "default":
        raise InvalidArgument(
            f"a process that called initialize is a trainer; for {role!r} use "
            "rowfleet.connect(role=...)"
        )


def get_role() -> str:
    """Returns "default", which is DGL's name for the role of a trainer."""
    return "default"


def get_trainer_rank() -> int:
    """Returns this process's rank among the trainers."""
    return session.current().client.rank


def get_num_trainers() -> int:
    """Returns the number of trainers in the job, over all machines."""
    return session.current().client.world_size


def get_global_rank() -> int:
    """Returns this process's rank among all the job's clients, of which trainers come first."""
    return session.current().job.global_rank


def get_rank(role: str | None = None) -> int:
    """Returns this process's rank in `role`, which can only be "default".

    Without a role it returns the rank among all clients, or -1 if the process is not connected.
    """
    if role is None:
        return -1 if session.find() is None else get_global_rank()
    init_role(role)
    return get_trainer_rank()


def get_num_client() -> int:
    """Returns the number of clients in the job, counting trainers and samplers."""
    return session.current().job.global_size


def get_num_machines() -> int:
    """Returns the number of machines in the ip_config, which is the number of partitions."""
    return session.current().client.partitions


def get_machine_id() -> int:
    """Returns the partition that is served on this host, or 0 if none is.

    If the host serves several, the trainer's rank chooses among them.
    """
    return session.current().machine_id


def get_group_id() -> int:
    """Returns the id of this job among those that share the servers, such as DGL_GROUP_ID."""
    return session.current().group_id


def client_barrier() -> None:
    """Waits until all the job's clients have called it. Raises `Aborted` if one has died."""
    session.current().barrier()
