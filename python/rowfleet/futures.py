"""Asynchronous calls, which run while the program computes."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from rowfleet import _core
from rowfleet.errors import DeadlineExceeded, Error, InvalidArgument

Item = TypeVar("Item")
Result = TypeVar("Result")


def milliseconds(seconds: float | None) -> int | None:
    """Converts a timeout to whole milliseconds, rounding up. None stays None."""
    if seconds is None:
        return None
    if not seconds >= 0:
        raise InvalidArgument(f"a timeout cannot be {seconds} s")
    return -int(-1000 * min(seconds, 1e9) // 1)


class Future(Generic[Result]):
    """The result of an asynchronous call, such as `Table.pull_async`.

    The call may use the arrays that it was given without copying them, so leave them alone until it
    is done. It cannot be cancelled, and goes on even if the future is dropped. A failure that
    nobody has waited for is raised by the client's next `flush`, `barrier` or `close`, or for a
    collective by its group's `finish`.

    Example:
        >>> future = client.create_table("rows", (100, 8)).pull_async([1, 2, 3])
        >>> future.result().shape
        (3, 8)
    """

    def __init__(self, call: _core.PendingCall, finish: Callable[[], Result]) -> None:
        self._call = call
        self._finish = finish
        self._lock = threading.Lock()
        self._results: list[Result] = []

    def done(self) -> bool:
        """Returns whether the call has finished, successfully or not, without waiting."""
        return self._call.wait_for(0)

    def _await(self, timeout: float | None) -> None:
        wait = milliseconds(timeout)
        if wait is not None and not self._call.wait_for(wait):
            raise DeadlineExceeded(f"the call is not done after {timeout} s, and goes on")

    def result(self, timeout: float | None = None) -> Result:
        """Waits for the call, and returns its result or raises its error.

        If `timeout` seconds pass first, it raises `DeadlineExceeded`. The call then goes on, and
        can be waited for again.
        """
        self._await(timeout)
        self._call.wait()
        with self._lock:
            if not self._results:
                self._results.append(self._finish())
        return self._results[0]

    def exception(self, timeout: float | None = None) -> Error | None:
        """Waits like `result`, and returns the call's error, or None if it succeeded."""
        self._await(timeout)
        try:
            self._call.wait()
        except Error as error:
            return error
        return None


def read_ahead(items: Iterable[Item], depth: int) -> Iterator[Item]:
    """Yields the items in order, each once the next `depth` have been taken from `items`."""
    taken: deque[Item] = deque()
    for item in items:
        taken.append(item)
        if len(taken) > depth:
            yield taken.popleft()
    while taken:
        yield taken.popleft()


def prefetch(
    items: Iterable[Item], start: Callable[[Item], Future[Result]], depth: int = 2
) -> Iterator[tuple[Item, Result]]:
    """Yields `(item, result)` in order, while the calls for the next `depth` items are running.

    A pull that is started early misses the pushes that are made after that.

    Args:
        items: What to make the calls for, such as a loader's batches.
        start: Starts an item's asynchronous call and returns its `Future`.
        depth: How many calls to run ahead. With 0, each starts only when its result is needed.

    Example::

        def start(ids):
            return client.batch().pull(features, ids).pull(labels, ids).run_async()

        for ids, (x, y) in rowfleet.prefetch(loader, start):
            train(x, y)
    """
    if depth < 0:
        raise InvalidArgument(f"the depth is {depth}, and must be 0 or more")
    for item, future in read_ahead(((item, start(item)) for item in items), depth):
        yield item, future.result()
