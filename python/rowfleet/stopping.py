"""Stopping all of a job's trainers at the same step, when any of them gets SIGTERM."""

import os
import signal
import sys
import threading
from typing import Any

import numpy as np

from rowfleet.client import Client
from rowfleet.errors import FailedPrecondition
from rowfleet.group import Group


class StopSignal:
    """Catches SIGTERM, so that the trainers can finish their step, save, and end.

    Slurm, Kubernetes and `rowfleet launch` all send that signal some time before they kill a
    process. Use this as a context manager, in the main thread of every trainer. Outside the block,
    SIGTERM does what it did before.

    A process that is forked inside the block, such as a worker of a `DataLoader`, obeys SIGTERM
    only from this process. Otherwise its death would fail the trainer before the save.

    Example::

        with rowfleet.StopSignal(client) as stop:
            for step in range(rowfleet.torch.resume(client, state), steps):
                train(step)
                if stop.requested():
                    rowfleet.torch.save(client, state, step + 1)
                    sys.exit(143)
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._group: Group | None = None
        self._has_caught = False
        self._previous: Any = None

    def requested(self) -> bool:
        """Whether any trainer has had SIGTERM. All get the same answer, and it stays True.

        Every client of this role must call it at the same points, such as after each step or each
        tenth. A call is an all-reduce of one number, so it waits for the slowest trainer.

        Raises:
            Aborted: A trainer has died or left.
        """
        if _active is not self:
            raise FailedPrecondition("call requested() inside `with StopSignal(client) as stop:`")
        if self._client._lockstep is not None and self._client._lockstep.joins:
            raise FailedPrecondition(
                "requested() needs every trainer, and in a join some may have run out of batches; "
                "call it outside the join"
            )
        if self._client.world_size <= 1:
            return self._has_caught
        # An error ends a group, so it is kept only after a success.
        group, self._group = self._group or self._client.group("rowfleet.StopSignal"), None
        caught = group.all_reduce(np.array([self._has_caught], np.int32), "max")
        self._group = group
        return bool(caught[0])

    def __enter__(self) -> "StopSignal":
        global _active
        if threading.current_thread() is not threading.main_thread():
            raise FailedPrecondition("only the main thread can catch signals; use StopSignal there")
        if _active is not None:
            raise FailedPrecondition("this process is already inside a StopSignal; use that one")
        self._previous = signal.signal(signal.SIGTERM, self._catch)
        _active = self
        return self

    def __exit__(self, *exception: object) -> None:
        self._group = None
        self._uninstall()

    def _catch(self, *signal_and_frame: object) -> None:
        self._has_caught = True

    def _uninstall(self) -> None:
        global _active
        # Python gives None for a handler that was not set from Python.
        signal.signal(signal.SIGTERM, signal.SIG_DFL if self._previous is None else self._previous)
        _active = None


_active: StopSignal | None = None
_forking = threading.local()  # `mask` is the thread's signal mask from before its fork.


def _before_fork() -> None:
    blocked = [] if _active is None else [signal.SIGTERM]
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)


def _after_fork_in_parent() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    # The signal stays blocked, because a DataLoader's worker replaces any handler with its own.
    if _active is not None:
        _active._uninstall()
        threading.Thread(target=_obey_only, args=(os.getppid(),), daemon=True).start()


def _obey_only(parent: int) -> None:
    """Waits for SIGTERM from the parent, or from anyone once the parent is gone, and acts on it."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent and os.getppid() == parent:
        pass
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.get_worker_info() is not None:
        os._exit(0)  # As torch's own handler would. The trainer takes any other end for a failure.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.raise_signal(signal.SIGTERM)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
