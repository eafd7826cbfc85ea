"""An image is a folder, in which a Dockerfile's steps run."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from rehearsal.dockerfile import read_stages
from support import ROOT

DOCKERFILE = ROOT / "deploy/Dockerfile"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Image:
    root: Path
    mounts: list = field(default_factory=list)  # As bubblewrap's arguments.
    user: str = "0:0"
    workdir: str = "/"

    def path(self, name):
        return self.root / Path(self.workdir, name).relative_to("/")

    def run(self, script, *mounts):
        """As RUN does, with this host's network."""
        assert self.user == "0:0"
        command = ["bwrap", "--die-with-parent", "--unshare-pid", "--bind", self.root, "/"]
        command += ["--dev", "/dev", "--proc", "/proc", *self.mounts, *mounts]
        for name in "/etc/hosts", "/etc/resolv.conf":
            command += ["--ro-bind-try", name, name]
        command += ["--chdir", self.workdir, "sh", "-c", script]
        environment = {"PATH": PATH, "HOME": "/root"}
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, umask=0o22, check=True)

    def apply(self, step):
        """A step that takes nothing from outside the image."""
        assert not step.flags, step
        match step.verb:
            case "RUN":
                self.run(step.text)
            case "USER":
                self.user = step.text
            case "WORKDIR":
                self.workdir = step.text
                self.path(".").mkdir(parents=True, exist_ok=True)
            case _:
                assert step.verb in ("CMD", "EXPOSE"), step


def borrowed_image(root, *programs):
    """This host's /usr, and these programs."""
    for name in "etc", "usr", "dev", "proc":
        (root / name).mkdir(parents=True)
    for name in "bin", "sbin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    for name, text in ("passwd", ""), ("group", ""), ("nsswitch.conf", "hosts: files\n"):
        (root / "etc" / name).write_text(text)
    mounts = ["--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local/bin"]
    for program in programs:
        mounts += ["--ro-bind", program, f"/usr/local/bin/{program.name}"]
    return Image(root, mounts)


def stand_in_image(root, *programs):
    """The Dockerfile's last stage, with these programs in place of what it takes from the build."""
    image = borrowed_image(root, *programs)
    for step in read_stages(DOCKERFILE)["final"].steps:
        if not step.flags:
            image.apply(step)
    return image
