"""Namespaces for daemons that would otherwise change the machine."""

import os
import subprocess

from support import PATIENCE, ROOT

UNPACKED = ROOT / "build/servers/usr"  # See scripts/install-deps.

SET_UP = """
ip link set lo up
mount -t tmpfs none /run
ln -s "/proc/1/fd/$1" /run/outer-network
# crun refuses a host that shows both versions of cgroups.
! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
for point in $(findmnt -Rrno TARGET /sys/fs/cgroup); do mount -o remount,bind,ro "$point"; done
echo ready
exec cat
"""


class Sandbox:
    """Its own processes, mounts and network, with the machine's cgroups read-only.

    All that runs in it ends when it is closed, or when the tests' process dies.
    """

    def __init__(self, folder, network_of=None, environment=()):
        """Each daemon's log goes into `folder`. `network_of` is a sandbox whose network to join."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.environment = os.environ | dict(environment)
        self._daemons = {}
        command = ["unshare", "--net"]
        if network_of is not None:
            command = ["nsenter", f"--net=/proc/{network_of._holder.pid}/ns/net", "unshare"]
        command += ["--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with open("/proc/self/ns/net") as outer:
            command += [UNPACKED / "bin/tini", "--", "sh", "-ec", SET_UP, "sh", str(outer.fileno())]
            self._holder = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[outer.fileno()]
            )
        assert self._holder.stdout.readline() == b"ready\n"

    def close(self):
        self._holder.communicate(timeout=PATIENCE)
        for daemon in self._daemons.values():
            daemon.wait(PATIENCE)

    def _inside(self, command):
        spaces = {
            "mount": "mnt",
            "uts": "uts",
            "ipc": "ipc",
            "net": "net",
            "pid": "pid_for_children",
        }
        flags = [f"--{flag}=/proc/{self._holder.pid}/ns/{name}" for flag, name in spaces.items()]
        return ["nsenter", *flags, "--", "env", f"--chdir={ROOT}", *map(str, command)]

    def start(self, name, *command):
        with open(self.folder / f"{name}.log", "a") as log:
            self._daemons[name] = subprocess.Popen(
                self._inside(command),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self._daemons[name]

    def attempt(self, *command, input="", timeout=5 * PATIENCE):
        return subprocess.run(
            self._inside(command),
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def run(self, *command, **options):
        """Returns the standard output of a command that must succeed."""
        result = self.attempt(*command, **options)
        assert result.returncode == 0, f"{command}\n{result.stdout[-5000:]}\n{result.stderr}"
        return result.stdout
