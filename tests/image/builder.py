"""Builds the Dockerfile's stages, with a debootstrap root in place of the base image."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from rehearsal.dockerfile import read_stages
from rehearsal.image import DOCKERFILE, Image

from support import ROOT

BASE_IMAGE, SUITE = "debian:12-slim", "bookworm"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def apt_sources():
    """This host's mirrors of the suite, of its updates and of its security updates."""
    fields = "deb $(REPO_URI) $(RELEASE) main"
    lines = output_of("apt-get", "indextargets", "--format", fields, "Origin: Debian").splitlines()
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
    Image(root).run(
        "printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d"
        " && echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io"
        ' && echo \'Dir::Cache { pkgcache ""; srcpkgcache ""; };\' >/etc/apt/apt.conf.d/no-cache'
        " && apt-get clean && rm -rf /var/lib/apt/lists/*"
    )


class Builder:
    def __init__(self, work):
        self._work = work
        self._stages = read_stages(DOCKERFILE)
        self._images = {}
        bootstrap(work / "base")
        self.base = self._images[BASE_IMAGE] = Image(work / "base")

    def copy_of(self, image, name):
        subprocess.run(["cp", "--archive", image.root, self._work / name], check=True)
        return replace(image, root=self._work / name)

    def image(self, name):
        if name not in self._images:
            stage = self._stages[name]
            image = self.copy_of(self.image(stage.base), name)
            for step in stage.steps:
                print(f"[{name}] {step.verb} {step.text}", flush=True)
                self._apply(image, step)
            self._images[name] = image
        return self._images[name]

    def _apply(self, image, step):
        if step.verb == "COPY":
            source, target = step.text.split()
            origin = self.image(step.flags["from"]) if step.flags else Image(ROOT)
            copy(origin.path(source), image.path(target))
        elif step.verb == "RUN" and step.flags:
            mount = dict(pair.split("=") for pair in step.flags["mount"].split(","))
            source = self.image(mount["from"]).path(mount["source"])
            image.run(step.text, "--ro-bind", source, mount["target"])
            image.path(mount["target"]).rmdir()
        elif step.verb == "RUN" and image.path("/usr/bin/ccache").exists():
            image.run(step.text, *shared_ccache())
        else:
            image.apply(step)


def copy(source, target):
    ignored = {ROOT / name for name in (ROOT / ".dockerignore").read_text().split()}

    def left_out(folder, names):
        return [name for name in names if Path(folder, name) in ignored]

    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def shared_ccache():
    cache = output_of("ccache", "--get-config", "cache_dir").strip()
    os.makedirs(cache, exist_ok=True)
    return ["--bind", cache, "/root/.cache/ccache"]
