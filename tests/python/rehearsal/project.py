"""Runs a Compose model. Nothing starts or restarts except while a test waits in `until`."""

import json
import os
import shutil
import subprocess
import time

from rehearsal.container import Container
from rehearsal.network import Hub
from rehearsal.service import Service
from rehearsal.tools import COMPOSE
from support import PATIENCE


def read_model(folder, *overrides):
    """As Compose itself checks, merges and resolves it."""
    files = [f"--file={folder}/compose{name}.yaml" for name in ("", *(f".{o}" for o in overrides))]
    command = [COMPOSE, *files, "config", "--format=json"]
    result = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(folder)})
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


class Project:
    def __init__(self, model, images, work):
        """`images` are by the last part of their names, with no tag."""
        self._model, self._images, self._work = model, images, work
        self.services = {
            name: Service(service, work / f"{name}.log")
            for name, service in model["services"].items()
        }
        self._published = None
        self._hub = Hub(model["networks"])

    def __getitem__(self, name):
        return self.services[name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_all()
        self._hub.close()
        for name, service in self.services.items():
            print(f"--- {name}\n{service.output}{service.log.read_text()}")

    def volume(self, name):
        return self._work / f"{name}.volume"

    def up(self, *names):
        """These services and what they depend on, or else all. One that has completed stays so."""
        for name in names or self.services:
            self[name].wanted = self[name].exit_code != 0
            for other in self[name].model.get("depends_on", {}):
                self.up(other)

    def kill_all(self):
        for service in self.services.values():
            if service.container:
                service.container.kill()
        for service in self.services.values():
            service.stop()
            service.exit_code = None

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)
            self._step()

    def until_healthy(self, *names):
        self.until(lambda: all(self[name].healthy for name in names))

    def exec(self, name, *command):
        """The exit code and the output of a command in a running service's container."""
        path = self._work / "exec.log"
        with path.open("w") as log:
            process = self[name].container.spawn(list(command), stdout=log, stderr=log)
        self.until(lambda: process.poll() is not None)
        return process.returncode, path.read_text()

    def _step(self):
        for service in self.services.values():
            service.poll()
        due = [name for name in self.services if self[name].is_due() and self._may_start(name)]
        for name in due:
            self[name].container = self._create(name)
        self._publish_names()
        for name in due:
            self[name].start()

    def _may_start(self, name):
        # An engine restarts a container whatever has become of those that it depends on.
        needs = {} if self[name].restarts else self[name].model.get("depends_on", {})
        return all(self[other].meets(need["condition"]) for other, need in needs.items())

    def _create(self, name):
        service = self[name].model
        image = self._images[service["image"].split("/")[-1].split(":")[0]]
        mounts = []
        for config in service.get("configs", []):
            file = self._model["configs"][config["source"]]["file"]
            mounts += ["--ro-bind", file, config["target"]]
        for mount in service.get("volumes", []):
            if mount["type"] == "bind":
                mounts += ["--ro-bind", mount["source"], mount["target"]]
                continue
            volume, under = self.volume(mount["source"]), image.path(mount["target"])
            if not volume.exists():
                volume.mkdir()
                if under.exists():
                    shutil.copymode(under, volume)
                    os.chown(volume, under.stat().st_uid, under.stat().st_gid)
            mounts += ["--ro-bind" if mount.get("read_only") else "--bind", volume, mount["target"]]
        return Container(service, image, mounts, self._hub, self._work / f"{name}.hosts")

    def _publish_names(self):
        """A name resolves while its service runs, for those who share a network with it."""
        containers = {name: service.container for name, service in self.services.items()}
        if containers == self._published:
            return
        self._published = containers
        for asker in filter(None, containers.values()):
            lines = []
            for name, other in containers.items():
                shared = [net for net in asker.addresses if other and net in other.addresses]
                lines.append(f"{other.addresses[shared[0]]} {name}" if shared else "")
            asker.list_hosts(lines)
