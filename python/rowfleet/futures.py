"""Calls that go on while the program computes."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from rowfleet import _core
from rowfleet.errors import DeadlineExceeded, Error, InvalidArgument

Item = TypeVar("Item")
Result = TypeVar("Result")


def milliseconds(seconds: float | None) -> int | None:
    if seconds is None:
        return None
    if not seconds >= 0:
        raise InvalidArgument(f"a timeout cannot be {seconds} s")
    return -int(-1000 * min(seconds, 1e9) // 1)


class Future(Generic[Result]):
    """An asynchronous call. Leave its rows alone until it is done.

    It goes on if it is dropped, and a failure that nobody has waited for is raised by the client's
    next `flush`, `barrier` or `close`, or for a collective by its group's `finish`.
    """

    def __init__(self, call: _core.PendingCall, finish: Callable[[], Result]) -> None:
        self._call = call
        self._finish = finish
        self._lock = threading.Lock()
        self._results: list[Result] = []

    def done(self) -> bool:
        return self._call.wait_for(0)

    def _await(self, timeout: float | None) -> None:
        wait = milliseconds(timeout)
        if wait is not None and not self._call.wait_for(wait):
            raise DeadlineExceeded(f"the call is not done after {timeout} s, and goes on")

    def result(self, timeout: float | None = None) -> Result:
        self._await(timeout)
        self._call.wait()
        with self._lock:
            if not self._results:
                self._results.append(self._finish())
        return self._results[0]

    def exception(self, timeout: float | None = None) -> Error | None:
        self._await(timeout)
        try:
            self._call.wait()
        except Error as error:
            return error
        return None


def prefetch(
    items: Iterable[Item], start: Callable[[Item], Future[Result]], depth: int = 2
) -> Iterator[tuple[Item, Result]]:
    """Yields each item with the result of its call, while those of the next `depth` are under way.

    A pull that is started early does not see the pushes that are made after that.
    """
    if depth < 0:
        raise InvalidArgument(f"the depth is {depth}, and must be 0 or more")
    started: deque[tuple[Item, Future[Result]]] = deque()
    for item in items:
        started.append((item, start(item)))
        if len(started) > depth:
            first, future = started.popleft()
            yield first, future.result()
    while started:
        first, future = started.popleft()
        yield first, future.result()
