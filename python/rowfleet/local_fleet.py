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
    """Real server processes on free loopback ports, which end at `close` or with this program.

    `options` are flags of `rowfleet up`, as in `max_memory="1G"` or `plugin=["a.so"]`. There is one
    partition by default, or as many as `part_config` has. It returns once they all serve.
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
        """What `rowfleet status --json` prints."""
        return dict(_program.run(["status", *self._connection_flags, "--json"], Unavailable))

    def log(self) -> str:
        """All that the servers have written."""
        return self._log.read_text(errors="replace")

    def close(self) -> None:
        """Closes this process's clients of the fleet, and ends it. Its tables are gone."""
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
            self._up.wait()  # It kills any server that takes over ten seconds.
        finally:
            self._up.kill()
            shutil.rmtree(self._log.parent, ignore_errors=True)

    def __enter__(self) -> "LocalFleet":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a LocalFleet belongs to one process; pass its ip_config to the others")


_running: set[LocalFleet] = set()  # A program may keep only the ip_config.
