"""A fleet on this machine, for development, tests and single-host training."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from rowfleet import _at_exit, _core, _program
from rowfleet._program import PROGRAM, StrPath
from rowfleet.books import PartitionBook
from rowfleet.client import Client
from rowfleet.errors import FailedPrecondition, InvalidArgument, Unavailable
from rowfleet.tls import Tls, as_options


class LocalFleet:
    """Starts a fleet of server processes on this machine, and waits until they are serving.

    They listen on free loopback ports, and end at `close`, at the end of a `with` block, or with
    this program, even if it is killed. It cannot be pickled: give other processes its `ip_config`.

    Args:
        partitions: The number of parts that tables are split into. By default it is 1, or as many
            as `part_config` has.
        copies: The number of servers that hold each partition. With 2 or more, a backup takes over
            from a server that dies.
        part_config: The JSON file of a partitioned graph, whose features become tables.
        config: A fleet.yaml with further settings.
        tls: The certificates with which to encrypt the fleet's connections.
        **options: Other flags of `rowfleet up`, as in `max_memory="1G"` or `plugin=["a.so"]`.

    Attributes:
        ip_config: The path of the file that lists the servers, for `rowfleet.connect`.

    Raises:
        FailedPrecondition: The servers did not start. The message has their first error.

    Example::

        with rowfleet.LocalFleet(partitions=2, copies=2) as fleet:
            client = rowfleet.connect(fleet.ip_config)
    """

    def __init__(
        self,
        partitions: int | None = None,
        copies: int | None = None,
        *,
        part_config: StrPath | None = None,
        config: StrPath | None = None,
        tls: Tls | None = None,
        **options: Any,
    ) -> None:
        if partitions is None:
            partitions = (
                1 if part_config is None else PartitionBook.load(part_config).policies[0].partitions
            )
        if partitions < 1:
            raise InvalidArgument(f"a fleet cannot have {partitions} partitions")
        folder = tempfile.mkdtemp(prefix="rowfleet-")
        self.ip_config = os.path.join(folder, "ip_config.txt")
        self._log = Path(folder, "log")
        self._owner = os.getpid()
        self._servers: list[str] = []
        access = {**as_options(tls), "token_file": None}
        access = {key: options.pop(key, value) for key, value in access.items()}
        self._connection_flags = _program.flags(ip_config=self.ip_config, config=config, **access)
        flags = _program.flags(
            partitions=partitions,
            copies=copies,
            part_config=part_config,
            parent=self._owner,
            **options,
        )
        environment = {**os.environ, "XDG_STATE_HOME": folder}
        for of_another_fleet in ("DGL_NUM_SERVER", "ROWFLEET_COORDINATOR"):
            environment.pop(of_another_fleet, None)
        with self._log.open("wb") as log:
            # In a session of its own, so that Ctrl-C at a prompt does not end it.
            self._up = subprocess.Popen(
                [PROGRAM, "up", *self._connection_flags, *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        _running.add(self)
        _at_exit.close_at_exit(self)
        try:
            self._wait_until_serving()
        except BaseException:
            self.close()
            raise

    def _wait_until_serving(self) -> None:
        while self._up.poll() is None:
            try:
                _program.run(["status", *self._connection_flags, "--json", "--wait=1"], Unavailable)
            except Unavailable:
                continue
            self._servers = _core.read_ip_config(self.ip_config, 1)
            return
        raise FailedPrecondition(f"the fleet did not start: {_program.first_error(self.log())}")

    def status(self) -> dict[str, Any]:
        """Returns the report of `rowfleet status --json` on the fleet's servers and tables."""
        return dict(_program.run(["status", *self._connection_flags, "--json"], Unavailable))

    def log(self) -> str:
        """Returns all that the servers have logged so far. The log is deleted by `close`."""
        return self._log.read_text(errors="replace")

    def close(self) -> None:
        """Closes this process's clients of the fleet, and stops it. Its tables are lost."""
        if os.getpid() != self._owner:
            return
        try:
            for client in _at_exit.still_open():
                if isinstance(client, Client) and client.addresses[0] in self._servers:
                    client.close()
        finally:
            self._servers = []
            _running.discard(self)
            self._stop()

    def _stop(self) -> None:
        self._up.terminate()
        try:
            self._up.wait()  # `up` kills any server that takes too long.
        finally:
            self._up.kill()
            shutil.rmtree(self._log.parent, ignore_errors=True)

    def __enter__(self) -> "LocalFleet":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a LocalFleet belongs to one process; pass its ip_config to the others")


# Keeps each fleet alive until it is closed, as a program may hold on to only its ip_config.
_running: set[LocalFleet] = set()
