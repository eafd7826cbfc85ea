"""Bridges in a network namespace of their own, which has no way out."""

import itertools
import subprocess

# It says when it runs, and lives until its input closes, so that none outlives the tests.
PLACEHOLDER = ["sh", "-c", "echo; exec cat"]


def ip(pid, *commands):
    nsenter = ["nsenter", f"--target={pid}", "--net", "ip", "-batch", "-"]
    subprocess.run(nsenter, input="\n".join(commands), text=True, check=True)


class Hub:
    def __init__(self, networks):
        self._networks = list(networks)
        self._hosts = itertools.count(2)
        self._process = subprocess.Popen(
            ["unshare", "--net", *PLACEHOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdout.readline()
        ip(self._process.pid, *(f"link add name {name}.br up type bridge" for name in networks))

    def connect(self, pid, networks):
        """Gives the process's namespace an address on each, which none has had before."""
        addresses = {}
        for name in networks:
            subnet, host = self._networks.index(name), next(self._hosts)
            addresses[name] = f"10.77.{subnet}.{host}"
            ip(
                self._process.pid,
                f"link add port{host} type veth peer name eth{subnet} netns {pid}",
                f"link set port{host} master {name}.br up",
            )
            ip(pid, f"address add {addresses[name]}/24 dev eth{subnet}", f"link set eth{subnet} up")
        return addresses

    def close(self):
        self._process.communicate()
