import os
import signal

import pytest

import rowfleet

# The tests may themselves be run by a launcher, or by someone who has a fleet.
for name in list(os.environ):
    if name.startswith(("ROWFLEET_", "DGL_", "SLURM_", "OMPI_")) or name in ("RANK", "WORLD_SIZE"):
        del os.environ[name]
os.environ["OMP_NUM_THREADS"] = "1"
# A shell's background job ignores SIGINT, and so would the programs that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def fleet():
    with rowfleet.LocalFleet(partitions=2) as running:
        yield running


@pytest.fixture
def client(fleet):
    with rowfleet.connect(fleet.ip_config) as connected:
        yield connected
        for spec in connected.tables():
            connected.delete_table(spec.name)


@pytest.fixture(scope="module")
def one_type(tmp_path_factory):
    import graphs  # It needs PyG, which the tests with DGL do not have.

    with graphs.one_type(tmp_path_factory.mktemp("one_type")) as served:
        yield served


@pytest.fixture(scope="module")
def two_types(tmp_path_factory):
    import graphs

    with graphs.two_types(tmp_path_factory.mktemp("two_types")) as served:
        yield served
