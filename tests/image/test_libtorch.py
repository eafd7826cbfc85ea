"""A C++ trainer links the installed client beside the libtorch of the tests' PyTorch."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from containers.compose import ROWFLEET

from support import PATIENCE, ROOT, ip_config


def test_the_client_links_and_runs_beside_libtorch(tmp_path):
    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], check=True, cwd=tmp_path)

    torch = Path(sys.prefix)  # Where conda has it.
    if not (torch / "lib/libtorch_cpu.so").exists():
        torch = Path(find_spec("torch").origin).parent
    cmake("--install", ROOT / "build/release", "--prefix", tmp_path / "prefix")
    paths = f"-DTORCH={torch}", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix"
    cmake("-S", ROOT / "tests/install/libtorch", "-B", "build", "-G", "Ninja", *paths)
    cmake("--build", "build")
    with (
        ip_config(tmp_path) as config,
        subprocess.Popen([ROWFLEET, "up", "--ip-config", config]) as fleet,
    ):
        try:
            subprocess.run([tmp_path / "build/trainer", config], check=True, timeout=PATIENCE)
        finally:
            fleet.terminate()
