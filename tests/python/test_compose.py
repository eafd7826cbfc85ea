"""What `rowfleet compose` writes, and whether Compose accepts it."""

import itertools
import re
import subprocess

import pytest
from containers.compose import DEPLOY, ROWFLEET, needs_build, needs_compose, read_model, write_files

pytestmark = needs_build

HAND_WRITTEN = re.compile("Dockerfile$|^helm/|^slurm/")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text()
        for path in folder.rglob("*")
        if path.is_file() and not HAND_WRITTEN.search(str(path.relative_to(folder)))
    }


def test_deploy_holds_what_the_generator_writes(tmp_path):
    write_files(tmp_path)
    assert contents(DEPLOY) == contents(tmp_path), "run: rowfleet compose --out deploy --force"


def test_a_changed_file_is_replaced_only_by_force(tmp_path):
    write_files(tmp_path)
    write_files(tmp_path)
    written = contents(tmp_path)
    (tmp_path / "fleet.yaml").write_text("copies: 3\n")
    (tmp_path / "compose.yaml").unlink()
    changed = contents(tmp_path)

    command = [ROWFLEET, "compose", "--out", tmp_path]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "fleet.yaml" in refusal.stderr and "--force" in refusal.stderr
    assert contents(tmp_path) == changed

    write_files(tmp_path, "--force")
    assert contents(tmp_path) == written


def test_containers_can_read_their_files_whatever_the_umask(tmp_path):
    subprocess.run([ROWFLEET, "compose", "--out", tmp_path], umask=0o77, check=True)
    assert all((tmp_path / name).stat().st_mode & 0o004 for name in contents(tmp_path))


def names(prefix, count):
    return {f"{prefix}{n}" for n in range(count)}


@needs_compose
@pytest.mark.parametrize(
    "override, added, removed",
    [
        ("gpu", {"cuda-image"}, set()),
        ("etcd", names("etcd", 3), {"coordinator"}),
        ("monitoring", {"prometheus", "grafana"}, set()),
    ],
)
def test_compose_accepts_each_override(override, added, removed):
    base = {"token", "coordinator"} | names("server", 4) | names("trainer", 2)
    assert set(read_model(DEPLOY, override)["services"]) == base - removed | added


@needs_compose
def test_the_cuda_build_takes_its_toolkit_and_gpus_from_the_environment():
    def arguments(**variables):
        given = read_model(DEPLOY, "gpu", **variables)["services"]["cuda-image"]["build"]["args"]
        return {name: value for name, value in given.items() if value is not None}

    assert arguments() == {"VARIANT": "cuda"}
    chosen = {"CUDA_IMAGE": "nvidia/cuda:12.4.1-devel-ubuntu22.04", "CUDAARCHS": "70;75"}
    assert arguments(**chosen) == {"VARIANT": "cuda", **chosen}


@needs_compose
def test_overrides_add_up():
    server = read_model(DEPLOY, "gpu", "etcd", "monitoring")["services"]["server3"]
    assert server["environment"] == {
        "ROWFLEET_TOKEN_FILE": "/run/rowfleet/token",
        "ROWFLEET_DEVICE": "cuda:0",
        "ROWFLEET_COORDINATOR": "etcd://etcd0,etcd1,etcd2",
    }
    assert set(server["depends_on"]) == {"token", "cuda-image"}


@needs_compose
@pytest.mark.parametrize("partitions, copies, trainers", [(2, 1, 2), (1, 2, 0), (3, 3, 3)])
def test_compose_accepts_other_sizes(tmp_path, partitions, copies, trainers):
    write_files(
        tmp_path, f"--partitions={partitions}", f"--copies={copies}", f"--trainers={trainers}"
    )
    expected = {"token"} | names("server", partitions * copies) | names("trainer", trainers)
    expected |= {"coordinator"} if copies > 1 else set()
    assert set(read_model(tmp_path)["services"]) == expected

    overrides = [path.name.split(".")[1] for path in tmp_path.glob("compose.*.yaml")]
    assert ("etcd" in overrides) == (copies > 1)
    services = read_model(tmp_path, *overrides)["services"].values()
    for mount in itertools.chain(*(service.get("volumes", []) for service in services)):
        assert mount["type"] == "volume" or (tmp_path / mount["source"]).is_file()
