"""The Compose files, under Docker, with the Dockerfile's image."""

import json

import pytest
from containers.compose import DEPLOY, Project, needs_compose, read_model, write_files
from containers.docker import LONGEST_BUILD

from support import ROOT, eventually

pytestmark = [needs_compose, pytest.mark.usefixtures("image")]

SERVERS = [f"server{n}" for n in range(4)]
FLEET = "--ip-config=/etc/rowfleet/ip_config.txt"


def output_of(project, *command):
    result = project.exec("server1", *command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def rows_and_token(project):
    output_of(project, "rowfleet", "export", FLEET, "--table=embedding", "--out=checkpoints/e.npy")
    return output_of(project, "sha256sum", "checkpoints/e.npy", "/run/rowfleet/token")


def finish_training(project):
    trainers = "trainer0", "trainer1"
    eventually(lambda: not any(project.inspect(one)["State"]["Running"] for one in trainers), 1)
    for trainer in map(project.inspect, trainers):
        assert (trainer["State"]["ExitCode"], trainer["RestartCount"]) == (0, 0)
    assert float(project("logs", "trainer0").rpartition("link AUC")[2]) > 0.8


def train_through_a_crash(project):
    project("up", "--detach")
    eventually(lambda: "epoch " in project("logs", "trainer0"), 0.05)
    project.crash("server0")
    assert "link AUC" not in project("logs", "trainer0")
    finish_training(project)
    project.await_healthy(*SERVERS)
    assert [project.inspect(name)["RestartCount"] for name in SERVERS] == [1, 0, 0, 0]

    def states():
        servers = json.loads(output_of(project, "rowfleet", "status", FLEET, "--json"))["servers"]
        return [server["state"] for server in servers]

    eventually(lambda: states() == ["primary", "backup", "primary", "backup"], 1)
    assert output_of(project, "rowfleet", "verify", FLEET).count("are equal") == 2


def test_training_outlives_a_server_and_its_rows_outlive_the_containers(docker):
    with Project(docker, DEPLOY) as project:
        train_through_a_crash(project)
        stranger = "env", "--unset=ROWFLEET_TOKEN_FILE", "rowfleet", "status", FLEET
        refusal = project.exec("coordinator", *stranger)
        assert refusal.returncode == 1 and "token" in refusal.stdout + refusal.stderr
        assert "embedding" not in refusal.stdout

        before = rows_and_token(project)
        project("down")
        # These two start while no other name resolves.
        project("up", "--detach", "server0", "server1")
        for name in "server0", "server1":
            alive = "rowfleet", "health", name
            eventually(lambda alive=alive: project.exec("server1", *alive).returncode == 0, 1)
        project("up", "--detach", "coordinator", *SERVERS)
        project.await_healthy("coordinator", *SERVERS)
        assert rows_and_token(project) == before
        assert [project.inspect(name)["RestartCount"] for name in SERVERS] == [0] * 4


def test_training_outlives_a_server_with_views_in_etcd(docker):
    name = read_model(DEPLOY, "etcd")["services"]["etcd0"]["image"]
    docker.build_from_debian(name, "etcd-server", 'CMD ["etcd"]')
    with Project(docker, DEPLOY, "etcd") as project:
        train_through_a_crash(project)


def test_the_first_start_builds_the_image(docker, tmp_path):
    write_files(tmp_path)
    (tmp_path / ".env").write_text(f"ROWFLEET_SOURCE={ROOT}\nROWFLEET_IMAGE=by-compose\n")
    # Only on that network can a build reach Debian's packages.
    (tmp_path / "compose.online.yaml").write_text("services: {token: {build: {network: host}}}\n")
    docker.attempt("docker", "rmi", "--no-prune", "by-compose")
    with Project(docker, tmp_path, "online") as project:
        project("up", "--detach", timeout=LONGEST_BUILD)
        finish_training(project)


def test_a_fleet_with_one_copy_needs_no_coordinator(docker, tmp_path):
    write_files(tmp_path, "--copies=1")
    with Project(docker, tmp_path) as project:
        project("up", "--detach")
        finish_training(project)


def test_every_panel_of_the_dashboard_has_something_to_show(docker):
    name = read_model(DEPLOY, "monitoring")["services"]["prometheus"]["image"]
    docker.build_from_debian(name, "prometheus", 'CMD ["prometheus"]')

    def series(query):
        url = "http://127.0.0.1:9090/api/v1/query"
        reply = docker.attempt("curl", "--fail", "--data-urlencode", f"query={query}", url)
        return json.loads(reply.stdout)["data"]["result"] if reply.returncode == 0 else []

    with Project(docker, DEPLOY, "monitoring") as project:
        project("up", "--detach", "prometheus", "coordinator", "trainer0", "trainer1")
        finish_training(project)
        eventually(lambda: series("count_over_time(rowfleet_rows_total[1m]) > 2"), 1)
        assert [one["value"][1] for one in series("up")] == ["1"] * 4
        panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
        assert [panel["title"] for panel in panels if not series(panel["targets"][0]["expr"])] == []
