"""The Compose files' own services, each in namespaces of its own."""

import json

import pytest
from rehearsal import tools
from rehearsal.image import borrowed_image, stand_in_image
from rehearsal.project import Project, read_model

pytestmark = [tools.needs_build, tools.needs_compose, tools.needs_containers]

SERVERS = [f"server{n}" for n in range(4)]
FLEET = "--ip-config=/etc/rowfleet/ip_config.txt"


@pytest.fixture
def images(tmp_path):
    return {"rowfleet": stand_in_image(tmp_path / "image", tools.ROWFLEET, tools.TRAINER)}


def rowfleet(project, *arguments):
    code, output = project.exec("server1", "rowfleet", *arguments, FLEET)
    assert code == 0, output
    return output


def rows(project):
    rowfleet(project, "export", "--table=embedding", "--out=checkpoints/rows.npy")
    return (project.volume("checkpoints") / "rows.npy").read_bytes()


def finish_training(project):
    trainers = project["trainer0"], project["trainer1"]
    project.until(lambda: all(trainer.exit_code is not None for trainer in trainers))
    assert [(trainer.exit_code, trainer.restarts) for trainer in trainers] == [(0, 0)] * 2
    assert float(trainers[0].output.rpartition("link AUC")[2]) > 0.8


def train_through_a_crash(project):
    trainer, victim = project["trainer0"], project["server0"]
    trainer.attached = True
    project.up()
    project.until(lambda: "epoch  5/" in trainer.output or trainer.restarts)
    old_address = victim.container.addresses["default"]
    victim.crash()
    finish_training(project)

    project.until_healthy(*SERVERS)
    assert victim.container.addresses["default"] != old_address
    assert [project[name].restarts for name in SERVERS] == [1, 0, 0, 0]

    def states():
        servers = json.loads(rowfleet(project, "status", "--json"))["servers"]
        return [server["state"] for server in servers]

    project.until(lambda: states() == ["primary", "backup", "primary", "backup"])
    assert rowfleet(project, "verify").count("are equal") == 2


def test_training_outlives_a_server_and_its_rows_outlive_the_fleet(tmp_path, images):
    with Project(read_model(tools.DEPLOY), images, tmp_path) as project:
        train_through_a_crash(project)

        stranger = ["env", "--unset=ROWFLEET_TOKEN_FILE", "rowfleet", "status", FLEET]
        code, output = project.exec("coordinator", *stranger)
        assert code == 1 and "token" in output and "embedding" not in output
        assert project.exec("server0", "id", "-u") == (0, "10001\n")

        trained, token = rows(project), (project.volume("token") / "token").read_text()
        rowfleet(project, "checkpoint", "save")
        project.kill_all()

        # These two start while no other name resolves.
        project.up("server0", "server1")
        project.until(lambda: project["server1"].container)
        for name in "server0", "server1":
            while project.exec("server1", "rowfleet", "health", name)[0] != 0:
                assert project["server1"].restarts == 0
        project.up("coordinator", *SERVERS)
        project.until_healthy("coordinator", *SERVERS)
        assert rows(project) == trained
        assert (project.volume("token") / "token").read_text() == token
        assert [project[name].restarts for name in SERVERS] == [1, 0, 0, 0]


@tools.needs_etcd
def test_training_outlives_a_server_with_views_in_etcd(tmp_path, images):
    images["etcd"] = borrowed_image(tmp_path / "etcd", tools.ETCD)
    with Project(read_model(tools.DEPLOY, "etcd"), images, tmp_path) as project:
        train_through_a_crash(project)


def test_a_fleet_with_one_copy_needs_no_coordinator(tmp_path, images):
    tools.write_files(tmp_path / "files", "--copies=1")
    with Project(read_model(tmp_path / "files"), images, tmp_path) as project:
        project["trainer0"].attached = True
        project.up()
        finish_training(project)
