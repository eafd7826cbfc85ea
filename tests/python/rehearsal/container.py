"""One life of a service: its namespaces and mounts, and the commands that run in them."""

import json
import os
import signal
import subprocess

from rehearsal.image import PATH
from rehearsal.network import PLACEHOLDER


class Container:
    def __init__(self, service, image, mounts, hub, hosts):
        """`mounts` are bubblewrap's arguments, and `hosts` is a file to keep as /etc/hosts."""
        self._service, self._image, self._hosts = service, image, hosts
        hosts.write_text("")
        told, telling = os.pipe()
        command = ["bwrap", "--info-fd", str(telling), "--hostname", service.get("hostname", "box")]
        command += ["--unshare-net", "--unshare-pid", "--unshare-uts", "--unshare-ipc"]
        command += ["--bind", image.root, "/", "--dev", "/dev", "--proc", "/proc", *image.mounts]
        command += [*mounts, "--ro-bind", hosts, "/etc/hosts"]
        command += ["--remount-ro", "/"] if service.get("read_only") else []
        self._sandbox = subprocess.Popen(
            command + PLACEHOLDER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[telling]
        )
        os.close(telling)
        with open(told) as info:
            assert self._sandbox.stdout.readline()
            self._init = json.load(info)["child-pid"]
        self.addresses = hub.connect(self._init, service.get("networks", []))

    def spawn(self, command, **streams):
        """With the service's user, folder and environment, and no capabilities."""
        user, group = self._image.user.split(":")
        folder = self._service.get("working_dir", self._image.workdir)
        enter = ["nsenter", f"--target={self._init}", "--all", f"--wdns={folder}"]
        enter += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        enter += ["--bounding-set=-all", "--no-new-privs"]
        environment = {"PATH": PATH, **self._service.get("environment", {})}
        return subprocess.Popen(
            enter + command, env=environment, stdin=subprocess.DEVNULL, umask=0o22, **streams
        )

    def list_hosts(self, lines):
        # In place, as the file is mounted, and never shorter, so that no reader finds it empty.
        with self._hosts.open("r+") as file:
            file.write("".join(f"{line:63}\n" for line in ["127.0.0.1 localhost", *lines]))

    def kill(self):
        """All its processes, at once."""
        if self._sandbox.returncode is None:
            os.kill(self._init, signal.SIGKILL)
            self._sandbox.communicate()
