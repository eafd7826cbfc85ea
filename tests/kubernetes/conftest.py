from contextlib import closing

import pytest
from containers.docker import Docker
from kubernetes import Cluster
from release import Release


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    """The images of the servers' nodes, and those of the trainers' node."""
    folder = tmp_path_factory.mktemp("images")
    with closing(Docker(folder)) as docker:
        docker.build_server_image()
        docker.build_trainer_image()
        docker.build("pause", text='FROM rowfleet\nCMD ["sleep", "infinity"]', context=folder)
        docker("save", f"--output={folder}/servers.tar", "rowfleet", "pause")
        docker("save", f"--output={folder}/trainers.tar", "rowfleet-trainer")
    yield folder / "servers.tar", folder / "trainers.tar"
    for archive in folder.glob("*.tar"):
        archive.unlink()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as started:
        yield started


@pytest.fixture
def release(cluster):
    made = Release(cluster)
    yield made
    print(cluster.kubectl("get", "pods", "--output=wide"))
    cluster.kubectl("delete", "namespace", made.namespace, "--wait=false")
    cluster.kubectl("delete", "pods", "--all", "--now", "--wait=false")
