"""Docker Compose, and the files that `rowfleet compose` writes for it."""

import json
import subprocess

import pytest

from support import ROOT, eventually

DEPLOY = ROOT / "deploy"
ROWFLEET = ROOT / "build/release/bin/rowfleet"
COMPOSE = ROOT / "build/tools/bin/docker-compose"

needs_build = pytest.mark.skipif(not ROWFLEET.exists(), reason="no build/release")
needs_compose = pytest.mark.skipif(not COMPOSE.exists(), reason="no docker-compose")


def write_files(folder, *flags):
    subprocess.run([ROWFLEET, "compose", "--out", folder, *flags], check=True)


def compose_command(folder, overrides):
    names = "", *(f".{override}" for override in overrides)
    return [COMPOSE, *(f"--file={folder}/compose{name}.yaml" for name in names)]


def read_model(folder, *overrides, **variables):
    """As Compose itself checks, merges and resolves it."""
    command = [*compose_command(folder, overrides), "config", "--format=json"]
    environment = {"HOME": str(folder), **variables}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


class Project:
    """Compose files on an engine. At its end it prints the logs, and removes all that it made."""

    def __init__(self, docker, folder, *overrides):
        self._docker = docker
        self._command = compose_command(folder, overrides)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self("logs", "--tail=15"))
        self("down", "--volumes", "--timeout=0")

    def __call__(self, *arguments, **options):
        return self._docker.run(*self._command, *arguments, **options)

    def exec(self, service, *command):
        return self._docker.attempt("docker", "exec", f"rowfleet-{service}-1", *command)

    def inspect(self, service):
        return self._docker.inspect(f"rowfleet-{service}-1")

    def crash(self, service):
        """Kills its first process. After `docker kill`, Docker would not restart it."""
        self._docker.run("kill", "-KILL", self.inspect(service)["State"]["Pid"])

    def await_healthy(self, *services):
        for service in services:
            eventually(
                lambda s=service: self.inspect(s)["State"]["Health"]["Status"] == "healthy", 1
            )
