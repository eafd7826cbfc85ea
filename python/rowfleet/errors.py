"""The exceptions, one for each of the C++ client's status codes. See docs/client.md."""

from typing import NoReturn


class Error(Exception):
    """The base class of all Rowfleet's exceptions."""


class InvalidArgument(Error, ValueError):
    """An argument, a table's definition or a file is not valid. Nothing has changed."""


class OutOfRange(Error, IndexError):
    """An id is negative, or beyond the table's last row, or a key is too long for 64 bits.

    Nothing has changed.
    """


class NotFound(Error, LookupError):
    """Something does not exist, such as a file, or a table that was deleted or replaced."""


class AlreadyExists(Error):
    """A table of that name has another definition, or another client has that rank."""


class ResourceExhausted(Error):
    """A server lacks the memory, or has reached a limit such as its number of tables."""


class FailedPrecondition(Error):
    """The call cannot work as things are: settings disagree, or the client is closed.

    It is also raised when a custom handler fails on a server.
    """


class Unauthenticated(Error):
    """The fleet refused this client, as its token or certificate is missing or wrong."""


class Aborted(Error):
    """A barrier, a synchronous step or a collective has failed, mostly as a member is gone.

    It is also raised once the fleet has declared this client dead.
    """


class Unavailable(Error):
    """A server is down, and no backup has taken over in time.

    A push that raises this has updated each of its rows once or not at all.
    """


class DeadlineExceeded(Error, TimeoutError):
    """A timeout has run out.

    A push that raises this has updated each of its rows once or not at all.
    """


class DataLoss(Error):
    """Rows are lost: every copy of a partition is gone, or the fleet has been restarted.

    Stop all servers and start them again, from a checkpoint if there is one.
    """


class Internal(Error):
    """Something went wrong inside Rowfleet. It is not the caller's mistake."""


class ForkError(Error, RuntimeError):
    """A process that was forked after its parent had connected made a call that it cannot make.

    gRPC does not survive a fork. Such a child can use its parent's tables, and open others through
    its parent's client, but it cannot connect, or take part in barriers and groups.
    """


_BY_CODE: dict[int, type[Error]] = {
    3: InvalidArgument,
    4: DeadlineExceeded,
    5: NotFound,
    6: AlreadyExists,
    8: ResourceExhausted,
    9: FailedPrecondition,
    10: Aborted,
    11: OutOfRange,
    13: Internal,
    14: Unavailable,
    15: DataLoss,
    16: Unauthenticated,
}


def raise_status(code: int, message: bytes) -> NoReturn:
    """Raises the exception for a C++ status code. The native module calls this."""
    raise _BY_CODE.get(code, Error)(message.decode(errors="backslashreplace"))


def raise_forked() -> NoReturn:
    """Raises `ForkError` with advice. The native module calls this in a forked child."""
    raise ForkError(
        "this process was forked after its parent had connected to a fleet, and gRPC does not "
        "survive a fork, so it can only use the tables of its parent's client. For more, pass "
        'multiprocessing_context="spawn" to the DataLoader or the PyG loader, or call '
        'multiprocessing.set_start_method("spawn") at the start of the program'
    )
