from contextlib import closing

import pytest
from containers.docker import Docker


@pytest.fixture(scope="session")
def docker(tmp_path_factory):
    with closing(Docker(tmp_path_factory.mktemp("docker"))) as engine:
        yield engine


@pytest.fixture(scope="session")
def image(docker):
    docker.build_server_image()
    return "rowfleet"
