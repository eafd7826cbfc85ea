import os
import sys
from pathlib import Path

import pytest
from cluster import Cluster


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    """Its jobs find this Python, and the `rowfleet` command that is installed beside it."""
    folder = tmp_path_factory.mktemp("slurm")
    variables = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
    variables["PATH"] = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    variables |= {"HOME": str(folder), "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    cluster = Cluster(folder, variables)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.cancel_all()
