"""Each release's programs work with the other's servers."""

import importlib.util
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from releases import PROGRAMS, RELEASED, TODAY, finish

from support import PATIENCE

QUICK_START = "row 7 is 11 22\nrow 900 is 3 4\n"

both_ways = pytest.mark.parametrize(
    ("client", "server"), [(RELEASED, TODAY), (TODAY, RELEASED)], ids=str
)


def run_job(releases, program, fleet):
    """Runs a job with a trainer of each release, and returns what rank 0 prints."""
    with (
        releases[0].start(program, fleet.ip_config, RANK=0, WORLD_SIZE=2) as first,
        releases[1].start(program, fleet.ip_config, RANK=1, WORLD_SIZE=2) as second,
    ):
        finish(second)
        return finish(first)


@both_ways
def test_the_quick_start_and_the_commands(start_fleet, tmp_path, client, server):
    fleet = start_fleet([server] * 4, f"--checkpoint-dir={tmp_path}")
    assert client.run("quick_start", fleet.ip_config) == QUICK_START

    status = client.json("status", fleet.at)
    assert [one["state"] for one in status["servers"]] == ["primary", "backup"] * 2
    assert [(one["name"], one["shape"]) for one in status["tables"]] == [("counts", [1000, 2])]
    assert client.json("status", fleet.at, "--watch", "--count=1")["tables"]
    client.run("rowfleet", "health", fleet.addresses[1], "--in-sync")
    fleet.verify()

    client.run("rowfleet", "checkpoint", "save", "first", fleet.at, "--metadata=step=1")
    assert "first" in client.run("rowfleet", "checkpoint", "list", fleet.at)
    client.run("rowfleet", "checkpoint", "restore", "latest", fleet.at)
    client.run("rowfleet", "export", fleet.at, "--table=counts", "--out", tmp_path / "counts.npy")
    assert np.load(tmp_path / "counts.npy")[[7, 900]].tolist() == [[11, 22], [3, 4]]

    assert (
        len(json.loads(client.run("rowfleet", "probe", fleet.at, "--seconds=0.01"))["delay_ms"])
        == 2
    )
    assert client.json("bench", fleet.at, "--rows=10000", "--width=4", "--seconds=0.01")


@both_ways
def test_link_prediction_learns_with_a_trainer_of_each_release(start_fleet, client, server):
    output = run_job([client, server], "link_prediction", start_fleet([server] * 2))
    assert float(output.rpartition("link AUC")[2]) > 0.9


@both_ways
def test_trainers_of_both_releases_share_collectives_and_steps(start_fleet, client, server):
    run_job([client, server], PROGRAMS / "member.py", start_fleet([server] * 2))


@both_ways
def test_every_kind_of_table_gets_the_bits_that_it_did(start_fleet, client, server):
    reference = start_fleet([RELEASED] * 2, "--plugin", RELEASED.plugin)
    fleet = start_fleet([server] * 2, "--plugin", client.plugin)
    assert client.tables(fleet, "create", "train") == RELEASED.tables(reference, "create", "train")


@pytest.mark.parametrize(
    ("example", "arguments", "least"),
    [
        ("recommender.py", [], 0.8),
        ("periodic_averaging.py", [], 0.88),
        ("graphsage.py", ["--epochs=5"], 0.9),
    ],
)
def test_a_released_python_example_learns_with_todays_package(example, arguments, least):
    if example == "graphsage.py" and not importlib.util.find_spec("pyg_lib"):
        pytest.skip("no sampler for PyG")
    output = TODAY.run(RELEASED.source / "examples/python" / example, *arguments)
    assert float(output.split()[-1]) > least


def test_the_released_sources_build_against_todays_installation(start_fleet, tmp_path):
    def run(*command):
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    prefix, build = tmp_path / "prefix", tmp_path / "build"
    project = Path(__file__).parent / "user_project"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DSOURCE={RELEASED.source}"]
    run("cmake", "--install", TODAY.built(""), "--prefix", prefix)
    run("cmake", "-S", project, "-B", build, "-GNinja", *settings)
    subprocess.run(["cmake", "--build", build], check=True)

    run(build / "consumer")
    fleet = start_fleet([TODAY] * 2, "--plugin", build / "libplugin.so")
    assert run(build / "quick_start", fleet.ip_config) == QUICK_START
    TODAY.tables(fleet, "create", "train")
