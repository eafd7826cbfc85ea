"""Debian 12's Docker, which has no BuildKit, in a sandbox. Its images are kept between runs."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from containers.sandbox import UNPACKED, Sandbox
from support import ROOT, eventually

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rowfleet")
ENGINE_PATH = f"{Path(__file__).parent}:{UNPACKED}/bin:{UNPACKED}/sbin:{os.environ['PATH']}"
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
BASE_IMAGE, SUITE = "debian:12-slim", "bookworm"
LONGEST_BUILD = 3600


def start_containerd(sandbox, root, kubelet_settings=""):
    """It serves a kubelet only if it has settings for that."""
    # The first of these would make a folder in /opt.
    disabled = ["io.containerd.internal.v1.opt"]
    disabled += [] if kubelet_settings else ["io.containerd.grpc.v1.cri"]
    config = sandbox.folder / "containerd.toml"
    config.write_text(
        f'version = 2\nroot = "{root}"\ndisabled_plugins = {disabled}\n{kubelet_settings}'
    )
    sandbox.start("containerd", "containerd", f"--config={config}")
    eventually(lambda: sandbox.attempt("ctr", "version").returncode == 0)


def apt_sources():
    """This host's mirrors of the suite, of its updates and of its security updates."""
    fields = "deb $(REPO_URI) $(RELEASE) main"
    command = ["apt-get", "indextargets", "--format", fields, "Origin: Debian"]
    lines = subprocess.check_output(command, text=True).splitlines()
    wanted = re.compile(rf"deb \S+ {SUITE}(-updates|-security)? main")
    sources = sorted(set(filter(wanted.fullmatch, lines)), key=lambda line: line.split()[2])
    assert sources, f"this host's apt has no lists of {SUITE}; run apt-get update"
    return sources


def bootstrap(root):
    sources = apt_sources()
    mirror = sources[0].split()[1]
    subprocess.run(["debootstrap", "--variant=minbase", SUITE, root, mirror], check=True)
    (root / "etc/apt/sources.list").write_text("\n".join(sources) + "\n")
    # As in Debian's images, a package starts no service, and apt keeps neither lists nor downloads.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    (root / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
    (root / "etc/apt/apt.conf.d/no-cache").write_text(
        'Dir::Cache { pkgcache ""; srcpkgcache ""; };\n'
    )
    for name in "var/lib/apt/lists", "var/cache/apt":
        shutil.rmtree(root / name)
        (root / name).mkdir()


class Docker(Sandbox):
    """It can pull no image, so its base image is made with debootstrap."""

    def __init__(self, folder):
        (CACHE / "docker-ccache").mkdir(parents=True, exist_ok=True)
        environment = {
            "PATH": ENGINE_PATH,
            "DOCKER_HOST": "unix:///run/docker.sock",
            "DOCKER_CONFIG": f"{folder}/config",
            "BUILD_CCACHE": f"{CACHE}/docker-ccache",
        }
        super().__init__(folder, environment=environment)
        start_containerd(self, CACHE / "docker/containerd")
        settings = {
            "containerd": CONTAINERD_SOCKET,
            "data-root": f"{CACHE}/docker",
            "deprecated-key-path": f"{folder}/key.json",
        }
        (folder / "daemon.json").write_text(json.dumps(settings))
        self.start("dockerd", "dockerd", f"--config-file={folder}/daemon.json")
        eventually(lambda: self.attempt("docker", "version").returncode == 0)
        if containers := self("ps", "--all", "--quiet").split():
            self("rm", "--force", *containers)
        self("system", "prune", "--force", "--filter=until=24h")
        self("volume", "prune", "--force")
        if not self("images", "--quiet", BASE_IMAGE):
            with tempfile.TemporaryDirectory() as work:
                bootstrap(Path(work, "root"))
                self(
                    "import", shutil.make_archive(f"{work}/base", "tar", f"{work}/root"), BASE_IMAGE
                )

    def __call__(self, *arguments, **options):
        return self.run("docker", *arguments, **options)

    def build(self, tag, *flags, text=None, context=ROOT):
        """Builds the Dockerfile that `flags` name, or else `text`. Returns the builder's output."""
        flags += ("--file=-",) if text else ()
        command = "build", "--network=host", "--force-rm", f"--tag={tag}", *flags, context
        return self(*command, input=text or "", timeout=LONGEST_BUILD)

    def build_server_image(self):
        return self.build("rowfleet", "--file=deploy/Dockerfile")

    def build_trainer_image(self):
        return self.build("rowfleet-trainer", "--file=deploy/trainer.Dockerfile")

    def build_from_debian(self, tag, package, instruction):
        """Makes what stands in for another project's image, with Debian's build of its program."""
        install = f"apt-get update && apt-get install --yes --no-install-recommends {package}"
        text = f"FROM {BASE_IMAGE}\nRUN {install}\n{instruction}\n"
        self.build(tag, text=text, context=Path(__file__).parent)

    def inspect(self, name):
        return json.loads(self("inspect", name))[0]
