"""The errors, one for each of the C++ client's codes. docs/client.md says what to do about each."""

from typing import NoReturn


class Error(Exception):
    """The base of them all."""


class InvalidArgument(Error, ValueError):
    """A bad buffer, definition or file. Nothing has changed."""


class OutOfRange(Error, IndexError):
    """An id that the table does not have. Nothing has changed."""


class NotFound(Error, LookupError):
    """An unknown, deleted or replaced table, or a missing file."""


class AlreadyExists(Error):
    """A conflicting definition, or a rank that is taken."""


class ResourceExhausted(Error):
    """A server lacks the memory."""


class FailedPrecondition(Error):
    """Settings that disagree, a closed client, or a handler that failed."""


class Unauthenticated(Error):
    """A missing or wrong token."""


class Aborted(Error):
    """A member of a barrier, step or group is gone, or this client has been declared dead."""


class Unavailable(Error):
    """A server is down. A push has reached each of its rows at most once."""


class DeadlineExceeded(Error, TimeoutError):
    """A wait has run out. A push has reached each of its rows at most once."""


class DataLoss(Error):
    """Every copy of a partition is gone, or the fleet has been restarted."""


class Internal(Error):
    """A fault in Rowfleet."""


class ForkError(Error, RuntimeError):
    """This process was forked from one that had connected."""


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
    raise _BY_CODE.get(code, Error)(message.decode(errors="backslashreplace"))


def raise_forked() -> NoReturn:
    raise ForkError(
        "this process was forked after its parent had connected to a fleet, and gRPC does not "
        'survive a fork. Pass multiprocessing_context="spawn" to the DataLoader or the PyG loader, '
        'or call multiprocessing.set_start_method("spawn") at the start of the program'
    )
