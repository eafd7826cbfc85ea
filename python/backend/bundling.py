"""The build backend: scikit-build-core, and then auditwheel.

auditwheel copies gRPC and the other shared libraries into the wheel, under names of their own. So
the wheel needs none of them installed, and they cannot clash with those of torch or pyarrow.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build

Settings = dict[str, str | list[str]] | None

build_sdist = build.build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel
get_requires_for_build_sdist = build.get_requires_for_build_sdist


def _has_patchelf() -> bool:
    if shutil.which("patchelf") is None:
        return False
    version = subprocess.run(["patchelf", "--version"], capture_output=True, text=True).stdout
    return [int(number) for number in re.findall(r"\d+", version)] >= [0, 14, 5]


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    needed = build.get_requires_for_build_wheel(config_settings)
    return needed if _has_patchelf() else [*needed, "patchelf>=0.14.5"]


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, build.build_wheel(folder, config_settings))
        repaired = Path(folder, "repaired")
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", "-w", repaired, bare], check=True
        )
        (wheel,) = repaired.iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
