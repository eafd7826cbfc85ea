"""The programs that these tests need, and marks that skip a test without them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT

DEPLOY = ROOT / "deploy"
ROWFLEET = ROOT / "build/release/bin/rowfleet"
TRAINER = ROOT / "build/release/bin/link_prediction"
COMPOSE = ROOT / "build/tools/bin/docker-compose"
ETCD = Path(shutil.which("etcd") or ROOT / "build/servers/usr/bin/etcd").resolve()


def _can_make_containers():
    if os.geteuid() != 0 or not all(map(shutil.which, ["bwrap", "ip", "nsenter", "setpriv"])):
        return False
    probe = ["bwrap", "--unshare-net", "--unshare-pid", "--bind", "/", "/", "--proc", "/proc"]
    probe += ["ip", "link", "add", "type", "bridge"]
    return subprocess.run(probe, capture_output=True).returncode == 0


needs_build = pytest.mark.skipif(not TRAINER.exists(), reason="no build/release")
needs_compose = pytest.mark.skipif(not COMPOSE.exists(), reason="no docker-compose")
needs_etcd = pytest.mark.skipif(not ETCD.exists(), reason="no etcd")
needs_containers = pytest.mark.skipif(
    not _can_make_containers(), reason="needs root, bubblewrap and namespaces"
)


def write_files(folder, *flags):
    subprocess.run([ROWFLEET, "compose", "--out", folder, *flags], check=True)
