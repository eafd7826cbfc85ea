import contextlib
import os

import pytest
from releases import RELEASED, Fleet

# The tests may themselves be run by a launcher, or by someone who has a fleet.
for name in list(os.environ):
    if name.startswith(("ROWFLEET_", "DGL_", "SLURM_", "OMPI_")) or name in ("RANK", "WORLD_SIZE"):
        del os.environ[name]
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    assert RELEASED.package.exists(), "run these tests with scripts/test --released"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def start_fleet(tmp_path_factory):
    """A function that takes Fleet's arguments but for its folder. Its fleets end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(
            Fleet.running(tmp_path_factory.mktemp("fleet"), *arguments)
        )
