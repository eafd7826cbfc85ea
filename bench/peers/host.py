"""Machines, made of namespaces. Nothing on them can reach the real network, or outlive them."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from peers.work import ADDRESSES, WIRE


class Host:
    def __init__(self, held: ExitStack) -> None:
        # When its input closes, the kernel ends every process in its namespace.
        first = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && echo && exec cat"
        unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c", first]
        self._holder = subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        held.enter_context(self._holder)
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            raise SystemExit("it takes root to make namespaces")
        self.pid = self._holder.pid

    def start(self, *command: object, **options: Any) -> "subprocess.Popen[str]":
        pids = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", pids]
        return subprocess.Popen([*enter, *map(str, command)], text=True, **options)

    def ip(self, arguments: str) -> None:
        enter = ["nsenter", f"--target={self.pid}", "--net"]
        subprocess.run([*enter, "ip", *arguments.split()], check=True)

    def cpu_seconds(self) -> float:
        """Of all its processes so far."""
        own = os.readlink(f"/proc/{self.pid}/ns/net")
        seconds = 0.0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(process / "ns/net") == own:
                    seconds += time.clock_gettime(~int(process.name) << 3 | 2)  # Its CPU clock.
        return seconds


def wired_pair(held: ExitStack) -> list[Host]:
    """The link has loopback's packet size, and no limit but the CPU."""
    hosts = [Host(held), Host(held)]
    hosts[0].ip(f"link add {WIRE} type veth peer name {WIRE} netns {hosts[1].pid}")
    for host, address in zip(hosts, ADDRESSES, strict=True):
        host.ip(f"address add {address}/24 dev {WIRE}")
        host.ip(f"link set {WIRE} mtu 65535 up")
    return hosts
