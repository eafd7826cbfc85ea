"""The two releases, and fleets in which each server is of either."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from support import PATIENCE, ROOT, eventually, ip_config

PROGRAMS = Path(__file__).parent / "programs"


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    """Returns the output of a process, which must succeed."""
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0, f"{process.args} printed {output}"
    return output


@dataclasses.dataclass(frozen=True)
class Release:
    name: str
    source: Path
    package: Path | None  # None for the Python package that is installed.

    def built(self, path):
        return self.source / "build/release" / path

    @property
    def plugin(self):
        return self.built("lib/example_plugin.so")

    def start(self, program, *arguments, **variables):
        """Starts one of its programs by name, or else a Python script with its package."""
        if isinstance(program, str):
            command = [self.built(f"bin/{program}")]
        else:
            command = [sys.executable, "-B", "-u", program]
            variables |= {"PYTHONPATH": self.package} if self.package else {}
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return started([*command, *arguments], env=environment, **pipes)

    def run(self, program, *arguments):
        with self.start(program, *arguments) as process:
            return finish(process)

    def json(self, *arguments):
        return json.loads(self.run("rowfleet", *arguments, "--json"))

    def tables(self, fleet, *actions):
        """Runs programs/tables.py, and returns what that finds in the tables."""
        return json.loads(self.run(PROGRAMS / "tables.py", fleet.ip_config, *actions))

    def __str__(self):
        return self.name


RELEASED = Release("released", ROOT / "build/released/source", ROOT / "build/released/python")
TODAY = Release("today", ROOT, None)


class Fleet:
    """Two machines, whose servers are started one by one, from a list of their releases.

    A list of four gives two copies. Servers 0 and 3 then hold partition 0, whose primary is the
    controller, and servers 2 and 1 hold partition 1. The first of each pair begins as the primary.
    The coordinator is of server 0's release. Primaries move back only while `rebalances` is set.
    """

    @classmethod
    @contextlib.contextmanager
    def running(cls, folder, releases, *flags):
        copies = len(releases) // 2
        with ip_config(folder, 2, copies + 1) as path, contextlib.ExitStack() as processes:
            fleet = cls(path, copies, flags, processes)
            try:
                if copies > 1:
                    fleet.start_coordinator(releases[0])
                for server, release in enumerate(releases):
                    fleet.start(server, release)
                fleet.wait_until_whole()
                yield fleet
            finally:
                for log in sorted(folder.glob("*.log")):
                    print(f"{log.name}:\n{log.read_text()}")  # pytest shows it after a failure.

    def __init__(self, path, copies, flags, processes):
        self.ip_config = path
        self.at = f"--ip-config={path}"
        ports = [int(line.split()[1]) for line in Path(path).read_text().splitlines()]
        self.addresses = [f"127.0.0.1:{port + copy}" for port in ports for copy in range(copies)]
        self.releases = {}
        self.rebalances = False
        self._folder = Path(path).parent
        self._coordinator = f"127.0.0.1:{ports[0] + copies}"
        self._flags = [f"--copies={copies}", *flags]
        if copies > 1:
            self._flags.append(f"--coordinator={self._coordinator}")
        self._stack = processes
        self._processes = {}

    def _start(self, name, release, *arguments):
        with (self._folder / f"{name}-{release}.log").open("a") as log:
            command = [release.built("bin/rowfleet"), *arguments]
            self._processes[name] = self._stack.enter_context(started(command, stderr=log))
        self.releases[name] = release
        return self._processes[name]

    def start(self, server, release):
        stay = ["--rebalance-after=0"] if release == TODAY and not self.rebalances else []
        flags = [f"--server-id={server}", *self._flags, *stay]
        return self._start(server, release, "server", self.at, *flags)

    def start_coordinator(self, release):
        flags = ["--bind", self._coordinator, "--state", self._folder / "views"]
        self._start("coordinator", release, "coordinator", *flags)
        health = [release.built("bin/rowfleet"), "health", self._coordinator]
        eventually(lambda: subprocess.run(health, capture_output=True).returncode == 0)

    def stop(self, name, how=signal.SIGTERM):
        """Stops the server with that id, or "coordinator"."""
        self._processes[name].send_signal(how)
        assert self._processes[name].wait(PATIENCE) == (0 if how == signal.SIGTERM else -how)

    def replace(self, server, release, how=signal.SIGTERM):
        self.stop(server, how)
        self.start(server, release)
        self.wait_until_whole()

    def log(self, server):
        return (self._folder / f"{server}-{self.releases[server]}.log").read_text()

    def wait_until_whole(self):
        status = [TODAY.built("bin/rowfleet"), "status", self.at, "--wait=1"]

        def is_whole():
            assert [name for name, one in self._processes.items() if one.poll() is not None] == []
            return subprocess.run(status, capture_output=True).returncode == 0

        eventually(is_whole)

    def primaries(self):
        """The server that leads each partition."""
        servers = TODAY.json("status", self.at, f"--wait={PATIENCE}")["servers"]
        leading = {one["partition"]: one["id"] for one in servers if one["state"] == "primary"}
        return [leading[0], leading[1]]

    def verify(self):
        for release in (RELEASED, TODAY):
            assert release.run("rowfleet", "verify", self.at).count("are equal") == 2
